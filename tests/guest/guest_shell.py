# SPDX-License-Identifier: GPL-2.0-or-later
"""Shell functions and clients for tests of the driver."""

from support import TIMEOUT, client_server, run

# Shell functions for tests' scripts.
PRELUDE = f"patience={TIMEOUT - 20}"
PRELUDE += r"""
    trap 'echo "failed: $BASH_COMMAND" >&2' ERR
    device=/sys/class/infiniband/$QROCE_DEVICE
    port=$device/ports/1
    pci=$(readlink -m $device/device)
    driver=/sys/bus/pci/drivers/qroce

    await() {
        local deadline=$((SECONDS + patience))
        until "$@" &>/dev/null; do
            ((SECONDS < deadline)) || { echo "still not true: $*" >&2; exit 1; }
            sleep 0.05
        done
    }
    has_gid() { grep -qs "$1" $port/gids/*; }
    lacks_gid() { ! has_gid "$1"; }
    has_received() { [ "$(cat $port/hw_counters/rx_rdma_packets)" -gt "$1" ]; }

    watch_events() {
        ibv_asyncwatch >/tmp/events &
        await grep 'async event FD' /tmp/events
    }
    await_event() { await grep "$1" /tmp/events; }

    # The core gives each RDMA device that is registered a new index.
    device_index() { rdma dev show $QROCE_DEVICE | cut -d: -f1; }
    is_newer() { [ "$(device_index)" -gt "$1" ]; }
    await_port() {
        await has_gid ffff:c000:020$((QROCE_NODE + 1))
        await grep ACTIVE $port/state
    }

    # Runs a command, and waits until the device is back from the reset it causes.
    with_reset() {
        local before=$(device_index)
        "$@"
        await is_newer $before
        await_port
    }

    # Repeats the lab's set-up for an interface that the driver has just made.
    configure() {
        ip link set eth0 mtu 9000 up
        ip address add 192.0.2.$((QROCE_NODE + 1))/24 dev eth0
        await_port
    }
"""

# Each node can export a RAM disk. This may be run again once the link is removed.
NVME_TARGET = """
    modprobe nvmet-rdma
    modprobe brd rd_size=16384
    cd /sys/kernel/config/nvmet
    if [ ! -d ports/1 ]; then
        mkdir -p subsystems/disk/namespaces/1 ports/1
        echo 1 >subsystems/disk/attr_allow_any_host
        echo -n /dev/ram0 >subsystems/disk/namespaces/1/device_path
        echo 1 >subsystems/disk/namespaces/1/enable
        echo rdma >ports/1/addr_trtype
        echo ipv4 >ports/1/addr_adrfam
        echo 192.0.2.$((QROCE_NODE + 1)) >ports/1/addr_traddr
        echo 4420 >ports/1/addr_trsvcid
    fi
    ln -s "$PWD/subsystems/disk" ports/1/subsystems/disk
"""

# The host never connects again by itself, and outlasts a slow target.
NVME_CONNECT = """
    modprobe nvme-rdma
    target=transport=rdma,traddr=${address:-192.0.2.1},trsvcid=4420,nqn=disk
    echo $target,ctrl_loss_tmo=0,keep_alive_tmo=300 >/dev/nvme-fabrics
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


def shell(lab, *scripts):
    return run(lab, *(script and PRELUDE + script for script in scripts))


def rping(lab, address, server_node=0):
    command = f"rping -V -C 5 -S 9000 -a {address}"
    client = f"{command} -c -v | cut -c-40"
    output = client_server(lab, f"{command} -s", client, 7174, server_node)
    assert "rdma-ping-4:" in "".join(output)
