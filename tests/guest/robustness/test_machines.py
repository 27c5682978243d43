# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests with an IOMMU, with several CPUs and with several devices."""

import re

import traffic
from guest_shell import NVME_COMPARE, NVME_CONNECT, NVME_TARGET, rping, shell
from support import ALONE, FABRIC


def test_traffic_and_a_reset_behind_an_iommu(private_lab):
    """The IOMMU sees any access to memory that the driver has given back."""
    lab = private_lab(**FABRIC, iommu=True)
    assert shell(lab, "cat $pci/iommu_group/type") == ["DMA\n"] * 2, "strict mode"
    with traffic.flowing(lab):
        traffic.disturb(lab, "with_reset qroce fault fatal,node=1")
    for log in shell(lab, "dmesg"):
        assert not re.search("DMAR: .*fault addr", log)


def test_dma_to_an_unmapped_address_is_explained(private_lab):
    lab = private_lab(**ALONE, iommu=True)
    # As a driver would that gives the device a physical address.
    script = r"""
        echo ${pci##*/} >$driver/unbind
        registers=$(head -n 1 $pci/resource | cut -d' ' -f1)
        register() { /usr/libexec/qroce/busybox devmem $((registers + $1)) 32 $2; }
        printf '\6' | dd of=$pci/config bs=1 seek=4 conv=notrunc status=none
        register 0x10 0x1234000
        register 0x08 2
        register 0x18 1
        register 0x04
        await sh -c "dmesg | grep 'DMAR: .*fault addr 0x1234000'"
        echo ${pci##*/} >$driver/bind
        configure
    """
    [status] = shell(lab, script)
    assert int(status, 16) & 4, "the fatal bit"
    assert re.search(r"qroce.* 0x1234000.*IOMMU", lab.nodes[0].last_words())
    rping(lab, "192.0.2.1")


def test_three_devices_and_four_cpus(private_lab, tmp_path):
    """The first has kernel traffic, while the others talk and are reset."""
    device = ("-device", f"qroce,fabric={tmp_path}")
    lab = private_lab(**ALONE, cpus=4, qemu_arguments=device * 2)
    script = f"""
        for n in 1 2; do
            ip netns add space$n
            ip link set eth$n netns space$n
            ip -n space$n link set eth$n mtu 9000 up
            ip -n space$n address add 198.51.100.$n/24 dev eth$n
        done
        talk() {{
            for n in 1 2; do
                await grep ACTIVE /sys/class/infiniband/qroce$n/ports/1/state
            done
            local pings="rping -V -C 50 -S 60000 -a 198.51.100.1"
            ip netns exec space1 $pings -s &
            await sh -c 'rdma resource show cm_id | grep "LISTEN.*rping"'
            ip netns exec space2 $pings -c
            wait $!
        }}
        {NVME_TARGET} {NVME_CONNECT}
        (until [ -e /tmp/enough ]; do {NVME_COMPARE} done) >/dev/null &
        disk=$!
        talk
        for n in 2 1; do
            echo 1 >/sys/class/infiniband/qroce$n/device/reset
            talk
        done
        touch /tmp/enough
        wait $disk
        cd /sys/class/infiniband
        cat */node_guid | sort -u | wc -l
        cat qroce2/ports/1/hw_counters/rx_rdma_bytes
        cat /sys/class/nvme/nvme0/queue_count
    """
    guids, received, queues = map(int, shell(lab, script)[0].split()[-3:])
    assert guids == 3
    assert received > 2 * 50 * 60000
    assert queues == 1 + 4, "one for each CPU"


def test_scribbler_beside_a_kernel_client(private_lab, verbs_programs):
    lab = private_lab(**ALONE, cpus=2)
    case = "/local/process/scribbler-harms-only-itself"
    with traffic.no_leaks(lab):
        script = f"""
            before=$(device_index)
            {NVME_TARGET} {NVME_CONNECT}
            (until [ -e /tmp/enough ]; do {NVME_COMPARE} done) >/dev/null &
            SCRIBBLER_ROUNDS=24 {verbs_programs}/verbs-tests -p {case}
            touch /tmp/enough
            wait $!
            echo 1 >/sys/class/nvme/nvme0/delete_controller
            rm ports/1/subsystems/disk
            [ $(device_index) = $before ]
        """
        assert f"ok 1 {case}" in shell(lab, script)[0]
    rping(lab, "192.0.2.1")
