# SPDX-License-Identifier: GPL-2.0-or-later
"""Injected faults, as a guest sees them."""

import json
import re
import time

import pytest

from faulty import PAIRS, check_data_survives, hits, injected, run_case
from launcher import device, queries
from launcher.speed import perftest
from support import ALONE, FABRIC, TIMEOUT, client_server, run

# Each case of tests/verbs/provoke-faults.c, and the device's explanation.
DEVICE_FAULTS = {
    "status": r"WRITE 0x0 failed with REM_OP_ERR \(11\): fault 'status=",
    "qp-error": r"QP \d+.*: fault 'qp-error,qp=\d+' was injected",
    "cq-overrun": r"CQ \d+.*: fault 'cq-overrun' was injected",
    "command-fail": r"(?i)create_cq.*: fault 'command-fail",
    "lose-interrupt": None,
    "link-flap": None,
}


def test_device_faults(private_lab, verbs_programs):
    lab = private_lab(**ALONE)
    for name, explanation in DEVICE_FAULTS.items():
        run_case(lab, verbs_programs / "provoke", f"/local/fault/{name}")
        errors = device.get(lab.nodes[0], "inspect")["errors"]
        assert name == "link-flap" or hits(lab.nodes[0])[0] > 0
        if explanation:
            assert any(re.search(explanation, e["message"]) for e in errors), errors


@pytest.mark.parametrize("pair", PAIRS)
def test_data_survives_a_bad_link(shared_lab, verbs_programs, pair):
    rules = [
        "drop,nth=90,count=3",
        "corrupt,nth=200",
        "duplicate=5%",
        "reorder,nth=300",
    ]
    check_data_survives(shared_lab(**PAIRS[pair]), verbs_programs, rules)


def test_marks_slow_a_sender_down_until_they_end(shared_lab):
    lab = shared_lab(**FABRIC)
    server, client = lab.nodes
    write = "exec ib_write_bw -D 1000 -x $QROCE_GID_IPV4"
    scripts = (write, f"qroce-wait node0 {perftest.PORT}; {write} node0")
    jobs = lab.join([n.start(["sh", "-c", s]) for n, s in zip(lab.nodes, scripts)])

    def paced():
        run(lab, "", "")
        qps = device.get(client, "inspect")["qps"]
        return any(qp["waits-for"] == "congestion to ease" for qp in qps)

    def sends_unpaced():
        before = device.get(client, "counters")["tx_rdma_packets"]
        free = not any(paced() for _ in range(10))
        return free and device.get(client, "counters")["tx_rdma_packets"] > before

    def wait_until(condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline

    with injected(lab, "ecn,node=1"):
        wait_until(paced)
    wait_until(sends_unpaced)
    assert [job.status for job in jobs] == [None, None]
    for job in jobs:
        job.kill()
    lab.wait(jobs, TIMEOUT)
    marked, slowed = (device.get(node, "counters") for node in (server, client))
    assert marked["np_ecn_marked_roce_packets"] >= marked["np_cnp_sent"] > 0
    assert slowed["rp_cnp_handled"] > 0


def test_rate_limit(shared_lab):
    lab = shared_lab(**FABRIC)
    write = "ib_write_bw -n 20 -s 65536 --report_gbits -x $QROCE_GID_IPV4"
    with injected(lab, "rate=20mbit"):
        output = client_server(lab, write, f"{write} node0", perftest.PORT)[1]
    average = re.search(r"\n *65536\s+20\s+\S+\s+(\S+)", output)[1]
    assert float(average) <= 0.021


def test_a_job_sets_lists_and_inspects(shared_lab):
    lab = shared_lab(**FABRIC)
    script = """
        qroce fault ' Partition , NODE=node1'
        if ping -c 1 -W 0.2 node1 >/dev/null; then exit 1; fi
        qroce fault --node 0 'drop=1%'
        qroce fault >listed
        qroce fault 'drop,node=0; dealy=1ms,node=1' 2>refused || echo $? >>refused
        qroce inspect --json
    """
    with injected(lab, "none"):
        state = json.loads(run(lab, script, "")[0])
        assert hits(lab.nodes[1])[0] > 0
    listed, refused = ((lab.spec.share / n).read_text() for n in ("listed", "refused"))
    assert re.search(r"node0 +drop=1% +0\nnode1 +partition +[1-9]", listed)
    assert re.fullmatch(r"qroce: .*'dealy'.*\n2\n", refused)
    rules = [[rule["fault"] for rule in node["faults"]] for node in state.values()]
    assert rules == [["drop=1%"], ["partition"]]


def test_long_answers_reach_a_job_whole(shared_lab, monkeypatch):
    monkeypatch.setattr(queries, "ARGUMENT_BYTES", 1000)
    output = run(shared_lab(**FABRIC), "qroce inspect --json", "")[0]
    assert len(output) > 3000
    assert list(json.loads(output)) == ["node0", "node1"]
