# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's RDMA programs, and how to tell that a run of each was good."""

import re
from dataclasses import dataclass

from launcher import spec
from launcher.speed import perftest
from support import client_server


@dataclass(frozen=True)
class Program:
    server: str
    client: str
    port: int
    finished: str


def verbs(command, finished):
    """These exchange addresses over TCP; the GID chooses the IP version."""
    return Program(command, f"{command} {{host}}", perftest.PORT, finished)


def pingpong(command):
    return verbs(f"{command} -c -n 200 -g {{gid}}", "200 iters in")


def benchmark(command):
    return verbs(f"{command} -n 200 -x {{gid}}", r"\n *\d+\s+200\s+\d")


RPING = "rping -V -C 20 -S 20001 -a {address}"

PROGRAMS = {
    "rc_pingpong": pingpong("ibv_rc_pingpong -s 20001"),
    "rc_pingpong_events": pingpong("ibv_rc_pingpong -e"),
    "ud_pingpong": pingpong("ibv_ud_pingpong -s 1000"),
    "rping": Program(
        f"{RPING} -s", f"{RPING} -c -v | cut -c-40", 7174, "rdma-ping-19:"
    ),
    "ucmatose": Program(
        "ucmatose -c 3 -b {address}",
        "ucmatose -c 3 -s {address}",
        7471,
        "data transfers complete",
    ),
    **{
        name: benchmark(name)
        for verb in ("send", "write", "read", "atomic")
        for name in (f"ib_{verb}_lat", f"ib_{verb}_bw")
    },
    "ib_atomic_bw_swap": benchmark("ib_atomic_bw -A CMP_AND_SWAP"),
}


def check(lab, name, version=4, server_node=0):
    program = PROGRAMS[name]
    values = dict(
        host=spec.node_name(server_node),
        address=(spec.ipv4 if version == 4 else spec.ipv6)(server_node),
        gid=f"$QROCE_GID_IPV{version}",
    )
    server, client = (c.format(**values) for c in (program.server, program.client))
    output = "".join(client_server(lab, server, client, program.port, server_node))
    assert re.search(program.finished, output)
    # The pingpong programs report bad data, but still exit with 0.
    assert "invalid data" not in output
