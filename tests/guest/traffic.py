# SPDX-License-Identifier: GPL-2.0-or-later
"""User and kernel traffic between two nodes, and the checks that follow a fault.

Each node is both server and client, of rping, of perftest and of NVMe-oF.
"""

import os
import re
import time
from contextlib import contextmanager

from guest_shell import NVME_COMPARE, NVME_CONNECT, NVME_TARGET, PRELUDE, rping, shell
from support import TIMEOUT

FUNCTIONS = r"""
    here=192.0.2.$((QROCE_NODE + 1)) there=192.0.2.$((2 - QROCE_NODE))
    peer=node$((1 - QROCE_NODE))
    writes="nice ib_write_bw -x $QROCE_GID_IPV4 --run_infinitely"
    pings="rping -V -S 9000"

    # Runs a client in the background. Its end leaves /tmp/NAME.ended.
    client() {
        local name=$1
        shift
        rm -f /tmp/$name.ended
        { "$@" || true; touch /tmp/$name.ended; } &>/tmp/$name.log &
    }

    # Goes on until I/O fails or the disk shrinks. Wrong data leaves /tmp/corrupt.
    use_disk() {
        local io="dd bs=64k count=4 status=none"
        while head -c 256k /dev/urandom >/tmp/written &&
            $io if=/tmp/written of=/dev/nvme0n1 oflag=direct conv=nocreat &&
            $io if=/dev/nvme0n1 of=/tmp/read iflag=direct &&
            [ $(stat -c %s /tmp/read) = $((256 * 1024)) ]; do
            cmp /tmp/written /tmp/read || touch /tmp/corrupt
            echo round
        done
    }

    rounds() { wc -l </tmp/disk.log; }
    has_rounds() { [ $(rounds) -gt $1 ]; }
    counter() { cat $port/hw_counters/$1; }
    has_counted() { [ $(counter $1) -gt $2 ]; }
    await_more() { await has_counted $1 $(($(counter $1) + $2)); }
    has_no() { ! "$@"; }
"""

START = f"""
    {NVME_TARGET}
    $writes &>/dev/null &
    $pings -s -a $here &>/dev/null &
    qroce-barrier
    address=$there
    {NVME_CONNECT}
    client disk use_disk
    qroce-wait $peer 7174
    client pings $pings -c -a $there
    qroce-wait $peer 18515
    client writes $writes $peer
"""

FLOWING = """
    await has_rounds $(($(rounds) + 1))
    await_more rx_write_requests 500
    await sh -c '[ $(rdma resource show qp | grep -c "RTS.*rping") = 2 ]'
    has_no compgen -G '/tmp/*.ended'
"""

STOP = """
    for name in rping ib_write_bw; do
        for pid in $(pidof $name); do kill -9 $pid 2>/dev/null || true; done
        await has_no pidof $name
    done
    for file in /sys/class/nvme/*/delete_controller; do
        echo 1 2>/dev/null >$file || true
    done
    await has_no compgen -G '/sys/class/nvme/*'
    [ ! -e /tmp/disk.log ] || await test -e /tmp/disk.ended
    qroce-barrier
    rm -f /sys/kernel/config/nvmet/ports/1/subsystems/disk
    [ ! -e /tmp/corrupt ]
    has_no grep -s mismatch /tmp/pings.log
"""

# RC tells a node of a lost peer only when it sends, so the disk is asked again.
FAILING = """
    await test -e /tmp/writes.ended
    grep 'Failed status' /tmp/writes.log
    has_no dd if=/dev/nvme0n1 of=/dev/null count=1 iflag=direct status=none
    await test -e /tmp/disk.ended
"""

RESOURCES = """
    rdma resource show | cut -d: -f3-
    echo pooled $(rdma resource show cq | grep -c ib_core)
"""


def on(lab, *scripts):
    return shell(lab, *(script and FUNCTIONS + script for script in scripts))


def holdings(node, device, summary):
    """What the guest's kernel, the device and QEMU hold on to."""
    state = node.qmp("qom-get", path=device, property="inspect")
    counts = {kind: len(state[kind]) for kind in ("qps", "cqs", "srqs", "regions")}
    counts.update({kind: int(n) for kind, n in re.findall(r"(\w+) (\d+)", summary)})
    # The RDMA core keeps a pool of CQs for its clients until the device goes.
    pooled = counts.pop("pooled")
    counts["cq"] -= pooled
    counts["cqs"] -= pooled
    return dict(counts, files=len(os.listdir(f"/proc/{node.process.pid}/fd")))


def await_equal(probe, expected):
    deadline = time.monotonic() + TIMEOUT
    while probe() != expected and time.monotonic() < deadline:
        time.sleep(0.5)
    assert probe() == expected


@contextmanager
def no_leaks(lab, device="qroce0"):
    def probe():
        summaries = shell(lab, RESOURCES)
        return [holdings(n, device, text) for n, text in zip(lab.nodes, summaries)]

    before = probe()
    yield
    await_equal(probe, before)


@contextmanager
def flowing(lab, device="qroce0"):
    """Afterwards, nothing is corrupt or leaked, and new connections work."""
    with no_leaks(lab, device):
        on(lab, START + FLOWING)
        yield
        on(lab, STOP)
        rping(lab, "192.0.2.1")
        rping(lab, "192.0.2.2", server_node=1)
        on(lab, f"{NVME_TARGET} qroce-barrier; address=$there {NVME_CONNECT}")
        on(lab, NVME_COMPARE + STOP)


def assert_survivor_gets_errors(lab):
    job = lab.nodes[0].start(["bash", "-ec", PRELUDE + FUNCTIONS + FAILING])
    lab.wait([job], TIMEOUT)
    assert job.status == 0, job.text


def disturb(lab, script):
    """Run a script that takes node1's device away and brings it back."""
    told = """
        await_event DEVICE_FATAL
        kill $! 2>/dev/null || true
        await test -e /tmp/disk.ended
    """
    on(lab, "", f"watch_events\n{script}\n{told}")
    assert_survivor_gets_errors(lab)
