# SPDX-License-Identifier: GPL-2.0-or-later
"""The Ethernet function carries ordinary IP traffic."""

import hashlib
import random
import socketserver
import threading

import pytest

from support import DGRAM, FABRIC, WITH_RXE, client_server, run

BUSYBOX = "/usr/libexec/qroce/busybox"
PAYLOAD = random.Random(1).randbytes(3_000_001)
DIGEST = hashlib.sha256(PAYLOAD).hexdigest()


@pytest.fixture
def payload(share):
    (share / "payload").write_bytes(PAYLOAD)
    return "payload"


@pytest.fixture
def host_server():
    """A loopback server that reads the payload, then sends it back reversed."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = 60

        def handle(self):
            self.wfile.write(self.rfile.read(len(PAYLOAD))[::-1])

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield server.server_address[1]
        server.shutdown()
        thread.join()


@pytest.mark.parametrize(
    "fields", (FABRIC, DGRAM, WITH_RXE), ids=("fabric", "dgram", "virtio_net")
)
def test_jumbo_frames_and_tcp(shared_lab, payload, fields):
    lab = shared_lab(**fields)
    ping = "ping -c 1 -W 60 -M do"
    run(lab, "", f"{ping} -s 8972 node0; {ping} -s 8952 node0-ipv6; {ping} -s 0 node0")
    received, _ = client_server(
        lab,
        f"{BUSYBOX} nc -l -p 5000 -e sh -c 'sha256sum >digest'; cat digest",
        f"cat {payload} >/dev/tcp/node0/5000",
        5000,
    )
    assert received.split()[0] == DIGEST


def test_dhcp_and_tcp_on_libslirp(private_lab, payload, host_server):
    # libslirp shows the host's loopback interface as .2, and leases from .15.
    lab = private_lab(link="user,net=198.51.100.0/24,ipv6=off")
    script = f"""
        ip address flush dev eth0
        ip link set eth0 mtu 1500
        printf '#!/bin/sh\\n[ "$1" != bound ] || ip address add $ip/$mask dev eth0' \\
            >/tmp/lease
        chmod +x /tmp/lease
        {BUSYBOX} udhcpc -i eth0 -f -n -q -s /tmp/lease
        ip -4 -brief address show eth0
        exec 3<>/dev/tcp/198.51.100.2/{host_server}
        cat {payload} >&3
        sha256sum <&3
    """
    [output] = run(lab, script)
    assert "198.51.100.15/24" in output
    assert hashlib.sha256(PAYLOAD[::-1]).hexdigest() in output
