# SPDX-License-Identifier: GPL-2.0-or-later
"""Moving a node to another QEMU while its connections are in use."""

import re
import signal
import time

import pytest

import checked_traffic as traffic
from launcher import device, faults, migration
from launcher.errors import LauncherError
from launcher.sources import CHECKOUT
from support import DGRAM, FABRIC, TIMEOUT, WITH_RXE, fields, run

LAB_SH = (CHECKOUT / "examples/lib/lab.sh").read_text()
PACKAGES = tuple(re.search(r"PACKAGES=\((.*?)\)", LAB_SH, re.DOTALL)[1].split())
MOUNT = ". lib/nfs.sh; if is_server; then nfs_serve; else nfs_mount 4.2; fi"
# Each round writes other bytes. Direct I/O keeps the client's cache out of it.
NFS_ROUNDS = """
    . lib/nfs.sh
    round=0
    until is_server || [ -e /run/stop-traffic ]; do
        fio_verify /media/file --size=4m --bsrange=4k-256k --iodepth=16 \\
            --verify=pattern --verify_pattern="\\"round $((++round))\\"%o"
    done
    is_server || ((round > 0))
"""
# Seconds. The checked traffic gives up on a dead peer in under one.
OUTLASTS_RETRIES = 3
CONNECTIONS = ". lib/nfs.sh; connections | sort"


def test_nfs_and_checked_traffic_stay_connected(movable_lab):
    lab = movable_lab(**FABRIC, packages=PACKAGES)
    run(lab, MOUNT)
    nfs = traffic.start(lab, NFS_ROUNDS)
    traffic.await_progress(lab, nfs[1:], "rx_rdma_bytes", 1 << 20)
    kernel_qps = run(lab, CONNECTIONS)
    assert all(kernel_qps)
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)

    for node in lab.nodes * 2:
        print(f"{node.name} stood still for {migration.migrate(lab, node):.3f} s")
        traffic.await_progress(lab, [*jobs, nfs[1]])

    traffic.finish(lab, jobs)
    lab.wait(nfs, TIMEOUT)
    assert [job.status for job in nfs] == [0, 0], nfs[1].text
    # NFS would hide a broken connection by making another.
    assert run(lab, CONNECTIONS) == kernel_qps
    sums = run(
        lab,
        "md5sum </srv/file",
        "dd if=/media/file iflag=direct bs=1M status=none | md5sum",
    )
    assert sums[0] == sums[1]


def test_over_a_netdev_with_faults(movable_lab):
    lab = movable_lab(**DGRAM)
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)
    faults.inject(lab.nodes, "duplicate=0.02;reorder=0.02")
    for node in lab.nodes:
        migration.migrate(lab, node)
        assert "reorder" in device.get(node, "fault")
        traffic.await_progress(lab, jobs)
    traffic.finish(lab, jobs)


def test_spent_faults_stay_spent(movable_lab):
    lab = movable_lab(**FABRIC)
    faults.inject(lab.nodes, "qp-error; fatal,after=1000s")
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)
    before = device.get(lab.nodes[0], "fault-progress")
    migration.migrate(lab, lab.nodes[0])
    assert device.get(lab.nodes[0], "fault-progress") == before
    traffic.await_progress(lab, jobs)
    traffic.finish(lab, jobs)


def test_while_the_peer_is_frozen(movable_lab):
    lab = movable_lab(**FABRIC)
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)
    lab.nodes[1].process.send_signal(signal.SIGSTOP)
    migration.migrate(lab, lab.nodes[0])
    time.sleep(OUTLASTS_RETRIES)
    lab.nodes[1].process.send_signal(signal.SIGCONT)
    traffic.await_progress(lab, jobs)
    traffic.finish(lab, jobs)


def test_destination_dies_after_loading(movable_lab, monkeypatch):
    def die(twin, *_):
        twin.stop()
        time.sleep(OUTLASTS_RETRIES)
        raise LauncherError("the destination died")

    lab = movable_lab(**FABRIC)
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)
    monkeypatch.setattr(device, "put", die)
    with pytest.raises(LauncherError, match="node1 stays where it was"):
        migration.migrate(lab, lab.nodes[1])
    traffic.await_progress(lab, jobs)
    traffic.finish(lab, jobs)


def test_rxe_keeps_its_connection(movable_lab):
    lab = movable_lab(**WITH_RXE)
    rping = "rping -V -S 20000 -a 192.0.2.1"
    scripts = f"{rping} -s", f"qroce-wait node0 7174; {rping} -c"
    jobs = lab.join([n.start(["sh", "-c", s]) for n, s in zip(lab.nodes, scripts)])
    traffic.await_progress(lab, jobs, "rx_rdma_packets")
    migration.migrate(lab, lab.nodes[0])
    traffic.await_progress(lab, jobs, "rx_rdma_packets")


def test_refusals_identity_and_link(movable_lab):
    lab = movable_lab(**FABRIC)
    node = lab.nodes[0]
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)
    for setting, message in [
        (
            "exact-timeouts=on",
            "it was 'exact-timeouts=off', and is 'exact-timeouts=on'",
        ),
        ("poll=off", "it was 'poll=on'"),
        ("mac=02:00:00:00:00:07", f"it was 'mac={device.get(node, 'mac')}'"),
    ]:
        if setting == "poll=off" and lab.accelerator == "kvm":
            setting, message = "poll=on", "it was 'poll=off'"
        with pytest.raises(LauncherError, match=message):
            migration.migrate(lab, node, ["-global", f"qroce.{setting}"])
        traffic.await_progress(lab, jobs)
    traffic.finish(lab, jobs)

    # A driver that starts afresh asks the device for the GUID again.
    reload = "rmmod qroce; modprobe qroce; ip link set eth0 up; ibv_devinfo"
    guid = fields(run(lab, "ibv_devinfo", "")[0])["node_guid"]
    node.qmp("set_link", name="qroce0", up=False)
    migration.migrate(lab, node)
    after = fields(run(lab, reload, "")[0])
    assert after["node_guid"] == guid
    assert after["state"].startswith("PORT_DOWN")
    node.qmp("set_link", name="qroce0", up=True)
    run(lab, "until ibv_devinfo | grep PORT_ACTIVE; do sleep 0.1; done", "")
