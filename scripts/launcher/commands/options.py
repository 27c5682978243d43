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
from dataclasses import replace
from pathlib import Path

from .. import lab, output, sources, spec, versions
from ..errors import LauncherError
from ..node import Node
from . import debugging

PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
LAB_VARIABLES = ("PWD", "QROCE_JOB", "QROCE_NODE", "QROCE_NODES")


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


def source_folder(mark: str) -> Callable[[str], Path]:
    def parse(text: str) -> Path:
        if not (folder(text) / mark).is_file():
            raise argparse.ArgumentTypeError(f"{text!r} has no {mark}")
        return folder(text).resolve()

    return parse


def node_index(text: str) -> int:
    return whole_number(0, spec.MAX_NODES - 1)(keyword(text).removeprefix("node"))


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not VARIABLE_NAME.fullmatch(name):
        raise argparse.ArgumentTypeError(f"{name!r} is not a variable's name")
    if name in LAB_VARIABLES:
        raise argparse.ArgumentTypeError(f"{name} is set by the lab")
    if not equals and name not in os.environ:
        raise argparse.ArgumentTypeError(f"{name} is not set")
    return name, value if equals else os.environ[name]


def forward(text: str) -> spec.Forward:
    port = whole_number(1, 65535)
    match text.split(":"):
        case [host, guest]:
            return spec.Forward(port(host), 0, port(guest))
        case [host, node, guest]:
            return spec.Forward(port(host), node_index(node), port(guest))
    raise argparse.ArgumentTypeError(f"{text!r} is not HOSTPORT:[NODE:]PORT")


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
        "--dry-run", action="store_true", help="only print each node's QEMU line"
    )
    _add_surroundings(parser)
    _add_own_code(parser)
    add_running(parser)


def _add_surroundings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the nodes see of the host")
    group.add_argument(
        "--folder",
        type=folder,
        default=Path(),
        metavar="PATH",
        help="the folder that the nodes see and work in (default: the current one)",
    )
    group.add_argument(
        "--share",
        type=keyword,
        choices=spec.SHARINGS,
        default="live",
        help="how the nodes get that folder (default: live); "
        "`save` and `migrate` need one of the others",
    )
    for option, access in (("--mount", "read-write"), ("--mount-ro", "read-only")):
        group.add_argument(
            option,
            type=folder,
            action="append",
            default=[],
            metavar="PATH",
            help=f"share this folder too, {access}, under its own path; repeatable",
        )
    group.add_argument(
        "--env",
        type=variable,
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="set a variable, by default to the caller's value; repeatable",
    )
    group.add_argument(
        "--network",
        action="store_true",
        help="let the nodes reach whatever the host can, the host included",
    )
    group.add_argument(
        "--forward",
        type=forward,
        action="append",
        default=[],
        metavar="HOSTPORT:[NODE:]PORT",
        help="lead a TCP port of 127.0.0.1 to a node; implies --network; repeatable",
    )


def _add_own_code(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("driver development")
    for option, mark, usual in (
        ("--driver", "qroce-abi.h", sources.DRIVER),
        ("--provider", "CMakeLists.txt", sources.PROVIDER),
    ):
        group.add_argument(
            option,
            type=source_folder(mark),
            default=usual,
            metavar="DIR",
            help=f"build and use this copy of {usual.name}/",
        )
    group.add_argument(
        "--no-driver", action="store_true", help="leave the device unbound"
    )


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
        mounts=(
            *(spec.Mount(path.resolve(), False) for path in options.mount),
            *(spec.Mount(path.resolve(), True) for path in options.mount_ro),
        ),
        variables=tuple(options.env),
        network=options.network or bool(options.forward),
        forwards=tuple(options.forward),
        driver=options.driver,
        provider=options.provider,
        loads_driver=not options.no_driver,
        qemu_arguments=tuple(options.qemu_args),
    )


def show_messages(options: argparse.Namespace, node: Node) -> None:
    node.on_qemu_output = output.labelled(sys.stderr.buffer, f"{node.name} qemu")
    if options.console:
        label = f"{node.name} kernel"
        node.on_kernel_output = output.labelled(sys.stderr.buffer, label)


def start_lab(
    options: argparse.Namespace, *watchers: Callable[[Node], None]
) -> AbstractContextManager[lab.Lab]:
    def prepare(node: Node) -> None:
        show_messages(options, node)
        for watch in watchers:
            watch(node)

    return debugging.start_lab(options, lab_spec(options), prepare)


def print_qemu_lines(options: argparse.Namespace) -> int:
    for line in lab.command_lines(replace(lab_spec(options), strict=options.strict)):
        print(shlex.join(line))
    return 0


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
