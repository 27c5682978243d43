# SPDX-License-Identifier: GPL-2.0-or-later
"""The initramfs, which carries everything of ours into a guest."""

from collections.abc import Sequence
from pathlib import Path

from . import cache, sources
from .buildroot import build_root
from .kernel import Kernel


def build(kernel: Kernel, overlays: Sequence[Path]) -> Path:
    """`overlays` are artifacts to lay over the guest's root."""
    guest = sources.read("images/guest")
    recipe = sources.recipe("initramfs")

    def make(out: Path) -> None:
        with cache.workspace("initramfs-tree", "tree") as tree:
            sources.sync(guest, tree)
            arguments = (kernel.folder, out, *overlays)
            build_root().cook("packing the initramfs", recipe, tree, *arguments)

    inputs = [path.name for path in (kernel.folder, *overlays)]
    name = cache.key(kernel.release, inputs, recipe, guest)
    return cache.artifact("initramfs", name, make) / "initramfs.cpio"
