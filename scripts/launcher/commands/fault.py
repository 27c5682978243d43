# SPDX-License-Identifier: GPL-2.0-or-later
"""replace or list the faults that a running lab injects"""

import argparse

from .. import control, queries

EXAMPLES = """
qroce fault drop=0.02,seed=7
qroce fault --node 1 link-flap=2s
qroce fault none
"""


def configure(parser: argparse.ArgumentParser) -> None:
    control.add_lab_choice(parser)
    queries.configure_fault(parser)


execute = control.ask
