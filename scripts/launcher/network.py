# SPDX-License-Identifier: GPL-2.0-or-later
"""The link between a lab's nodes, and each node's network device."""

import socket
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass

from .machine import escape
from .spec import LabSpec

# The QOM path of a node's qroce is /machine/peripheral/qroce0.
DEVICE_ID = "qroce0"
QROCE = f"qroce,id={DEVICE_ID}"
SOCKET_BUFFER_BYTES = 4 << 20
VIRTIO_NET = "virtio-net-pci,romfile=,host_mtu=9000,rx_queue_size=1024"


@dataclass(frozen=True)
class Attachment:
    """A node's QEMU arguments, and the socket that it is to inherit."""

    arguments: list[str]
    inherited: socket.socket | None = None
    # Whether a QEMU to which the node moves will need that socket too.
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
    if spec.link != "dgram":
        return [Attachment(_on_netdev(spec, node, spec.link)) for node in nodes]

    # Unlike UDP, a socket pair needs no port and holds a fast sender back.
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    attachments = []
    for node, end in enumerate(ends):
        if node not in nodes:
            end.close()
            continue
        cleanup.enter_context(end)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
        netdev = f"dgram,local.type=fd,local.str={end.fileno()}"
        movable = spec.sharing != "live"
        attachments.append(Attachment(_on_netdev(spec, node, netdev), end, movable))
    return attachments


def _on_netdev(spec: LabSpec, node: int, netdev: str) -> list[str]:
    device = QROCE
    if spec.rdma[node] == "rxe":
        device = f"{VIRTIO_NET},mac=52:54:00:00:00:{node + 1:02x}"
    return ["-netdev", f"{netdev},id=link", "-device", f"{device},netdev=link"]
