# SPDX-License-Identifier: GPL-2.0-or-later
"""move a node of a running lab to a new QEMU, by live migration"""

import argparse

from .. import control, migration
from ..errors import BAD_USAGE, LauncherError
from ..lab import Lab


def configure(parser: argparse.ArgumentParser) -> None:
    control.add_lab_choice(parser)
    parser.add_argument("node", metavar="NODE", help="its name or number")
    parser.set_defaults(query="migrate")


execute = control.ask


def answer(lab: Lab, options: argparse.Namespace) -> str:
    for node in lab.nodes:
        if node.is_named(options.node):
            pause = migration.migrate(lab, node)
            return f"{node.name} has moved; it stood still for {pause * 1000:.0f} ms\n"
    raise LauncherError(f"no node is named {options.node.strip()!r}", BAD_USAGE)
