# SPDX-License-Identifier: GPL-2.0-or-later
"""The names by which users choose a kernel and a QEMU."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from . import debian
from .errors import LauncherError

DEFAULT_KERNEL = "6.12"
DEBUG_KERNEL = "debug"
KERNEL_SUITES = {
    "6.1": debian.PREVIOUS_SUITE,
    DEFAULT_KERNEL: debian.SUITE,
    "newest": debian.BACKPORTS,
}
KERNELS = (*KERNEL_SUITES, DEBUG_KERNEL)
DEFAULT_QEMU = "10.0"
QEMUS = (DEFAULT_QEMU, "newest")


def parse_kernel(text: str) -> str:
    """Return one of KERNELS, or an absolute path."""
    if text.strip().lower() in KERNELS:
        return text.strip().lower()
    folder = Path(os.path.expanduser(text))
    if not text or not os.path.isdir(folder):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither one of {', '.join(KERNELS)} "
            "nor the folder of a kernel build"
        )
    return str(folder.resolve())


def parse_qemu(text: str) -> str:
    if text.strip().lower() not in QEMUS:
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(QEMUS)}")
    return text.strip().lower()


def kernel() -> str:
    """Return the kernel of labs that name none."""
    return _setting("QROCE_KERNEL", parse_kernel, DEFAULT_KERNEL)


def qemu() -> str:
    return _setting("QROCE_QEMU", parse_qemu, DEFAULT_QEMU)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel",
        type=parse_kernel,
        action=_Export,
        metavar="|".join([*KERNELS, "PATH"]),
        help=f"the guests' kernel, or your build's folder (default: {DEFAULT_KERNEL})",
    )
    parser.add_argument(
        "--qemu",
        type=parse_qemu,
        action=_Export,
        metavar="|".join(QEMUS),
        help=f"QEMU's version (default: {DEFAULT_QEMU})",
    )


class _Export(argparse.Action):
    """Put the choice in the environment, where tests and their labs see it too."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        os.environ[f"QROCE_{self.dest.upper()}"] = str(values)


def _setting(variable: str, parse: Callable[[str], str], default: str) -> str:
    try:
        return parse(os.environ.get(variable) or default)
    except argparse.ArgumentTypeError as error:
        raise LauncherError(f"{variable}: {error}") from None
