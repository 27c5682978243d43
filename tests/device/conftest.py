# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU for each file, and a device that must work again after each test."""

from contextlib import closing

import pytest

pytest.register_assert_rewrite("nic", "sweeps")

import nic as hw  # noqa: E402
from qtest import Machine  # noqa: E402


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    log = tmp_path_factory.mktemp("device") / "log"
    with closing(Machine(log, "-device", hw.OPTION)) as machine:
        yield machine


@pytest.fixture
def nic(machine):
    fresh = hw.Nic(machine)
    fresh.map()
    machine.write(hw.CONTROL, hw.RESET)
    start = machine.log.stat().st_size
    fresh.said = lambda: machine.log.read_bytes()[start:].decode()
    yield fresh
    fresh.assert_recovers()
