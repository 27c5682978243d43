# SPDX-License-Identifier: GPL-2.0-or-later
"""Peers that stand still for a minute, one by QEMU's monitor and one by signal."""

import signal
import time

from guest_shell import shell
from support import TIMEOUT

PAUSE_SECONDS = 60
# Events, so that a program which waits leaves the CPU to the others.
SENDS = "ib_send_bw -x $QROCE_GID_IPV4 -e"
RPING = "rping -V -C 100 -S 60000 -a 192.0.2.2"


def test_paused_peers_break_and_hold_up_nothing(private_lab):
    lab = private_lab(rdma=("qroce",) * 4)
    sender, bystander, stopped, frozen = lab.nodes

    def run(*pairs):
        jobs = [node.start(["bash", "-ec", script]) for node, script in pairs]
        return lab.join(jobs)

    def finish(jobs):
        lab.wait(jobs, TIMEOUT)
        assert [job.status for job in jobs] == [0] * len(jobs), [j.text for j in jobs]

    def pair(server, command, port):
        client = f"qroce-wait {server.name} {port}; {command} {server.name}"
        return run((server, command), (sender, client))

    # A frozen guest's clock runs on, which its kernel takes for a stalled CPU.
    suppress = "echo 1 >/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress"
    shell(lab, "", "", "", suppress)
    # The limit keeps the transfers going until the pause.
    shell(lab, "qroce fault rate=50mbit,node=0", "", "", "")
    long = f"{SENDS} -n 2000"
    transfers = [*pair(stopped, long, 18515), *pair(frozen, long, 18515)]
    shell(lab, "", "", *["await has_received 100"] * 2)

    stopped.qmp("stop")
    frozen.process.send_signal(signal.SIGSTOP)
    end = time.monotonic() + PAUSE_SECONDS
    sender.qmp("qom-set", path="qroce0", property="fault", value="none")
    # Broadcasts, for ARP, go to the paused peers too.
    forget = "ip neighbour flush all"
    while time.monotonic() < end:
        finish(pair(bystander, f"{forget}; {SENDS} -n 1000", 18515))
        client = f"qroce-wait node1 7174; {RPING} -c"
        finish(run((bystander, f"{RPING} -s"), (sender, client)))
        time.sleep(5)

    assert [job.status for job in transfers] == [None] * 4
    stopped.qmp("cont")
    frozen.process.send_signal(signal.SIGCONT)
    finish(transfers)
