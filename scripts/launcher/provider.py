# SPDX-License-Identifier: GPL-2.0-or-later
"""Build the provider inside the source of the guest's own rdma-core."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, sources
from .buildroot import build_root
from .image import Image

GRAFT = "providers/qroce"
ABI_HEADER = "rdma/qroce-abi.h"


def files(
    folder: Path = sources.PROVIDER, driver: Path = sources.DRIVER
) -> sources.Files:
    abi = driver / "qroce-abi.h"
    return {
        **sources.read(folder, under=GRAFT),
        **sources.read("hw-model/include", under=GRAFT),
        f"kernel-headers/{ABI_HEADER}": abi.read_bytes(),
    }


def build(image: Image, provider: sources.Files) -> Path:
    """Return a folder to lay over the guest's root."""
    recipe = sources.recipe("provider")

    def make(out: Path) -> None:
        with grafted_tree(image, provider) as tree:
            build_root().cook("building the provider", recipe, tree, out)

    name = cache.key(image.rdma_core_version, recipe, provider)
    return cache.artifact("provider", name, make)


@contextmanager
def grafted_tree(image: Image, provider: sources.Files) -> Iterator[Path]:
    """Lock rdma-core's configured tree, with the provider in it."""
    package = f"rdma-core={image.rdma_core_version}"
    configure = sources.recipe("provider-configure")

    def fetch(tree: Path) -> None:
        build_root().fetch(
            "fetching rdma-core", sources.recipe("source"), tree, package
        )

    with cache.workspace("provider-tree", cache.key(package, configure), fetch) as tree:
        graft(provider, tree / "source")
        if not (tree / "build/build.ninja").exists():
            build_root().cook("configuring rdma-core", configure, tree)
        yield tree


def graft(provider: sources.Files, source: Path) -> None:
    sources.amend(
        source / "kernel-headers/CMakeLists.txt",
        f"  {ABI_HEADER}\n".encode(),
        after=(b"publish_internal_headers(rdma\n", b"\nrdma_kernel_provider_abi(\n"),
    )
    sources.amend(
        source / "CMakeLists.txt",
        f"add_subdirectory({GRAFT})\n".encode(),
        after=(b"add_subdirectory(providers/rxe)\n",),
    )
    sources.sync(provider, source)
