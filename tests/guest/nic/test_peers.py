# SPDX-License-Identifier: GPL-2.0-or-later
"""Any number of nodes share a fabric, and one's death harms only its peers."""

import pytest

from support import DGRAM, FABRIC, TIMEOUT, run

WRITE = "ib_write_bw -x $QROCE_GID_IPV4"
RETRY_EXCEEDED = "Failed status 12"


def kill_under_traffic(lab, victim, writer):
    """Kill a node that another is writing to; return the writer's job."""
    endless = f"{WRITE} -D 1000 -p 20000"
    jobs = [
        victim.start(["sh", "-c", endless]),
        writer.start(
            ["sh", "-c", f"qroce-wait {victim.name} 20000; {endless} {victim.name}"]
        ),
    ]
    lab.join(jobs)
    received = "/sys/class/infiniband/qroce0/ports/1/hw_counters/rx_write_requests"
    flowing = f'until [ "$(cat {received})" -gt 100 ]; do sleep 0.05; done'
    lab.wait([victim.start(["sh", "-c", flowing])], TIMEOUT)
    victim.stop()
    lab.wait(jobs[1:], TIMEOUT)
    return jobs[1]


@pytest.mark.parametrize("fields", (FABRIC, DGRAM), ids=("fabric", "dgram"))
def test_killed_peer_ends_outstanding_work(private_lab, fields):
    lab = private_lab(**fields)
    writer = kill_under_traffic(lab, *lab.nodes)
    assert writer.status != 0
    assert RETRY_EXCEEDED in writer.text


def test_three_nodes_talk_and_two_outlive_the_third(private_lab):
    lab = private_lab(rdma=("qroce",) * 3)
    rping = "rping -V -C 10"
    run(
        lab,
        f"""
        {rping} -s &
        next=node$(((QROCE_NODE + 1) % QROCE_NODES))
        qroce-wait $next 7174
        {rping} -c -a $next
        wait $!
        """,
    )

    first, second, third = lab.nodes
    assert RETRY_EXCEEDED in kill_under_traffic(lab, third, second).text

    client = f"qroce-wait node0 7174 && {rping} -c -a node0"
    jobs = [first.start([*rping.split(), "-s"]), second.start(["sh", "-c", client])]
    lab.wait(lab.join(jobs), TIMEOUT)
    assert [job.status for job in jobs] == [0, 0]
