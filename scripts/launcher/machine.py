# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's command line for one node."""

import re
from collections.abc import Sequence
from pathlib import Path

from . import checkers
from .spec import LabSpec
from .system import System

KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5",
    # An oops ends QEMU, and so the job.
    "oops=panic panic=-1",
    # A guest may be starved of CPU for a long time.
    "nowatchdog no_timer_check tsc=reliable",
    # These cost much under TCG and protect nothing in a throwaway guest.
    "mitigations=off init_on_alloc=0 randomize_kstack_offset=off audit=0",
    "lsm=capability cryptomgr.notests",
)
CHANNELS = ("console", "agent", "terminal", "qmp")
CPU = {"kvm": "host", "tcg": "Westmere"}
ACCELERATOR = {"kvm": "kvm", "tcg": "tcg,thread=multi"}


def escape(value: object) -> str:
    """Quote text for use inside a QEMU option."""
    return str(value).replace(",", ",,")


def command(
    system: System, spec: LabSpec, accelerator: str, channels: Sequence[int]
) -> list[str]:
    """Return all but the network device. `channels` are the fds of CHANNELS."""
    kernel_options = [*KERNEL_OPTIONS, *_clock_options(accelerator)]
    if spec.cpus > 1:
        # Under TCG, QEMU 10.0 can abort if one vCPU moves a BAR while another does
        # MMIO. So the guest's set-up starts the others once the devices are up.
        kernel_options += ["maxcpus=1"]
    if spec.iommu:
        kernel_options += ["intel_iommu=on iommu.strict=1"]
    options = [
        ("-machine", "q35,sata=off,smbus=off,i8042=off,smm=off,vmport=off"),
        ("-accel", ACCELERATOR[accelerator]),
        ("-cpu", CPU[accelerator]),
        # With room for a second CPU, TCG makes the guest's atomics real ones.
        ("-smp", f"{spec.cpus},maxcpus={max(spec.cpus, 2)}"),
        ("-m", f"{checkers.memory_mib(system.kernel, spec.memory_mib)}M"),
        ("-display", "none"),
        ("-d", "guest_errors"),
        ("-kernel", str(system.kernel.image)),
        ("-initrd", str(system.initramfs)),
        ("-append", " ".join(kernel_options)),
    ]
    if spec.iommu:
        options += [("-device", "intel-iommu,intremap=off")]
    for name, fd in zip(CHANNELS, channels, strict=True):
        options += [("-chardev", f"socket,id={name},fd={fd}")]
    options += [("-qmp", "chardev:qmp")]
    # init counts on this order for the names of the port and the disks, and
    # saved labs on these very devices.
    options += [
        ("-serial", "chardev:console"),
        ("-device", "virtio-serial-pci,max_ports=2"),
        ("-device", "virtconsole,chardev=terminal,nr=0"),
        ("-device", "virtserialport,chardev=agent,nr=1"),
    ]
    for disk in (system.image.disk, system.kernel.modules_disk):
        drive = f"if=none,id={disk.stem},format=raw,readonly=on,file={escape(disk)}"
        options += [("-drive", drive), ("-device", f"virtio-blk,drive={disk.stem}")]
    for tag, back_end in _shares(spec).items():
        options += [
            ("-fsdev", f"{back_end},id={tag}"),
            ("-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"),
        ]
    if spec.strict:
        options += [("-global", "qroce.strict=on")]
    if accelerator == "tcg":
        # No kernel takes the kick, and each one is a descriptor more to poll.
        for kind in ("net", "blk", "9p", "serial"):
            options += [("-global", f"virtio-{kind}-pci.ioeventfd=off")]
    words = [word for option in options for word in option]
    return [str(system.qemu), "-nodefaults", "-no-user-config", "-no-reboot", *words]


def _shares(spec: LabSpec) -> dict[str, str]:
    """Return the back ends of the shared folders, by their tags."""

    def local(path: Path, read_only: bool) -> str:
        access = ",readonly=on" if read_only else ""
        return f"local,security_model=none,multidevs=remap,path={escape(path)}{access}"

    main = local(spec.share, spec.sharing == "copy")
    return {
        "share": "synth" if spec.sharing == "none" else main,
        **{f"mount{number}": local(*each) for number, each in enumerate(spec.mounts)},
    }


def _clock_options(accelerator: str) -> list[str]:
    """Tell a TCG guest the rate of its TSC, which is the host's.

    Measuring it at boot goes wrong on a busy host. On x86, Linux derives
    BogoMIPS from the TSC: it is twice the rate in MHz.
    """
    found = re.search(r"bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
    if accelerator != "tcg" or not found:
        return []
    return [f"tsc_early_khz={round(float(found[1]) * 500)}"]
