# SPDX-License-Identifier: GPL-2.0-or-later
"""`qroce save`, `resume` and `migrate`, as a user types them."""

import json
import os
import pty
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import checked_traffic as traffic
from launcher import cache
from launcher.sources import CHECKOUT
from support import TIMEOUT

QROCE = CHECKOUT / "scripts/qroce"
# node1 is at a barrier and in the middle of a line while the lab is saved.
JOB = f"""
    {traffic.COMMAND} >/tmp/result &
    counters=/sys/class/infiniband/qroce0/ports/1/hw_counters
    until (($(<$counters/rx_atomic_requests) > {traffic.ATOMICS})); do sleep 0.1; done
    printf 'half a '
    qroce-barrier
    if [ $QROCE_NODE = 0 ]; then
        echo line
        until (($(<$counters/injected_faults) > 100)); do sleep 0.1; done
        {traffic.STOP}
    fi
    qroce-barrier
    echo line
    wait $! && grep ^ok /tmp/result && exit $((7 * QROCE_NODE))
"""


def qroce(*arguments, status=0, **options):
    result = subprocess.run(
        [QROCE, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=3 * TIMEOUT,
        **options,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


@contextmanager
def running(folder, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "text": True, **options}
    command = [QROCE, arguments[0], f"--timeout={3 * TIMEOUT}", *arguments[1:]]
    with subprocess.Popen(command, cwd=folder, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def folder(traffic_folder, tmp_path_factory):
    """A saved lab whose job ends once faults have been injected."""
    folder = tmp_path_factory.mktemp("saved") / os.fsdecode(b"caf\xe9") / "a lab, saved"
    folder.parent.mkdir()
    share = shutil.copytree(traffic_folder, folder.with_name("share"))
    with running(
        share, "run", "--nodes=2", "--share=copy", "--", "bash", "-c", JOB
    ) as lab:
        assert lab.stdout.readline() == "node0| half a line\n"
        assert "node1 has moved" in qroce("migrate", " Node1", cwd=share)
        qroce("save", f"../{folder.name}", cwd=share)
        assert "already exists" in qroce("save", folder, cwd=share, status=2)
        assert "no node" in qroce("migrate", "2", cwd=share, status=2)
    shutil.rmtree(share)
    assert not (folder / "kernel").stat().st_mode & 0o222
    return folder


def test_the_job_goes_on_without_the_cached_guest(folder, tmp_path):
    (tmp_path / "cache").mkdir()
    for kind in ("qemu", "qmp"):
        (tmp_path / "cache" / kind).symlink_to(cache.directory() / kind)
    environment = {**os.environ, "QROCE_CACHE": str(tmp_path / "cache")}
    output = qroce(
        "resume", "--fault=duplicate=0.05", folder, status=7, env=environment
    )
    assert sorted(line for line in output.splitlines() if line.startswith("node")) == [
        "node0| line",
        f"node0| ok 1 {traffic.CASE}",
        "node1| half a line",
        f"node1| ok 1 {traffic.CASE}",
    ]


def test_another_command_finds_the_connections(folder):
    count = "rdma resource show qp | grep -c 'type RC state RTS'"
    output = qroce("resume", "--strict", folder, "--", "sh", "-c", count)
    assert sorted(output.splitlines()) == ["node0| 3", "node1| 3"]


@pytest.fixture
def copy(folder, tmp_path):
    """Only the manifest may be written to."""
    for file in folder.iterdir():
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "lab.json").unlink()
    shutil.copy(folder / "lab.json", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "change, status, message",
    [
        ({"format": 2}, 125, "has format 2, and this release reads 1"),
        ({"novelty": 1}, 125, "from a later release"),
        ({"link": "user"}, 125, "bad link"),
        ({"machine": "q35,dumpdtb=x"}, 125, "bad machine"),
        ({"nodes": [1]}, 125, "is damaged"),
        ({"sizes": {}}, 125, "kernel is missing, or not as it was saved"),
        ({"qemu_arguments": ["-cpu", "max"]}, 2, "--qemu-args='-cpu max'"),
    ],
)
def test_a_changed_manifest_is_refused(copy, change, status, message):
    path = copy / "lab.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    assert message in qroce("resume", copy, status=status)


def test_a_later_device_state_is_refused(copy):
    path = copy / "node1.state"
    before, header, after = path.read_bytes().rpartition(b"qroce\0\1\0\6device")
    path.unlink()
    path.write_bytes(before + header.replace(b"\1", b"\2") + after)
    assert "not as it was saved" in qroce("resume", copy, status=125)
    manifest = json.loads((copy / "lab.json").read_text())
    del manifest["checksums"]
    (copy / "lab.json").write_text(json.dumps(manifest))
    message = "its version is 2, and this release reads version 1"
    assert message in qroce("resume", copy, status=125)


def test_a_live_folder_is_refused(tmp_path):
    with running(tmp_path, "run", "--", "sh", "-c", "echo up; sleep inf") as lab:
        assert lab.stdout.readline() == "up\n"
        for command in (["save", "lab"], ["migrate", "0"]):
            assert "--share copy" in qroce(*command, cwd=tmp_path, status=125)
        assert lab.poll() is None
    assert not list(tmp_path.iterdir())


def test_a_large_folder_is_not_copied(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(129 << 20)
    assert "128 MiB" in qroce("run", "--share=copy", "true", cwd=tmp_path, status=125)


def test_a_shell_keeps_its_variables(tmp_path):
    @contextmanager
    def terminal(*arguments):
        ours, theirs = pty.openpty()
        with running(tmp_path, *arguments, stdin=theirs, stdout=theirs) as process:
            os.close(theirs)
            yield process, ours
        os.close(ours)

    def converse(fd, line, answer):
        os.write(fd, f"{line}\n".encode())
        seen = b""
        while answer.encode() not in seen:
            seen += os.read(fd, 4096)

    with terminal("shell", "--share=none") as (_, fd):
        converse(fd, "kept=$((6 * 7)); echo a$kept", "a42")
        qroce("migrate", "0", cwd=tmp_path)
        converse(fd, "echo b$kept", "b42")
        qroce("save", "lab", cwd=tmp_path)
    assert "need a terminal" in qroce("resume", tmp_path / "lab", status=125)
    with terminal("resume", "lab") as (process, fd):
        converse(fd, "echo c$kept", "c42")
        os.write(fd, b"exit 5\n")
        assert process.wait(TIMEOUT) == 5
