# SPDX-License-Identifier: GPL-2.0-or-later
"""Users' own drivers, providers and source trees."""

import shutil
import subprocess
from contextlib import contextmanager

from launcher import cache, debian, sources
from launcher.buildroot import build_root, inside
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


@contextmanager
def grafted(qroce, package, suite, recipe, targets):
    """Build in a pristine source, to which the user has added qroce twice."""
    root = build_root()
    with cache.workspace("graft-test", package) as tree:
        try:
            root.fetch("fetching", sources.recipe("source"), tree, package, suite=suite)
            for _ in range(2):
                assert qroce("graft", tree / "source").returncode == 0
            root.cook("configuring", sources.recipe(recipe), tree)
            root.cook("building", f"ninja -C build {targets}", tree)
            yield tree / "build"
        finally:
            shutil.rmtree(tree)


def test_graft_into_qemu(qroce):
    program = "qemu-system-x86_64"
    with grafted(qroce, "qemu", debian.SUITE, "qemu-configure", program) as build:
        argv = build_root().command([f"./{program}", "-device", "help"], inside(build))
        assert 'name "qroce"' in subprocess.check_output(argv, text=True)


def test_graft_into_an_older_rdma_core(qroce):
    script = """
        export LD_LIBRARY_PATH=$PWD/lib RDMAV_DRIVERS=$PWD/lib/libqroce
        rm -r /usr/lib/*/libibverbs* /etc/libibverbs.d/*
        bin/ibv_rc_pingpong -e -c -g $QROCE_GID_IPV4 &
        qroce-wait node0 18515
        bin/ibv_rc_pingpong -e -c -g $QROCE_GID_IPV4 node0
    """
    parts = ("provider-configure", "qroce-rdmav34 ibv_rc_pingpong")
    with grafted(qroce, "rdma-core", debian.PREVIOUS_SUITE, *parts) as build:
        result = qroce("run", "--folder", build, "--", "bash", "-ec", script)
    assert result.returncode == 0 and "1000 iters" in result.stdout, result.stderr


def test_worked_example(tmp_path):
    copy = shutil.copytree(CHECKOUT / "examples/hello", tmp_path / "my, test")
    script = 'PATH="$1:$PATH" "$2"/test'
    argv = ["sh", "-c", script, "-", CHECKOUT / "scripts", copy]
    output = subprocess.check_output(argv, text=True)
    assert output.count("node1| 200 messages came back whole") == 2
    assert {path.name for path in copy.glob("*.xml")} == {"clean.xml", "lossy.xml"}


def test_driver_in_user_space():
    output = subprocess.check_output(CHECKOUT / "examples/vfio/test", text=True)
    assert "arrived whole" in output
