# SPDX-License-Identifier: GPL-2.0-or-later
"""The debug kernel, whose tree also stands in for a user's own build."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from launcher import cache, kernel
from launcher.sources import CHECKOUT


def qroce_run(folder, choice, script, *options):
    return subprocess.run(
        [CHECKOUT / "scripts/qroce", "run", f"--kernel={choice}", "--timeout=600"]
        + [*options, "--", "bash", "-ec", script],
        cwd=folder,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def faulty(share):
    root, arguments = kernel.build("debug").kbuild()
    with cache.workspace("faulty-tree", "tree") as tree:
        shutil.copy(Path(__file__).with_name("faulty.c"), tree)
        (tree / "Kbuild").write_text("obj-m := faulty.o\n")
        root.cook("building faulty.ko", 'make "$@" M="$PWD" modules', tree, *arguments)
        return shutil.copy(tree / "faulty.ko", share)


@pytest.mark.parametrize(
    "fault, report",
    [
        ("use-after-free", "BUG: KASAN: slab-use-after-free in faulty_read"),
        ("lock-order", "WARNING: possible circular locking dependency"),
        ("unmap", "DMA-API: .* tries to free DMA memory it has not allocated"),
        ("leak", r"(?s)unreferenced object .* faulty_leak"),
    ],
    ids=("KASAN", "lockdep", "DMA", "kmemleak"),
)
def test_finding_fails_the_job(share, faulty, fault, report):
    script = f"insmod {faulty}; echo {fault} >/sys/module/faulty/parameters/fault"
    result = qroce_run(share, "debug", f"{script}; echo survived")
    assert (result.returncode, result.stdout) == (125, "survived\n"), result.stderr
    assert re.search(report, result.stderr), result.stderr


def test_own_build(tmp_path):
    """It was made with O=, and now lies where Kbuild could not work."""
    debug = kernel.build("debug")
    build = tmp_path / "it's my: build, 2"
    shutil.copytree(debug.headers, build, symlinks=True)
    (build / "source").unlink()
    (build / "source").symlink_to(debug.headers.parent)

    # Two regions share a page, which DMA debugging must let pass.
    script = """uname -r
        rping -s -C 10 -V & qroce-wait node0 7174
        rping -c -C 10 -V -a node0 >&2; wait $!"""
    result = qroce_run(tmp_path, build.name, script, "--strict")
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[0] == debug.release
