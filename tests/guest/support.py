# SPDX-License-Identifier: GPL-2.0-or-later
"""What guest tests share besides fixtures."""

import re

from launcher import versions

# The debug kernel takes over ten times as long to start a program.
TIMEOUT = 1200 if versions.kernel() == versions.DEBUG_KERNEL else 120
KERNEL_COMPLAINT = re.compile(r"\b(WARNING|BUG|UBSAN): |Call Trace:")

# Keyword arguments for the `shared_lab` and `private_lab` fixtures.
FABRIC = dict(rdma=("qroce", "qroce"), link="fabric")
DGRAM = dict(rdma=("qroce", "qroce"), link="dgram")
WITH_RXE = dict(rdma=("qroce", "rxe"), link="dgram")
ALONE = dict(rdma=("qroce",), link="none")


def run(lab, *scripts, timeout=TIMEOUT):
    """Run one bash script on all nodes, or one on each; return their outputs.

    Every script must succeed. An empty one leaves its node out.
    """
    jobs = lab.run(*scripts, timeout=timeout)
    for job in jobs:
        print(f"--- {job.node.name}, status {job.status}\n{job.text}")
    assert [job.status for job in jobs] == [0] * len(jobs)
    return [job.text for job in jobs]


def client_server(lab, server, client, port, server_node=0):
    """Run a server, and its client on the other node or else on the same one."""
    client = f"qroce-wait node{server_node} {port}; {client}"
    if len(lab.nodes) == 1:
        return run(lab, f"{{ {server}; }} & {client}; wait $!")
    return run(lab, *((client, server) if server_node else (server, client)))


def fields(text):
    """Parse lines of `name: value`, as ibv_devinfo and ethtool print them."""
    return dict(re.findall(r"^\s*([^:\n]+):[ \t]+(.*?)\s*$", text, re.MULTILINE))
