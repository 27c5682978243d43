# SPDX-License-Identifier: GPL-2.0-or-later
"""open a shell on each node; Ctrl-] switches between them"""

import argparse
import os
import selectors
import signal
import socket
import sys
import termios
import tty
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from .. import output
from ..lab import Lab
from ..node import Job
from ..progress import say
from . import options as shared
from . import run

NEXT_NODE = b"\x1d"
BACKLOG_BYTES = 1 << 20
TERMINAL = "/dev/hvc0"

EXAMPLES = """
qroce shell --nodes 2
qroce shell --rdma qroce,rxe --package tcpdump
"""


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_lab(parser)


def execute(options: argparse.Namespace) -> int:
    if options.dry_run:
        return shared.print_qemu_lines(options)
    with shared.start_lab(options) as lab:
        if not sys.stdin.isatty():
            script = os.fsdecode(sys.stdin.buffer.read()).replace("\r\n", "\n")
            return run.on_every_node(lab, ["bash", "-c", script], options.timeout)
        if len(lab.nodes) > 1:
            say("Ctrl-] goes to the next node; the lab ends with the last shell")
        return Terminals(lab).attend(options.timeout)


class Terminals:
    """Shows one node's terminal at a time, and keeps the others' output."""

    def __init__(self, lab: Lab, resumed: Sequence[Job] = ()) -> None:
        self._lab = lab
        self._show = output.plain(sys.stdout.buffer)
        self._backlog: dict[Job, bytes] = {}
        for node in lab.nodes:
            node.variables["TERM"] = os.environ.get("TERM", "vt100")
        self._resize()
        login = f"exec setsid --wait --ctty bash --login <>{TERMINAL} >&0 2>&0"
        self._shells = resumed or lab.join(
            [n.start(["sh", "-c", login]) for n in lab.nodes]
        )
        self._current = self._shells[0]
        for shell in self._shells:
            shell.node.watch(shell.node.terminal, partial(self._from_node, shell))
            shell.on_exit.append(partial(self._ended, shell))

    def attend(self, timeout: float | None) -> int:
        keyboard = sys.stdin.fileno()
        with ExitStack() as cleanup:
            mode = termios.tcgetattr(keyboard)
            cleanup.callback(termios.tcsetattr, keyboard, termios.TCSADRAIN, mode)
            tty.setraw(keyboard, termios.TCSANOW)
            self._lab.selector.register(keyboard, selectors.EVENT_READ, self._typed)
            self._follow_window(cleanup)
            self._lab.wait(self._shells, timeout)
        return next((shell.status for shell in self._shells if shell.status), 0)

    def _follow_window(self, cleanup: ExitStack) -> None:
        """Resize from the main loop, as a handler could interrupt a message."""
        reader, writer = map(cleanup.enter_context, socket.socketpair())

        def changed() -> None:
            reader.recv(1024)
            self._resize()

        earlier = signal.signal(signal.SIGWINCH, lambda *_: writer.send(b"."))
        cleanup.callback(signal.signal, signal.SIGWINCH, earlier)
        self._lab.selector.register(reader, selectors.EVENT_READ, changed)

    def _resize(self) -> None:
        columns, rows = map(str, os.get_terminal_size(sys.stdin.fileno()))
        for node in self._lab.nodes:
            node.start(["stty", "-F", TERMINAL, "rows", rows, "columns", columns])

    def _typed(self) -> None:
        keys = os.read(sys.stdin.fileno(), 1024)
        if not keys:
            raise KeyboardInterrupt
        for index, part in enumerate(keys.split(NEXT_NODE)):
            if index:
                self._switch()
            self._current.node.terminal.sendall(part)

    def _from_node(self, shell: Job, data: bytes) -> None:
        if shell is self._current:
            self._show(data)
        else:
            kept = self._backlog.get(shell, b"") + data
            self._backlog[shell] = kept[-BACKLOG_BYTES:]

    def _ended(self, shell: Job) -> None:
        if shell is self._current:
            self._switch()

    def _switch(self) -> None:
        place = self._shells.index(self._current) + 1
        for shell in (*self._shells[place:], *self._shells[:place]):
            if shell.status is None:
                self._current = shell
                self._show(f"\r\n[{shell.node.name}]\r\n".encode())
                self._show(self._backlog.pop(shell, b""))
                return
