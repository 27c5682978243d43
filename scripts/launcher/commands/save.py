# SPDX-License-Identifier: GPL-2.0-or-later
"""store a running lab in a new folder; the lab runs on"""

import argparse
import os
from pathlib import Path

from .. import control, saved
from ..lab import Lab


def configure(parser: argparse.ArgumentParser) -> None:
    control.add_lab_choice(parser)
    parser.add_argument("folder", type=os.path.abspath, metavar="FOLDER")
    parser.set_defaults(query="save")


execute = control.ask


def answer(lab: Lab, options: argparse.Namespace) -> str:
    saved.save(lab, Path(options.folder))
    return f"saved in {options.folder}\n"
