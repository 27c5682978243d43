# SPDX-License-Identifier: GPL-2.0-or-later
"""One of the faults of the suite in robustness/, for the default tests."""

import traffic
from support import FABRIC


def test_module_reload_under_traffic(private_lab):
    lab = private_lab(**FABRIC)
    with traffic.flowing(lab):
        traffic.disturb(lab, "rmmod qroce; modprobe qroce; configure")
