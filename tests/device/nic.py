# SPDX-License-Identifier: GPL-2.0-or-later
"""Enough of a driver, after docs/hardware.md, for a QP to write to itself."""

import struct
from dataclasses import dataclass

from qtest import writing

SLOT = 4
MAC = bytes.fromhex("020000000001")
GID = bytes.fromhex("20010db8" + 23 * "0" + "1")
OPTION = f"qroce,addr={SLOT},mac={MAC.hex(':')}"

# Where the BARs are put, and their sizes.
REGS, DOORBELLS, MEMORY = 0xE000_0000, 0xE010_0000, 0xE020_0000
SIZES = {REGS: 0x4000, DOORBELLS: 0x10_0000, MEMORY: 0x10_0000}
VERSION, STATUS, CONTROL = REGS, REGS + 4, REGS + 8
COMMAND_ADDRESS, COMMAND_PRODUCER = REGS + 0x10, REGS + 0x18
MSIX_TABLE = REGS + 0x2000
ENABLED, LINK_UP, FATAL = 1, 2, 4
RESET, ENABLE = 1, 2

PCI_COMMAND, DECODES_MEMORY, BUS_MASTER = 4, 2, 4
EXPRESS_CAPABILITY, MSIX_CAPABILITY = 0x10, 0x11

SET_GID, CREATE_EQ, CREATE_KEY, CREATE_CQ, CREATE_QP, MODIFY_QP = 3, 4, 5, 8, 17, 18
PENDING, OK = 0, 1
SUCCESS, LOC_PROT = 0, 4
# The QP is its own responder, and fails as that first. So its WRITE is flushed.
REFUSED = 5
ENTRIES = 4
QUEUES = 0x10_0000


@dataclass
class Layout:
    """The bus addresses that the device is given."""

    commands: int = QUEUES
    events: int = QUEUES + 0x1000
    completions: int = QUEUES + 0x2000
    sends: int = QUEUES + 0x3000
    source: int = 0x100_0000
    target: int = 0x400_0000
    # With an address, the source lies behind a page table.
    page_table: int | None = None


def queue(address, stride):
    return struct.pack("<QIBB2xII", address, 0, 0, 0, ENTRIES, stride)


