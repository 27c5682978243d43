# SPDX-License-Identifier: GPL-2.0-or-later
"""--capture, as Wireshark reads it."""

import json
import signal
import subprocess

import pytest

from launcher import host

MESSAGES = 10
PINGPONG = f"ibv_rc_pingpong -n {MESSAGES} -s 1000 -g $QROCE_GID_IPV4"
JOB = f"""
    if [ $QROCE_NODE = 0 ]; then {PINGPONG}
    elif [ $QROCE_NODE = 1 ]; then qroce-wait node0 18515; {PINGPONG} node0; fi
    qroce-barrier
"""
SEND_ONLY = "4"
FIELDS = ("ip.src", "infiniband.bth.opcode", "infiniband.bth.psn", "frame.comment")


def tshark(file, wanted):
    host.install({"tshark": "/usr/bin/tshark"})
    fields = [word for field in FIELDS for word in ("-e", field)]
    command = ["tshark", "-r", file, "-Y", wanted, "-T", "fields", *fields]
    return [
        line.split("\t")
        for line in subprocess.check_output(command, text=True).splitlines()
    ]


def sends(file):
    return tshark(file, f"infiniband.bth.opcode == {SEND_ONLY}")


def test_each_frame_once_with_the_reason_for_its_loss(qroce):
    faults = "drop,opcode=send,nth=2,node=0; corrupt,opcode=send,nth=4,node=1"
    job = JOB + "qroce inspect --json >state$QROCE_NODE; exit 3"
    result = qroce(
        "run", "--nodes=3", "--capture=file", "--fault", faults, "--", "sh", "-ec", job
    )
    assert result.returncode == 3, result.stderr
    file = qroce.folder / "file"
    state = json.loads((qroce.folder / "state0").read_text())
    sent = sum(node["counters"]["tx_rdma_packets"] for node in state.values())
    assert len(tshark(file, "infiniband")) == sent
    assert len(tshark(file, "arp.opcode == 1 && arp.dst.proto_ipv4 == 192.0.2.1")) <= 2
    dropped, corrupted, *_ = [row for row in sends(file) if row[3]]
    assert dropped[0] == "192.0.2.1"
    assert dropped[3].startswith("node0: dropped: fault 'drop,")
    assert "node1: fault 'corrupt," in corrupted[3]
    assert "node0: dropped a packet from" in corrupted[3] and "ICRC" in corrupted[3]


@pytest.mark.parametrize("rdma", ("qroce,qroce", "qroce,rxe", "rxe,rxe"))
def test_both_ends_of_a_datagram_link_after_ctrl_c(qroce, rdma):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # UC sends nothing twice, however slow the host is.
    job = JOB.replace("_rc_", "_uc_") + "echo finished; sleep 1000"
    options = (f"--rdma={rdma}", "--link=dgram", "--capture=file")
    lab = qroce.start("run", *options, "--", "sh", "-ec", job)
    assert any("finished" in line for line in lab.stdout)
    lab.send_signal(signal.SIGINT)
    assert lab.wait(60) == 128 + signal.SIGINT
    sources = [row[0] for row in tshark(qroce.folder / "file", "infiniband")]
    assert sources == ["192.0.2.2", "192.0.2.1"] * MESSAGES
    assert tshark(qroce.folder / "file", "_ws.malformed") == []


def test_bad_fault_changes_nothing(qroce):
    file = qroce.folder / "file"
    file.write_text("kept")
    result = qroce("run", "--capture=file", "--fault=drop,sead=1", "touch", "ran")
    assert result.returncode == 2 and "'sead'" in result.stderr
    assert list(qroce.folder.iterdir()) == [file] and file.read_text() == "kept"
