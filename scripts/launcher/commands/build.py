# SPDX-License-Identifier: GPL-2.0-or-later
"""build parts ahead of their use, and print where they are"""

import argparse
from collections.abc import Callable
from pathlib import Path

from .. import driver, image, kernel, programs, provider, qemu, versions
from . import options as shared


def _tests(purpose: str) -> Path:
    with programs.built(purpose) as folder:
        return folder


PARTS: dict[str, Callable[[], Path]] = {
    "kernel": lambda: kernel.build(versions.kernel()).headers,
    "image": lambda: image.build().disk,
    "driver": lambda: driver.build(kernel.build(versions.kernel())) / "qroce.ko",
    "provider": lambda: provider.build(image.build(), provider.files()),
    "qemu": qemu.build,
    "tests": lambda: _tests("host"),
    "guest-tests": lambda: _tests("guest"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    versions.add_options(parser)
    shared.add_choices(parser, "PART", PARTS)


def execute(options: argparse.Namespace) -> int:
    for name in shared.chosen(options, PARTS):
        print(PARTS[name](), flush=True)
    return 0
