# SPDX-License-Identifier: GPL-2.0-or-later
"""A set-up that fails names its cause, and leaves nothing in the next one's way."""

import signal
import subprocess

from launcher import cache
from launcher.sources import CHECKOUT


def test_unknown_package(qroce):
    result = qroce("run", "--package=no-such-thing", "true")
    assert result.returncode == 125
    assert result.stderr.endswith("Debian 13 has no package named no-such-thing\n")
    assert not (cache.directory() / "image/partial").exists()


def test_no_network(tmp_path):
    argv = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    argv += ["--setenv", "QROCE_CACHE", tmp_path, CHECKOUT / "scripts/qroce", "demo"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 125
    assert "archive cannot be reached" in result.stderr.splitlines()[-1]


def test_full_disk(tmp_path):
    argv = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(1 << 20),
        "--tmpfs",
        tmp_path,
    ]
    argv += ["--setenv", "QROCE_CACHE", tmp_path, CHECKOUT / "scripts/qroce", "demo"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 125
    assert "the disk is full" in result.stderr.splitlines()[-1]


def test_interrupted(qroce, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    env = {"QROCE_CACHE": str(tmp_path / "cache")}
    first = qroce.start("buildroot", "true", env=env, start_new_session=True)
    assert "making the build root" in first.stderr.readline()
    first.send_signal(signal.SIGINT)
    assert first.wait(120) == 128 + signal.SIGINT
    assert "interrupted" in first.stderr.read()
    assert qroce("buildroot", "echo", "made", env=env).stdout == "made\n"
