# SPDX-License-Identifier: GPL-2.0-or-later
"""Options that several commands share."""

import argparse
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from .. import lab, output, spec, versions
from ..errors import LauncherError
from ..node import Node
from . import debugging

PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")


def keyword(text: str) -> str:
    return text.strip().lower()


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {low} to {high}"
            )
        return int(text)

    return parse


def seconds(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive time")
    return value


def rdma_kinds(text: str) -> tuple[str, ...]:
    kinds = tuple(map(keyword, text.split(",")))
    for kind in kinds:
        if kind not in spec.RDMA_KINDS:
            raise argparse.ArgumentTypeError(f"{kind!r} is neither qroce nor rxe")
    return kinds


def package(text: str) -> str:
    if not PACKAGE_NAME.fullmatch(keyword(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Debian package's name")
    return keyword(text)


def folder(text: str) -> Path:
    path = os.path.expanduser(text)
    if not os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(path)


def add_link(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--link",
        type=keyword,
        choices=spec.LINKS,
        help="what joins the nodes (default: fabric); dgram and stream join two",
    )


def add_lab(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes",
        type=whole_number(1, spec.MAX_NODES),
        metavar="N",
        help="how many virtual machines (default: 1, or as many as --rdma lists)",
    )
    parser.add_argument(
        "--rdma",
        type=rdma_kinds,
        default=("qroce",),
        metavar="qroce|rxe[,...]",
        help="the RDMA device, for all nodes or for each; rxe implies --link dgram",
    )
    add_link(parser)
    versions.add_options(parser)
    parser.add_argument(
        "--package",
        type=package,
        action="append",
        default=[],
        metavar="NAME",
        help="an extra Debian package in the guests; repeatable",
    )
    parser.add_argument(
        "--cpus",
        type=whole_number(1, spec.MAX_CPUS),
        default=1,
        metavar="N",
        help="each node's virtual CPUs (default: %(default)s)",
    )
    parser.add_argument(
        "--iommu",
        action="store_true",
        help="put the device behind a strict IOMMU, which catches stray DMA",
    )
    parser.add_argument(
        "--memory",
        type=whole_number(256, 1 << 20),
        default=spec.DEFAULT_MEMORY_MIB,
        metavar="MIB",
        help="each node's memory (default: %(default)s)",
    )
    parser.add_argument(
        "--folder",
        type=folder,
        default=Path(),
        metavar="PATH",
        help="the folder that the nodes see and work in (default: the current one)",
    )
    parser.add_argument(
        "--share",
        type=keyword,
        choices=spec.SHARINGS,
        default="live",
        help="how the nodes get that folder (default: live); "
        "`save` and `migrate` need one of the others",
    )
    add_running(parser)


def add_running(parser: argparse.ArgumentParser) -> None:
    """Add the options that do not change what a guest sees."""
    parser.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="fail this long after the nodes are up",
    )
    parser.add_argument(
        "--console", action="store_true", help="show the guests' kernel warnings"
    )
    parser.add_argument(
        "--qemu-args",
        type=shlex.split,
        default=[],
        metavar="ARGS",
        help="more arguments for each QEMU, as in --qemu-args='-trace qroce*'",
    )
    debugging.add_options(parser)


def lab_spec(options: argparse.Namespace) -> spec.LabSpec:
    kinds = options.rdma
    nodes = options.nodes or len(kinds)
    if len(kinds) not in (1, nodes):
        raise LauncherError(
            f"--rdma lists {len(kinds)} devices, but --nodes is {nodes}"
        )
    return spec.LabSpec(
        rdma=kinds * (nodes // len(kinds)),
        link=options.link or ("dgram" if "rxe" in kinds else "fabric"),
        packages=tuple(options.package),
        memory_mib=options.memory,
        cpus=options.cpus,
        iommu=options.iommu,
        share=(spec.current_folder() / options.folder).resolve(),
        sharing=options.share,
        qemu_arguments=tuple(options.qemu_args),
    )


def show_messages(options: argparse.Namespace, node: Node) -> None:
    node.on_qemu_output = output.labelled(sys.stderr.buffer, f"{node.name} qemu")
    if options.console:
        label = f"{node.name} kernel"
        node.on_kernel_output = output.labelled(sys.stderr.buffer, label)


def start_lab(options: argparse.Namespace) -> AbstractContextManager[lab.Lab]:
    prepare = partial(show_messages, options)
    return debugging.start_lab(options, lab_spec(options), prepare)


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="-- CMD...")


def command(options: argparse.Namespace) -> Sequence[str]:
    argv: list[str] = options.argv
    if argv[:1] == ["--"]:
        argv = argv[1:]
    if not argv:
        raise LauncherError("no command was given; put one after --")
    return argv


def add_choices(
    parser: argparse.ArgumentParser, metavar: str, known: Collection[str]
) -> None:
    # Before Python 3.12, `choices` rejects an empty list.
    def parse(text: str) -> str:
        if keyword(text) not in known:
            raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(known)}")
        return keyword(text)

    described = f"{', '.join(known)} (default: all)"
    parser.add_argument(
        "chosen", nargs="*", type=parse, metavar=metavar, help=described
    )


def chosen(options: argparse.Namespace, known: Collection[str]) -> Collection[str]:
    return options.chosen or known
