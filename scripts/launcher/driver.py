# SPDX-License-Identifier: GPL-2.0-or-later
"""Build qroce.ko for a guest kernel."""

from pathlib import Path

from . import cache, sources
from .buildroot import build_root
from .kernel import Kernel


def files() -> sources.Files:
    return {
        **sources.read("guest-driver", under="guest-driver"),
        **sources.read("hw-model/include", under="hw-model/include"),
    }


def build(kernel: Kernel) -> Path:
    """Return a folder to lay over the guest's root."""
    driver = files()
    recipe = sources.recipe("driver")
    target = cache.key(kernel.folder.name, kernel.release)

    def make(out: Path) -> None:
        with cache.workspace("driver-tree", target) as tree:
            sources.sync(driver, tree)
            build_root().cook("building the driver", recipe, tree, kernel.folder, out)

    return cache.artifact("driver", cache.key(target, recipe, driver), make)
