# SPDX-License-Identifier: GPL-2.0-or-later
"""Tap interfaces on a network of their own, which the host's never sees.

Run as a program, this is the process that holds that network's namespaces.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

TUNSETIFF = 0x400454CA
IFF_TAP_NO_PI = 0x1002
# Made ready for `ip netns`, and so that the network sends nothing by itself.
PROLOGUE = """
mount -t tmpfs run /run
sysctl -q net.ipv6.conf.all.disable_ipv6=1 net.ipv6.conf.default.disable_ipv6=1
"""
BRIDGE = """
ip link add bridge0 up type bridge mcast_snooping 0
for tap in "$@"; do
    ip link set "$tap" mtu 9000 txqueuelen 4096 master bridge0 up
done
"""


@contextmanager
def wired(count: int, wiring: str) -> Iterator[list[int]]:
    """Open tap0, tap1 and so on; the shell script `wiring` is given their names."""
    ours, theirs = socket.socketpair()
    private = ["unshare", "--map-root-user", "--net", "--mount"]
    with ours, theirs:
        holder = subprocess.Popen(
            [*private, sys.executable, "-I", __file__, str(count), wiring],
            stdin=theirs.fileno(),
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        theirs.close()
        taps = [fd for _ in range(count) for fd in socket.recv_fds(ours, 1, 1)[1]]
        try:
            if len(taps) < count:
                raise OSError(f"cannot make a tap network: {holder.communicate()[1]}")
            yield taps
        finally:
            ours.close()
            holder.wait()


def _hold(count: int, wiring: str) -> None:
    names = [f"tap{index}" for index in range(count)]
    taps = [os.open("/dev/net/tun", os.O_RDWR) for _ in names]
    for tap, name in zip(taps, names):
        fcntl.ioctl(
            tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP_NO_PI)
        )
    os.environ["PATH"] += ":/usr/sbin"
    subprocess.check_call(["sh", "-ec", PROLOGUE + wiring, "wiring", *names])
    launcher = socket.socket(fileno=sys.stdin.fileno())
    for tap in taps:
        socket.send_fds(launcher, [b"."], [tap])
        os.close(tap)
    launcher.recv(1)


if __name__ == "__main__":
    try:
        _hold(int(sys.argv[1]), sys.argv[2])
    except OSError as error:
        sys.exit(str(error))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
