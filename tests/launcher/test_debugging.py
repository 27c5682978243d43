# SPDX-License-Identifier: GPL-2.0-or-later
"""The debugging options and commands, as a user types them."""

import json
import re
import shutil
import signal
import stat
import time
from collections import defaultdict

import pytest

from launcher import programs

# The server posts no receive, so the client's first SEND waits for ever.
HANG = """
    if [ $QROCE_NODE = 0 ]; then ibv_rc_pingpong -r 0 -g $QROCE_GID_IPV4
    else qroce-wait node0 18515; ibv_rc_pingpong -g $QROCE_GID_IPV4 node0; fi
"""


def test_mistakes_are_explained_and_fail_a_strict_job(qroce):
    with programs.built("guest") as build:
        shutil.copy(build / "tests/verbs/provoke", qroce.folder)
    script = """
        ./provoke -p /qroce/mistake
        [ $QROCE_NODE = 0 ] || ./provoke -p /local/mistake
    """
    result = qroce("run", "--nodes=2", "--strict", "--", "sh", "-ec", script)
    assert result.returncode == 123, result.stdout + result.stderr
    assert "not ok" not in result.stdout
    for node, line in (
        (0, r"QP \d+: WRITE 0x0 failed with REM_ACCESS_ERR \(10\)"),
        (1, r"QP \d+.*8192 bytes at \w+ end 4096 bytes past the region of key"),
        (1, r"strict: .* buffer of WRITE \w+ changed before its completion"),
        (1, r"strict: key \w+ was deregistered under posted work"),
        (1, r"strict: the send queue of QP \d+ is full"),
    ):
        assert re.search(rf"^node{node} qemu\| qroce0: {line}", result.stderr, re.M)
    assert result.stderr.endswith("qroce: --strict found mistakes on node1\n")

    # Each of the hundred bad datagrams is shown or counted.
    lines = [line for line in result.stderr.splitlines() if "Q_Key" in line]
    folded = [re.search(r"\((\d+) more like this\)", line) for line in lines]
    assert sum(int(found[1]) if found else 1 for found in folded) == 100
    assert len(lines) < 50


def wait_for_hang(qroce, lab):
    deadline = time.monotonic() + 300
    while "the peer to post a receive" not in (table := qroce("inspect").stdout):
        assert lab.poll() is None and time.monotonic() < deadline
        time.sleep(0.5)
    return table


def test_a_hung_lab_is_inspected_faulted_and_interrupted(qroce):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = ("--nodes=2", "--trace=a, b.json", "--fault=drop,nth=2,node=1")
    lab = qroce.start("run", *options, "--", "sh", "-c", HANG)
    table = wait_for_hang(qroce, lab)
    assert re.search(r"RC +RTS +user +\S*192.0.2.1 QP \d+ +1024 +1/1 ", table)
    [folder] = qroce.tmp.glob("qroce-lab-*")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700

    for spec, word in (("drop;dlay=1ms,node=1", "dlay"), ("drop,node=2", "2")):
        result = qroce("fault", spec)
        assert result.returncode == 2 and f"'{word}'" in result.stderr
    state = json.loads(qroce("inspect", "--json", f"--lab={lab.pid}").stdout)
    assert state["node0"]["faults"] == []
    assert state["node1"]["faults"][0]["fault"] == "drop,nth=2"
    assert state["node0"]["counters"]["out_of_buffer"] > 0
    assert f"--lab {lab.pid} " in qroce("inspect", "--lab=1").stderr
    assert "not started with --gdb" in qroce("gdb").stderr

    # A folder that others could have filled is not trusted.
    folder.chmod(0o777)
    assert "no lab of yours" in qroce("inspect").stderr
    folder.chmod(0o700)

    assert qroce("fault", "qp-error,node=1").returncode == 0
    for line in lab.stderr:
        if "node1 ended with status 1" in line:
            break
    lab.send_signal(signal.SIGINT)
    assert lab.wait(60) == 128 + signal.SIGINT

    flows = defaultdict(list)
    for event in json.loads((qroce.folder / "a, b.json").read_text()):
        flows[event.get("bind_id")].append((event["pid"], event["name"]))
    [flow] = [f for key, f in flows.items() if key and (2, "sent SEND_FIRST") in f]
    assert flow[:3] == [(2, "doorbell"), (2, "request SEND"), (2, "sent SEND_FIRST")]
    assert {(1, "received SEND_FIRST"), (1, "sent ACK"), (2, "received ACK")} < {*flow}
    assert (2, "completion SEND") in flow


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("inspect",), "no lab of yours is running"),
        (("run", "--rdma=rxe", "--strict", "true"), "needs a node that has a qroce"),
        (("run", "--capture=x", "--trace=./x", "true"), "the same file"),
        (("run", "--capture=absent/x", "true"), "absent/x"),
    ],
)
def test_refusals(qroce, arguments, message):
    result = qroce(*arguments)
    assert result.returncode in (2, 125) and message in result.stderr
    assert list(qroce.folder.iterdir()) == []


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("--trace", "./program", "argument"), "would replace the program"),
        (("--capture=earlier", "--trace=/proc/absent", "true"), "/proc/absent"),
    ],
)
def test_a_refused_recording_empties_no_file(qroce, arguments, message):
    files = program, _ = qroce.folder / "program", qroce.folder / "earlier"
    for file in files:
        file.write_text("kept")
    program.chmod(0o755)
    result = qroce("run", *arguments)
    assert result.returncode == 2 and message in result.stderr
    assert [file.read_text() for file in files] == ["kept", "kept"]
