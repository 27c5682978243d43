# SPDX-License-Identifier: GPL-2.0-or-later
"""Past one host: Linux's own networking, between namespaces that stand for hosts."""

import pytest

import stock
from support import client_server, run

# Hosts a and b each have a node's tap, and are joined by a cable.
TWO_HOSTS = """
ip netns add a
ip netns add b
ip link add cable netns a mtu 9050 type veth peer cable netns b mtu 9050
ip link set tap0 netns a
ip link set tap1 netns b
set -- a 0 1 2 b 1 2 1
while [ $# != 0 ]; do
    ip -n $1 address add 203.0.113.$3/24 dev cable
    ip -n $1 link set cable up
    ip -n $1 link set tap$2 mtu 9000 up
    %s
    shift 4
done
"""
VXLAN = """
    ip -n $1 link add tunnel mtu 9000 type vxlan id 7 dstport 4789 remote 203.0.113.$4
    ip -n $1 link add bridge0 up type bridge mcast_snooping 0
    ip -n $1 link set tunnel master bridge0 up
    ip -n $1 link set tap$2 master bridge0
"""
ROUTED = """
    ip -n $1 address add 10.0.$3.1/24 dev tap$2
    ip -n $1 route add default via 203.0.113.$4
    ip netns exec $1 sysctl -q net.ipv4.ip_forward=1
"""
PEERS = pytest.mark.parametrize("peer", ("qroce", "rxe"))


@PEERS
def test_bridges_with_vxlan(private_lab, peer):
    lab = private_lab(rdma=("qroce", peer), link="tap", wiring=TWO_HOSTS % VXLAN)
    for program in ("rping", "rc_pingpong", "ud_pingpong"):
        stock.check(lab, program)


@PEERS
def test_routed_hops(private_lab, peer):
    """Routers change the TTL and the header's checksum, which the ICRC leaves out."""
    lab = private_lab(rdma=("qroce", peer), link="tap", wiring=TWO_HOSTS % ROUTED)
    script = """
        net=10.0.$((QROCE_NODE + 1))
        ip address flush dev eth0 scope global
        ip address add $net.2/24 dev eth0
        ip route add default via $net.1
        gid=$(printf 'ffff:0a00:%02x02' $((QROCE_NODE + 1)))
        until grep -qs $gid /sys/class/infiniband/*/ports/1/gids/*; do sleep 0.05; done
    """
    run(lab, script)
    assert "ttl=62" in run(lab, "", "ping -c 1 10.0.1.2")[1]
    rping = "rping -V -C 20 -S 20001 -a 10.0.1.2"
    output = client_server(lab, f"{rping} -s", f"{rping} -c -v | cut -c-40", 7174)[1]
    assert "rdma-ping-19:" in output
