# SPDX-License-Identifier: GPL-2.0-or-later
"""Parse the command line, run the command, and report how it ended."""

import argparse
import os
import signal
import sys
import textwrap
from collections.abc import Sequence

from . import sources
from .commands import (
    bench,
    build,
    buildroot,
    cache,
    coverage,
    demo,
    fault,
    fuzz,
    gdb,
    graft,
    inspect,
    lint,
    migrate,
    package,
    qemu,
    resume,
    run,
    save,
    shell,
    test,
)
from .errors import LAUNCHER_FAILED, LauncherError
from .progress import say

COMMANDS = [demo, run, shell, inspect, fault, gdb, save, resume, migrate, bench]
COMMANDS += [qemu, graft, cache, build, buildroot]
# An installed launcher has no tests.
if (sources.CHECKOUT / "tests").is_dir():
    COMMANDS += [test, lint, fuzz, coverage, package]

EXAMPLES = """
qroce demo
qroce run --nodes 2 -- ibv_devinfo
qroce shell --nodes 2
qroce run --help
"""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qroce",
        description="Run virtual machines that have an RDMA NIC.\n"
        "Each command first builds whatever it lacks.",
        epilog=_epilog(EXAMPLES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action="version", version=f"qroce {sources.version()}"
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=module.__doc__,
            description=module.__doc__,
            epilog=_epilog(getattr(module, "EXAMPLES", "")),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def _epilog(examples: str) -> str:
    return examples and "examples:" + textwrap.indent(examples, "  ")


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
