# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's root file system: Debian as shipped, with nothing of ours."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import cache, debian, sources
from .buildroot import build_root


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def disk(self) -> Path:
        return self.folder / "root.erofs"

    @property
    def rdma_core_version(self) -> str:
        return (self.folder / "rdma-core-version").read_text().strip()


def build(extra_packages: Iterable[str] = ()) -> Image:
    packages = sorted({*sources.package_list("guest"), *extra_packages})
    recipe = sources.recipe("image")

    def make(out: Path) -> None:
        root = build_root()
        tar = out / "root.tar"
        debian.bootstrap("installing the guest's packages", "essential", packages, tar)
        root.cook("making the guest's image", recipe, out)

    name = cache.key(debian.SUITE, packages, recipe)
    return Image(cache.artifact("image", name, make))
