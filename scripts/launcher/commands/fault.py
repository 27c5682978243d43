# SPDX-License-Identifier: GPL-2.0-or-later
"""replace or list the faults that a running lab injects"""

import argparse

from .. import control, queries


def configure(parser: argparse.ArgumentParser) -> None:
    control.add_lab_choice(parser)
    queries.configure_fault(parser)


execute = control.ask
