# SPDX-License-Identifier: GPL-2.0-or-later
"""Build Debian's QEMU with the device grafted in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, debian, sources
from .buildroot import build_root

GRAFT = "hw/net/qroce"


def files() -> sources.Files:
    return sources.read("hw-model", under=GRAFT)


def build() -> Path:
    """Return a QEMU that runs on the host."""
    device = files()
    recipe = sources.recipe("qemu-build")

    def make(out: Path) -> None:
        with grafted_tree(device) as tree:
            build_root().cook("building QEMU", recipe, tree, out)

    name = cache.key(_tree_key(), recipe, device)
    return cache.artifact("qemu", name, make) / "qemu-system-x86_64"


@contextmanager
def grafted_tree(device: sources.Files) -> Iterator[Path]:
    """Lock QEMU's configured tree, with the device in it."""

    def fetch(tree: Path) -> None:
        build_root().fetch("fetching QEMU", sources.recipe("source"), tree, "qemu")

    with cache.workspace("qemu-tree", _tree_key(), fetch) as tree:
        sources.sync(device, tree / "source")
        net = tree / "source/hw/net"
        sources.amend(net / "meson.build", b"subdir('qroce')\nsubdir('qroce/qemu')\n")
        sources.amend(net / "Kconfig", b"\nsource qroce/qemu/Kconfig\n")
        events = device[f"{GRAFT}/qemu/trace-events"]
        sources.amend(net / "trace-events", b"\n" + events)
        if not (tree / "build/build.ninja").exists():
            configure = sources.recipe("qemu-configure")
            build_root().cook("configuring QEMU", configure, tree)
        yield tree


def _tree_key() -> str:
    return cache.key(debian.SUITE, sources.recipe("qemu-configure"))
