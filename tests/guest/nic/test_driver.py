# SPDX-License-Identifier: GPL-2.0-or-later
"""What only the driver does: kernel verbs, removal, GIDs and device events."""

import ipaddress
import re
import socket

import pytest

from guest_shell import NVME_COMPARE, NVME_CONNECT, NVME_TARGET, rping, shell
from launcher import machine, versions
from support import ALONE, FABRIC, WITH_RXE


def gid(address):
    """An address as sysfs shows its GID."""
    mapped = address if ":" in address else f"::ffff:{address}"
    return ipaddress.IPv6Address(mapped).exploded


def gid_table(lab):
    """The first node's GIDs with their interfaces, link-local ones left out."""
    script = """
        for entry in $port/gids/*; do
            read -r name 2>/dev/null <$port/gid_attrs/ndevs/${entry##*/} || continue
            echo "$(<$entry) $name"
        done
    """
    lines = shell(lab, script)[0].splitlines()
    return dict(line.split() for line in lines if not line.startswith("fe80"))


@pytest.mark.parametrize(
    "rdma, link",
    [
        (("qroce", "qroce"), "fabric"),
        (("qroce", "rxe"), "dgram"),
        (("rxe", "qroce"), "dgram"),
    ],
    ids=("both", "target", "host"),
)
def test_nvme_over_fabrics(private_lab, rdma, link):
    lab = private_lab(rdma=rdma, link=link)
    shell(lab, NVME_TARGET, "")
    _, written = shell(lab, "", NVME_CONNECT + NVME_COMPARE)
    stored, _ = shell(
        lab,
        "head -c 8M /dev/ram0 | sha256sum",
        "echo 1 >/sys/class/nvme/nvme0/delete_controller",
    )
    assert stored == written


def test_kernel_client_with_a_shared_receive_queue(private_lab):
    lab = private_lab(**ALONE)
    script = f"""
        modprobe nvmet-rdma use_srq=1
        {NVME_TARGET} {NVME_CONNECT} {NVME_COMPARE}
        rdma resource show srq
        echo 1 >/sys/class/nvme/nvme0/delete_controller
    """
    assert "type BASIC" in shell(lab, script)[0]


def test_gid_table_follows_addresses(private_lab):
    lab = private_lab(**ALONE)
    before = gid_table(lab)
    assert before == {gid("192.0.2.1"): "eth0", gid("2001:db8::1"): "eth0"}

    # More changes than the table has entries, so that every slot is reused.
    script = "watch_events\n"
    for host in range(1, 21):
        for address in (f"198.51.100.{host}", f"2001:db8:1::{host}"):
            script += f"""
                ip address add {address} dev eth0; await has_gid {gid(address)}
                ip address del {address} dev eth0 2>/dev/null
                await lacks_gid {gid(address)}
            """
    shell(lab, script + "await_event GID_CHANGE; kill $!")
    assert gid_table(lab) == before

    added = "198.51.100.77"
    shell(lab, f"ip address add {added}/24 dev eth0; await has_gid {gid(added)}")
    assert gid_table(lab) == {**before, gid(added): "eth0"}
    rping(lab, added)


def test_changed_mac(private_lab):
    lab = private_lab(**FABRIC)
    script = f"""
        ip link set eth0 address 02:00:00:12:34:56
        await has_gid fe80:0000:0000:0000:0000:00ff:fe12:3456
        await has_gid {gid("192.0.2.1")}
    """
    shell(lab, script, "")
    rping(lab, "192.0.2.1")


@pytest.mark.parametrize("lab_fields", (FABRIC, WITH_RXE), ids=("fabric", "rxe"))
def test_vlan(private_lab, lab_fields):
    lab = private_lab(**lab_fields)
    script = """
        host=$((QROCE_NODE + 1))
        ip link add link eth0 name eth0.7 up type vlan id 7
        ip address add 198.51.100.$host/24 dev eth0.7
        await has_gid ffff:c633:640$host
    """
    shell(lab, script)
    assert gid_table(lab)[gid("198.51.100.1")] == "eth0.7"
    rping(lab, "198.51.100.1")
    rping(lab, "198.51.100.2", server_node=1)


def test_port_events(private_lab):
    script = """
        watch_events
        ip link set eth0 down
        await_event PORT_ERR
        ip link set eth0 up
        await_event PORT_ACTIVE
        kill $!
        cat /tmp/events
    """
    [events] = shell(private_lab(**ALONE), script)
    assert re.findall(r"PORT_\w+", events) == ["PORT_ERR", "PORT_ACTIVE"]


def test_interface_that_is_down_carries_no_rdma(private_lab):
    lab = private_lab(**FABRIC)
    traffic = "ib_write_bw -x $QROCE_GID_IPV4 --run_infinitely"
    _, output = shell(
        lab,
        f"""
            {traffic} >/dev/null 2>&1 &
            await has_received 1000
            ip link set eth0 down
            qroce-barrier
            kill -9 $!
            ip link set eth0 up
            await grep ACTIVE $port/state
        """,
        f"qroce-wait node0 18515; {traffic} node0 2>&1 || true; qroce-barrier",
    )
    assert "Failed status 12" in output, "the retries run out"
    rping(lab, "192.0.2.1")


def test_port_follows_the_carrier(private_lab, tmp_path):
    path = tmp_path / "monitor"
    monitor_option = ("-monitor", f"unix:{path},server=on,wait=off")
    lab = private_lab(link="user,restrict=on", qemu_arguments=monitor_option)
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(path))
        for link, expected in (("off", "DOWN 0"), ("on", "ACTIVE 1")):
            monitor.sendall(f"set_link link {link}\n".encode())
            script = f"""
                await grep {expected.split()[0]} $port/state
                cat $port/state /sys/class/net/eth0/carrier
            """
            assert shell(lab, script)[0].split()[1:] == expected.split()


def test_other_interface_version_is_named(private_lab):
    # QEMU's teaching device has a fixed number where qroce has its version.
    lab = private_lab(**ALONE, qemu_arguments=("-device", "edu"))
    script = "echo 1234 11e8 >$driver/new_id; dmesg; ls /sys/class/infiniband"
    [output] = shell(lab, script)
    assert f"has interface version {0x010000ED}, but this driver needs" in output
    assert "qroce1" not in output


def test_bounce_buffers_are_refused(private_lab, monkeypatch):
    options = (*machine.KERNEL_OPTIONS, "swiotlb=force")
    monkeypatch.setattr(machine, "KERNEL_OPTIONS", options)
    lab = private_lab(**ALONE, loads_driver=False)
    [output] = shell(lab, "modprobe qroce; dmesg; ls /sys/class/infiniband")
    assert "RDMA cannot work through bounce buffers" in output
    assert "qroce0" not in output


def test_suspend_with_clients(private_lab):
    """The kernel's dry run, which only Debian's kernels offer, wakes by itself."""
    lab = private_lab(**ALONE, sharing="none", kernel=versions.DEFAULT_KERNEL)
    script = f"""
        {NVME_TARGET} {NVME_CONNECT}
        watch_events
        echo devices >/sys/power/pm_test
        with_reset tee /sys/power/state <<<mem
        await_event DEVICE_FATAL
        kill $! 2>/dev/null || true
    """
    shell(lab, script)
    rping(lab, "192.0.2.1")
