# SPDX-License-Identifier: GPL-2.0-or-later
"""Many more spinning nodes than the host has cores."""

import re
from pathlib import Path

from launcher import device
from support import run

NODES = 16


def test_all_to_all(private_lab, verbs_programs, capsys):
    lab = private_lab(rdma=("qroce",) * NODES, memory_mib=256)
    command = f"{verbs_programs / 'verbs-speed'} --verbose -p /local/all-to-all"
    outputs = run(lab, command, timeout=300)
    rates = [float(re.search(r"result: (\S+)", text)[1]) for text in outputs]
    for node in lab.nodes:
        counters = device.get(node, "counters")
        assert counters["rx_rdma_bytes"] > 200 * 8192 * NODES
        assert counters["local_ack_timeout_err"] == 0

    rollup = Path(f"/proc/{lab.nodes[0].process.pid}/smaps_rollup").read_text()
    mib = int(re.search(r"Pss:\s+(\d+)", rollup)[1]) // 1024
    with capsys.disabled():
        print(f"\n{min(rates):.0f} rounds a second, {mib} MiB of host memory a node")
