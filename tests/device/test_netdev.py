# SPDX-License-Identifier: GPL-2.0-or-later
"""Frames that QEMU's net layer delivers at awkward moments."""

import fcntl
import socket
import termios
from contextlib import closing

import nic as hw
import pytest
from qtest import Machine, wait_until

PEER = bytes.fromhex("020000000002")
CONFIG_SPACE = 0xB000_0000
PM_PORTS, SLEEP_S3 = 0x600, 0x2400
SLOT_CONTROL, SLOT_ON, SLOT_OFF = 0x18, 0x1C0, 0x7C0


@pytest.fixture
def wire():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    with ours, theirs:
        ours.settimeout(60)
        yield ours, theirs


@pytest.fixture
def machine(tmp_path, wire):
    """The device is in a slot that unplugs it as soon as its power is off."""
    fd = wire[1].fileno()
    options = f"""
        -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off
        -device pcie-root-port,id=socket,chassis=1,addr={hw.SLOT}
        -netdev dgram,id=wire,local.type=fd,local.str={fd}
        -device qroce,id=card,bus=socket,netdev=wire,mac={hw.MAC.hex(":")}
    """
    with closing(Machine(tmp_path / "log", *options.split(), fds=[fd])) as machine:
        yield machine


def test_frame_during_suspend(machine, wire):
    def is_suspended():
        return machine.qmp("query-status")["status"] == "suspended"

    def discards():
        counters = machine.qmp("qom-get", path="card", property="counters")
        return counters["rx_discards_phy"]

    power_management = hw.Nic(machine, slot=31)
    power_management.write_config(0x40, PM_PORTS | 1)
    power_management.write_config(0x44, 0x80, "b")
    machine.run(f"outw {PM_PORTS + 4} {SLEEP_S3}")
    wait_until(is_suspended)
    wire[0].send(hw.MAC + PEER + bytes(48))
    wait_until(lambda: not any(fcntl.ioctl(wire[0], termios.TIOCOUTQ, bytes(4))))
    machine.qmp("system_wakeup")
    wire[0].send(hw.MAC + PEER + bytes(48))
    wait_until(lambda: discards() == 2)


def test_interrupt_that_unplugs_the_device(machine, wire):
    port = hw.Nic(machine)
    # Bus 1 and the BARs lie behind it.
    port.write_config(0x18, 0x010100)
    port.write_config(0x20, 0xE0F0_E000)
    machine.run(*port.mastering(True))
    control = port.capability(hw.EXPRESS_CAPABILITY) + SLOT_CONTROL
    port.write_config(control, SLOT_ON, "w")
    hw.Nic(machine, slot=0).write_config(0x60, CONFIG_SPACE | 1)

    nic = hw.Nic(machine, slot=0, bus=1)
    nic.peer = PEER
    nic.start()
    nic.aim_interrupt(CONFIG_SPACE + (port.function << 12) + control, SLOT_OFF)
    nic.arm()
    machine.run(nic.post_write(8))
    for _ in ("the WRITE", "its ACK"):
        wire[0].send(hw.MAC + PEER + wire[0].recv(9000)[12:])

    wait_until(
        lambda: "card" not in str(machine.qmp("qom-list", path="/machine/peripheral"))
    )
