# SPDX-License-Identifier: GPL-2.0-or-later
"""Build Debian's QEMU with the device grafted in."""

from pathlib import Path

from . import cache, debian, sources
from .buildroot import build_root

GRAFT = "hw/net/qroce"


def build() -> Path:
    """Return a QEMU that runs on the host."""
    device = sources.read("hw-model", under=GRAFT)
    recipe = sources.recipe("qemu-build")

    def make(out: Path) -> None:
        with cache.workspace("qemu-tree", _tree_key(), _fetch) as tree:
            _graft(device, tree / "source")
            root = build_root()
            if not (tree / "build/build.ninja").exists():
                root.cook("configuring QEMU", sources.recipe("qemu-configure"), tree)
            root.cook("building QEMU", recipe, tree, out)

    name = cache.key(_tree_key(), recipe, device)
    return cache.artifact("qemu", name, make) / "qemu-system-x86_64"


def _tree_key() -> str:
    return cache.key(debian.SUITE, sources.recipe("qemu-configure"))


def _fetch(tree: Path) -> None:
    build_root().fetch("fetching QEMU", sources.recipe("source"), tree, "qemu")


def _graft(device: sources.Files, source: Path) -> None:
    sources.sync(device, source)
    net = source / "hw/net"
    sources.amend(net / "meson.build", b"subdir('qroce')\nsubdir('qroce/qemu')\n")
    sources.amend(net / "Kconfig", b"\nsource qroce/qemu/Kconfig\n")
    events = device[f"{GRAFT}/qemu/trace-events"]
    sources.amend(net / "trace-events", b"\n" + events)
