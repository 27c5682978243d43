# SPDX-License-Identifier: GPL-2.0-or-later
"""What a job in a CI service needs: its own commands, inputs, reports and evidence."""

import shlex
import shutil
import socket
import subprocess
import time
from xml.etree import ElementTree

import pytest

from launcher import cache
from launcher.commands.package import shipped_files
from launcher.node import Job, Node
from launcher.outcome import Outcome
from launcher.sources import CHECKOUT, version

AWKWARD = "a b,c='d' \"é\" <&>"


def test_commands_variables_folders_and_reports(qroce, tmp_path):
    data, out = tmp_path / f"in {AWKWARD}", tmp_path / f"out {AWKWARD}"
    data.mkdir(), out.mkdir()
    (data / "file").write_text("input")
    outside = tmp_path / "outside"
    outside.write_text("kept")
    good = """
        cp "$DATA/file" "$OUT"; printf '%s\\1' "$WORDS"; ! touch "$DATA/new" || exit
        ln -s "$OUTSIDE" failed/node0-output.txt; ib_send_bw -x 99 &>/dev/null
        qroce-barrier; ping -c 1 node1 >/dev/null; qroce-barrier
    """
    bad = "echo '<3>last words' >/dev/kmsg; qroce-barrier; qroce-barrier; exit 9"
    result = qroce(
        *("run", "--on", "0", good, "--on", "Node1", bad, "--env=WORDS"),
        *(f"--env=DATA={data}", f"--env=OUT={out}", f"--env=OUTSIDE={outside}"),
        *("--mount-ro", data, "--mount", out, "--junit=report.xml", "--keep=failed"),
        env={"WORDS": AWKWARD},
    )
    assert result.returncode == 9, result.stderr
    assert (out / "file").read_text() == "input"
    assert "Read-only file system" in result.stderr

    suite = ElementTree.parse(qroce.folder / "report.xml").getroot()
    assert [suite.get(n) for n in ("tests", "failures", "errors")] == ["2", "1", "0"]
    assert f"{AWKWARD}?" in suite.find("*[@name='node0']/system-out").text
    assert suite.find("*[@name='node1']/failure").get("message") == "exit status 9"

    kept = qroce.folder / "failed"
    assert AWKWARD in (kept / "node0-output.txt").read_text()
    assert "last words" in (kept / "node1-console.txt").read_text()
    assert socket.inet_aton("192.0.2.2") in (kept / "capture.pcapng").read_bytes()
    assert outside.read_text() == "kept"


def test_lab_that_does_not_start_is_reported(qroce):
    options = ("--junit=new/r.xml", "--keep=failed", "--qemu-args=-device nonsense")
    assert qroce("run", *options, "true").returncode == 125
    error = ElementTree.parse(qroce.folder / "new/r.xml").find("*/error")
    assert error.get("message") == "node0: QEMU exited with status 1"
    assert "nonsense" in (qroce.folder / "failed/node0-explanations.txt").read_text()


def test_killed_launcher_leaves_no_logs_or_nodes(qroce, tmp_path):
    script = "echo up; sleep 1000"
    env = {"TMPDIR": str(tmp_path)}
    process = qroce.start("run", "--keep=failed", "sh", "-c", script, env=env)
    assert process.stdout.readline() == "up\n"
    process.kill()
    deadline = time.monotonic() + 60
    while qroce.processes():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not list(cache.directory().glob("*/node0-*"))


def test_unfinished_job_is_reported_with_its_time(tmp_path):
    node = Node(0, 1, None)
    with Outcome(tmp_path / "report.xml", None) as outcome:
        outcome.watch(node)
        outcome.follow([Job(node, 1)])
        time.sleep(0.02)
    case = ElementTree.parse(tmp_path / "report.xml").find("testcase")
    assert case.find("error").get("message") == "it did not finish"
    assert float(case.get("time")) >= 0.02


def test_network_and_forwarding(qroce):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        script = f"""
            /usr/libexec/qroce/busybox nc -l -p 80 -e echo served &
            qroce-wait node0 80
            echo called >/dev/tcp/10.0.2.2/{server.getsockname()[1]}
            wait
        """
        options = (f"--forward={port}:80", "--keep=failed/one")
        process = qroce.start("run", *options, "--", "bash", "-c", script)
        with server.accept()[0] as call:
            assert call.recv(100) == b"called\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    with socket.create_connection(("127.0.0.1", port), 120) as call:
        assert call.recv(100) == b"served\n"
    assert process.wait(120) == 0
    assert list(qroce.folder.iterdir()) == [], "a success keeps nothing"
    assert "capture" not in process.stderr.read()


def test_dry_run(qroce):
    result = qroce("run", "--nodes=2", "--cpus=3", "--dry-run", "--", "touch", "ran")
    lines = [shlex.split(line) for line in result.stdout.splitlines()]
    assert len(lines) == 2
    for words in lines:
        assert words[0].endswith("qemu-system-x86_64") and "3,maxcpus=3" in words
        assert any(word.startswith("qroce,id=qroce0,fabric=") for word in words)
    assert list(qroce.folder.iterdir()) == []


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_packages_omit_what_an_example_leaves(tmp_path):
    subprocess.check_call(["git", "init", "-q", tmp_path])
    copy = shutil.copytree(CHECKOUT / "examples/hello", tmp_path / "examples/hello")
    (copy / "failed").mkdir(exist_ok=True)
    for name in ("hello", "clean.xml", "failed/node0-output.txt"):
        (copy / name).touch()
    examples = [name for name in shipped_files(tmp_path) if "/" in name]
    assert examples == ["examples/hello/hello.c", "examples/hello/test"]


def test_action_takes_options_on_several_lines():
    lines = (CHECKOUT / "action.yml").read_text().splitlines()
    step = [line for line in lines if "-ra options" in line or "qroce run" in line]
    script = "\n".join(['qroce() { echo "$@"; }', *step])
    env = {"OPTIONS": "--package a\n--package b\n"}
    output = subprocess.check_output(["bash", "-ec", script], env=env, text=True)
    assert output == "run --package a --package b -- true\n"


def test_version_and_examples(qroce):
    assert qroce("--version").stdout == f"qroce {version()}\n"
    assert "\n  qroce run --nodes 2 -- ibv_devinfo\n" in qroce("run", "--help").stdout


@pytest.mark.parametrize(
    "typed, offered",
    [("in", "inspect"), ("run --no", "--nodes --no-driver"), ("run -- ls --no", "")],
)
def test_completion(typed, offered):
    script = f"""
        . scripts/completion.bash
        COMP_WORDS=(scripts/qroce {typed}) COMP_CWORD={len(typed.split())}
        _qroce scripts/qroce "${{COMP_WORDS[-1]}}"
        echo "${{COMPREPLY[*]}}"
    """
    output = subprocess.check_output(["bash", "-c", script], cwd=CHECKOUT, text=True)
    assert output.split() == offered.split()
