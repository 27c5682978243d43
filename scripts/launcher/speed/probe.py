# SPDX-License-Identifier: GPL-2.0-or-later
"""Taking one figure from a program that runs between two nodes."""

import math
import re
from dataclasses import dataclass

from ..errors import LauncherError
from ..lab import Lab

TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    lower_is_better: bool = False

    def advantage(self, ours: float, theirs: float) -> float:
        return theirs / ours if self.lower_is_better else ours / theirs


LATENCY = Metric("median latency", "us", lower_is_better=True)
TAIL_LATENCY = Metric("p99 latency", "us", lower_is_better=True)
MEAN_LATENCY = Metric("mean latency", "us", lower_is_better=True)
DURATION = Metric("time", "ms", lower_is_better=True)
BANDWIDTH = Metric("bandwidth", "MiB/s")
RATE = Metric("message rate", "M/s")
FREQUENCY = Metric("rate", "1/s")


@dataclass(frozen=True)
class Probe:
    title: str
    metric: Metric
    # For node0 and node1.
    scripts: tuple[str, str]
    # Its first group is the figure, in the output of node `reporter`.
    pattern: str
    reporter: int = 1
    scale: float = 1

    def parse(self, output: str) -> float:
        found = re.search(self.pattern, output, re.MULTILINE)
        if not found or not (value := float(found[1])):
            raise LauncherError(
                f"{self.title} printed no {self.metric.name}:\n{output}"
            )
        return value * self.scale

    def measure(self, lab: Lab) -> float:
        return self.parse(run(lab, self.scripts)[self.reporter])


def client_server(
    server: str, client: str, port: int, host: str = "node0"
) -> tuple[str, str]:
    return server, f"qroce-wait {host} {port}; {client}"


def run(lab: Lab, scripts: tuple[str, str]) -> list[str]:
    """Run a script on node0 and node1. Both must succeed; return their outputs."""
    jobs = lab.run(*scripts, timeout=TIMEOUT_SECONDS, on=lab.nodes[:2])
    failures = [
        f"{job.node.name} ({rdma}): {script} failed:\n{job.text}"
        for job, script, rdma in zip(jobs, scripts, lab.spec.rdma)
        if job.status
    ]
    if failures:
        raise LauncherError("\n".join(failures))
    return [job.text for job in jobs]


def figure(value: float) -> str:
    """Write a positive number with at least three significant digits."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"
