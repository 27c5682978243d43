# SPDX-License-Identifier: GPL-2.0-or-later
"""A lab: booted nodes on one link, which run jobs until it is closed."""

import os
import resource
import selectors
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from . import cache, checkers, guest_setup, machine, network, queries
from . import system as systems
from .errors import TIMED_OUT, LauncherError
from .node import Job, Node
from .output import Lines
from .progress import say
from .rendezvous import Rendezvous
from .spec import LabSpec
from .system import System

BOOT_SECONDS_PER_NODE = 60
KVM_PROBE_SECONDS = 10
MOST_FILES_COPIED = 5000
LONGEST_SELECT_SECONDS = 3600
TICK_SECONDS = 0.02


class Lab:
    def __init__(self, lab_spec: LabSpec, system: System, accel: str) -> None:
        self.spec = lab_spec
        self.system = system
        self.accelerator = accel
        self.selector = selectors.PollSelector()
        count = len(lab_spec.rdma)
        self.nodes = [Node(index, count, self.selector) for index in range(count)]
        # Called at least every TICK_SECONDS while the lab is being served.
        self.on_tick: list[Callable[[], None]] = []
        self.before_serving: list[Callable[[], None]] = []
        # The jobs that were joined last.
        self.jobs: Sequence[Job] = ()
        self._rendezvous: dict[int, Rendezvous] = {}
        self._requests = {n: Lines(partial(self._request, n)) for n in self.nodes}
        self._unanswered: dict[Node, list[bytes]] = {n: [] for n in self.nodes}
        for node in self.nodes:
            node.on_request = self._requests[node]

    @property
    def qroce_nodes(self) -> list[Node]:
        kinds = self.spec.rdma
        return [n for n in self.nodes if n.alive and kinds[n.index] == "qroce"]

    def command(
        self, node: Node, arguments: Sequence[str], channels: Sequence[int]
    ) -> list[str]:
        """Return a node's QEMU line. `arguments` has its network device."""
        return [
            *machine.command(self.system, self.spec, self.accelerator, channels),
            *arguments,
            *network.outside(self.spec, node.index),
            *self.spec.qemu_arguments,
        ]

    def join(self, jobs: Sequence[Job]) -> Sequence[Job]:
        """Let `jobs` meet through qroce-barrier and qroce-wait."""
        self.jobs = jobs
        rendezvous = Rendezvous(jobs)
        self._rendezvous.update({job.id: rendezvous for job in jobs})
        return jobs

    def run(
        self, *scripts: str, timeout: float | None = None, on: Sequence[Node] = ()
    ) -> Sequence[Job]:
        """Run one bash script on every node, or one on each, and wait."""
        nodes = on or self.nodes
        each = scripts * len(nodes) if len(scripts) == 1 else scripts
        jobs = [
            node.start(["bash", "-e", "-o", "pipefail", "-c", script])
            for node, script in zip(nodes, each, strict=True)
        ]
        self.wait(self.join(jobs), timeout)
        return jobs

    def wait(self, jobs: Sequence[Job], timeout: float | None = None) -> None:
        self.serve(lambda: [job.node for job in jobs if job.status is None], timeout)

    def serve(
        self,
        awaited: Callable[[], Sequence[Node]],
        timeout: float | None = None,
        activity: str = "running",
    ) -> None:
        """Handle the nodes' messages until none of them is `awaited`."""
        while self.before_serving:
            self.before_serving.pop(0)()
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while late := awaited():
            left = deadline - time.monotonic()
            if left <= 0:
                raise LauncherError(
                    f"timed out after {timeout:g} s with "
                    f"{', '.join(node.name for node in late)} still {activity}"
                    + "".join(node.last_words() for node in late),
                    TIMED_OUT,
                )
            longest = TICK_SECONDS if self.on_tick else LONGEST_SELECT_SECONDS
            for key, _ in self.selector.select(min(left, longest)):
                key.data()
            for tick in self.on_tick:
                tick()

    def open_requests(self, node: Node) -> bytes:
        """Return the lines of the requests that the node still awaits answers to."""
        return b"\n".join([*self._unanswered[node], self._requests[node].partial])

    def _request(self, node: Node, line: bytes) -> None:
        match os.fsdecode(line).split():
            case [fifo, job_id, *words] if job_id.isdecimal():
                job = node.jobs.get(int(job_id))
            case [fifo, *words]:
                job = None
            case _:
                return

        self._unanswered[node].append(line)

        def reply(error: str) -> None:
            self._unanswered[node].remove(line)
            node.start(["sh", "-c", 'echo "$1" >"$0"', fifo, error])

        if len(words) == 2 and words[0] == "query":
            queries.answer_guest(self.qroce_nodes, node, words[1], reply)
        elif job and job.id in self._rendezvous:
            self._rendezvous[job.id].request(job, words, reply)
        else:
            reply("QROCE_JOB does not name a job of this lab")


