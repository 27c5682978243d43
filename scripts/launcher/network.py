# SPDX-License-Identifier: GPL-2.0-or-later
"""The link between a lab's nodes, and each node's network device."""

import io
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from . import taps
from .machine import escape
from .spec import LabSpec

# The QOM path of a node's qroce is /machine/peripheral/qroce0.
DEVICE_ID = "qroce0"
QROCE = f"qroce,id={DEVICE_ID}"
OUTSIDE_MAC = "52:54:00:00:01:00"
SOCKET_BUFFER_BYTES = 4 << 20
VIRTIO_NET = "virtio-net-pci,romfile=,host_mtu=9000,rx_queue_size=1024"
# QEMU's back end for each link, up to the number of its descriptor.
INHERITED_BACK_ENDS = {
    "dgram": "dgram,local.type=fd,local.str",
    "stream": "stream,server=off,addr.type=fd,addr.str",
    "tap": "tap,fd",
}


@dataclass(frozen=True)
class Attachment:
    """A node's QEMU arguments, and the file that it is to inherit."""

    arguments: list[str]
    inherited: socket.socket | io.FileIO | None = None
    # Whether a QEMU to which the node moves will need that file too.
    kept: bool = False


def connect(spec: LabSpec, cleanup: ExitStack) -> list[Attachment]:
    """Return an attachment for each node."""
    nodes = range(len(spec.rdma))
    if spec.link == "none":
        return [Attachment(["-device", QROCE]) for _ in nodes]
    if spec.link == "fabric":
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="qroce-"))
        device = f"{QROCE},fabric={escape(folder)}"
        return [Attachment(["-device", device]) for _ in nodes]
    if spec.link not in INHERITED_BACK_ENDS:
        return [Attachment(_on_netdev(spec, node, spec.link)) for node in nodes]

    movable = spec.sharing != "live"
    back_end = INHERITED_BACK_ENDS[spec.link]
    return [
        Attachment(_on_netdev(spec, node, f"{back_end}={end.fileno()}"), end, movable)
        for node, end in zip(nodes, _open_ends(spec, cleanup))
    ]


def outside(spec: LabSpec, node: int) -> list[str]:
    """Return the arguments for a node's way out of the lab, if it has one."""
    if not spec.network:
        return []
    forwards = "".join(
        f",hostfwd=tcp:127.0.0.1:{forward.host_port}-:{forward.guest_port}"
        for forward in spec.forwards
        if forward.node == node
    )
    device = f"virtio-net-pci,romfile=,netdev=outside,mac={OUTSIDE_MAC}"
    return ["-netdev", f"user,id=outside,ipv6=off{forwards}", "-device", device]


def _open_ends(
    spec: LabSpec, cleanup: ExitStack
) -> Sequence[socket.socket | io.FileIO]:
    count = len(spec.rdma)
    if spec.link == "tap":
        fds = cleanup.enter_context(taps.wired(count, spec.wiring or taps.BRIDGE))
        return [cleanup.enter_context(io.FileIO(fd)) for fd in fds]

    # Unlike UDP, a socket pair needs no port and holds a fast sender back.
    kind = socket.SOCK_DGRAM if spec.link == "dgram" else socket.SOCK_STREAM
    ends = socket.socketpair(socket.AF_UNIX, kind)
    for end in ends:
        cleanup.enter_context(end)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
    if count == 1:
        ends[1].close()
    return ends


def _on_netdev(spec: LabSpec, node: int, netdev: str) -> list[str]:
    device = QROCE
    if spec.rdma[node] == "rxe":
        device = f"{VIRTIO_NET},mac=52:54:00:00:00:{node + 1:02x}"
    return ["-netdev", f"{netdev},id=link", "-device", f"{device},netdev=link"]
