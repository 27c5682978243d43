# SPDX-License-Identifier: GPL-2.0-or-later
"""run the built QEMU with your own arguments"""

import argparse
import os

from .. import qemu


def configure(parser: argparse.ArgumentParser) -> None:
    # Even words that start with a dash are QEMU's.
    parser.prefix_chars = "\0"
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="ARGS")


def execute(options: argparse.Namespace) -> int:
    program = qemu.build()
    os.execv(program, [program, *options.argv])