@contextmanager
def start(
    lab_spec: LabSpec, prepare: Callable[[Node], None] | None = None
) -> Iterator[Lab]:
    """Build what is missing, and boot a lab whose RDMA ports are ready."""
    if lab_spec.sharing == "copy":
        _check_copy(lab_spec)
    system = systems.build(lab_spec)
    seconds = boot_seconds(lab_spec, system)
    with _boot(lab_spec, system, accelerator(system), seconds, prepare) as lab:
        guest_setup.run(lab, lab.nodes, seconds)
        yield lab
        checkers.check(lab, system.kernel)


def boot_seconds(lab_spec: LabSpec, system: System) -> int:
    """How long the nodes may take to boot, or for a step of their set-up."""
    slow = checkers.present(system.kernel)
    each = checkers.SECONDS_PER_NODE if slow else BOOT_SECONDS_PER_NODE
    return each * len(lab_spec.rdma)


def command_lines(lab_spec: LabSpec) -> list[list[str]]:
    """Build what is missing, and return the QEMU lines that `start` would run."""
    system = systems.build(lab_spec)
    lab = Lab(lab_spec, system, accelerator(system))
    # These stand for the descriptors that each QEMU inherits.
    channels = range(100, 100 + len(machine.CHANNELS))
    with ExitStack() as cleanup:
        attachments = zip(lab.nodes, network.connect(lab_spec, cleanup))
        return [lab.command(n, each.arguments, channels) for n, each in attachments]


def await_boot(lab: Lab, node: Node) -> None:
    """Set up a node whose guest has just begun to boot anew."""
    node.booted = False
    node.variables["PWD"] = "/"
    seconds = boot_seconds(lab.spec, lab.system)
    lab.serve(lambda: [] if node.booted else [node], seconds, "booting")
    guest_setup.run(lab, [node], seconds)


def _check_copy(lab_spec: LabSpec) -> None:
    """The copy goes into each guest's memory."""
    most_mib = lab_spec.memory_mib // 4
    size = 0
    for count, path in enumerate(lab_spec.share.rglob("*"), 1):
        size += path.lstat().st_size
        if count > MOST_FILES_COPIED or size > most_mib << 20:
            raise LauncherError(
                f"--share copy takes {MOST_FILES_COPIED} files and {most_mib} MiB "
                f"(a quarter of --memory), and {lab_spec.share} has more"
            )


def accelerator(system: System) -> str:
    """Choose KVM if a guest really boots on it; on nested hosts some do not."""
    choice = os.environ.get("QROCE_ACCEL", "").strip().lower()
    if choice in machine.ACCELERATOR:
        return choice
    if choice:
        raise LauncherError(f"QROCE_ACCEL must be kvm or tcg, not {choice}")
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"

    def probe(folder: Path) -> None:
        say("checking that guests boot on KVM")
        bare = LabSpec(rdma=("rxe",), link="dgram", share=folder)
        try:
            with _boot(bare, system, "kvm", KVM_PROBE_SECONDS):
                (folder / "works").touch()
        except LauncherError:
            say("they do not; using TCG")

    host_boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    name = cache.key(host_boot, system.kernel.image)
    return "kvm" if (cache.artifact("kvm", name, probe) / "works").exists() else "tcg"


@contextmanager
def _boot(
    lab_spec: LabSpec,
    system: System,
    accel: str,
    seconds: float,
    prepare: Callable[[Node], None] | None = None,
) -> Iterator[Lab]:
    with launch(lab_spec, system, accel, prepare) as lab:
        lab.serve(lambda: [n for n in lab.nodes if not n.booted], seconds, "booting")
        yield lab


@contextmanager
def launch(
    lab_spec: LabSpec,
    system: System,
    accel: str,
    prepare: Callable[[Node], None] | None = None,
    arguments: Sequence[str] = (),
) -> Iterator[Lab]:
    """Start each node's QEMU, with `arguments` beside the usual ones."""

    # Each node takes several file descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as cleanup:
        lab = Lab(lab_spec, system, accel)
        for node, attachment in zip(lab.nodes, network.connect(lab_spec, cleanup)):
            if prepare:
                prepare(node)
            command = partial(lab.command, node, [*attachment.arguments, *arguments])
            node.boot(command, attachment)
            cleanup.callback(node.stop)
        yield lab
