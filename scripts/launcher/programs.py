# SPDX-License-Identifier: GPL-2.0-or-later
"""Build the C tests with the checkout's own meson.build."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, sources
from .buildroot import build_root, lint_root

MESON_OPTIONS = {
    "host": ("-Db_sanitize=address,undefined",),
    "speed": (),
    "guest": ("-Dguest_tests=true",),
    "coverage": ("-Db_coverage=true", "-Dbuildtype=debug"),
    "fuzz": (f"--native-file={sources.CHECKOUT}/tests/fuzz/clang.ini",),
}


@contextmanager
def built(purpose: str, target: str = "all") -> Iterator[Path]:
    """Lock an up-to-date meson build folder of this checkout."""
    # Only the lint root has clang.
    root = lint_root() if purpose == "fuzz" else build_root()
    options = MESON_OPTIONS[purpose]
    name = cache.key(sources.CHECKOUT, options)
    with cache.workspace(f"{purpose}-tests", name) as tree:
        root.cook(
            f"building the C tests ({purpose})",
            sources.recipe("tests"),
            tree,
            target,
            str(sources.CHECKOUT),
            *options,
        )
        yield tree / "build"
