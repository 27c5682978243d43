# SPDX-License-Identifier: GPL-2.0-or-later
"""The device describes itself truly, and no two are alike."""

import json

from support import ALONE, DGRAM, FABRIC, fields, run

SYSFS = "/sys/class/infiniband/qroce0"


def guid_of(mac):
    """The EUI-64 that RoCE devices derive from their MAC."""
    first, *rest = bytes.fromhex(mac.replace(":", ""))
    return bytes([first ^ 2, *rest[:2], 0xFF, 0xFE, *rest[2:]]).hex(":", 2)


def identities(lab):
    outputs = run(lab, f"cat /sys/class/net/eth0/address {SYSFS}/node_guid")
    return [tuple(output.split()) for output in outputs]


def test_driver_is_found_by_pci_id(shared_lab):
    script = f"""
        cd {SYSFS}/device
        cat vendor device
        modprobe --resolve-alias "$(cat modalias)" | grep qroce
        basename "$(readlink driver)"
        cat msi_irqs/* | sort -u
    """
    [output] = run(shared_lab(**ALONE), script)
    assert output.split() == ["0x1af4", "0x10f0", "qroce", "qroce", "msix"]


def test_ibv_devinfo(shared_lab):
    lab = shared_lab(**FABRIC)
    output, _ = run(lab, "ibv_devinfo -v")
    info = fields(output)
    expected = {
        "hca_id": "qroce0",
        "node_guid": guid_of(identities(lab)[0][0]),
        "vendor_id": "0x1af4",
        "vendor_part_id": str(0x10F0),
        "phys_port_cnt": "1",
        "state": "PORT_ACTIVE (4)",
        "phys_state": "LINK_UP (5)",
        "max_mtu": "4096 (5)",
        "active_mtu": "4096 (5)",
        "link_layer": "Ethernet",
        "atomic_cap": "ATOMIC_HCA (1)",
    }
    assert {name: info[name] for name in expected} == expected
    assert "::ffff:192.0.2.1, RoCE v2" in output
    assert "2001:db8::1, RoCE v2" in output
    assert "RoCE v1" not in output


def test_tools_agree_on_firmware_bus_and_speed(shared_lab):
    lab = shared_lab(**ALONE)
    script = f"""
        ibv_devinfo; ethtool eth0; ethtool -i eth0
        echo "pci: $(basename "$(readlink {SYSFS}/device)")"
        echo "rate: $(cat {SYSFS}/ports/1/rate)"
    """
    info = fields(*run(lab, script))
    assert info["driver"] == "qroce"
    assert info["bus-info"] == info["pci"]
    assert info["firmware-version"] == info["fw_ver"]
    assert info["Link detected"] == "yes"
    assert info["Duplex"] == "Full"
    assert info["Speed"] == f"{info['rate'].split()[0]}000Mb/s"


def test_port_follows_its_interface(private_lab):
    lab = private_lab(**ALONE)

    def port_after(change, state):
        script = f"""
            ip link set eth0 {change}
            until grep -q {state} {SYSFS}/ports/1/state; do sleep 0.05; done
            rdma -j link
        """
        [link] = json.loads(*run(lab, script))
        mtu = fields(*run(lab, "ibv_devinfo"))["active_mtu"]
        return link["ifname"], link["netdev"], link["state"], int(mtu.split()[0])

    assert port_after("down", "DOWN") == ("qroce0", "eth0", "DOWN", 4096)
    assert port_after("mtu 1500 up", "ACTIVE") == ("qroce0", "eth0", "ACTIVE", 1024)


def test_equal_command_lines_give_distinct_identities(shared_lab):
    found = identities(shared_lab(**FABRIC)) + identities(shared_lab(**DGRAM))
    macs, guids = zip(*found)
    assert len(set(macs)) == len(set(guids)) == 4
    for mac in macs:
        assert int(mac[:2], 16) & 3 == 2, "unicast and locally administered"


def test_mac_property(private_lab):
    mac = "02:12:34:56:78:9a"
    lab = private_lab(**ALONE, qemu_arguments=("-global", f"qroce.mac={mac}"))
    assert identities(lab) == [(mac, guid_of(mac))]
