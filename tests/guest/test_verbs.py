# SPDX-License-Identifier: GPL-2.0-or-later
"""The C cases of tests/verbs in each lab that they suit, and connections' habits."""

import re
import signal
import subprocess
import time

import pytest

from launcher import programs
from launcher.buildroot import build_root, inside
from launcher.speed import perftest
from support import ALONE, DGRAM, FABRIC, TIMEOUT, WITH_RXE, client_server, run

PROGRAM = "verbs-tests"
# Longer than the harness gives a case.
SECONDS = 300
TWO_CPUS = ("-smp", "2,maxcpus=2")
# Programs' pages then have bus addresses that need more than 32 bits.
HIGH_RAM = ("-machine", "max-ram-below-4g=256M")

# Each lab, and its kinds of case (see harness.h). node0 is the requester.
LABS = {
    "alone": (
        dict(ALONE, qemu_arguments=TWO_CPUS + HIGH_RAM),
        ("/local", "/any", "/qroce", "/final"),
    ),
    "fabric": (FABRIC, ("/any", "/qroce")),
    "dgram": (DGRAM, ("/any", "/qroce")),
    "to_rxe": (WITH_RXE, ("/any",)),
    "from_rxe": (dict(WITH_RXE, rdma=("rxe", "qroce")), ("/any",)),
}


def list_cases():
    with programs.built("guest") as build:
        command = build_root().command([f"tests/verbs/{PROGRAM}", "-l"], inside(build))
        listing = subprocess.check_output(command, text=True)
    return re.findall(r"^(?:# )?(/\S+)$", listing, re.MULTILINE)


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = list_cases()
        assert cases
        pairs = [
            pytest.param(lab, case, id=lab + case)
            for lab, (_, kinds) in LABS.items()
            for kind in kinds
            for case in cases
            if case.startswith(kind)
        ]
        metafunc.parametrize("lab_name, case", pairs)


def test_case(shared_lab, private_lab, verbs_programs, lab_name, case):
    start = private_lab if case.startswith("/final") else shared_lab
    lab = start(**LABS[lab_name][0])
    for output in run(lab, f"{verbs_programs / PROGRAM} -p {case}", timeout=SECONDS):
        assert re.search(rf"^ok 1 {case}$", output, re.MULTILINE)


RPING = "rping -V -C 3 -a 192.0.2.1"


@pytest.mark.parametrize(
    "clients",
    [
        pytest.param("for i in {1..8}; do %s; done", id="one_after_another"),
        pytest.param("seq 8 | xargs -P 8 -I{} %s", id="all_at_once"),
    ],
)
def test_connections_succeed_every_time(private_lab, clients):
    lab = private_lab(**FABRIC)
    server = f"{RPING} -s -P >/dev/null 2>&1 & qroce-barrier; kill $!"
    client = clients % f"{RPING} -c -v" + "; qroce-barrier"
    output = client_server(lab, server, client, 7174)[1]
    assert output.count("rdma-ping-2:") == 8


def test_paused_peer_outlasts_the_usual_retries(private_lab):
    """perftest's timeout 14 with 7 retries allows about half a second."""
    lab = private_lab(**FABRIC)
    command = "ib_write_bw -D 3 -x $QROCE_GID_IPV4"
    scripts = (command, f"qroce-wait node0 {perftest.PORT}; {command} node0")
    jobs = lab.join([n.start(["sh", "-c", s]) for n, s in zip(lab.nodes, scripts)])
    writes = "/sys/class/infiniband/*/ports/1/hw_counters/rx_write_requests"
    run(lab, f"until grep -q '^[1-9]' {writes}; do sleep 0.05; done", "")

    lab.nodes[0].process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    lab.nodes[0].process.send_signal(signal.SIGCONT)
    lab.wait(jobs, TIMEOUT)
    assert [job.status for job in jobs] == [0, 0], jobs[1].text


def test_first_gid_of_a_renamed_device(private_lab):
    """udev renames the device, and GID 0 stays listed without its address."""
    lab = private_lab(**FABRIC)
    run(lab, "rdma dev set $QROCE_DEVICE name roce7")

    def exchange(command):
        return client_server(lab, command, f"{command} node0", perftest.PORT)[0]

    # With one round, it destroys QPs whose packets are still in flight.
    output = exchange("ibv_srq_pingpong -d roce7 -g 0 -n 1")
    assert "GID fe80::" in output and "1 iters in" in output

    run(lab, "ip -6 address flush dev eth0; ip -6 route flush dev eth0")
    output = exchange("! ibv_rc_pingpong -g 0")
    assert "Failed to modify QP to RTR" in output


def test_behind_an_iommu(private_lab, verbs_programs):
    lab = private_lab(**ALONE, qemu_arguments=("-device", "intel-iommu"))
    script = f"""
        grep DMA /sys/class/infiniband/*/device/iommu_group/type
        {verbs_programs / PROGRAM} -p /any/rc/plain -p /qroce/memory/on-demand
    """
    assert len(re.findall("^ok ", *run(lab, script), re.MULTILINE)) == 2
