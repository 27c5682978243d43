# SPDX-License-Identifier: GPL-2.0-or-later
"""Accesses of one width at many places in a BAR."""

import nic as hw
import pytest
from qtest import reading, writing

PAGE = 0x1000
every_width = pytest.mark.parametrize("size", (1, 2, 4, 8))


def ones(size):
    return (1 << 8 * size) - 1


def sweep(machine, addresses, size):
    """Write all ones to each address, and return what each then reads."""
    machine.run(*(writing(address, ones(size), size) for address in addresses))
    return dict(zip(addresses, machine.run(*(reading(a, size) for a in addresses))))


def every_address(bar):
    return range(bar, bar + hw.SIZES[bar])


def check_doorbells(nic, addresses, size):
    nic.start()
    end = every_address(hw.DOORBELLS).stop
    for address, value in sweep(nic.machine, addresses, size).items():
        is_clock = 0x10 <= address % PAGE < 0x18
        assert not value or is_clock or address + size > end, hex(address)
    nic.assert_writes()


def check_memory(nic, addresses, size):
    end = every_address(hw.MEMORY).stop
    nic.machine.fill(hw.MEMORY, hw.SIZES[hw.MEMORY], 0)
    for address, value in sweep(nic.machine, addresses, size).items():
        assert value == ones(size) or address + size > end, hex(address)
