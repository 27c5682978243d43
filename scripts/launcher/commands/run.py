# SPDX-License-Identifier: GPL-2.0-or-later
"""run a command on every node"""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .. import output
from ..errors import BAD_USAGE, LauncherError
from ..lab import Lab
from ..node import Job
from ..outcome import Outcome
from ..progress import say
from . import debugging
from . import options as shared

EXAMPLES = """
qroce run --nodes 2 -- ibv_devinfo
qroce run --on 0 'rping -s -C 9' --on 1 'qroce-wait 0 7174; rping -c -C 9 -v -a node0'
qroce run --nodes 2 --fault drop=0.02 --junit report.xml --keep failed -- ./my-test
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--on",
        nargs=2,
        action="append",
        default=[],
        metavar=("NODE", "SCRIPT"),
        help="have bash run SCRIPT on this node, in place of CMD; repeatable",
    )
    shared.add_lab(parser)
    group = parser.add_argument_group("reports")
    group.add_argument(
        "--junit", type=Path, metavar="FILE", help="write a test case for each node"
    )
    group.add_argument(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="after a failure, leave outputs, consoles, explanations and a capture",
    )
    shared.add_command(parser)


def execute(options: argparse.Namespace) -> int:
    commands = _commands(options)
    debugging.check_distinct(options, "junit", "capture", "trace")
    if options.dry_run:
        return shared.print_qemu_lines(options)
    with ExitStack() as stack:
        outcome = stack.enter_context(Outcome(options.junit, options.keep))
        options.capture = options.capture or outcome.capture
        lab = stack.enter_context(shared.start_lab(options, outcome.watch))
        jobs = lab.join([node.start(argv) for node, argv in zip(lab.nodes, commands)])
        outcome.follow(jobs)
        return follow(lab, jobs, options.timeout)


def _commands(options: argparse.Namespace) -> list[Sequence[str]]:
    """Return each node's command. --on can raise the default of --nodes."""
    own: dict[int, Sequence[str]] = {}
    for name, script in options.on:
        try:
            index = shared.node_index(name)
        except argparse.ArgumentTypeError:
            raise LauncherError(f"--on: {name!r} is not a node", BAD_USAGE) from None
        if index in own:
            raise LauncherError(f"--on names node{index} twice", BAD_USAGE)
        own[index] = ["bash", "-c", "--", script]
    if own and len(options.rdma) == 1:
        options.nodes = options.nodes or max(own) + 1
    count = len(shared.lab_spec(options).rdma)
    if own and max(own) >= count:
        raise LauncherError(f"--on: there is no node{max(own)}", BAD_USAGE)
    if len(own) == count and options.argv not in ([], ["--"]):
        message = "every node has an --on, so CMD would not run; raise --nodes"
        raise LauncherError(message, BAD_USAGE)
    optional = own or options.dry_run
    rest = ["true"] if optional and not options.argv else shared.command(options)
    return [own.get(index, rest) for index in range(count)]


def on_every_node(lab: Lab, argv: Sequence[str], timeout: float | None) -> int:
    return follow(lab, lab.join([node.start(argv) for node in lab.nodes]), timeout)


def follow(lab: Lab, jobs: Sequence[Job], timeout: float | None) -> int:
    """Show the jobs' output, and return the first failure's status."""
    files = (sys.stdout.buffer, sys.stderr.buffer)
    unfinished: list[output.Lines] = []
    failures: list[int] = []

    def ended(job: Job, streams: Sequence[output.Lines]) -> None:
        for stream in streams:
            stream.flush()
        if job.status:
            failures.append(job.status)
            if len(lab.nodes) > 1:
                say(f"{job.node.name} ended with status {job.status}")

    for job in jobs:
        streams = []
        if len(lab.nodes) > 1:
            streams = [output.labelled(file, job.node.name) for file in files]
        job.on_stdout, job.on_stderr = streams or map(output.plain, files)
        job.on_exit.append(partial(ended, job, streams))
        unfinished += streams
    try:
        lab.wait(jobs, timeout)
    finally:
        for stream in unfinished:
            stream.flush()
    return failures[0] if failures else 0
