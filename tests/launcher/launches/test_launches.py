# SPDX-License-Identifier: GPL-2.0-or-later
"""Many launches in a row, two at a time, of which none may fail."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

LAUNCHES = 200
KINDS = (
    ("--nodes=1",),
    ("--nodes=2",),
    ("--nodes=1", "--cpus=2"),
    ("--nodes=2", "--link=dgram"),
)
JOB = """
    rping="rping -V -C 2 -a 192.0.2.1"
    [ $QROCE_NODE != 0 ] || $rping -s &
    if [ $QROCE_NODE = $((QROCE_NODES - 1)) ]; then
        qroce-wait node0 7174
        $rping -c -v
    fi
    wait $!
"""


def test_launches(qroce):
    def launch(options):
        return qroce("run", *options, "--timeout=120", "--", "bash", "-ec", JOB)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(launch, islice(cycle(KINDS), LAUNCHES)))
    failed = [r for r in results if r.returncode or "rdma-ping-1:" not in r.stdout]
    assert not failed
