# SPDX-License-Identifier: GPL-2.0-or-later
"""All of the two large BARs, of which the default tests take a sample."""

import nic as hw
import sweeps


@sweeps.every_width
def test_doorbells(nic, size):
    sweeps.check_doorbells(nic, sweeps.every_address(hw.DOORBELLS), size)


@sweeps.every_width
def test_device_memory(nic, size):
    sweeps.check_memory(nic, sweeps.every_address(hw.MEMORY), size)
