# SPDX-License-Identifier: GPL-2.0-or-later
"""`qroce inspect` and `qroce fault`, which the host and a guest's job can both ask."""

import argparse
import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any, NoReturn

from . import device, faults, inspection
from .errors import BAD_USAGE, LauncherError
from .node import Node

# Linux takes 128 KiB in one argument.
ARGUMENT_BYTES = 100_000


def configure_inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--node", help="show only this node")
    parser.add_argument(
        "--json", action="store_true", help="print JSON, which has the counters too"
    )
    parser.set_defaults(query="inspect")


def configure_fault(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--node", help="leave the other nodes' faults as they are")
    parser.add_argument(
        "spec",
        nargs="?",
        metavar="SPEC",
        help="such as drop=0.02,seed=7, or none (default: list the faults)",
    )
    parser.set_defaults(query="fault")


def answer(nodes: Sequence[Node], options: argparse.Namespace) -> str:
    """Do what the options say to the nodes that have a qroce; return the output."""
    if not nodes:
        raise LauncherError("no node has a qroce")
    if options.node is not None:
        nodes = [device.find(nodes, options.node)]
    lines: Iterable[str] = ()
    if options.query == "fault" and options.spec is not None:
        faults.inject(nodes, options.spec)
    elif options.query == "fault":
        lines = inspection.describe_faults(inspection.gather(nodes))
    elif options.json:
        lines = [json.dumps(inspection.gather(nodes), indent=2, sort_keys=True)]
    else:
        lines = inspection.describe(inspection.gather(nodes))
    return "".join(f"{line}\n" for line in lines)


class _Help(Exception):
    pass


class _GuestParser(argparse.ArgumentParser):
    """Raises what it would have printed."""

    def print_help(self, file: IO[str] | Any = None) -> NoReturn:
        raise _Help(self.format_help())

    def error(self, message: str) -> NoReturn:
        raise LauncherError(message, BAD_USAGE)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _GuestParser(prog="qroce")
    commands = parser.add_subparsers(metavar="inspect|fault", required=True)
    configure_inspect(commands.add_parser("inspect", allow_abbrev=False))
    configure_fault(commands.add_parser("fault", allow_abbrev=False))
    return parser.parse_args(argv)


def answer_guest(
    nodes: Sequence[Node], asker: Node, file: str, reply: Callable[[str], None]
) -> None:
    """Serve images/guest/commands/qroce, whose arguments are in its `file`.

    The file's content is replaced by the exit status on a line, and the output.
    """

    def run() -> None:
        argv = os.fsdecode(bytes(reader.output)).split("\0")[:-1]
        try:
            if len(reader.output) == ARGUMENT_BYTES:
                raise LauncherError("the arguments are too long", BAD_USAGE)
            text = f"0\n{answer(nodes, _parse(argv))}"
        except _Help as usage:
            text = f"0\n{usage}"
        except LauncherError as error:
            if not all(node.alive for node in nodes):
                raise
            text = f"{error.status}\nqroce: {error}\n"
        write(os.fsencode(text), 0)

    def write(data: bytes, start: int) -> None:
        if start >= len(data):
            return reply("")
        piece = os.fsdecode(data[start : start + ARGUMENT_BYTES])
        job = asker.start(["sh", "-c", 'printf %s "$1" >>"$0"', file, piece])
        job.on_exit.append(lambda: write(data, start + ARGUMENT_BYTES))

    take = f'head -c {ARGUMENT_BYTES} "$0" && : >"$0"'
    reader = asker.start(["sh", "-c", take, file])
    reader.on_exit.append(run)
