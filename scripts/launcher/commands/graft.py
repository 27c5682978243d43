# SPDX-License-Identifier: GPL-2.0-or-later
"""add the device to a QEMU source tree, or the provider to rdma-core's"""

import argparse

from .. import provider, qemu
from ..errors import BAD_USAGE, LauncherError
from ..progress import say
from . import options as shared

EXAMPLES = """
qroce graft ~/src/qemu
qroce graft ~/src/rdma-core
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tree", type=shared.folder, metavar="DIR")


def execute(options: argparse.Namespace) -> int:
    tree = options.tree
    if (tree / "hw/net/Kconfig").is_file():
        qemu.graft(qemu.files(), tree)
        say(f"the device is in {tree / qemu.GRAFT}; QEMU now also needs libdeflate")
    elif (tree / "libibverbs/driver.h").is_file():
        provider.graft(provider.files(), tree)
        say(f"the provider is in {tree / provider.GRAFT}")
    else:
        message = f"{tree} is the top of neither QEMU's source nor rdma-core's"
        raise LauncherError(message, BAD_USAGE)
    return 0
