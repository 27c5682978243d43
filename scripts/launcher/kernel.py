# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's kernel: one of Debian's, the debug kernel, or a user's build."""

from dataclasses import dataclass
from pathlib import Path

from . import cache, debian, kconfig, kernel_tree, sources, versions
from .buildroot import BuildRoot, build_root, inside, kernel_root
from .kernel_tree import KernelTree


@dataclass(frozen=True)
class Kernel:
    folder: Path
    # Debian's kernels have headers in its place.
    tree: KernelTree | None = None

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text().strip()

    @property
    def config(self) -> kconfig.Config:
        return kconfig.read(self.folder / "config")

    @property
    def image(self) -> Path:
        return self.folder / "image"

    @property
    def modules_disk(self) -> Path:
        return self.folder / "modules.erofs"

    @property
    def headers(self) -> Path:
        if self.tree:
            return self.tree.folder
        return self.folder / f"root/usr/src/linux-headers-{self.release}"

    def kbuild(self) -> tuple[BuildRoot, list[str]]:
        """Return where make compiles a module, and its arguments."""
        if self.tree:
            return self.tree.kbuild()
        # An older suite's headers ask for its compiler, but work with ours.
        version = self.config["CONFIG_CC_VERSION_TEXT"]
        compiler = ["CC=gcc", f"CC_VERSION_TEXT={version}"]
        return build_root(), ["-C", inside(self.headers), *compiler]


def build(choice: str = versions.DEFAULT_KERNEL, rxe: bool = False) -> Kernel:
    """`choice` is one of versions.KERNELS, or the folder of a kernel build."""
    if choice in versions.KERNEL_SUITES:
        return _from_debian(versions.KERNEL_SUITES[choice])
    tree = (
        _debug_tree() if choice == versions.DEBUG_KERNEL else KernelTree(Path(choice))
    )
    kconfig.require(
        tree.config(),
        kconfig.fragments("lab", "expert", *(["rxe"] if rxe else [])),
        f"the kernel in {tree.folder} must be built with:",
    )
    return _from_tree(tree)


def _from_debian(suite: str) -> Kernel:
    recipe = sources.recipe("kernel", "modules-disk")

    def make(out: Path) -> None:
        build_root().fetch("fetching the guest's kernel", recipe, out, suite=suite)

    return Kernel(cache.artifact("kernel", cache.key(suite, recipe), make))


def _from_tree(tree: KernelTree) -> Kernel:
    """Take a copy, so that a lab outlives the tree's next build."""
    recipe = sources.recipe("own-kernel", "modules-disk")

    def make(out: Path) -> None:
        (out / "modules").write_text("".join(f"{name}\n" for name in tree.modules()))
        root = tree.mounted(build_root())
        root.cook("packing the kernel", recipe, out, kernel_tree.BUILD)

    name = cache.key(tree.folder, tree.stamps(), recipe)
    return Kernel(cache.artifact("own-kernel", name, make), tree)


def _debug_tree() -> KernelTree:
    wanted = kconfig.fragments("lab", "rxe", "debug")
    recipe = sources.recipe("debug-kernel")

    def fetch(source: Path) -> None:
        title = "fetching the kernel's source"
        build_root().fetch(title, sources.recipe("linux-source"), source)

    name = cache.key(debian.SUITE, wanted, recipe)
    with cache.workspace("debug-kernel-tree", name, fetch) as source:
        tree = KernelTree(source / "build")
        if not (source / "built").exists():
            (source / "wanted.config").write_text(kconfig.text(wanted))
            kernel_root().cook("building the debug kernel", recipe, source)
            kconfig.require(tree.config(), wanted, "the debug kernel came out without:")
            (source / "built").touch()
    return tree
