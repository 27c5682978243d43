# SPDX-License-Identifier: GPL-2.0-or-later
"""Mixed, checked traffic on four nodes, under random faults, for a long time.

QROCE_SOAK_MINUTES and QROCE_SOAK_SEED change the length and the faults.
"""

import os
import re
import time
from pathlib import Path
from random import Random
from statistics import median

import checked_traffic
from guest_shell import NVME_COMPARE, NVME_CONNECT, NVME_TARGET, PRELUDE, shell
from launcher import device, faults
from support import TIMEOUT

MINUTES = float(os.environ.get("QROCE_SOAK_MINUTES", 30))
SEED = int(os.environ.get("QROCE_SOAK_SEED", 1))
MEMORY_MIB = 512
FAULTS_PER_ROUND = 20
SECONDS_PER_FAULT = 3
# What counts as flat, from the second round's memory to the last one's.
MOST_GROWTH_KIB = 2048

# Connections must outlast these.
LINK_FAULTS = (
    "drop=0.01",
    "drop=0.005,dir=rx",
    "drop=0.05,opcode=ack",
    "corrupt=0.01",
    "duplicate=0.05",
    "reorder=0.02",
    "delay=2ms,chance=0.01",
    "ecn=0.05",
)

# Neighbours have the checked traffic, so these cross to the other pair.
ACROSS = """
    here=192.0.2.$((QROCE_NODE + 1)) address=192.0.2.$(((QROCE_NODE ^ 2) + 1))
    pings="rping -V -S 30000"
"""
CONNECT = f"""
    rm -f /run/stop-traffic
    {ACROSS} {NVME_TARGET}
    qroce-barrier
    {NVME_CONNECT}
"""
DISK_AND_PINGS = f"""
    {ACROSS}
    $pings -s -P -a $here &>/tmp/server.log &
    qroce-wait $address 7174
    until [ -e /run/stop-traffic ]; do
        {NVME_COMPARE}
        $pings -c -C 20 -a $address
    done >/dev/null
    echo 1 >/sys/class/nvme/nvme0/delete_controller
    qroce-barrier
    kill $!
    rm /sys/kernel/config/nvmet/ports/1/subsystems/disk
"""


def code_index_kib(node):
    """TCG's index of translated code doubles now and then, at 64 bytes a bucket."""
    text = node.qmp("human-monitor-command", **{"command-line": "info jit"})
    found = re.search(r"TB hash buckets +\d+/(\d+)", text)
    return int(found[1]) * 64 >> 10 if found else 0


def heap_kib(node):
    """QEMU's own memory. Guest RAM and translated code fill up by design."""
    smaps = Path(f"/proc/{node.process.pid}/smaps").read_text()
    fields = r"^\S+ (\S+) .*\nSize: +(\d+) kB\n(?:.*\n)+?Anonymous: +(\d+) kB"
    return -code_index_kib(node) + sum(
        int(used)
        for access, size, used in re.findall(fields, smaps, re.MULTILINE)
        if "x" not in access and int(size) != MEMORY_MIB << 10
    )


def memory_kib(lab):
    slabs = shell(lab, "awk '/SUnreclaim/ { print $2 }' /proc/meminfo")
    return [*map(heap_kib, lab.nodes), *map(int, slabs)]


def serve_for(lab, seconds):
    end = time.monotonic() + seconds
    lab.on_tick.append(lambda: None)
    lab.serve(lambda: lab.nodes if time.monotonic() < end else [])
    lab.on_tick.pop()


def disturb(lab, random):
    rules = [
        f"{fault},node={node.index},seed={random.getrandbits(30)}"
        for node in lab.nodes
        for fault in random.sample(LINK_FAULTS, random.randrange(3))
    ]
    faults.inject(lab.nodes, ";".join(rules) or "none")
    serve_for(lab, SECONDS_PER_FAULT)
    if random.random() < 0.1:
        node = random.choice(lab.nodes)
        node.qmp("stop")
        serve_for(lab, random.random())
        node.qmp("cont")


def one_round(lab, random):
    """Return the bytes received and the faults that hit."""
    shell(lab, CONNECT)
    before = [device.get(node, "counters") for node in lab.nodes]
    others = checked_traffic.start(lab, "set -o pipefail\n" + PRELUDE + DISK_AND_PINGS)
    checked = checked_traffic.start(lab)
    for _ in range(FAULTS_PER_ROUND):
        disturb(lab, random)
        jobs = [*checked, *others]
        assert all(job.status is None for job in jobs), [job.text for job in jobs]
    checked_traffic.finish(lab, checked)
    lab.wait(others, TIMEOUT)
    assert [job.status for job in others] == [0] * 4, [job.text for job in others]
    faults.inject(lab.nodes, "none")
    after = [device.get(node, "counters") for node in lab.nodes]
    return [
        sum(new[name] - old[name] for old, new in zip(before, after))
        for name in ("rx_rdma_bytes", "injected_faults")
    ]


def fail_under_traffic(lab, random):
    """The device fails or is reset. The other pair's traffic must not notice."""
    victim = random.randrange(4)
    cause = random.choice((f"qroce fault fatal,node={victim}", "tee $pci/reset <<<1"))
    shell(lab, "rm /run/stop-traffic")
    jobs = checked_traffic.start(lab)
    checked_traffic.await_progress(lab, jobs)
    shell(lab, f"[ $QROCE_NODE != {victim} ] || with_reset {cause}")
    hit = [job for job in jobs if job.node.index // 2 == victim // 2]
    for job in hit:
        job.kill()
    lab.wait(hit, TIMEOUT)
    checked_traffic.finish(lab, [job for job in jobs if job not in hit])


def test_soak(private_lab, traffic_folder, capsys):
    lab = private_lab(rdma=("qroce",) * 4, share=traffic_folder, memory_mib=MEMORY_MIB)
    random = Random(SEED)
    end = time.monotonic() + 60 * MINUTES
    memory = []
    while time.monotonic() < end or len(memory) < 3:
        received, hits = one_round(lab, random)
        assert received and hits
        fail_under_traffic(lab, random)
        memory.append(memory_kib(lab))
        with capsys.disabled():
            print(
                f"\n{received >> 20} MiB, {hits} faults, KiB held: {memory[-1]}", end=""
            )

    third = len(memory) // 3
    for sizes in zip(*memory):
        assert median(sizes[-third:]) - median(sizes[1:][:third]) < MOST_GROWTH_KIB
