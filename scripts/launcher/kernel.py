# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's kernel: Debian's image, modules and headers."""

from dataclasses import dataclass
from pathlib import Path

from . import cache, debian, sources
from .buildroot import build_root


@dataclass(frozen=True)
class Kernel:
    folder: Path

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text().strip()

    @property
    def image(self) -> Path:
        return self.folder / "vmlinux"

    @property
    def modules_disk(self) -> Path:
        return self.folder / "modules.erofs"

    @property
    def headers(self) -> Path:
        return self.folder / f"root/usr/src/linux-headers-{self.release}"


def build() -> Kernel:
    recipe = sources.recipe("kernel")

    def make(out: Path) -> None:
        build_root().fetch("fetching the guest's kernel", recipe, out)

    return Kernel(cache.artifact("kernel", cache.key(debian.SUITE, recipe), make))
