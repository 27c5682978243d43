# SPDX-License-Identifier: GPL-2.0-or-later
"""Run stock perftest programs between two nodes and read their figures."""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import LauncherError
from .lab import Lab, start
from .spec import LabSpec

PORT = 18515
TIMEOUT_SECONDS = 120
RESULT_ROW = re.compile(r"^ *\d+\s+\d+(?:\s+\d+\.\d+){3,}\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    # The column of perftest's result row.
    column: int
    lower_is_better: bool
    # How long to measure, which suits slow and fast devices alike.
    length: str

    def advantage(self, ours: float, theirs: float) -> float:
        return theirs / ours if self.lower_is_better else ours / theirs


LATENCY = Metric("median latency", "us", 4, True, "-n 5000")
BANDWIDTH = Metric("bandwidth", "MiB/s", 3, False, "-D 2")
RATE = Metric("message rate", "M/s", 4, False, "-D 2")


@dataclass(frozen=True)
class Benchmark:
    command: str
    metric: Metric


HEADLINES = (
    Benchmark("ib_send_lat -s 8", LATENCY),
    Benchmark("ib_write_bw -s 65536", BANDWIDTH),
    Benchmark("ib_write_bw -s 8", RATE),
)
BENCHMARKS = (
    *HEADLINES,
    Benchmark("ib_write_lat -s 8", LATENCY),
    Benchmark("ib_read_lat -s 8", LATENCY),
    Benchmark("ib_atomic_lat", LATENCY),
    Benchmark("ib_read_bw -s 65536", BANDWIDTH),
    Benchmark("ib_send_bw -s 65536", BANDWIDTH),
)


@contextmanager
def start_pair(rdma: str, link: str) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(prefix="qroce-") as folder:
        with start(LabSpec((rdma, rdma), link, share=Path(folder))) as lab:
            yield lab


def figure(value: float) -> str:
    """Write a positive number with at least three significant digits."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def parse(output: str, metric: Metric) -> float:
    row = RESULT_ROW.search(output)
    if not row or not (value := float(row[0].split()[metric.column])):
        raise LauncherError(f"perftest printed no {metric.name}:\n{output}")
    return value


def client_server(lab: Lab, server: str, client: str, port: int) -> str:
    """Run `server` on node0 and `client` on node1; return the client's output."""
    jobs = lab.run(
        server, f"qroce-wait node0 {port}; {client}", timeout=TIMEOUT_SECONDS
    )
    for job, command in zip(jobs, (server, client)):
        if job.status:
            raise LauncherError(f"{job.node.name}: {command} failed:\n{job.text}")
    return jobs[1].text


def measure(lab: Lab, benchmark: Benchmark) -> float:
    command = f"{benchmark.command} {benchmark.metric.length} -x $QROCE_GID_IPV4"
    output = client_server(lab, command, f"{command} node0", PORT)
    return parse(output, benchmark.metric)
