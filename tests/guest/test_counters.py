# SPDX-License-Identifier: GPL-2.0-or-later
"""What the driver shows of the device: counters, objects' detail, tracepoints."""

import json
import re

import pytest

import stock
from guest_shell import rping, shell
from launcher.sources import CHECKOUT
from support import ALONE, client_server, fields

TABLE = (CHECKOUT / "hw-model/include/qroce_counters.h").read_text()
NAMES = re.findall(r"X\(\w+, (\w+)\)", TABLE)

# A sender whose receiver has stopped posting. The QPs are then stuck for good.
STUCK = """
    traffic="ib_send_bw -x $QROCE_GID_IPV4 -s 4096 --run_infinitely"
    $traffic --use-srq >/dev/null 2>&1 &
    receiver=$!
    qroce-wait node0 18515
    before=$(cat $port/hw_counters/rx_rdma_packets)
    $traffic node0 >/dev/null 2>&1 &
    sender=$!
    trap '{ kill -9 $receiver $sender; wait; } 2>/dev/null' EXIT
    await has_received $((before + 100))
    kill -STOP $receiver
    await sh -c "rdma resource show qp -dd | grep 'waits_for PEER_RECEIVE'"
    kill -STOP $sender
    qp_of() { rdma resource show qp pid $1 | grep -oP 'lqpn \\K\\d+'; }
"""


@pytest.fixture
def lab(shared_lab):
    return shared_lab(**ALONE)


def folder(lab, name):
    text = shell(lab, f"cd $port/{name}; grep . * | sed 's/:/: /'")[0]
    return {name: int(value) for name, value in fields(text).items()}


def from_ethtool(lab):
    # The kernel keeps the other views' values for 10 ms.
    values = fields(*shell(lab, "ethtool -S eth0; sleep 0.02"))
    return {name: int(value) for name, value in values.items()}


def assert_views_agree(lab):
    before = from_ethtool(lab)
    sysfs = folder(lab, "hw_counters")
    [netlink] = json.loads(*shell(lab, "rdma -j statistic show"))
    after = from_ethtool(lab)

    del sysfs["lifespan"], netlink["ifname"], netlink["port"]
    assert list(before) == NAMES
    for view in (sysfs, netlink):
        assert sorted(view) == sorted(NAMES)
        assert [n for n in NAMES if not before[n] <= view[n] <= after[n]] == []
    return after


def test_docs_list_the_table():
    page = (CHECKOUT / "docs/counters.md").read_text()
    section = page.partition("## The counters")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(NAMES)


def test_all_views_agree(lab):
    shell(lab, "qroce fault corrupt,count=3")
    stock.check(lab, "rc_pingpong")
    shell(lab, "qroce fault none")
    counters = assert_views_agree(lab)
    standard = folder(lab, "counters")

    assert counters["rx_rdma_bytes"] >= 2 * 200 * 20001
    assert standard["port_rcv_data"] == counters["rx_rdma_bytes"] // 4
    assert standard["port_xmit_data"] == counters["tx_rdma_bytes"] // 4
    assert standard["port_rcv_packets"] == counters["rx_rdma_packets"]
    assert standard["port_xmit_packets"] == counters["tx_rdma_packets"]
    assert counters["rx_icrc_encapsulated"] >= 3
    assert (
        standard["port_rcv_errors"]
        == counters["rx_icrc_encapsulated"] + counters["rx_malformed"]
    )


def test_stuck_queue_pairs(lab):
    script = f"""
        {STUCK}
        for pid in $sender $receiver; do
            rdma statistic qp bind link $QROCE_DEVICE/1 lqpn $(qp_of $pid)
        done
        for name in rnr_nak_retry_err out_of_buffer; do
            await sh -c "rdma statistic qp show | grep '$name [1-9]'"
        done
        for pid in $sender $receiver; do
            rdma -j statistic qp show link $QROCE_DEVICE/1 lqpn $(qp_of $pid) |
                tr -d '\\n'
            echo
            rdma -dd resource show qp pid $pid | xargs
        done
        for kind in cq mr srq; do
            rdma -dd resource show $kind pid $receiver | xargs
        done
    """
    output = shell(lab, script)[0].replace("drv_", "")
    sent, sender, received, receiver, cq, mr, srq = output.splitlines()
    [sent], [received] = json.loads(sent), json.loads(received)

    assert sent["rnr_nak_retry_err"] > 0 == sent["out_of_buffer"]
    assert received["out_of_buffer"] > 0 == received["rnr_nak_retry_err"]
    # Sets of QPs are not counted twice in the port's values.
    assert_views_agree(lab)

    assert "waits_for PEER_RECEIVE" in sender
    assert "waits_for RECEIVE" in receiver
    assert "peer ::ffff:192.0.2.1 mtu 4096 timeout 14 retry 7 rnr_retry 7" in sender
    expected_psn = re.search(r"rq-psn (\d+)", receiver)[1]
    assert f"unacked_psn {expected_psn} " in sender
    assert "cq {} vector 0".format(re.search(r"recv_cq (\d+)", receiver)[1]) in cq
    assert "kind PINNED" in mr
    assert "slots 512" in srq


def test_automatic_sets(lab):
    link = "rdma statistic qp set link $QROCE_DEVICE/1 auto"
    script = f"{link} pid on; {STUCK} rdma -j statistic qp show; {link} off"
    sets = json.loads(*shell(lab, script))
    assert len(sets) == 2
    assert all(counters["rx_rdma_packets"] for counters in sets)
    assert_views_agree(lab)


def test_tracepoints(lab):
    tracing = "cd /sys/kernel/tracing;"
    shell(lab, f"{tracing} echo 1 >events/qroce/enable")
    rping(lab, "192.0.2.1")
    client_server(
        lab,
        "ibv_rc_pingpong -o -n 1 -g $QROCE_GID_IPV4",
        "ibv_rc_pingpong -o -n 1 -g $QROCE_GID_IPV4 node0",
        18515,
    )
    [trace] = shell(lab, f"{tracing} echo 0 >events/qroce/enable; cat trace; : >trace")
    for pattern in (
        r"qroce_command: \S+ CREATE_QP handle=[1-9]\d* err=0",
        r"qroce_event: \S+ COMPLETION handle=[1-9]",
        r"qroce_post_send: \S+ qp=1 wr_id=0x\w+ index=\d+ opcode=2",
        r"qroce_completion: \S+ qp=1 wr_id=0x\w+ opcode=128 status=0 length=296",
        r"qroce_page_fault: \S+ qp=\d+ key=0x\w+ iova=0x\w+ .* failed=0",
    ):
        assert re.search(pattern, trace)


def test_tracepoints_name_every_command_and_event():
    header = (CHECKOUT / "guest-driver/qroce_trace.h").read_text()
    include = CHECKOUT / "hw-model/include"
    commands = (include / "qroce_cmd.h").read_text().partition("QROCE_CMD_OPCODES")[0]
    events = (include / "qroce_regs.h").read_text()
    names = re.findall(r"^\tQROCE_(?:CMD|EVENT)_(\w+)", commands + events, re.MULTILINE)
    assert re.findall(r"\bX\((\w+)\)", header) == names
