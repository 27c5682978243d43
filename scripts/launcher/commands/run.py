# SPDX-License-Identifier: GPL-2.0-or-later
"""run a command on every node"""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from .. import output
from ..lab import Lab
from ..node import Job
from ..progress import say
from . import options as shared


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_lab(parser)
    shared.add_command(parser)


def execute(options: argparse.Namespace) -> int:
    argv = shared.command(options)
    with shared.start_lab(options) as lab:
        return on_every_node(lab, argv, options.timeout)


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
