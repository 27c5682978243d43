# SPDX-License-Identifier: GPL-2.0-or-later
"""An idle device takes no host CPU and little memory, also after traffic."""

import re
import time
from pathlib import Path

import pytest

import stock
from support import DGRAM, FABRIC

LINKS = pytest.mark.parametrize("fields", (FABRIC, DGRAM), ids=("fabric", "dgram"))
IDLE_SECONDS = 3
MAPPING = re.compile(r"^\S+ (\S{4}) .*\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+)", re.M)


def used_lab(start, fields):
    lab = start(**fields)
    for program in ("ib_write_bw", "ib_read_bw", "rc_pingpong"):
        stock.check(lab, program)
    return lab


def cpu_seconds(node):
    threads = Path(f"/proc/{node.process.pid}/task").iterdir()
    return sum(int((t / "schedstat").read_text().split()[0]) for t in threads) / 1e9


def overhead_mib(lab):
    """QEMU's resident memory, less the guest's RAM and its translated code."""
    smaps = Path(f"/proc/{lab.nodes[0].process.pid}/smaps").read_text()
    return sum(
        int(resident) / 1024
        for access, size, resident in MAPPING.findall(smaps)
        if access != "rwxp" and int(size) != lab.spec.memory_mib * 1024
    )


@LINKS
def test_idle_cpu(shared_lab, fields):
    nodes = used_lab(shared_lab, fields).nodes
    before = list(map(cpu_seconds, nodes))
    time.sleep(IDLE_SECONDS)
    # An idle guest's own timers take a fraction of this.
    for node, start in zip(nodes, before):
        assert cpu_seconds(node) - start < 0.02 * IDLE_SECONDS


@LINKS
def test_added_memory(private_lab, fields):
    without = used_lab(private_lab, dict(rdma=("rxe", "rxe"), link="dgram"))
    added = overhead_mib(used_lab(private_lab, fields)) - overhead_mib(without)
    print(f"{added:.1f} MiB")
    assert added < 16
