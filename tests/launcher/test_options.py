# SPDX-License-Identifier: GPL-2.0-or-later
"""Options work as people type them, or are refused by name before any build."""

import pytest

from launcher.cli import make_parser
from launcher.commands.options import command, lab_spec
from launcher.errors import LauncherError


@pytest.mark.parametrize(
    "line, rdma, link",
    [
        ([], ("qroce",), "fabric"),
        (["--nodes", " 3 "], ("qroce",) * 3, "fabric"),
        (["--nodes=2", "--link", "DGRAM"], ("qroce", "qroce"), "dgram"),
        (["--nodes=2", "--rdma", "rxe"], ("rxe", "rxe"), "dgram"),
        (["--rdma", "QRoCE, rxe\r"], ("qroce", "rxe"), "dgram"),
    ],
)
def test_lab_options(line, rdma, link):
    spec = lab_spec(make_parser().parse_args(["run", *line, "--", "true"]))
    assert (spec.rdma, spec.link) == (rdma, link)


@pytest.mark.parametrize("separator", ([], ["--"]))
def test_command_keeps_its_own_options(separator):
    argv = ["ls", "--nodes", "--", "-h"]
    assert command(make_parser().parse_args(["run", *separator, *argv])) == argv


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "COMMAND"),
        ("fly", "'fly'"),
        ("run", "no command"),
        ("run --colour -- true", "--colour"),
        ("run --nodes 0 -- true", "--nodes: '0' is not"),
        ("run --nodes 255 -- true", "from 1 to 254"),
        ("run --nodes two -- true", "--nodes: 'two' is not"),
        ("run --rdma siw -- true", "--rdma: 'siw'"),
        ("run --nodes 3 --rdma qroce,rxe -- true", "--rdma lists 2 devices"),
        ("run --rdma rxe --link fabric -- true", "needs --link dgram"),
        ("run --nodes 3 --link dgram -- true", "two nodes, not 3"),
        ("run --link radio -- true", "--link: invalid choice: 'radio'"),
        ("run --package a;b -- true", "--package: 'a;b'"),
        ("run --package=-x -- true", "--package: '-x'"),
        ("run --timeout 0 -- true", "--timeout: '0'"),
        ("run --timeout nan -- true", "--timeout: 'nan'"),
        ("run --memory 1 -- true", "--memory: '1'"),
        ("run --folder nowhere -- true", "--folder: 'nowhere' is not a folder"),
        ("run --on one true", "--on: 'one' is not a node"),
        ("run --on 0 true --on node0 true", "names node0 twice"),
        ("run --nodes 2 --on 2 true", "there is no node2"),
        ("run --on 0 server -- client", "CMD would not run"),
        ("run --env 1A=b -- true", "'1A' is not a variable's name"),
        ("run --env QROCE_UNSET -- true", "QROCE_UNSET is not set"),
        ("run --env PWD=/ -- true", "PWD is set by the lab"),
        ("run --mount .. -- true", "is already shared"),
        ("run --network --share none -- true", "need --share live"),
        ("run --forward 80 -- true", "'80' is not HOSTPORT"),
        ("run --forward 80:1:80 -- true", "there is no node1"),
        ("run --junit a --trace ./a -- true", "--junit and --trace name the same"),
        ("run --driver . -- true", "'.' has no qroce-abi.h"),
        ("graft .", "neither QEMU's source nor rdma-core's"),
        ("test nothing", "no suite is named nothing"),
        ("build nothing", "'nothing' is none of"),
    ],
)
def test_refusal(qroce, tmp_path, line, message):
    cache = tmp_path / "cache"
    result = qroce(*line.split(), env={"QROCE_CACHE": str(cache)})
    assert result.returncode in (2, 125)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not cache.exists()


def test_removed_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(LauncherError, match="current folder"):
        lab_spec(make_parser().parse_args(["run", "true"]))


def test_qemu_gets_every_argument(qroce):
    assert qroce("qemu", "--version").stdout.startswith("QEMU emulator version")
    assert "fabric=" in qroce("qemu", "-device", "qroce,help").stdout
