# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's RDMA programs pass on each link, against rxe, and in loopback."""

import pytest

import stock
from support import ALONE, DGRAM, FABRIC, WITH_RXE

# The lab, and which node is the server.
PAIRINGS = {
    "fabric": (FABRIC, 0),
    "dgram": (DGRAM, 0),
    "rxe_client": (WITH_RXE, 0),
    "rxe_server": (WITH_RXE, 1),
}
IPV6_PROGRAMS = (
    "rc_pingpong",
    "ud_pingpong",
    "rping",
    "ucmatose",
    "ib_write_bw",
    "ib_read_bw",
    "ib_atomic_bw",
)
# Two spinning programs on one vCPU take a scheduler tick for each message, so
# the latency programs are left out.
LOOPBACK_PROGRAMS = ("rc_pingpong_events", *IPV6_PROGRAMS[1:])


@pytest.mark.parametrize("program", stock.PROGRAMS)
@pytest.mark.parametrize("pairing", PAIRINGS)
def test_ipv4(shared_lab, pairing, program):
    fields, server_node = PAIRINGS[pairing]
    stock.check(shared_lab(**fields), program, 4, server_node)


@pytest.mark.parametrize("program", IPV6_PROGRAMS)
@pytest.mark.parametrize("pairing", PAIRINGS)
def test_ipv6(shared_lab, pairing, program):
    fields, server_node = PAIRINGS[pairing]
    stock.check(shared_lab(**fields), program, 6, server_node)


@pytest.mark.parametrize("program", LOOPBACK_PROGRAMS)
@pytest.mark.parametrize("version", (4, 6))
def test_loopback_without_a_link(shared_lab, version, program):
    stock.check(shared_lab(**ALONE), program, version)
