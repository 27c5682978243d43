# SPDX-License-Identifier: GPL-2.0-or-later
"""attach gdb to a guest kernel of a lab that was started with --gdb"""

import argparse
import os

from .. import control, debugger, host
from ..errors import BAD_USAGE, LauncherError
from .options import keyword

GDB = {"gdb": "/usr/bin/gdb"}


def configure(parser: argparse.ArgumentParser) -> None:
    control.add_lab_choice(parser)
    parser.add_argument("--node", type=keyword, default="node0", help="default: node0")
    parser.add_argument("argv", nargs="*", metavar="-- GDB-ARGS")


def execute(options: argparse.Namespace) -> int:
    scripts = debugger.scripts(control.find(options.lab))
    if not scripts:
        raise LauncherError("this lab was not started with --gdb")
    script = scripts.get(options.node) or scripts.get(f"node{options.node}")
    if not script:
        raise LauncherError(f"no node is named {options.node}", BAD_USAGE)
    host.install(GDB)
    os.execv(GDB["gdb"], ["gdb", "--quiet", "--command", script, *options.argv])
