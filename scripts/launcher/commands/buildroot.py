# SPDX-License-Identifier: GPL-2.0-or-later
"""run a command in the build root, which sees the checkout and /tmp"""

import argparse
import os
from pathlib import Path

from .. import sources
from ..buildroot import build_root, lint_root
from . import options as shared

TMP = Path("/tmp")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lint", action="store_true", help="use the root that also has the linters"
    )
    shared.add_command(parser)


def execute(options: argparse.Namespace) -> int:
    argv = shared.command(options)
    here = Path.cwd()
    if not (here.is_relative_to(sources.CHECKOUT) or here.is_relative_to(TMP)):
        here = sources.CHECKOUT
    root = lint_root() if options.lint else build_root()
    line = root.command(argv, here, shared=[TMP])
    os.execvp(line[0], line)
