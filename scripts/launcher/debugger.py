# SPDX-License-Identifier: GPL-2.0-or-later
"""Prepare the nodes for gdb, and stop them all while it has stopped one."""

import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from . import control, driver, kernel
from .buildroot import build_root
from .lab import TICK_SECONDS, Lab, boot_seconds
from .node import Node

# Debian's kernel is stripped, so its functions' names come from the guest.
LIST_SYMBOLS = """
    grep ' [tT] ' /proc/kallsyms
    cd /sys/module/qroce/sections 2>/dev/null || exit 0
    grep -r '' . | sed 's|^./|section |'
"""
FUNCTION = re.compile(r"^([0-9a-f]{16}) [tT] (\w[\w.]*)(?:\t\[(\w+)\])?$", re.M | re.A)
SECTION = re.compile(
    r"^section (\.(?:text|data|bss|rodata)[\w.]*):(0x[0-9a-f]+)$", re.M | re.A
)


def prepare(lab: Lab, folder: Path, cleanup: ExitStack) -> None:
    """Put a socket and a gdb script for each node in `folder`; stop the nodes."""
    short = cleanup.enter_context(control.short_name(folder))
    jobs = lab.run(LIST_SYMBOLS, timeout=boot_seconds(lab.spec, lab.system))
    for job in jobs:
        name = job.node.name
        bases = _assemble_symbols(job.text, folder / f"{name}.o")
        commands = [
            "set architecture i386:x86-64",
            "set confirm off",
            _add_symbols(short / f"{name}.o", bases),
        ]
        if sections := dict(SECTION.findall(job.text)):
            module = driver.build(kernel.build(lab.spec.kernel), lab.spec.driver)
            (folder / f"{name}.ko").symlink_to(module / "qroce.ko")
            (folder / f"{name}.src").symlink_to(lab.spec.driver)
            commands += [_add_symbols(short / f"{name}.ko", sections)]
            commands += [f"directory {short / name}.src"]
        commands += ["set confirm on", f"target remote {short / name}"]
        _listen(job.node, short / name)
        (folder / f"{name}.gdb").write_text("\n".join(commands) + "\n")
    lab.on_tick.append(Lockstep(lab.nodes).follow)


def scripts(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in folder.glob("*.gdb")}


class Lockstep:
    """All nodes start out held, until a debugger lets one of them run."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._held = set(nodes)
        self._next_look = 0.0
        for node in nodes:
            node.qmp("stop")

    def follow(self) -> None:
        if time.monotonic() < self._next_look:
            return
        states = {node: node.qmp("query-status")["status"] for node in self._nodes}
        self._held = {node for node in self._held if states[node] == "paused"}
        running = {node for node in states if states[node] == "running"}
        if len(running) + len(self._held) < len(states):
            for node in running:
                node.qmp("stop")
            self._held |= running
        elif running:
            while self._held:
                self._held.pop().qmp("cont")
        self._next_look = time.monotonic() + TICK_SECONDS


def _listen(node: Node, path: Path) -> None:
    address = {"type": "unix", "data": {"path": str(path)}}
    server = {"addr": address, "server": True, "wait": False}
    node.qmp("chardev-add", id="stub", backend={"type": "socket", "data": server})
    node.qmp("human-monitor-command", **{"command-line": "gdbserver chardev:stub"})


def _add_symbols(file: Path, sections: dict[str, str]) -> str:
    places = " ".join(f"-s {name} {address}" for name, address in sections.items())
    return f"pipe add-symbol-file {file} {places} | cat >/dev/null"


def _assemble_symbols(listing: str, out: Path) -> dict[str, str]:
    """Make an object that only names functions; return where its sections lie."""
    sections = defaultdict(list)
    # An object can have a name only once.
    functions = {found[1]: found for found in FUNCTION.findall(listing)}
    for address, name, module in functions.values():
        if module != "qroce" and not name.startswith("__pfx_"):
            section = f".code.{module or 'vmlinux'}"
            sections[section].append((int(address, 16), name))

    def lines() -> Iterator[str]:
        for section, symbols in sections.items():
            symbols.sort()
            yield f'.section {section}, "ax", @nobits'
            for address, name in symbols:
                yield f'.org {address - symbols[0][0]}; .type "{name}", @function'
                yield f'"{name}":'
            yield ".skip 1\n"

    assemble = build_root().command(["as", "-o", str(out)], shared=[out.parent])
    subprocess.run(assemble, input="\n".join(lines()), text=True, check=True)
    return {section: hex(symbols[0][0]) for section, symbols in sections.items()}
