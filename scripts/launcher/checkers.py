# SPDX-License-Identifier: GPL-2.0-or-later
"""Kernels with checkers built in: their cost in memory, and their findings."""

from typing import TYPE_CHECKING

from .errors import LauncherError
from .kernel import Kernel

if TYPE_CHECKING:
    from .lab import Lab

OPTIONS = (
    "CONFIG_KASAN",
    "CONFIG_LOCKDEP",
    "CONFIG_DEBUG_KMEMLEAK",
    "CONFIG_DMA_API_DEBUG",
)
SECONDS_PER_NODE = 300


def present(kernel: Kernel) -> bool:
    return not set(OPTIONS).isdisjoint(kernel.config)


def memory_mib(kernel: Kernel, wanted: int) -> int:
    """Add room for shadow memory, quarantine and records."""
    return wanted + wanted // 4 + 256 if present(kernel) else wanted


def check(lab: "Lab", kernel: Kernel) -> None:
    """Fail with the reports, if the checkers of any node have found a fault."""
    if not present(kernel):
        return
    helper = ["/usr/libexec/qroce/check-kernel"]
    nodes = [node for node in lab.nodes if node.alive]
    # The end of a run with explanations has stopped them.
    for node in nodes:
        node.qmp("cont")
    jobs = [node.start(helper) for node in nodes]
    lab.wait(jobs, SECONDS_PER_NODE * len(jobs))
    if any(job.status for job in jobs):
        lines = [
            f"\n{j.node.name}| {line}" for j in jobs for line in j.text.splitlines()
        ]
        raise LauncherError(
            "the guest kernel's checkers found faults:" + "".join(lines)
        )
