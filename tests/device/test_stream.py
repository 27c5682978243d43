# SPDX-License-Identifier: GPL-2.0-or-later
"""A whole migration stream, as the first release wrote it, must load for ever.

It is of a machine with an empty BIOS, after Nic.start() and one WRITE.
"""

import lzma
from contextlib import closing
from pathlib import Path

import nic as hw
from qtest import Machine, wait_until

STREAM = Path(__file__).with_name("version-1.stream.xz")
NUMBERS = dict(
    submitted=8, posted=1, key=1378420480, source_key=1378420480, cq=5384455, qp=5384455
)


def test_version_1_loads(tmp_path):
    bios, stream = tmp_path / "bios", tmp_path / "stream"
    bios.write_bytes(bytes(64 << 10))
    stream.write_bytes(lzma.decompress(STREAM.read_bytes()))
    options = ["-machine", "type=pc-q35-10.0", "-bios", bios, "-device", hw.OPTION]
    options += ["-incoming", f"file:{stream}"]
    with closing(Machine(tmp_path / "log", *options)) as machine:
        wait_until(lambda: machine.qmp("query-status")["running"])
        nic = hw.Nic(machine)
        vars(nic).update(NUMBERS)
        assert machine.load(hw.MEMORY, 5) == b"qroce"
        assert nic.completion() == hw.SUCCESS
        nic.arm()
        nic.assert_writes()
        assert machine.read(hw.QUEUES + 0x3FFC) == 7, "the interrupt was aimed here"
        nic.create_key()
