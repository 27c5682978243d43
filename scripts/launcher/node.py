# SPDX-License-Identifier: GPL-2.0-or-later
"""One running virtual machine, and the jobs on it."""

import fcntl
import os
import selectors
import socket
import subprocess
import termios
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import agent, spec
from .agent import Kind
from .errors import LauncherError
from .monitor import Monitor
from .network import Attachment
from .output import Lines, Sink

CONSOLE_LINES_KEPT = 1000
CONSOLE_LINES_SHOWN = 60

_last_job_id = 0


def next_job_id(at_least: int = 0) -> int:
    global _last_job_id
    _last_job_id = max(_last_job_id + 1, at_least)
    return _last_job_id


@dataclass(eq=False)
class Job:
    """A command on a node. Output with no sink is kept in the job."""

    node: "Node"
    id: int
    on_stdout: Sink | None = None
    on_stderr: Sink | None = None
    on_exit: list[Callable[[], None]] = field(default_factory=list)
    status: int | None = None
    output: bytearray = field(default_factory=bytearray)

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    def kill(self) -> None:
        self.node.send(agent.Message(Kind.KILL, self.id))


class Node:
    def __init__(self, index: int, count: int, selector: selectors.BaseSelector):
        self.index = index
        self.name = spec.node_name(index)
        self.booted = False
        self.jobs: dict[int, Job] = {}
        self.variables = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/root",
            "USER": "root",
            "LANG": "C.UTF-8",
            "PWD": "/",
            "QROCE_NODE": str(index),
            "QROCE_NODES": str(count),
        }
        # The kernel's and QEMU's messages, in order.
        self.console: deque[str] = deque(maxlen=CONSOLE_LINES_KEPT)
        self.on_kernel_output: Sink | None = None
        self.on_qemu_output: Sink | None = None
        self.on_request: Sink | None = None
        # Gets a copy of the output that jobs pass to sinks.
        self.on_job_output: Sink | None = None
        self._selector = selector
        self._decoder = agent.Decoder()
        self._sockets: list[socket.socket] = []
        self._sinks: dict[socket.socket, Sink] = {}
        self._monitor: Monitor | None = None

    def is_named(self, text: str) -> bool:
        """Users give a node's name or its number."""
        return text.strip().lower() in (self.name, str(self.index))

    def boot(
        self, command: Callable[[Sequence[int]], list[str]], network: Attachment
    ) -> None:
        """Start QEMU; `command` makes its command line from the channels' fds."""
        ours, theirs = zip(*(socket.socketpair() for _ in range(5)))
        self.command, self.network = command, network
        log, *channels = (end.fileno() for end in theirs)
        inherited = [*theirs, *filter(None, [network.inherited])]
        try:
            # Ctrl-C is for the launcher, and QEMU dies with it however it ends.
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command(channels)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[end.fileno() for end in inherited],
                # In one session, a node that yields its core gives it to another.
                preexec_fn=os.setpgrp,
            )
        finally:
            for end in theirs if network.kept else inherited:
                end.close()
        qemu_sink = self._console_sink(lambda: self.on_qemu_output)
        kernel_sink = self._console_sink(lambda: self.on_kernel_output)
        self._attach(process, ours, [qemu_sink, kernel_sink, self._from_agent])

    def boot_again(self, arguments: Sequence[str] = ()) -> None:
        """Start a new QEMU in place of one that was stopped, with more arguments."""
        if self.network.inherited and not self.network.kept:
            raise LauncherError(f"{self.name}: its link ended with its QEMU")
        command = self.command
        self._decoder = agent.Decoder()
        self.boot(lambda channels: [*command(channels), *arguments], self.network)

    def _attach(
        self,
        process: "subprocess.Popen[bytes]",
        channels: Sequence[socket.socket],
        sinks: Sequence[Sink | None],
    ) -> None:
        self.process = process
        self._sockets = list(channels)
        self._log, kernel, self._agent, self.terminal, self.qmp_channel = channels
        self._sinks = {}
        for end, sink in zip(channels, sinks):
            if sink:
                self.watch(end, sink)
        self._logs = {end: self._sinks[end] for end in (kernel, self._log)}

    def take_over(self, twin: "Node") -> None:
        """End this QEMU, and run on in the one to which the guest has migrated."""
        sinks = [self._sinks.get(end) for end in self._sockets]
        # Dead, it cannot add output that its twin is about to write too.
        self.process.kill()
        self.process.wait()
        backlog = self._peek(self._agent), self._peek(self.terminal)
        self.stop()
        self._attach(twin.process, twin._sockets, sinks)
        self._monitor = twin._monitor
        if self._monitor:
            self._monitor.read_meanwhile({self._log: self._read_log})
        self.qmp("cont")
        self.replay(*backlog)

    def has_unread_input(self) -> bool:
        """Whether QEMU has yet to take something that was sent to the guest."""
        return any(
            any(fcntl.ioctl(end, termios.TIOCOUTQ, bytes(4)))
            for end in (self._agent, self.terminal)
        )

    def backlog(self, job: Job | None, requests: bytes) -> tuple[bytes, bytes]:
        """Return what `replay` needs to bring a new launcher to where this one is."""
        messages = [agent.Message(Kind.REQUEST, 0, requests)]
        if job:
            sinks = {Kind.STDOUT: job.on_stdout, Kind.STDERR: job.on_stderr}
            for kind, sink in sinks.items():
                if isinstance(sink, Lines):
                    messages += [agent.Message(kind, job.id, sink.partial)]
            if job.status is not None:
                messages += [agent.Message(Kind.EXIT, job.id, bytes([job.status]))]
        unread = self._decoder.pending + self._peek(self._agent)
        said = b"".join(message.encode() for message in messages) + unread
        return said, self._peek(self.terminal)

    def replay(self, messages: bytes, terminal: bytes) -> None:
        if self.is_watched(self.terminal):
            self._sinks[self.terminal](terminal)
        self._from_agent(messages)

    def _peek(self, channel: socket.socket) -> bytes:
        """Taking the data would let QEMU write more than its saved state knows of."""
        waiting = fcntl.ioctl(channel, termios.FIONREAD, bytes(4))
        size = int.from_bytes(waiting, "little")
        return channel.recv(size, socket.MSG_PEEK) if size else b""

    def is_watched(self, channel: socket.socket) -> bool:
        return channel in self._sinks

    def watch(self, channel: socket.socket, sink: Sink) -> None:
        """Give `sink` what QEMU writes to one of this node's channels."""

        def read() -> None:
            if not self.is_watched(channel):
                return
            # A QMP call since the selector looked may have taken the data.
            try:
                data = _receive(channel, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            if not data:
                raise self._death()
            sink(data)

        self._sinks[channel] = sink
        self._selector.register(channel, selectors.EVENT_READ, read)

    def stop(self) -> None:
        """End the machine at once, as a power cut would."""
        if not self._sockets:
            return
        self.process.kill()
        self.process.wait()
        for end, sink in self._logs.items():
            while data := _receive(end):
                sink(data)
        for end in self._sockets:
            if end in self._selector.get_map():
                self._selector.unregister(end)
            end.close()
        self._sockets = []
        if self._monitor:
            self._monitor.close()
            self._monitor = None

    @property
    def alive(self) -> bool:
        return bool(self._sockets)

    def qmp(self, command: str, **arguments: object) -> Any:
        """Run a QMP command, and return its answer or raise monitor.Refused."""
        if not self.alive:
            raise LauncherError(f"{self.name} has ended")
        if not self._monitor:
            logs = {self._log: self._read_log}
            self._monitor = Monitor(self.name, self.qmp_channel, logs)
        try:
            return self._monitor.execute(command, arguments)
        except ConnectionError:
            raise self._death() from None

    def _read_log(self) -> None:
        if self.alive:
            self._logs[self._log](_receive(self._log))

    def start(
        self,
        argv: Sequence[str],
        on_stdout: Sink | None = None,
        on_stderr: Sink | None = None,
    ) -> Job:
        job = Job(self, next_job_id(), on_stdout, on_stderr)
        self.jobs[job.id] = job
        self.send(agent.run(job.id, argv, {**self.variables, "QROCE_JOB": str(job.id)}))
        return job

    def adopt(self, job_id: int) -> Job:
        """Follow a job that was started before the lab was saved."""
        return self.jobs.setdefault(job_id, Job(self, job_id))

    def send(self, message: agent.Message) -> None:
        if not self._sockets:
            return
        try:
            self._agent.sendall(message.encode())
        except ConnectionError:
            raise self._death() from None

    def last_words(self) -> str:
        lines = list(self.console)[-CONSOLE_LINES_SHOWN:]
        return "".join(f"\n{self.name}| {line}" for line in lines)

    def _death(self) -> LauncherError:
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            pass
        self.stop()
        status = self.process.returncode
        if status < 0:
            cause = f"QEMU was killed by signal {-status}"
        elif status > 0:
            cause = f"QEMU exited with status {status}"
        else:
            cause = "the guest crashed, rebooted or powered off"
        return LauncherError(f"{self.name}: {cause}{self.last_words()}")

    def _console_sink(self, listener: Callable[[], Sink | None]) -> Sink:
        def take(line: bytes) -> None:
            line = line.rstrip(b"\r")
            self.console.append(line.decode(errors="replace"))
            if sink := listener():
                sink(line + b"\n")

        return Lines(take)

    def _from_agent(self, data: bytes) -> None:
        for kind, job_id, body in self._decoder.feed(data):
            job = self.jobs.get(job_id)
            if kind == Kind.READY:
                self.booted = True
            elif kind == Kind.REQUEST and self.on_request:
                self.on_request(body)
            elif job and kind == Kind.EXIT:
                job.status = int.from_bytes(body, "little")
                for callback in job.on_exit:
                    callback()
            elif job:
                sink = job.on_stdout if kind == Kind.STDOUT else job.on_stderr
                (sink or job.output.extend)(body)
                if sink and self.on_job_output:
                    self.on_job_output(body)


def _receive(channel: socket.socket, flags: int = 0) -> bytes:
    try:
        return channel.recv(1 << 16, flags)
    except ConnectionResetError:
        return b""
