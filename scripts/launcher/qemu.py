# SPDX-License-Identifier: GPL-2.0-or-later
"""Build Debian's QEMU with the device grafted in."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import cache, debian, sources, versions
from .buildroot import build_root

GRAFT = "hw/net/qroce"
PREBUILT = sources.PREBUILT / "qemu/qemu-system-x86_64"


@dataclass(frozen=True)
class Origin:
    suite: str
    # Each has its own place and lock in the cache.
    kind: str
    fetching: tuple[str, ...]
    configuring: tuple[str, ...]


ORIGINS = {
    versions.DEFAULT_QEMU: Origin(
        debian.SUITE, "qemu", ("source",), ("qemu-configure",)
    ),
    "newest": Origin(
        debian.BACKPORTS,
        "qemu-newest",
        ("source", "qemu-python"),
        ("qemu-python-path", "qemu-configure"),
    ),
}


def files() -> sources.Files:
    return sources.read("hw-model", under=GRAFT)


def build(version: str | None = None) -> Path:
    """Return a QEMU that runs on the host."""
    chosen = version or versions.qemu()
    if chosen == versions.DEFAULT_QEMU and PREBUILT.exists():
        return PREBUILT
    origin = ORIGINS[chosen]
    device = files()
    recipe = sources.recipe("qemu-build")

    def make(out: Path) -> None:
        with grafted_tree(device, chosen) as tree:
            build_root().cook("building QEMU", recipe, tree, out)

    name = cache.key(_tree_key(origin), recipe, device)
    return cache.artifact(origin.kind, name, make) / "qemu-system-x86_64"


@contextmanager
def grafted_tree(
    device: sources.Files, version: str = versions.DEFAULT_QEMU
) -> Iterator[Path]:
    """Lock QEMU's configured tree, with the device in it."""
    origin = ORIGINS[version]

    def fetch(tree: Path) -> None:
        recipe = sources.recipe(*origin.fetching)
        build_root().fetch("fetching QEMU", recipe, tree, "qemu", suite=origin.suite)

    with cache.workspace(f"{origin.kind}-tree", _tree_key(origin), fetch) as tree:
        graft(device, tree / "source")
        if not (tree / "build/build.ninja").exists():
            build_root().cook(
                "configuring QEMU", sources.recipe(*origin.configuring), tree
            )
        yield tree


def graft(device: sources.Files, source: Path) -> None:
    net = source / "hw/net"
    sources.amend(net / "meson.build", b"subdir('qroce')\nsubdir('qroce/qemu')\n")
    sources.amend(net / "Kconfig", b"source qroce/qemu/Kconfig\n")
    sources.amend(net / "trace-events", device[f"{GRAFT}/qemu/trace-events"])
    sources.sync(device, source)


def _tree_key(origin: Origin) -> str:
    return cache.key(origin.suite, sources.recipe(*origin.configuring))
