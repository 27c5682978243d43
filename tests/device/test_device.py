# SPDX-License-Identifier: GPL-2.0-or-later
"""Whatever is done to the PCI function, QEMU lives and a reset brings it back."""

import itertools

import nic as hw
import pytest
import sweeps
from qtest import reading, wait_until, writing
from sweeps import PAGE, every_width

# More than one register write moves.
LONG = 32 << 20


@every_width
def test_every_register(nic, machine, size):
    nic.start()
    values = sweeps.sweep(machine, sweeps.every_address(hw.REGS), size)
    readable = {hw.VERSION: 1, hw.STATUS: hw.ENABLED | hw.LINK_UP} if size == 4 else {}
    for address in range(hw.REGS, hw.REGS + PAGE - size):
        assert values[address] == readable.get(address, 0), hex(address)
    nic.assert_writes()


def offsets_in_pages(bar):
    """All of the first and last page, and both ends of every other."""
    size = hw.SIZES[bar]
    near_edge = (p + n for p in range(0, size, PAGE) for n in range(-8, 24))
    offsets = {*range(PAGE), *range(size - PAGE, size), *near_edge}
    return [bar + offset for offset in sorted(offsets) if offset >= 0]


@every_width
def test_every_doorbell(nic, size):
    sweeps.check_doorbells(nic, offsets_in_pages(hw.DOORBELLS), size)


@every_width
def test_all_device_memory(nic, size):
    sweeps.check_memory(nic, offsets_in_pages(hw.MEMORY), size)


@pytest.mark.parametrize("bar", hw.SIZES, ids=hex)
def test_whole_bar_at_once(nic, machine, bar):
    nic.start()
    machine.fill(bar, hw.SIZES[bar], 0xA5)
    assert (machine.load(bar, hw.SIZES[bar]).count(0xA5) > PAGE * 2) == (
        bar == hw.MEMORY
    )
    nic.assert_writes()


NOT_RAM = {
    "own-registers": hw.REGS,
    "own-interrupt-table": hw.MSIX_TABLE,
    "own-doorbells": hw.DOORBELLS,
    "interrupt-controller": 0xFEE0_0000,
    "hole": 0x9000_0000,
    "top": 2**64 - PAGE,
}
everywhere = pytest.mark.parametrize("address", NOT_RAM.values(), ids=NOT_RAM)


def assert_unreachable(nic, address):
    """The log names an address in the page."""
    assert f"DMA cannot reach bus address {address // PAGE:#x}" in nic.said()


@everywhere
def test_commands_outside_ram(nic, machine, address):
    nic.layout.commands = address
    nic.enable()
    machine.write(hw.COMMAND_PRODUCER, 1)
    assert nic.status() & hw.FATAL
    assert_unreachable(nic, address)


@everywhere
def test_events_outside_ram(nic, address):
    nic.layout.events = address
    nic.start()
    nic.arm()
    nic.write(8)
    assert nic.status() & hw.FATAL
    assert_unreachable(nic, address)


@everywhere
@pytest.mark.parametrize("what", ("sends", "completions"))
def test_queue_outside_ram(nic, machine, what, address):
    setattr(nic.layout, what, address)
    nic.start()
    if what == "completions":
        machine.run(nic.post_write(8))
    assert f"QP {nic.qp} has failed" in nic.said()
    assert_unreachable(nic, address)
    assert nic.status() == hw.ENABLED | hw.LINK_UP


@everywhere
@pytest.mark.parametrize(
    "what, status",
    [("source", hw.LOC_PROT), ("page_table", hw.LOC_PROT), ("target", hw.REFUSED)],
)
def test_data_outside_ram(nic, machine, what, status, address):
    # If these words reached the registers, they would reset the device.
    machine.store(nic.layout.source, hw.RESET.to_bytes(4, "little") * 4)
    setattr(nic.layout, what, address)
    nic.start()
    assert nic.write(16) == status
    assert_unreachable(nic, address)
    assert nic.status() == hw.ENABLED | hw.LINK_UP


def test_rom_is_not_written(nic, machine):
    nic.layout.target = 0xFFFF_F000
    before = machine.load(nic.layout.target, PAGE)
    nic.start()
    assert nic.write(PAGE) == hw.REFUSED
    assert machine.load(nic.layout.target, PAGE) == before
    assert_unreachable(nic, nic.layout.target)


def test_write_off_the_end_of_ram(nic):
    nic.layout.target = (128 << 20) - 100
    nic.start()
    assert nic.write(200) == hw.REFUSED
    assert_unreachable(nic, 128 << 20)


def test_own_memory_is_ram(nic):
    nic.layout.source, nic.layout.target = hw.MEMORY, hw.MEMORY + 0x8000
    nic.start()
    nic.assert_writes()


@pytest.mark.parametrize(
    "address", (hw.CONTROL, hw.COMMAND_PRODUCER, hw.DOORBELLS, hw.MSIX_TABLE), ids=hex
)
def test_interrupt_aimed_at_itself(nic, machine, address):
    nic.start()
    nic.aim_interrupt(hw.QUEUES + 0x3FFC, 7)
    nic.arm()
    nic.assert_writes()
    assert machine.read(hw.QUEUES + 0x3FFC) == 7
    nic.aim_interrupt(address, nic.qp if address == hw.DOORBELLS else hw.RESET)
    nic.arm()
    nic.assert_writes()
    assert nic.status() == hw.ENABLED | hw.LINK_UP


def test_command_without_bus_mastering(nic, machine):
    nic.start()
    machine.run(*nic.mastering(False))
    assert nic.try_command(hw.CREATE_KEY, 0, b"") == (hw.PENDING, 0)
    assert nic.status() & hw.FATAL


def interrupt_transfer(nic, machine, *commands):
    """Run these in the middle of a long WRITE, which must then go no further."""
    layout = nic.layout
    pages = [reading(layout.target + n, 1) for n in range(0, LONG, 16 * PAGE)]
    machine.fill(layout.source, LONG, 1)
    machine.fill(layout.target, LONG, 0)
    machine.run(nic.post_write(LONG), *commands)
    written = sum(machine.run(*pages))
    machine.pass_time(10)
    assert 0 < written == sum(machine.run(*pages)) < len(pages)
    assert nic.completion() is None


def test_bus_mastering_ends_in_a_transfer(nic, machine):
    nic.start()
    interrupt_transfer(nic, machine, *nic.mastering(False))


def resets(nic):
    control = nic.capability(hw.EXPRESS_CAPABILITY) + 8
    return {
        "register": [writing(hw.CONTROL, hw.RESET)],
        "function": nic.config(control, 0x8000, "w"),
        "machine": ["outb 0xcf9 6"],
    }


def assert_was_reset(nic, kind):
    if kind != "register":
        wait_until(lambda: not nic.read_config(hw.PCI_COMMAND, "w"))
    nic.map()
    assert nic.status() == hw.LINK_UP


every_reset = pytest.mark.parametrize("kind", ("register", "function", "machine"))


@every_reset
def test_reset_after_each_step(nic, machine, kind):
    for steps in range(1, len(list(nic.starting())) + 1):
        machine.write(hw.CONTROL, hw.RESET)
        list(itertools.islice(nic.starting(), steps))
        machine.run(*resets(nic)[kind])
        assert_was_reset(nic, kind)
        assert nic.write(8) is None
        nic.start()
        nic.assert_writes()


@every_reset
def test_reset_in_a_transfer(nic, machine, kind):
    nic.start()
    interrupt_transfer(nic, machine, *resets(nic)[kind])
    assert_was_reset(nic, kind)
