# SPDX-License-Identifier: GPL-2.0-or-later
"""Parse the command line, run the command, and report how it ended."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from .commands import (
    bench,
    build,
    buildroot,
    coverage,
    demo,
    fault,
    fuzz,
    gdb,
    inspect,
    lint,
    migrate,
    qemu,
    resume,
    run,
    save,
    shell,
    test,
)
from .errors import LAUNCHER_FAILED, LauncherError
from .progress import say

COMMANDS = (
    demo,
    test,
    run,
    shell,
    inspect,
    fault,
    gdb,
    save,
    resume,
    migrate,
    bench,
    qemu,
    build,
    buildroot,
    lint,
    fuzz,
    coverage,
)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qroce",
        description="Run virtual machines that have an RDMA NIC. "
        "Each command first builds whatever it lacks.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=module.__doc__,
            description=module.__doc__,
            allow_abbrev=False,
        )
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str]) -> int:
    options = make_parser().parse_args(argv)
    # As exceptions, these signals take the nodes and their files with them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        status: int = options.execute(options)
        return status
    except LauncherError as error:
        say(str(error))
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Spare Python's last flush the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(str(error))
        return LAUNCHER_FAILED
