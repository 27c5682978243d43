# SPDX-License-Identifier: GPL-2.0-or-later
"""What only the driver does: kernel verbs, removal, GIDs and device events."""

import ipaddress
import re
import socket

import pytest

import stock
from support import ALONE, FABRIC, WITH_RXE, client_server, fields, run

# Shell functions for the scripts below. The lab's time-out ends their waits.
PRELUDE = r"""
    device=/sys/class/infiniband/$QROCE_DEVICE
    port=$device/ports/1
    pci=$(readlink -f $device/device)
    driver=/sys/bus/pci/drivers/qroce

    await() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
    has_gid() { grep -qs "$1" $port/gids/*; }
    lacks_gid() { ! has_gid "$1"; }
    has_received() { [ "$(cat $port/hw_counters/rx_rdma_packets)" -gt "$1" ]; }

    watch_events() {
        ibv_asyncwatch >/tmp/events &
        await grep 'async event FD' /tmp/events
    }
    await_event() { await grep "$1" /tmp/events; }

    # Without bus mastering the device cannot fetch its next command.
    break_device() {
        printf '\2' | dd of=$pci/config bs=1 seek=4 conv=notrunc status=none
        ip address add 198.51.100.1/24 dev eth0
    }

    # Repeats the lab's set-up for an interface that the driver has just made.
    configure() {
        ip link set eth0 mtu 9000 up
        ip address add 192.0.2.$((QROCE_NODE + 1))/24 dev eth0
        await has_gid ffff:c000:020$((QROCE_NODE + 1))
        await grep ACTIVE $port/state
    }
"""

NVME_TARGET = """
    modprobe -a nvmet-rdma brd
    cd /sys/kernel/config/nvmet
    mkdir -p subsystems/disk/namespaces/1 ports/1
    echo 1 >subsystems/disk/attr_allow_any_host
    echo -n /dev/ram0 >subsystems/disk/namespaces/1/device_path
    echo 1 >subsystems/disk/namespaces/1/enable
    echo rdma >ports/1/addr_trtype
    echo ipv4 >ports/1/addr_adrfam
    echo 192.0.2.1 >ports/1/addr_traddr
    echo 4420 >ports/1/addr_trsvcid
    ln -s "$PWD/subsystems/disk" ports/1/subsystems/disk
"""

NVME_CONNECT = """
    modprobe nvme-rdma
    target=transport=rdma,traddr=192.0.2.1,trsvcid=4420,nqn=disk
    echo $target,ctrl_loss_tmo=0 >/dev/nvme-fabrics
    await test -b /dev/nvme0n1
"""

# Small writes travel in the command; the others, and reads, need a fast key.
NVME_COMPARE = """
    for size in 512 4096 37376 1048576; do
        head -c $((size * 8)) /dev/urandom >/tmp/data
        dd if=/tmp/data of=/dev/nvme0n1 bs=$size oflag=direct status=none
        dd if=/dev/nvme0n1 bs=$size count=8 iflag=direct status=none | cmp - /tmp/data
    done
    sha256sum </tmp/data
"""

REMOVALS = {
    "unbind": "echo ${pci##*/} >$driver/unbind; echo ${pci##*/} >$driver/bind",
    "reload": "rmmod qroce; modprobe qroce",
    "reset": "echo 1 >$pci/reset",
    # The driver must flush the work of its kernel clients for the device.
    "failure": "break_device; await_event DEVICE_FATAL; echo 1 >$pci/reset",
}


def shell(lab, *scripts):
    return run(lab, *(script and PRELUDE + script for script in scripts))


def gid(address):
    """An address as sysfs shows its GID."""
    mapped = address if ":" in address else f"::ffff:{address}"
    return ipaddress.IPv6Address(mapped).exploded


def gid_table(lab):
    """The first node's GIDs with their interfaces, link-local ones left out."""
    script = """
        for entry in $port/gids/*; do
            name=$(cat $port/gid_attrs/ndevs/${entry##*/} 2>/dev/null) || continue
            echo "$(cat $entry) $name"
        done
    """
    lines = shell(lab, script)[0].splitlines()
    return dict(line.split() for line in lines if not line.startswith("fe80"))


def rping(lab, address, server_node=0):
    command = f"rping -V -C 5 -S 9000 -a {address}"
    client = f"{command} -c -v | cut -c-40"
    output = client_server(lab, f"{command} -s", client, 7174, server_node)
    assert "rdma-ping-4:" in "".join(output)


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


@pytest.mark.parametrize("removal", REMOVALS)
def test_removal_under_traffic(private_lab, removal):
    lab = private_lab(**FABRIC)
    traffic = "ib_send_bw -x $QROCE_GID_IPV4 --run_infinitely"
    shell(
        lab,
        f"""
            {NVME_TARGET}
            {traffic} >/dev/null 2>&1 &
            qroce-barrier
            qroce-barrier
            kill -9 $! 2>/dev/null || true
        """,
        f"""
            qroce-barrier
            {NVME_CONNECT}
            while dd if=/dev/nvme0n1 of=/dev/null bs=64k iflag=direct; do :; done \\
                2>/dev/null &
            reader=$!
            watch_events
            qroce-wait node0 18515
            {traffic} node0 >/dev/null 2>&1 &
            await sh -c "rdma resource show qp | grep 'RTS.*ib_send_bw'"
            await has_received 5000

            {REMOVALS[removal]}
            await_event DEVICE_FATAL
            wait $reader
            kill -9 $(jobs -p) 2>/dev/null || true
            configure
            qroce-barrier
        """,
    )
    # The interface has kept its MAC, so the peer's neighbour entry holds.
    rping(lab, "192.0.2.1")
    shell(lab, "", NVME_CONNECT + NVME_COMPARE)


@pytest.mark.parametrize("use_srq", (0, 1))
def test_failed_device_is_reported_and_recovers(private_lab, use_srq):
    lab = private_lab(**ALONE)
    script = f"""
        modprobe nvmet-rdma use_srq={use_srq}
        {NVME_TARGET} {NVME_CONNECT}
        watch_events
        break_device
        await_event DEVICE_FATAL
        await grep DOWN $port/state
        kill $!
        {REMOVALS["unbind"]}
        configure
    """
    shell(lab, script)
    rping(lab, "192.0.2.1")


def test_gid_table_follows_addresses(private_lab):
    lab = private_lab(**ALONE)
    before = gid_table(lab)
    assert before == {gid("192.0.2.1"): "eth0", gid("2001:db8::1"): "eth0"}

    # More changes than the table has entries, so that every slot is reused.
    script = "watch_events\n"
    for host in range(1, 41):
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


def test_ethtool_and_sysfs_show_the_same_counters(private_lab):
    lab = private_lab(**ALONE)
    stock.check(lab, "rc_pingpong")
    from_ethtool = fields(*run(lab, "ethtool -S eth0"))
    script = "cd $port/hw_counters; grep . * | sed 's/:/: /'"
    from_sysfs = fields(*shell(lab, script))
    del from_sysfs["lifespan"]
    assert from_ethtool.keys() == from_sysfs.keys()
    assert from_ethtool["rx_rdma_bytes"] == from_sysfs["rx_rdma_bytes"] != "0"


def test_other_interface_version_is_named(private_lab):
    # QEMU's teaching device has a fixed number where qroce has its version.
    lab = private_lab(**ALONE, qemu_arguments=("-device", "edu"))
    script = "echo 1234 11e8 >$driver/new_id; dmesg; ls /sys/class/infiniband"
    [output] = shell(lab, script)
    assert f"has interface version {0x010000ED}, but this driver needs" in output
    assert "qroce1" not in output
