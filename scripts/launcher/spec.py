# SPDX-License-Identifier: GPL-2.0-or-later
"""What a lab consists of."""

import ipaddress
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from . import sources, versions
from .errors import LauncherError

RDMA_KINDS = ("qroce", "rxe")
LINKS = ("fabric", "dgram", "stream", "tap")
SHARINGS = ("live", "copy", "none")
MAX_NODES = 254
MAX_CPUS = 64
DEFAULT_MEMORY_MIB = 512


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise LauncherError("the current folder has been removed") from None


class Mount(NamedTuple):
    """A further folder of the host, which the nodes see under the same path."""

    path: Path
    read_only: bool


class Forward(NamedTuple):
    host_port: int
    node: int
    guest_port: int


@dataclass(frozen=True)
class LabSpec:
    # One entry for each node.
    rdma: tuple[str, ...] = ("qroce",)
    # One of LINKS, "none", or any other back end as QEMU's -netdev takes it.
    link: str = "fabric"
    # For "tap", a script that joins the taps in place of the usual bridge.
    wiring: str = ""
    packages: tuple[str, ...] = ()
    memory_mib: int = DEFAULT_MEMORY_MIB
    cpus: int = 1
    iommu: bool = False
    share: Path = field(default_factory=current_folder)
    # One of SHARINGS. QEMU can save or move no guest that has the folder live.
    sharing: str = "live"
    mounts: tuple[Mount, ...] = ()
    # Names and values that every job gets.
    variables: tuple[tuple[str, str], ...] = ()
    # Whether each node has a second NIC, which leads outside.
    network: bool = False
    forwards: tuple[Forward, ...] = ()
    driver: Path = sources.DRIVER
    provider: Path = sources.PROVIDER
    loads_driver: bool = True
    strict: bool = False
    qemu_arguments: tuple[str, ...] = ()
    kernel: str = field(default_factory=versions.kernel)
    qemu: str = field(default_factory=versions.qemu)

    def __post_init__(self) -> None:
        if self.link == "fabric" and "rxe" in self.rdma:
            raise LauncherError(
                "--rdma rxe needs --link dgram, stream or tap, not fabric"
            )
        if self.link == "stream" and self.sharing != "live":
            # A new QEMU would join the stream in the middle of a frame.
            raise LauncherError("--link stream cannot be used in a lab that can move")
        if self.link in ("dgram", "stream") and len(self.rdma) > 2:
            raise LauncherError(
                f"--link {self.link} joins two nodes, not {len(self.rdma)}; "
                "with rxe, --link tap joins any number"
            )
        if self.sharing != "live" and (self.mounts or self.network):
            raise LauncherError("--mount and --network need --share live")
        folders = [self.share, *(mount.path for mount in self.mounts)]
        for inner, outer in permutations(folders, 2):
            if inner.is_relative_to(outer):
                raise LauncherError(f"{inner} is already shared, with {outer}")
        for forward in self.forwards:
            if forward.node >= len(self.rdma):
                raise LauncherError(f"--forward: there is no {node_name(forward.node)}")


def node_name(index: int) -> str:
    return f"node{index}"


def ipv4(index: int) -> ipaddress.IPv4Address:
    return ipaddress.IPv4Address("192.0.2.1") + index


def ipv6(index: int) -> ipaddress.IPv6Address:
    return ipaddress.IPv6Address(f"2001:db8::{index + 1}")
