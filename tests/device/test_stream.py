# SPDX-License-Identifier: GPL-2.0-or-later
"""A whole migration stream, as the first release wrote it, must load for ever.

It is of a machine with an empty BIOS, after Nic.start() and one WRITE.
"""

import lzma
import struct
from contextlib import ExitStack, closing
from pathlib import Path

import nic as hw
import pytest
from qtest import Machine, wait_until

STREAM = Path(__file__).with_name("version-1.stream.xz")
NUMBERS = dict(
    submitted=8, posted=1, key=1378420480, source_key=1378420480, cq=5384455, qp=5384455
)
# The stream's vector 0 writes 7 here.
INTERRUPT = hw.QUEUES + 0x3FFC


def released():
    return lzma.decompress(STREAM.read_bytes())


def with_pending(vectors):
    """As if the VM had stopped between a frame and the interrupt that it causes."""
    stream = released()
    section = stream.index(b"0000:00:%02x.0/qroce\0" % hw.SLOT)
    footer = stream.index(b"\x7e" + stream[section - 5 : section - 1], section)
    name = b"qroce/pending-vectors"
    subsection = bytes([5, len(name)]) + name + struct.pack(">II", 1, vectors)
    return stream[:footer] + subsection + stream[footer:]


def migration_result(machine):
    def status():
        return machine.qmp("query-migrate").get("status")

    wait_until(lambda: status() in ("completed", "failed"))
    return status()


@pytest.fixture
def load(tmp_path):
    """Return a new, stopped machine that has been offered a stream."""
    bios, file = tmp_path / "bios", tmp_path / "stream"
    bios.write_bytes(bytes(64 << 10))
    options = ["-machine", "type=pc-q35-10.0", "-bios", bios, "-device", hw.OPTION]
    options += ["-S", "-incoming", "defer"]

    def start(stream, result="completed"):
        file.write_bytes(stream)
        machine = stack.enter_context(closing(Machine(tmp_path / "log", *options)))
        machine.qmp("migrate-incoming", uri=f"file:{file}", **{"exit-on-error": False})
        assert migration_result(machine) == result
        return machine

    with ExitStack() as stack:
        yield start


def test_version_1_loads(load):
    machine = load(released())
    machine.qmp("cont")
    nic = hw.Nic(machine)
    vars(nic).update(NUMBERS)
    assert machine.load(hw.MEMORY, 5) == b"qroce"
    assert nic.completion() == hw.SUCCESS
    assert machine.read(INTERRUPT) == 0
    nic.arm()
    nic.assert_writes()
    assert machine.read(INTERRUPT) == 7
    nic.create_key()


def test_pending_interrupt_is_saved_and_raised(load, tmp_path):
    source, saved = load(with_pending(1)), tmp_path / "saved"
    source.qmp("migrate", uri=f"file:{saved}")
    assert migration_result(source) == "completed"
    destination = load(saved.read_bytes())
    assert destination.read(INTERRUPT) == 0
    destination.qmp("cont")
    wait_until(lambda: destination.read(INTERRUPT) == 7)


def test_pending_interrupt_without_a_vector_is_refused(load, capfd):
    load(with_pending(1 << 31), "failed")
    assert "a vector that does not exist" in capfd.readouterr().err
