# SPDX-License-Identifier: GPL-2.0-or-later
"""Repeated measurements, as a table, as JSON and as a plot."""

import json
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import LauncherError
from .goals import Goal
from .probe import BANDWIDTH, LATENCY, figure

ROW = "{:<54}{:<23}{:>13}{:>13} {:<9}{:>7}{:>7} {}"
HEADING = ROW.format(
    "benchmark", "measure", "qroce", "other", "which is", "ratio", "goal", ""
).rstrip()
GNUPLOT = {"gnuplot-nox": "/usr/bin/gnuplot"}


@dataclass(frozen=True)
class Result:
    setting: str
    goal: Goal
    ours: Sequence[float]
    theirs: Sequence[float]

    @property
    def other(self) -> str:
        return self.goal.against if isinstance(self.goal.against, str) else "qroce RC"

    @property
    def medians(self) -> tuple[float, float]:
        return statistics.median(self.ours), statistics.median(self.theirs)

    @property
    def ratio(self) -> float:
        return self.goal.probe.metric.advantage(*self.medians)

    def row(self) -> str:
        probe, wanted = self.goal.probe, self.goal.ratio
        return ROW.format(
            probe.title,
            f"{probe.metric.name}, {probe.metric.unit}",
            _with_spread(self.ours),
            _with_spread(self.theirs),
            self.other,
            f"{figure(self.ratio)}x",
            f"{wanted:g}x" if wanted else "",
            "missed" if wanted and self.ratio < wanted else "",
        ).rstrip()


def _with_spread(runs: Sequence[float]) -> str:
    """The median, and half the range as a share of it."""
    median = statistics.median(runs)
    return f"{figure(median)} ±{(max(runs) - min(runs)) / 2 / median:>3.0%}"


def write_json(results: Sequence[Result], accelerator: str, file: Path) -> None:
    rows = [
        {
            "setting": result.setting,
            "benchmark": result.goal.probe.title,
            "measure": result.goal.probe.metric.name,
            "unit": result.goal.probe.metric.unit,
            "qroce": result.ours,
            "other": result.theirs,
            "other_is": result.other,
            "ratio": result.ratio,
            "goal": result.goal.ratio,
        }
        for result in results
    ]
    document = {"accelerator": accelerator, "results": rows}
    file.write_text(json.dumps(document, indent=2) + "\n")


def write_plot(results: Sequence[Result], file: Path) -> None:
    """Draw bandwidth and latency against message size, as SVG."""
    script = [
        "set terminal svg size 900,340 font 'sans,12' background 'white'",
        "set multiplot layout 1,2",
        "set logscale x 2; set logscale y; set grid; set key bottom right",
        "set format x '%.0b %BB'; set xtics 1, 16; set xlabel 'message size'",
    ]
    for title, metric in (("ib_write_bw", BANDWIDTH), ("ib_send_lat", LATENCY)):
        points = sorted(
            (result.goal.size, *result.medians)
            for result in results
            if result.goal.size and result.goal.probe.metric == metric
        )
        script += [
            f"${title} << end",
            *(" ".join(map(str, point)) for point in points),
            "end",
            f"set title '{title}' noenhanced",
            f"set ylabel '{metric.name}, {metric.unit}'",
            f"plot ${title} using 1:2 title 'qroce' with linespoints pt 7, "
            "'' using 1:3 title 'rxe' with linespoints pt 5",
        ]
    text = "\n".join([*script, "unset multiplot", ""])
    drawn = subprocess.run(["gnuplot"], input=text, stdout=subprocess.PIPE, text=True)
    if drawn.returncode:
        raise LauncherError(f"gnuplot could not draw {file}")
    file.write_text(drawn.stdout)
