# SPDX-License-Identifier: GPL-2.0-or-later
"""The other kernels and the newer QEMU pass pyverbs, NFS and NVMe-oF."""

import re
import subprocess

import pytest

from launcher.sources import CHECKOUT
from support import ALONE, run
from workloads import run_example

# The default kernel and QEMU have all other suites.
pytestmark = pytest.mark.parametrize("kernel, qemu", [("6.1", "10.0"), ("newest",) * 2])


def numbers(text):
    return tuple(map(int, re.match(r"(\d+)\.(\d+)", text).groups()))


def test_versions(private_lab, kernel, qemu):
    lab = private_lab(**ALONE, kernel=kernel, qemu=qemu)
    (release,) = run(lab, "uname -r")
    version = lab.nodes[0].qmp("query-version")["qemu"]
    if kernel == "newest":
        assert numbers(release) > (6, 12) and version["major"] > 10
    else:
        assert numbers(release) == numbers(kernel)
        assert (version["major"], version["minor"]) == numbers(qemu)


def test_pyverbs(kernel, qemu, capsys):
    options = [f"--kernel={kernel}", f"--qemu={qemu}"]
    result = subprocess.run(
        [CHECKOUT / "scripts/qroce", "test", *options, "pyverbs"],
        stdout=subprocess.PIPE,
        text=True,
    )
    with capsys.disabled():
        print(f"\npyverbs on {kernel}:", *result.stdout.splitlines()[-1:])
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", ("nfs", "nvme"))
def test_example(name, kernel, qemu):
    run_example(name, f"--kernel={kernel}", f"--qemu={qemu}")
