# SPDX-License-Identifier: GPL-2.0-or-later
"""show a running lab's QPs, CQs, regions and recent errors"""

import argparse

from .. import control, queries


def configure(parser: argparse.ArgumentParser) -> None:
    control.add_lab_choice(parser)
    queries.configure_inspect(parser)


execute = control.ask