class Nic:
    def __init__(self, machine, slot=SLOT, bus=0):
        self.machine = machine
        self.function = bus << 8 | slot << 3
        # The MAC to which the QP sends.
        self.peer = MAC
        self.layout = Layout()
        self.submitted = self.posted = 0
        self.key = self.source_key = self.cq = self.qp = 0

    def config(self, offset, value=None, suffix="l"):
        select = f"outl 0xcf8 {1 << 31 | self.function << 8 | offset & ~3:#x}"
        port = 0xCFC + offset % 4
        access = (
            f"in{suffix} {port}" if value is None else f"out{suffix} {port} {value}"
        )
        return select, access

    def read_config(self, offset, suffix="l"):
        return self.machine.run(*self.config(offset, suffix=suffix))[1]

    def write_config(self, offset, value, suffix="l"):
        self.machine.run(*self.config(offset, value, suffix))

    def capability(self, kind):
        offset = self.read_config(0x34, "b")
        while self.read_config(offset, "b") != kind:
            offset = self.read_config(offset + 1, "b")
            assert offset
        return offset

    def mastering(self, on):
        return self.config(PCI_COMMAND, DECODES_MEMORY | on * BUS_MASTER, "w")

    def map(self):
        for index, address in enumerate(SIZES):
            self.write_config(0x10 + 8 * index, address)
            self.write_config(0x14 + 8 * index, 0)
        self.machine.run(*self.mastering(True))

    def aim_interrupt(self, address, value):
        self.machine.store(MSIX_TABLE, struct.pack("<QII", address, value, 0))
        self.write_config(self.capability(MSIX_CAPABILITY) + 2, 0x8000, "w")

    def status(self):
        return self.machine.read(STATUS)

    def enable(self):
        self.submitted = self.posted = 0
        self.machine.fill(QUEUES, 0x4000, 0)
        self.machine.write(COMMAND_ADDRESS, self.layout.commands & 0xFFFF_FFFF)
        self.machine.write(COMMAND_ADDRESS + 4, self.layout.commands >> 32)
        self.machine.write(CONTROL, ENABLE)

    def try_command(self, opcode, handle, body):
        slot = self.layout.commands + self.submitted % 8 * 512
        command = struct.pack("<H6xI4x", opcode, handle) + body
        self.machine.store(slot, command.ljust(512, b"\0"))
        self.submitted += 1
        self.machine.write(COMMAND_PRODUCER, self.submitted)
        return struct.unpack("<II", self.machine.load(slot + 4, 8))

    def command(self, opcode, handle, body):
        status, handle = self.try_command(opcode, handle, body)
        assert status == OK, self.machine.log.read_text()
        return handle

    def create_key(self, root=0, levels=0):
        region = struct.pack("<QIBB2xQQIIB", root, 0, levels, 12, 0, 2**64 - 1, 0, 3, 0)
        return self.command(CREATE_KEY, 0, region)

    def move(self, state, mask):
        path = struct.pack("<16s6sHI4B", GID, self.peer, 0xC000, 0, 0, 0, 64, 0)
        values = struct.pack("<6I4B", 1 | mask, 2, 0, 0, 0, self.qp, state, 5, 14, 7)
        self.command(MODIFY_QP, self.qp, path + values)

    def starting(self):
        """Bring it up, and pause after each step."""
        layout = self.layout
        yield self.map()
        yield self.enable()
        yield self.command(SET_GID, 0, GID + MAC + b"\xff\xff")
        yield self.command(CREATE_EQ, 0, queue(layout.events, 32))
        self.key = self.source_key = self.create_key()
        if layout.page_table is not None:
            self.source_key = self.create_key(layout.page_table, 1)
        self.cq = self.command(CREATE_CQ, 0, queue(layout.completions, 64))
        yield
        rest = struct.pack("<24xQ5I", 0, 0, 0, self.cq, 0, 0)
        self.qp = self.command(CREATE_QP, 0, queue(layout.sends, 128) + rest)
        yield
        yield self.move(1, 1 << 3)
        yield self.move(2, 1 << 7 | 1 << 8 | 1 << 20)
        yield self.move(3, 1 << 9 | 1 << 10)

    def start(self):
        for _ in self.starting():
            pass

    def post_write(self, length):
        """Queue a signaled WRITE, and return the command that rings for it."""
        layout = self.layout
        source = layout.source if layout.page_table is None else 0
        entry = struct.pack("<Q4B12xQI28x", 0, 0, 2, 1, 0, layout.target, self.key)
        entry += struct.pack("<QII", source, length, self.source_key)
        self.machine.store(layout.sends + self.posted % ENTRIES * 128, entry)
        self.posted += 1
        self.machine.write(layout.sends + ENTRIES * 128, self.posted)
        return writing(DOORBELLS, self.qp)

    def arm(self):
        self.machine.write(DOORBELLS + 4, self.cq)

    def completion(self):
        """The status of the last request, or None."""
        index = self.posted - 1
        entry = self.machine.load(self.layout.completions + index % ENTRIES * 64, 64)
        status, stamp = struct.unpack("<44xB15xI", entry)
        return status if stamp == 1 << 31 | index else None

    def write(self, length):
        self.machine.run(self.post_write(length))
        return self.completion()

    def assert_writes(self):
        data = bytes(range(self.posted, 100 + self.posted)) * 100
        self.machine.store(self.layout.source, data)
        self.machine.fill(self.layout.target, len(data), 0)
        assert self.write(len(data)) == SUCCESS
        assert self.machine.load(self.layout.target, len(data)) == data

    def assert_recovers(self):
        self.map()
        self.machine.write(CONTROL, RESET)
        self.layout = Layout()
        self.start()
        self.assert_writes()
