# SPDX-License-Identifier: GPL-2.0-or-later
"""What can befall node1 while both nodes have user and kernel traffic."""

import time
from itertools import product

import pytest

import traffic
from launcher import lab as labs
from support import FABRIC
from traffic import FLOWING, on

UNBIND = "echo ${pci##*/} >$driver/unbind"
DISTURBANCES = {
    "unbind": UNBIND + "; echo ${pci##*/} >$driver/bind; configure",
    "function_reset": "with_reset tee $pci/reset <<<1",
    "fatal_error": "with_reset qroce fault fatal,node=1",
    "bus_rescan": "echo 1 >$pci/remove; echo 1 >/sys/bus/pci/rescan; configure",
}


@pytest.fixture
def lab(shared_lab):
    return shared_lab(**FABRIC)


@pytest.mark.parametrize("fault", DISTURBANCES)
def test_device_goes_and_returns(shared_lab, fault):
    lab = shared_lab(**FABRIC, cpus=2)
    with traffic.flowing(lab):
        traffic.disturb(lab, DISTURBANCES[fault])


def test_resets_and_removals_race(shared_lab):
    lab = shared_lab(**FABRIC, cpus=2)
    script = f"""
        for delay in 0 2 10 50 200; do
            qroce fault fatal,node=1,after=${{delay}}ms
            echo 1 >$pci/reset &
            {UNBIND}
            wait $!
            await sh -c "echo ${{pci##*/}} >$driver/bind"
        done
        qroce fault none
        await ip link set eth0 up
        configure
    """
    with traffic.flowing(lab):
        on(lab, "", script)
        traffic.assert_survivor_gets_errors(lab)


def test_killed_programs(lab):
    """They die in their set-up or their traffic, and others do not notice."""
    kinds = ("", "-R", "--use-srq", "--odp", "-c UD -s 1000", "-c XRC")
    end = "{ kill -9 $! || true; wait $! || true; } 2>/dev/null"
    with traffic.flowing(lab):
        for number, (kind, delay) in enumerate(product(kinds, (0.1, 1)), 19000):
            program = f"ib_send_bw -x $QROCE_GID_IPV4 -p {number} {kind}"
            program += " --run_infinitely >/dev/null"
            client = f"qroce-wait node0 {number}; {program} node0 & sleep {delay}"
            on(
                lab,
                f"{program} & qroce-barrier; {end}",
                f"{client}; {end}; qroce-barrier",
            )
        on(lab, FLOWING)
        on(lab, "", "kill -9 $(pidof ib_write_bw rping)")
        on(lab, "await test -e /tmp/writes.ended; await test -e /tmp/pings.ended", "")
        on(lab, "await has_rounds $(($(rounds) + 1))")


def test_stop_and_continue(lab):
    with traffic.flowing(lab):
        for seconds in (0, 3):
            for stopped in (lab.nodes[1:], lab.nodes):
                for node in stopped:
                    node.qmp("stop")
                time.sleep(seconds)
                for node in stopped:
                    node.qmp("cont")
                on(lab, FLOWING)


@pytest.mark.parametrize("how", ("reboot", "reset_button"))
def test_guest_reboots(lab, how):
    node = lab.nodes[1]
    node.qmp("set-action", reboot="reset")
    with traffic.flowing(lab):
        if how == "reboot":
            # The kernel shuts its devices down, with their clients still there.
            node.start(["/usr/libexec/qroce/busybox", "reboot", "-f", "-n"])
        else:
            node.qmp("system_reset")
        labs.await_boot(lab, node)
        node.qmp("set-action", reboot="shutdown")
        traffic.assert_survivor_gets_errors(lab)


@pytest.mark.parametrize("mac", ("same", "new"))
def test_qemu_is_killed_and_started_again(lab, mac):
    node = lab.nodes[1]
    old = node.qmp("qom-get", path="qroce0", property="mac")
    with traffic.flowing(lab):
        node.stop()
        traffic.assert_survivor_gets_errors(lab)
        node.boot_again(["-global", f"qroce.mac={old}"] if mac == "same" else [])
        labs.await_boot(lab, node)


def test_unplug_and_plug(private_lab):
    slot = ("-device", "pcie-root-port,id=socket,chassis=1")
    lab = private_lab(**FABRIC, qemu_arguments=slot)

    def plug(node):
        fabric = node.qmp("qom-get", path="qroce0", property="fabric")
        mac = f"02:00:00:00:00:0{node.index}"
        node.qmp(
            "device_add",
            driver="qroce",
            id="card",
            bus="socket",
            fabric=fabric,
            mac=mac,
        )

    def is_plugged(node):
        children = node.qmp("qom-list", path="/machine/peripheral")
        return "card" in [child["name"] for child in children]

    # The launcher's own device cannot be unplugged, so it gives up its names.
    on(lab, UNBIND)
    for node in lab.nodes:
        plug(node)
    on(lab, "await test -e $device; configure")

    with traffic.flowing(lab, "card"):
        lab.nodes[1].qmp("device_del", id="card")
        traffic.await_equal(lambda: is_plugged(lab.nodes[1]), False)
        traffic.assert_survivor_gets_errors(lab)
        plug(lab.nodes[1])
        on(lab, "", "await test -e $device; configure")
