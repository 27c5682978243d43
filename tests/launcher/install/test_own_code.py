# SPDX-License-Identifier: GPL-2.0-or-later
"""Users' own drivers, providers and source trees."""

import shutil
import subprocess

import pytest

from launcher import cache, debian, sources
from launcher.buildroot import build_root
from launcher.sources import CHECKOUT

MARKS = {
    "guest-driver": ("qroce_main.c", 'MODULE_INFO(mark, "my driver");'),
    "guest-provider": ("qroce.c", 'const char mark[] = "my provider";'),
}


def test_own_driver_and_provider(qroce):
    for name, (file, line) in MARKS.items():
        copy = shutil.copytree(CHECKOUT / name, qroce.folder / name)
        with (copy / file).open("a") as source:
            print(line, file=source)
    script = """
        [ ! -e /sys/module/qroce ] && ! ls /sys/class/net | grep eth
        modprobe qroce
        modinfo -F mark qroce
        grep -aoh 'my provider' /usr/lib/*/libibverbs/libqroce*
        ibv_devinfo -l | grep -o qroce0
    """
    options = ("--driver=guest-driver", "--provider=guest-provider", "--no-driver")
    result = qroce("run", *options, "--", "bash", "-ec", script)
    assert result.stdout.splitlines() == ["my driver", "my provider", "qroce0"]


@pytest.mark.parametrize(
    "package, suite, recipe, product",
    [
        ("rdma-core", debian.PREVIOUS_SUITE, "provider", "lib/libqroce-rdmav34.so"),
        ("qemu", debian.SUITE, "qemu", "qemu-system-x86_64"),
    ],
)
def test_graft(qroce, package, suite, recipe, product):
    root = build_root()
    with cache.workspace("graft-test", package) as tree:
        try:
            fetching = sources.recipe("source")
            root.fetch("fetching", fetching, tree, package, suite=suite)
            for _ in range(2):
                assert qroce("graft", tree / "source").returncode == 0
            root.cook("configuring", sources.recipe(f"{recipe}-configure"), tree)
            root.cook("building", f"ninja -C build {product}", tree)
            assert b"qroce" in (tree / "build" / product).read_bytes()
        finally:
            shutil.rmtree(tree)


def test_worked_example(tmp_path):
    copy = shutil.copytree(CHECKOUT / "examples/hello", tmp_path / "my, test")
    script = 'PATH="$1:$PATH" "$2"/test'
    argv = ["sh", "-c", script, "-", CHECKOUT / "scripts", copy]
    output = subprocess.check_output(argv, text=True)
    assert output.count("node1| 200 messages came back whole") == 2
    assert {path.name for path in copy.glob("*.xml")} == {"clean.xml", "lossy.xml"}
