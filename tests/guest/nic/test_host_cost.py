# SPDX-License-Identifier: GPL-2.0-or-later
"""An idle device takes no host CPU and little memory, also after traffic."""

import re
import subprocess
from pathlib import Path

import pytest

import stock
from launcher import qemu
from support import DGRAM, FABRIC, run

FABRIC_RING = re.compile(r"memfd:qroce-fabric.*\nSize: +(\d+) kB")


def used_lab(start, fields):
    lab = start(**fields)
    for program in ("ib_write_bw", "ib_read_bw", "rc_pingpong"):
        stock.check(lab, program)
    return lab


@pytest.mark.parametrize("fields", (FABRIC, DGRAM), ids=("fabric", "dgram"))
def test_idle_device_is_not_run(private_lab, fields):
    lab = used_lab(private_lab, fields)
    node, lines = lab.nodes[0], []
    # With no addresses, the guests have nothing to say to each other.
    run(lab, "qroce-barrier; ip address flush dev eth0; sleep 0.5")
    node.on_qemu_output = lines.append
    node.qmp("trace-event-set-state", name="qroce_run", enable=True)
    run(lab, "sleep 2")
    # Timers that were set during the traffic may still fire, once each.
    assert len(lines) < 10, lines

    lines.clear()
    node.qmp("set_link", name="qroce0", up=False)
    run(lab, "sleep 0.1")
    assert any(b"qroce_run" in line for line in lines)


def private_kib(*arguments):
    """The memory of a QEMU whose machine is ready, less what files back."""
    base = "-machine q35 -nodefaults -display none -S -monitor stdio".split()
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen([qemu.build(), *base, *arguments], **pipes) as process:
        print("info status", file=process.stdin, flush=True)
        assert any("VM status" in line for line in process.stdout)
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.communicate("quit\n")
    return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))


def test_added_memory(shared_lab, tmp_path):
    device = private_kib("-device", f"qroce,fabric={tmp_path}") - private_kib()
    node = used_lab(shared_lab, FABRIC).nodes[0]
    rings = FABRIC_RING.findall(Path(f"/proc/{node.process.pid}/smaps").read_text())
    print(f"device {device} KiB, rings {rings}")
    assert len(rings) == 2
    assert device + sum(map(int, rings)) < 16 * 1024
