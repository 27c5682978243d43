# SPDX-License-Identifier: GPL-2.0-or-later
"""The files that a node boots: built in the cache, or stored in one folder."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import driver, image, initramfs, kernel, provider, qemu, sources, versions
from .spec import LabSpec

PREBUILT = sources.PREBUILT / "system"


@dataclass(frozen=True)
class System:
    qemu: Path
    kernel: kernel.Kernel
    image: image.Image
    initramfs: Path

    @property
    def guest_files(self) -> list[Path]:
        disks = [self.kernel.modules_disk, self.image.disk]
        return [self.kernel.image, *disks, self.initramfs]


def build(spec: LabSpec) -> System:
    parts = (spec.kernel, spec.packages, spec.driver, spec.provider)
    usual = (versions.DEFAULT_KERNEL, (), sources.DRIVER, sources.PROVIDER)
    if parts == usual and PREBUILT.exists():
        return stored(PREBUILT, qemu.build(spec.qemu))
    guest_kernel = kernel.build(spec.kernel, rxe="rxe" in spec.rdma)
    guest_image = image.build(spec.packages)
    overlays = []
    if "qroce" in spec.rdma:
        overlays = [
            driver.build(guest_kernel, spec.driver),
            provider.build(guest_image, provider.files(spec.provider, spec.driver)),
        ]
    return System(
        qemu.build(spec.qemu),
        guest_kernel,
        guest_image,
        initramfs.build(guest_kernel, overlays),
    )


# The cache may come to name its files otherwise, but a saved lab may not.
class _StoredKernel(kernel.Kernel):
    @property
    def config(self) -> dict[str, str]:
        return {}

    @property
    def image(self) -> Path:
        return self.folder / "kernel"

    @property
    def modules_disk(self) -> Path:
        return self.folder / "modules.erofs"


class _StoredImage(image.Image):
    @property
    def disk(self) -> Path:
        return self.folder / "root.erofs"


def stored(folder: Path, program: Path) -> System:
    """Return the system that `store` put in a folder, to run on this QEMU."""
    parts = _StoredKernel(folder), _StoredImage(folder)
    return System(program, *parts, folder / "initramfs")


def store(system: System, folder: Path) -> None:
    copies = stored(folder, system.qemu).guest_files
    for original, copy in zip(system.guest_files, copies):
        # The cache's files never change, so a link is as good as a copy.
        try:
            os.link(original, copy)
        except OSError:
            shutil.copyfile(original, copy)
        # Writing to a link would change the cache, and other saved labs.
        with suppress(PermissionError):
            copy.chmod(0o444)
