# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver and a device that fails, ignores a command or loses an interrupt."""

import pytest

from guest_shell import NVME_COMPARE, NVME_CONNECT, NVME_TARGET, rping, shell
from support import ALONE

# Resets change GID indexes, so no other file's tests share this lab.
LAB = dict(ALONE, memory_mib=384)
SETTINGS = "ip -brief address; ip link show eth0; ls /sys/class/infiniband"

BREAKS = {
    "fatal_error": "qroce fault fatal",
    "function_reset": "echo 1 >$pci/reset",
    # Without bus mastering the device can fetch no command and raise no interrupt.
    "no_dma": r"""
        printf '\2' | dd of=$pci/config bs=1 seek=4 conv=notrunc status=none
        ip link set eth0 promisc on || true
        await ip link set eth0 promisc off
    """,
    "no_answer": """
        qroce fault command-hang,opcode=query_qp
        rdma resource show qp || true
    """,
    "refused_destroy": """
        qroce fault command-fail,opcode=destroy_key
        ibv_rc_pingpong -g 0 &
        qroce-wait node0 18515
        kill $!
    """,
}


@pytest.fixture
def lab(shared_lab):
    lab = shared_lab(**LAB)
    yield lab
    shell(lab, "qroce fault none")


@pytest.mark.parametrize("cause", BREAKS)
def test_device_comes_back_as_it_was(lab, cause):
    before = shell(lab, SETTINGS)
    script = f"""
        break_device() {{
            {BREAKS[cause]}
        }}
        watch_events
        with_reset break_device
        await_event DEVICE_FATAL
        kill $! 2>/dev/null || true
    """
    shell(lab, script)
    rping(lab, "192.0.2.1")
    assert shell(lab, SETTINGS) == before


def test_start_is_tried_again(lab):
    """Each of these commands fails once, at another stage of the start."""
    rules = "fatal; command-fail,opcode=create_eq,nth=3; command-fail,opcode=create_qp"
    script = f"dmesg -C; with_reset qroce fault '{rules},nth=2'; dmesg"
    [log] = shell(lab, script)
    assert log.count("cannot start the device") == 2
    rping(lab, "192.0.2.1")


def test_refused_command_fails_only_its_verb(lab):
    script = """
        before=$(device_index)
        qroce fault command-fail,opcode=create_cq
        ibv_rc_pingpong -g 0 2>&1 || true
        [ $(device_index) = $before ]
    """
    assert "Couldn't create CQ" in shell(lab, script)[0]
    rping(lab, "192.0.2.1")


@pytest.mark.parametrize("nth", (2, 4))
def test_refused_detail_ends_no_listing(lab, nth):
    """Before each of the driver's queries comes one of the RDMA core's."""
    fault = f"qroce fault command-fail,opcode=query_qp,nth={nth}"
    assert "type GSI" in shell(lab, f"{fault}; rdma -dd resource show qp")[0]


def test_lost_interrupts_only_delay(lab):
    shell(lab, "dmesg -C; qroce fault lose-interrupt,count=2")
    rping(lab, "192.0.2.1")
    script = """
        watch_events
        qroce fault 'lose-interrupt,count=all; link-flap=1500ms'
        await_event PORT_ERR
        qroce fault none
        await_event PORT_ACTIVE
        kill $!
        dmesg
    """
    [log] = shell(lab, script)
    assert "vector 0 has missed an interrupt" in log
    assert log.count("has missed an interrupt") > log.count("vector 0 has missed")


def test_kernel_clients_let_go_and_return(private_lab):
    """The driver must flush their work, on a shared receive queue too."""
    lab = private_lab(**ALONE)
    script = f"""
        modprobe nvmet-rdma use_srq=1
        {NVME_TARGET} {NVME_CONNECT}
        with_reset qroce fault fatal
        rm ports/1/subsystems/disk
        {NVME_TARGET} {NVME_CONNECT} {NVME_COMPARE}
    """
    shell(lab, script)
