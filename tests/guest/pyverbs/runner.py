# SPDX-License-Identifier: GPL-2.0-or-later
"""In a guest: list rdma-core's generic tests, or run those that are named.

Each outcome is a line of JSON. The tests are Debian's, only unpacked.
"""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

INSTALLED = "/usr/share/doc/rdma-core/tests"
FOR_OTHER_DEVICES = ("test_mlx5*", "test_efa*", "test_cuda*")
SECONDS_PER_TEST = 120


def load():
    folder = Path(tempfile.mkdtemp(), "tests")
    ignore = shutil.ignore_patterns(*FOR_OTHER_DEVICES)
    shutil.copytree(INSTALLED, folder, ignore=ignore)
    subprocess.run(["gunzip", "-r", folder], check=True)

    sys.path[:0] = [str(folder.parent), str(folder)]
    sys.argv[1:] = []
    __import__("args_parser").parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromName("tests")
    return {case.id().removeprefix("tests."): case for case in flatten(suite)}


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def run_here(case, pipe):
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    if problems := result.errors + result.failures:
        pipe.send(("failed", "\n".join(text for _, text in problems)))
    elif result.skipped:
        pipe.send(("skipped", result.skipped[0][1]))
    else:
        pipe.send(("passed", ""))


def run_apart(case):
    """pyverbs can crash on what a skipped test leaves, so each has a process."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=run_here, args=(case, theirs)
    )
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(SECONDS_PER_TEST) else ("failed", "timed out")
    except EOFError:
        process.join()
        return "failed", f"the process ended with {process.exitcode}"
    finally:
        process.kill()
        process.join()


if __name__ == "__main__":
    names = sys.argv[1:]
    cases = load()
    for name in names:
        print(json.dumps([name, *run_apart(cases[name])]), flush=True)
    if not names:
        print("\n".join(cases))
