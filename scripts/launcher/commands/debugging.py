# SPDX-License-Identifier: GPL-2.0-or-later
"""The debugging options of `run` and `shell`, and what they do to the lab."""

import argparse
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import combinations
from pathlib import Path

from .. import control, debugger, device, faults, inspection, recording
from .. import lab as labs
from ..errors import STRICT_FAILED, TIMED_OUT, LauncherError
from ..lab import Lab
from ..network import DEVICE_ID
from ..node import Node
from ..progress import say
from ..spec import LabSpec
from . import migrate, save

EXPLANATION = f"{DEVICE_ID}: ".encode()
STRICT_FINDING = EXPLANATION + b"strict: "
ACTIONS = {"save": save.answer, "migrate": migrate.answer}

Start = Callable[[LabSpec, Callable[[Node], None]], AbstractContextManager[Lab]]


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("debugging")
    group.add_argument(
        "--strict",
        action="store_true",
        help="fail on mistakes that hardware lets pass",
    )
    group.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="SPEC",
        help="inject faults, such as drop=0.02,seed=7; repeatable",
    )
    group.add_argument(
        "--capture", type=Path, metavar="FILE", help="write all frames as pcapng"
    )
    group.add_argument(
        "--trace", type=Path, metavar="FILE", help="write a timeline for Perfetto"
    )
    group.add_argument(
        "--gdb", action="store_true", help="hold the nodes until `qroce gdb` continues"
    )


class Explanations:
    """Notes which devices have explained an error, on the way to the user."""

    def __init__(self) -> None:
        self.nodes: set[Node] = set()
        self.strict: set[Node] = set()

    def watch(self, node: Node) -> None:
        show = node.on_qemu_output

        def take(line: bytes) -> None:
            if line.startswith(EXPLANATION):
                self.nodes.add(node)
            if line.startswith(STRICT_FINDING):
                self.strict.add(node)
            if show:
                show(line)

        node.on_qemu_output = take


@contextmanager
def start_lab(
    options: argparse.Namespace,
    spec: LabSpec,
    prepare: Callable[[Node], None],
    start: Start = labs.start,
) -> Iterator[Lab]:
    _check(options, spec)
    spec = dataclasses.replace(spec, strict=options.strict)
    explanations = Explanations()

    with ExitStack() as afterwards, start(spec, prepare) as lab:
        for node in lab.nodes:
            explanations.watch(node)
        with ExitStack() as cleanup:
            _equip(lab, options, cleanup, afterwards)
            try:
                yield lab
            except LauncherError as error:
                if error.status == TIMED_OUT:
                    _show_waits(lab)
                raise
        # A device that stops tells how many repeats it has left out.
        for node in lab.qroce_nodes if options.strict else list(explanations.nodes):
            node.qmp("stop")
            # A reset clears the counter, and `-D` takes the lines elsewhere.
            if device.get(node, "counters")["strict_violations"]:
                explanations.strict.add(node)
    if options.strict and explanations.strict:
        names = ", ".join(
            node.name for node in lab.nodes if node in explanations.strict
        )
        raise LauncherError(f"--strict found mistakes on {names}", STRICT_FAILED)


def _check(options: argparse.Namespace, spec: LabSpec) -> None:
    for name in ("strict", "fault", "trace"):
        if getattr(options, name) and "qroce" not in spec.rdma:
            raise LauncherError(f"--{name} needs a node that has a qroce")
    check_distinct(options, "capture", "trace")
    for path in (options.capture, options.trace):
        if path:
            recording.check_file(path)


def check_distinct(options: argparse.Namespace, *names: str) -> None:
    """Refuse options that would write over each other's files."""
    files = {name: path.resolve() for name in names if (path := getattr(options, name))}
    for one, other in combinations(files, 2):
        if files[one] == files[other]:
            raise LauncherError(f"--{one} and --{other} name the same file")


def _equip(
    lab: Lab, options: argparse.Namespace, cleanup: ExitStack, afterwards: ExitStack
) -> None:
    fault = ";".join(options.fault)
    if fault:
        faults.check(lab.qroce_nodes, fault)
    folder = control.serve(lab, cleanup, ACTIONS)
    if options.gdb:
        debugger.prepare(lab, folder, cleanup)
    if options.capture:
        recording.record_frames(lab, options.capture, afterwards)
    if options.trace:
        recording.record_steps(lab, options.trace, afterwards)
    if fault:
        faults.inject(lab.qroce_nodes, fault)
    if options.gdb:
        say("the nodes are stopped; run `qroce gdb` in another terminal, and continue")


def _show_waits(lab: Lab) -> None:
    # The time-out is the error to report, whatever state QEMU is in.
    with suppress(LauncherError):
        for line in inspection.describe_waits(inspection.gather(lab.qroce_nodes)):
            say(line)
