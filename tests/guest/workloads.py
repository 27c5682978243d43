# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the examples as a user does."""

import re
import subprocess

from launcher.sources import CHECKOUT
from support import KERNEL_COMPLAINT

FOLDER = CHECKOUT / "examples"
TIMEOUT = 900

# How many checks each example passes.
CHECKS = {
    "iser": 3,
    "libfabric": 6,
    "mpi": 8,
    "nfs": 10,
    "nfs-recovery": 4,
    "nfs-trace": 1,
    "nvme": 4,
    "nvme-recovery": 3,
    "qperf": 12,
    "rdmacm": 8,
    "rds": 1,
    "rsockets": 4,
    "smc": 1,
    "srp": 3,
    "ucx": 12,
}


def run_example(name, *options, status=0):
    """Return what the example printed."""
    result = subprocess.run(
        [FOLDER / name, "--console", f"--timeout={TIMEOUT}", *options],
        cwd=CHECKOUT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    output = result.stdout
    print(output)
    assert result.returncode == status
    assert len(re.findall(r"^node\d+\| ok: ", output, re.MULTILINE)) == CHECKS[name]
    assert not KERNEL_COMPLAINT.search(output)
    # UCX carries on after some of its errors.
    assert "UCX  ERROR" not in output
    return output
