# SPDX-License-Identifier: GPL-2.0-or-later
"""Answer qroce-barrier, -wait and -rsh for jobs that were started together."""

import os
from collections.abc import Callable, Sequence

from . import spec
from .node import Job

# Takes an error, or "" for success.
Reply = Callable[[str], None]


class Rendezvous:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._at_barrier: dict[Job, Reply] = {}
        self._probes: dict[Job, tuple[Job, Reply]] = {}
        for job in jobs:
            job.on_exit.append(self._settle)

    def request(self, asker: Job, words: Sequence[str], reply: Reply) -> None:
        match words:
            case ["barrier"] if asker in self._at_barrier:
                reply("this node is already at the barrier")
            case ["barrier"]:
                self._at_barrier[asker] = reply
            case ["barrier", *_]:
                reply("takes no arguments")
            case ["wait", node, port]:
                if server := self._find(node, reply):
                    self._wait(server, port, reply)
            case ["rsh", *node, script]:
                if peer := self._find(" ".join(node), reply):
                    _remote_shell(asker, peer, script, reply)
            case _:
                reply("usage: qroce-wait NODE PORT")
        self._settle()

    def _find(self, node: str, reply: Reply) -> Job | None:
        for job in self._jobs:
            name, index = job.node.name, job.node.index
            names = (name, f"{name}-ipv6", index, spec.ipv4(index), spec.ipv6(index))
            if node.lower() in map(str, names):
                return job
        reply(f"no node is named {node}")
        return None

    def _wait(self, server: Job, port: str, reply: Reply) -> None:
        if not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
            reply(f"{port} is not a port number")
            return
        argv = ["/usr/libexec/qroce/await-listener", str(int(port))]
        probe = server.node.start(argv)
        probe.on_exit.append(self._settle)
        self._probes[probe] = (server, reply)

    def _settle(self) -> None:
        """Answer whoever need not, or cannot usefully, wait any longer."""
        absent = [job for job in self._jobs if job not in self._at_barrier]
        ended = [job for job in absent if job.status is not None]
        if ended or not absent:
            error = f"{ended[0].node.name} ended before the barrier" if ended else ""
            for reply in self._at_barrier.values():
                reply(error)
            self._at_barrier.clear()

        # A job that succeeded may have left its server in the background.
        for probe, (server, reply) in list(self._probes.items()):
            if probe.status == 0:
                reply("")
            elif server.status or probe.status:
                probe.kill()
                reply(f"{server.node.name} failed before it listened")
            else:
                continue
            del self._probes[probe]


def _remote_shell(asker: Job, peer: Job, script: str, reply: Reply) -> None:
    """Run the asker's file `script` as a part of the job `peer`."""

    def start() -> None:
        command = os.fsdecode(bytes(reader.output))
        argv = ["env", f"QROCE_JOB={peer.id}", "bash", "-c", "--", command]
        sinks = [s or peer.output.extend for s in (peer.on_stdout, peer.on_stderr)]
        shell = peer.node.start(argv, *sinks)
        shell.on_exit.append(lambda: ended(shell.status))

    def ended(status: int | None) -> None:
        reply(f"status {status} on {peer.node.name}" if status else "")

    reader = asker.node.start(["sh", "-c", 'cat "$0" && rm "$0"', script])
    reader.on_exit.append(start)
