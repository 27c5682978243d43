# SPDX-License-Identifier: GPL-2.0-or-later
"""run a command in the build root, which sees this folder and /tmp"""

import argparse
import os
from pathlib import Path

from ..buildroot import build_root, lint_root
from ..errors import LauncherError
from . import options as shared

TMP = Path("/tmp")
SYSTEM_FOLDERS = ("usr", "etc", "proc", "cache")
EXAMPLES = """
qroce buildroot -- cc -o my-test my-test.c -libverbs
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lint", action="store_true", help="use the root that also has the linters"
    )
    shared.add_command(parser)


def execute(options: argparse.Namespace) -> int:
    argv = shared.command(options)
    here = Path.cwd()
    if here == here.parent or here.parts[1] in SYSTEM_FOLDERS:
        raise LauncherError(f"{here} could hide the build root's own files")
    root = lint_root() if options.lint else build_root()
    line = root.command(argv, here, shared=[TMP, here])
    os.execvp(line[0], line)
