# SPDX-License-Identifier: GPL-2.0-or-later
"""A folder in which a kernel was built, and how to compile a module against it."""

import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from . import kconfig
from .buildroot import BuildRoot, HostRoot, build_root
from .errors import LauncherError

# Kbuild cannot take a space or colon in a path, so recipes see the tree here.
BUILD = "/tmp/kernel-build"
SOURCE = "/tmp/kernel-source"

SETTINGS = "include/config/auto.conf"
PRODUCTS = (
    "arch/x86/boot/bzImage",
    "include/config/kernel.release",
    "Module.symvers",
    "modules.builtin",
    "modules.builtin.modinfo",
)


@dataclass(frozen=True)
class KernelTree:
    folder: Path

    def config(self) -> kconfig.Config:
        """Return the options of the last build, which .config may be ahead of."""
        return kconfig.read(self._built(SETTINGS))

    def modules(self) -> list[str]:
        # Before Linux 6.2 the list ended its names in .ko, and since then in .o.
        names = self._built("modules.order").read_text().split()
        return [str(Path(name).with_suffix(".ko")) for name in names]

    def stamps(self) -> list[tuple[int, int]]:
        """Return something that changes whenever the kernel is built anew."""
        files = map(self._built, (SETTINGS, *PRODUCTS, *self.modules()))
        return [(stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, files)]

    def mounted(self, root: BuildRoot) -> BuildRoot:
        return replace(root, mounts={BUILD: self.folder, SOURCE: self._source()})

    def kbuild(self) -> tuple[BuildRoot, list[str]]:
        """Return where make runs, and its arguments.

        Options, plugins and helper programs all suit the compiler that built
        the kernel, so that one is used if the host has it.
        """
        where = ["-C", BUILD]
        if self._source() != self.folder:
            where = ["-C", SOURCE, f"O={BUILD}"]
        config = self.config()
        version = config["CONFIG_CC_VERSION_TEXT"]
        is_clang = "CONFIG_CC_IS_CLANG" in config
        compiler = shutil.which("clang" if is_clang else version.split()[0])
        root = build_root()
        if (
            version != _version(root.command(["gcc", "--version"]))
            and compiler
            and version == _version([compiler, "--version"])
        ):
            tools = ["LLVM=1"] if "CONFIG_LD_IS_LLD" in config else []
            return self.mounted(HostRoot(Path("/"))), [*where, *tools, f"CC={compiler}"]
        if is_clang:
            raise LauncherError(f"the driver needs the kernel's {version} on PATH")
        return self.mounted(root), where

    def _source(self) -> Path:
        """A build made with O= has a link to its source."""
        link = self.folder / "source"
        source = link.resolve() if link.is_symlink() else self.folder
        if not (source / "Kbuild").is_file():
            raise LauncherError(f"the kernel's source is no longer in {source}")
        return source

    def _built(self, name: str) -> Path:
        if not os.access(self.folder / name, os.R_OK):
            raise LauncherError(
                f"{self.folder} has no readable {name}; name the folder (O=, if you "
                "gave one) in which `make bzImage modules` has finished for x86-64"
            )
        return self.folder / name


def _version(argv: list[str]) -> str:
    plain = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(argv, text=True, env=plain).partition("\n")[0]
