# SPDX-License-Identifier: GPL-2.0-or-later
"""Each way to install qroce gives a working one."""

import subprocess
from xml.etree import ElementTree

import pytest
import roots

from launcher import cache, debian
from launcher.sources import CHECKOUT, version

GUEST_PACKAGES = (
    "linux-image-amd64",
    "linux-headers-amd64",
    "systemd-sysv",
    "udev",
    "iproute2",
    "rdma-core",
    "rdmacm-utils",
)
# udev has loaded the driver. systemd.run= starts this, and then powers off.
GUEST_JOB = """#!/bin/bash -e
exec >/dev/ttyS0 2>&1
until [ -e /sys/class/infiniband/*/device/net/* ]; do sleep 1; done
# udev also renames the interface.
udevadm settle
interface=$(ls /sys/class/infiniband/*/device/net)
ip link set $interface up
ip address add 192.0.2.$1/24 dev $interface
until [ -e /dev/infiniband/rdma_cm ]; do sleep 1; done
until grep -qs ffff:c000 /sys/class/infiniband/*/ports/1/gids/*; do sleep 1; done
ls /sys/class/infiniband
rping="rping -V -v -C 3 -a 192.0.2.1"
if [ $1 = 1 ]; then $rping -s; else until $rping -c; do sleep 1; done; fi
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The recipe fails on any error or warning of lintian's."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.check_call([CHECKOUT / "scripts/qroce", "package", "--out", folder])
    return folder


@pytest.fixture(scope="module")
def host(dist, tmp_path_factory):
    """A Debian 13 that has its own QEMU and libvirt too."""
    packages = ["qemu-system-x86", "libvirt-daemon-driver-qemu", "libvirt-clients"]
    packages += ["libvirt-daemon", "libvirt-daemon-log", "libvirt-daemon-lock"]
    packages += ["e2fsprogs", "libarchive13t64"]
    folder = tmp_path_factory.mktemp("host") / "host"
    return roots.unpacked(folder, packages, list(dist.glob("qroce_*.deb")))


def assert_demo_ran(output):
    assert output.count(": ok\n") == 2 and "message rate" in output


def test_clone(tmp_path):
    clone = tmp_path / "a clone, é"
    subprocess.check_call(["git", "clone", "-q", CHECKOUT.as_uri(), clone])
    assert_demo_ran(
        subprocess.check_output([clone / "scripts/qroce", "demo"], text=True)
    )


def test_archive(dist, tmp_path):
    root = roots.unpacked(
        tmp_path / "bare", ["python3", "zstd"], suite=debian.PREVIOUS_SUITE
    )
    (tmp_path / "home").mkdir()
    script = """
        if command -v cc gcc bwrap; then exit 1; fi
        mkdir "it's a, földer"
        tar -C it*/ -xf /mnt/qroce-*.tar.zst
        it*/qroce-*/qroce demo
        it*/qroce-*/qroce run --strict --fault drop=0.01 --keep failed -- true
    """
    assert_demo_ran(roots.run(root, tmp_path / "home", script, {"/mnt": dist}))


def test_host_package(host, tmp_path):
    """A root inside a root cannot bootstrap, so it gets the guest from our cache."""
    script = """
        export QROCE_CACHE=/mnt
        qroce --version
        qroce demo
        zgrep -q 'qroce run' /usr/share/man/man1/qroce.1.gz
        test -f /usr/share/qroce/prebuilt/python/qemu/qmp/qmp_client.py
        qroce-qemu -device help | grep -q qroce
        qemu-system-x86_64 -version
        cp -r /usr/share/qroce/examples/hello .
        hello/test
    """
    output = roots.run(host, tmp_path, script, {"/mnt": cache.directory()})
    assert output.startswith(f"qroce {version()}\n")
    assert_demo_ran(output)
    assert output.count("200 messages came back whole") == 2


def domain(number):
    """The documented domain, which here boots its disk's kernel directly."""
    text = (CHECKOUT / "examples/libvirt.xml").read_text()
    top = ElementTree.fromstring(text.replace("rdma0", f"rdma{number}"))
    line = f"root=/dev/vda console=ttyS0 quiet systemd.run='/job {number}'"
    line += " systemd.wants=multi-user.target systemd.run_success_action=poweroff-force"
    line += " systemd.mask=serial-getty@ttyS0.service"
    boot = {"kernel": "/home/me/vmlinuz", "initrd": "/home/me/initrd", "cmdline": line}
    for tag, value in boot.items():
        ElementTree.SubElement(top.find("os"), tag).text = value.replace("'", '"')
    serial = top.find("devices/serial")
    serial.set("type", "file")
    ElementTree.SubElement(serial, "source", path=f"/home/me/console{number}")
    return ElementTree.tostring(top)


def test_stock_guests_under_libvirt(dist, host, tmp_path):
    home = tmp_path / "home"
    job = tmp_path / "job"
    job.write_text(GUEST_JOB)
    debs = [*dist.glob("qroce-dkms_*.deb"), *dist.glob("ibverbs-provider-*.deb")]
    roots.install(home, GUEST_PACKAGES, debs, [f"upload {job} /job", "chmod +x $1/job"])
    make_disks = """
        tar -xOf root.tar --wildcards './boot/vmlinuz-*' >vmlinuz
        tar -xOf root.tar --wildcards './boot/initrd.img-*' >initrd
        /usr/sbin/mkfs.ext4 -q -d root.tar rdma1.img 3g
        cp --sparse=always rdma1.img rdma2.img
    """
    roots.run(host, home, make_disks)
    for number in (1, 2):
        (home / f"rdma{number}.xml").write_bytes(domain(number))
    script = """
        export LIBVIRT_DEFAULT_URI=qemu:///session
        virsh create rdma1.xml
        virsh create rdma2.xml
        while [ "$(virsh list --name)" ]; do sleep 2; done
    """
    roots.run(host, home, script)
    for number in (1, 2):
        assert "rdma-ping-2:" in (home / f"console{number}").read_text()
