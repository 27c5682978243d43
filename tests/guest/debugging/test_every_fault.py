# SPDX-License-Identifier: GPL-2.0-or-later
"""Each fault of the link alone, and the faults that end a device."""

import pytest

from faulty import PAIRS, check_data_survives, run_case
from support import ALONE

RULES = (
    "drop=0.03",
    "corrupt=0.03",
    "duplicate=0.2",
    "reorder=0.05",
    "delay=2ms",
    "ecn=0.5",
)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("pair", PAIRS)
def test_data_survives(shared_lab, verbs_programs, pair, rule):
    check_data_survives(shared_lab(**PAIRS[pair]), verbs_programs, [rule])


@pytest.mark.parametrize("name", ("command-hang", "refused-detach", "fatal"))
def test_program_learns_of_the_devices_end(private_lab, verbs_programs, name):
    run_case(private_lab(**ALONE), verbs_programs / "provoke", f"/final/fault/{name}")
