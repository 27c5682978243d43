# SPDX-License-Identifier: GPL-2.0-or-later
"""Build the C tests with the checkout's own meson.build."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import cache, sources
from .buildroot import build_root

HOST = ("-Db_sanitize=address,undefined",)
GUEST = ("-Dguest_tests=true",)


@contextmanager
def built(options: Sequence[str]) -> Iterator[Path]:
    """Lock an up-to-date meson build folder of this checkout."""
    side = "host" if options == HOST else "guest"
    name = cache.key(sources.CHECKOUT, options)
    with cache.workspace(f"{side}-tests", name) as tree:
        build_root().cook(
            f"building the C tests for the {side}",
            sources.recipe("tests"),
            tree,
            str(sources.CHECKOUT),
            *options,
        )
        yield tree / "build"
