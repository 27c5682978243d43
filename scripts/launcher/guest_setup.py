# SPDX-License-Identifier: GPL-2.0-or-later
"""Make booted nodes ready for jobs: folders, addresses and variables."""

import ipaddress
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from . import network, spec
from .errors import LauncherError
from .node import Node

if TYPE_CHECKING:
    from .lab import Lab


def run(lab: "Lab", nodes: Sequence[Node], seconds: float) -> None:
    def step(
        activity: str, helper: str, arguments: Callable[[Node], Sequence[object]]
    ) -> None:
        """Run a helper of images/guest, which prints variables for later jobs."""
        printed = {node: bytearray() for node in nodes}
        jobs = [
            node.start(
                [f"/usr/libexec/qroce/{helper}", *map(str, arguments(node))],
                on_stdout=printed[node].extend,
            )
            for node in nodes
        ]
        lab.serve(lambda: [j.node for j in jobs if j.status is None], seconds, activity)
        for node, job in zip(nodes, jobs):
            if job.status:
                node.stop()
                words = f"{job.text.strip()}{node.last_words()}"
                raise LauncherError(f"{node.name}: {words}")
            for assignment in os.fsdecode(bytes(printed[node])).split("\0")[:-1]:
                name, _, value = assignment.partition("=")
                node.variables[name] = value

    activity = "waiting for an active RDMA port with its GIDs"
    step(activity, "setup", lambda node: _basics(lab, node))
    if lab.spec.mounts:
        paths = [mount.path for mount in lab.spec.mounts]
        step("mounting folders", "mount-folders", lambda _: paths)
    if lab.spec.network:
        step("connecting", "connect-outside", lambda _: [network.OUTSIDE_MAC])
    for node in nodes:
        node.variables.update(lab.spec.variables)


def _basics(lab: "Lab", node: Node) -> list[object]:
    hosts = ["127.0.0.1 localhost", "::1 localhost"]
    for each in lab.nodes:
        hosts += [f"{spec.ipv4(each.index)} {each.name}"]
        hosts += [f"{spec.ipv6(each.index)} {each.name}-ipv6"]
    kind = lab.spec.rdma[node.index]
    if kind == "qroce" and not lab.spec.loads_driver:
        kind = "none"
    ipv4, ipv6 = spec.ipv4(node.index), spec.ipv6(node.index)
    gids = [_gid(ipaddress.IPv6Address(f"::ffff:{ipv4}")), _gid(ipv6)]
    return [kind, lab.spec.share, ipv4, ipv6, *gids, "\n".join(hosts), lab.spec.sharing]


def _gid(address: ipaddress.IPv6Address) -> str:
    """Write an address as sysfs writes a GID."""
    return address.packed.hex(":", 2)
