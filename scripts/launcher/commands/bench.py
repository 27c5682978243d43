# SPDX-License-Identifier: GPL-2.0-or-later
"""measure qroce beside the kernel's rxe, in one run"""

import argparse
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .. import host, lab, programs, system
from ..buildroot import build_root, inside
from ..errors import LauncherError
from ..progress import say
from ..spec import LabSpec
from ..speed import goals, results
from ..speed.goals import Goal
from ..speed.probe import Probe
from ..speed.setting import Setting
from . import options as shared

EXAMPLES = """
qroce bench --quick
qroce bench --only latency --repeats 9
"""


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--quick", action="store_true", help="run only the three headline benchmarks"
    )
    which.add_argument(
        "--all", action="store_true", help="run every benchmark, and write JSON"
    )
    which.add_argument(
        "--only",
        action="append",
        metavar="TEXT",
        help="run those of --all whose heading, name or measure has this text; "
        "repeatable",
    )
    shared.add_link(parser)
    parser.add_argument(
        "--repeats",
        type=shared.whole_number(1, 1000),
        default=3,
        metavar="N",
        help="report the median of N runs (default: %(default)s)",
    )
    parser.add_argument(
        "--json",
        type=Path,
        metavar="FILE",
        help="write every run's figure here (default with --all: bench.json)",
    )
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw bandwidth and latency against size, as SVG",
    )


def execute(options: argparse.Namespace) -> int:
    plan = _plan(options)
    json_file = options.json or (Path("bench.json") if options.all else None)
    for file in filter(None, (json_file, options.plot)):
        _check_writable(file)
    if options.plot:
        host.install(results.GNUPLOT)
    accelerator = lab.accelerator(system.build(LabSpec()))
    say(f"under {accelerator.upper()}; median of {options.repeats} ± half their range")
    print(results.HEADING, flush=True)
    done: list[results.Result] = []
    for setting, chosen in plan.items():
        print(f"# {setting.title}", flush=True)
        for result in _measure(setting, chosen, options.repeats):
            print(result.row(), flush=True)
            done.append(result)
            if json_file:
                results.write_json(done, accelerator, json_file)
    if options.plot:
        results.write_plot(done, options.plot)
    planned = sum(map(len, plan.values()))
    if len(done) < planned:
        raise LauncherError(f"{planned - len(done)} of {planned} benchmarks failed")
    return 0


def _check_writable(file: Path) -> None:
    is_new = not os.path.lexists(file)
    file.open("a").close()
    if is_new:
        file.unlink()


def _plan(options: argparse.Namespace) -> dict[Setting, Sequence[Goal]]:
    if options.plot and not options.all:
        raise LauncherError("--plot needs --all")
    if options.all or options.only:
        if options.link:
            raise LauncherError("--all and --only choose their own links")
        return _matching(options.only or [""])
    chosen = goals.HEADLINES if options.quick else goals.BASICS
    if options.link in (None, "fabric"):
        return {goals.FABRIC: chosen}
    setting = Setting(f"Over netdev={options.link}", options.link)
    return {setting: [replace(goal, ratio=None) for goal in chosen]}


def _matching(texts: Sequence[str]) -> dict[Setting, Sequence[Goal]]:
    wanted = [shared.keyword(text) for text in texts]
    unmatched = set(wanted)
    plan: dict[Setting, list[Goal]] = {}
    for setting, known in goals.ALL.items():
        for goal in known:
            name = f"{setting.title}: {goal.probe.title}, {goal.probe.metric.name}"
            if matched := {text for text in wanted if text in name.lower()}:
                plan.setdefault(setting, []).append(goal)
                unmatched -= matched
    if unmatched:
        missing = " or ".join(map(repr, sorted(unmatched)))
        raise LauncherError(f"no benchmark has {missing} in its name")
    return {**plan}


def _measure(
    setting: Setting, chosen: Sequence[Goal], repeats: int
) -> Iterator[results.Result]:
    """Report and leave out what fails. It may leave a server, so new nodes go on."""
    left = list(chosen)
    try:
        while left:
            with setting.start("qroce") as qroce, setting.start("rxe") as rxe:
                try:
                    while left:
                        goal = left.pop(0)
                        ours, theirs = _compare(goal, qroce, rxe, repeats)
                        yield results.Result(setting.title, goal, ours, theirs)
                except LauncherError as error:
                    say(f"no result for {goal.probe.title}: {error}")
    except (LauncherError, OSError) as error:
        if not left:
            raise
        say(f"leaving {setting.title}: {error}")


def _compare(
    goal: Goal, qroce: lab.Lab, rxe: lab.Lab, repeats: int
) -> tuple[list[float], list[float]]:
    ours, theirs = [], []
    # Taking turns spreads the host's changing load over both.
    for _ in range(repeats):
        ours.append(goal.probe.measure(qroce))
        if isinstance(goal.against, Probe):
            theirs.append(goal.against.measure(qroce))
        elif goal.against == goals.HOST:
            theirs.append(_host_bandwidth())
        else:
            theirs.append(goal.probe.measure(rxe))
    return ours, theirs


def _host_bandwidth() -> float:
    with programs.built("speed") as build:
        command = build_root().command(["tests/fabric/fabric-bench"], inside(build))
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if run.returncode:
        raise LauncherError("fabric-bench failed")
    best = max(map(float, re.findall(r"([\d.]+) GB/s", run.stdout)))
    return best * 1e9 / goals.MIB
