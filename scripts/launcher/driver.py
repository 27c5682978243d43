# SPDX-License-Identifier: GPL-2.0-or-later
"""Build qroce.ko for a guest kernel."""

from pathlib import Path

from . import cache, sources
from .buildroot import build_root
from .kernel import Kernel


def files(folder: Path = sources.DRIVER) -> sources.Files:
    return {
        **sources.read(folder, under="guest-driver"),
        **sources.read("hw-model/include", under="hw-model/include"),
    }


def build(kernel: Kernel, folder: Path = sources.DRIVER) -> Path:
    """Return a folder to lay over the guest's root."""
    driver = files(folder)
    compiling = sources.recipe("driver-compile")
    installing = sources.recipe("driver")

    def make(out: Path) -> None:
        root, arguments = kernel.kbuild()
        with cache.workspace("driver-tree", cache.key(kernel.headers)) as tree:
            sources.sync(driver, tree)
            root.cook("building the driver", compiling, tree, *arguments)
            build_root().cook(
                "installing the driver", installing, tree, kernel.folder, out
            )

    name = cache.key(kernel.folder.name, kernel.release, compiling, installing, driver)
    return cache.artifact("driver", name, make)
