# SPDX-License-Identifier: GPL-2.0-or-later
"""bring a saved lab back, and go on with its command or run another"""

import argparse
import sys
from functools import partial
from pathlib import Path

from .. import saved
from ..errors import BAD_USAGE, LauncherError
from . import debugging, run, shell
from . import options as shared


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_running(parser)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    shared.add_command(parser)


def execute(options: argparse.Namespace) -> int:
    argv = shared.command(options) if options.argv else None
    if argv and argv[0].startswith("-"):
        raise LauncherError(f"{argv[0]} must go before FOLDER", BAD_USAGE)
    manifest = saved.read(options.folder)
    if options.gdb:
        raise LauncherError("a saved lab has no symbols for --gdb", BAD_USAGE)
    if manifest.interactive and not argv and not sys.stdin.isatty():
        raise LauncherError("its shells need a terminal; or give a command after --")
    with debugging.start_lab(
        options,
        manifest.spec(options.qemu_args),
        partial(shared.show_messages, options),
        partial(saved.resume, options.folder, manifest),
    ) as lab:
        if argv:
            for job in lab.jobs:
                job.on_stdout = job.on_stderr = lambda _: None
            return run.on_every_node(lab, argv, options.timeout)
        if manifest.interactive:
            return shell.Terminals(lab, lab.jobs).attend(options.timeout)
        return run.follow(lab, lab.jobs, options.timeout)
