# SPDX-License-Identifier: GPL-2.0-or-later
"""show what the cache holds, or clear it"""

import argparse
import subprocess

from .. import cache

EXAMPLES = """
qroce cache
qroce cache --clear
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear", action="store_true", help="remove all that has been built"
    )


def execute(options: argparse.Namespace) -> int:
    for kind in cache.kinds() if options.clear else ():
        cache.remove(kind)
    if not cache.kinds():
        print(f"{cache.directory()} is empty")
        return 0
    print(cache.directory(), flush=True)
    return subprocess.call(["du", "-shc", "--", *cache.kinds()], cwd=cache.directory())
