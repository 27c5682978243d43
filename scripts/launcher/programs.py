# SPDX-License-Identifier: GPL-2.0-or-later
"""Build the C tests with the checkout's own meson.build."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, sources
from .buildroot import build_root

MESON_OPTIONS = {
    "host": ("-Db_sanitize=address,undefined",),
    "guest": ("-Dguest_tests=true",),
}


@contextmanager
def built(purpose: str) -> Iterator[Path]:
    """Lock an up-to-date meson build folder of this checkout."""
    options = MESON_OPTIONS[purpose]
    name = cache.key(sources.CHECKOUT, options)
    with cache.workspace(f"{purpose}-tests", name) as tree:
        build_root().cook(
            f"building the C tests ({purpose})",
            sources.recipe("tests"),
            tree,
            str(sources.CHECKOUT),
            *options,
        )
        yield tree / "build"
