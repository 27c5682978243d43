# SPDX-License-Identifier: GPL-2.0-or-later
"""build parts ahead of their use, and print where they are"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import driver, image, kernel, programs, provider, qemu
from ..errors import LauncherError
from .options import keyword


def _tests(meson_options: Sequence[str]) -> Path:
    with programs.built(meson_options) as folder:
        return folder


PARTS: dict[str, Callable[[], Path]] = {
    "kernel": lambda: kernel.build().headers,
    "image": lambda: image.build().disk,
    "driver": lambda: driver.build(kernel.build()) / "qroce.ko",
    "provider": lambda: provider.build(image.build()),
    "qemu": qemu.build,
    "tests": lambda: _tests(programs.HOST),
    "guest-tests": lambda: _tests(programs.GUEST),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts",
        nargs="*",
        type=keyword,
        metavar="PART",
        help=f"{', '.join(PARTS)} (default: all)",
    )


def execute(options: argparse.Namespace) -> int:
    for name in options.parts:
        if name not in PARTS:
            raise LauncherError(f"no part is named {name}; try {', '.join(PARTS)}")
    for name in options.parts or PARTS:
        print(PARTS[name](), flush=True)
    return 0
