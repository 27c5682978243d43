# SPDX-License-Identifier: GPL-2.0-or-later
"""measure qroce beside the kernel's rxe, with stock perftest"""

import argparse
import statistics

from .. import perftest
from ..progress import say
from . import options as shared

ROW = "{:<22}{:<24}{:>10}{:>10}{:>9}"


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_link(parser)
    parser.add_argument(
        "--repeats",
        type=shared.whole_number(1, 1000),
        default=3,
        metavar="N",
        help="report the median of N runs (default: %(default)s)",
    )
    parser.add_argument(
        "--quick", action="store_true", help="run only the first three benchmarks"
    )


def execute(options: argparse.Namespace) -> int:
    link = options.link or "fabric"
    with (
        perftest.start_pair("qroce", link) as qroce,
        perftest.start_pair("rxe", "dgram") as rxe,
    ):
        say(
            f"qroce on {link}, rxe on virtio-net, both under "
            f"{qroce.accelerator.upper()}; median of {options.repeats}"
        )
        print(ROW.format("benchmark", "measure", "qroce", "rxe", "ratio"), flush=True)
        for benchmark in perftest.HEADLINES if options.quick else perftest.BENCHMARKS:
            # Taking turns spreads the host's changing load over both.
            runs = [
                [perftest.measure(side, benchmark) for side in (qroce, rxe)]
                for _ in range(options.repeats)
            ]
            ours, theirs = map(statistics.median, zip(*runs))
            print(row(benchmark, ours, theirs), flush=True)
    return 0


def row(benchmark: perftest.Benchmark, ours: float, theirs: float) -> str:
    metric = benchmark.metric
    return ROW.format(
        benchmark.command,
        f"{metric.name}, {metric.unit}",
        perftest.figure(ours),
        perftest.figure(theirs),
        f"{perftest.figure(metric.advantage(ours, theirs))}x",
    )
