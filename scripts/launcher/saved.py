# SPDX-License-Identifier: GPL-2.0-or-later
"""A lab in a folder, which holds all that resuming needs except QEMU."""

import json
import os
import re
import shlex
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from . import lab as labs
from . import checkers, control, machine, migration, qemu, system, versions
from .errors import BAD_USAGE, LauncherError
from .lab import Lab
from .node import Job, Node, next_job_id
from .spec import LINKS, RDMA_KINDS, LabSpec, node_name

FORMAT = 1
MANIFEST = "lab.json"
# A resumed guest's open requests are made again, but these may be half done.
UNREPEATABLE_REQUEST = re.compile(rb"^\S+ \d* (?!barrier|wait)(\w+).*\n", re.MULTILINE)


@dataclass(frozen=True)
class SavedNode:
    rdma: str
    variables: dict[str, str]
    # Its part of the lab's command, or 0.
    job: int
    # In hexadecimal: what the guest has said that the launcher has yet to act on.
    messages: str
    terminal: str


@dataclass(frozen=True)
class Manifest:
    """A new field needs a default, so that older folders still open."""

    link: str
    memory_mib: int
    accelerator: str
    machine: str
    qemu_arguments: list[str]
    interactive: bool
    next_job: int
    sizes: dict[str, int]
    nodes: list[SavedNode]
    cpus: int = 1
    iommu: bool = False
    newest_qemu: bool = False
    # Of the nodes' states: QEMU would not notice a changed page of RAM.
    checksums: dict[str, int] = field(default_factory=dict)

    def spec(self, qemu_arguments: Sequence[str]) -> LabSpec:
        """A folder may come from anyone, so only the user adds arguments to QEMU."""
        if self.qemu_arguments and not qemu_arguments:
            option = shlex.quote(shlex.join(self.qemu_arguments))
            raise LauncherError(
                f"the lab was started with --qemu-args={option}; give them again",
                BAD_USAGE,
            )
        return LabSpec(
            rdma=tuple(node.rdma for node in self.nodes),
            link=self.link,
            memory_mib=self.memory_mib,
            cpus=self.cpus,
            iommu=self.iommu,
            sharing="none",
            qemu="newest" if self.newest_qemu else versions.qemu(),
            qemu_arguments=tuple(qemu_arguments),
        )


def _state(folder: Path, index: int) -> Path:
    return folder / f"{node_name(index)}.state"


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            total = zlib.crc32(piece, total)
    return total


def _address(short: Path, node: Node) -> migration.Address:
    """`short` is the folder's short name, since QMP carries only valid text."""
    path = _state(short, node.index)
    return {"transport": "file", "filename": str(path), "offset": 0}


def save(lab: Lab, folder: Path) -> None:
    """Make the folder, whole or not at all. The lab runs on in any case."""
    if os.path.lexists(folder):
        raise LauncherError(f"{folder} already exists", BAD_USAGE)
    if not folder.parent.is_dir():
        raise LauncherError(f"there is no folder {folder.parent}", BAD_USAGE)
    migration.prepare(lab, lab.nodes)
    for node in lab.nodes:
        if found := UNREPEATABLE_REQUEST.search(lab.open_requests(node)):
            raise LauncherError(
                f"{node.name} is in the middle of a {found[1].decode()} request, "
                "which cannot be saved"
            )
    try:
        with tempfile.TemporaryDirectory(prefix=".qroce-", dir=folder.parent) as name:
            unfinished = Path(name, "lab")
            unfinished.mkdir(mode=0o700)
            _fill(lab, unfinished)
            unfinished.rename(folder)
    except OSError as error:
        raise LauncherError(f"cannot save the lab: {error}") from None


def _fill(lab: Lab, folder: Path) -> None:
    system.store(lab.system, folder)
    with control.short_name(folder) as short, ExitStack() as afterwards:
        # All stop first: none may be saved with a frame that another has yet to send.
        for node in lab.nodes:
            afterwards.callback(migration.carry_on, node)
            node.qmp("stop")
        for node in lab.nodes:
            migration.send(node, _address(short, node))
        for node in lab.nodes:
            migration.finish(node)
        nodes = [_describe(lab, node) for node in lab.nodes]

    first = lab.nodes[0]
    machine_type = first.qmp("qom-get", path="/machine", property="type")
    manifest = Manifest(
        link=lab.spec.link,
        memory_mib=checkers.memory_mib(lab.system.kernel, lab.spec.memory_mib),
        cpus=lab.spec.cpus,
        iommu=lab.spec.iommu,
        newest_qemu=lab.spec.qemu == "newest",
        accelerator=lab.accelerator,
        machine=machine_type.removesuffix("-machine"),
        qemu_arguments=list(lab.spec.qemu_arguments),
        interactive=first.is_watched(first.terminal),
        next_job=next_job_id(),
        sizes={path.name: path.stat().st_size for path in sorted(folder.iterdir())},
        nodes=nodes,
        checksums={path.name: _checksum(path) for path in folder.glob("*.state")},
    )
    text = json.dumps({"format": FORMAT, **asdict(manifest)}, indent=2)
    (folder / MANIFEST).write_text(text + "\n")


def _describe(lab: Lab, node: Node) -> SavedNode:
    job = next((job for job in lab.jobs if job.node is node), None)
    messages, terminal = node.backlog(job, lab.open_requests(node))
    return SavedNode(
        rdma=lab.spec.rdma[node.index],
        variables=node.variables,
        job=job.id if job else 0,
        messages=messages.hex(),
        terminal=terminal.hex(),
    )


def read(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise LauncherError(f"{folder} holds no saved lab", BAD_USAGE)
    try:
        fields = dict(json.loads(path.read_bytes()))
        if (version := fields.pop("format")) != FORMAT:
            raise LauncherError(
                f"{path} has format {version!r}, and this release reads {FORMAT}"
            )
        fields["nodes"] = [SavedNode(**node) for node in fields["nodes"]]
        manifest = Manifest(**fields)
        _check(manifest)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise LauncherError(
            f"{path} is damaged, or from a later release: {error}"
        ) from None
    states = [_state(folder, index) for index in range(len(manifest.nodes))]
    for file in (*system.stored(folder, Path()).guest_files, *states):
        checksum = manifest.checksums.get(file.name)
        if (
            not file.is_file()
            or file.stat().st_size != manifest.sizes.get(file.name)
            or (checksum is not None and checksum != _checksum(file))
        ):
            raise LauncherError(f"{file} is missing, or not as it was saved")
    return manifest


def _check(manifest: Manifest) -> None:
    """Some of these go into QEMU's command line."""
    nodes = manifest.nodes
    numbers = [manifest.memory_mib, manifest.cpus, manifest.next_job]
    numbers += [node.job for node in nodes]
    words = [
        *manifest.qemu_arguments,
        *(v for n in nodes for v in n.variables.values()),
    ]
    rules = {
        "link": manifest.link in (*LINKS, "none"),
        "accelerator": manifest.accelerator in machine.ACCELERATOR,
        "machine": re.fullmatch(r"[a-z][a-z0-9.-]*", manifest.machine),
        "nodes": nodes and all(node.rdma in RDMA_KINDS for node in nodes),
        "variables": all("PWD" in node.variables for node in nodes),
        "sizes": isinstance(manifest.sizes, dict),
        "checksums": isinstance(manifest.checksums, dict),
        "numbers": all(isinstance(n, int) and 0 <= n < 1 << 31 for n in numbers),
        "texts": all(isinstance(word, str) for word in words),
    }
    for name, holds in rules.items():
        if not holds:
            raise ValueError(f"bad {name}")
    for node in nodes:
        bytes.fromhex(node.messages + " " + node.terminal)


@contextmanager
def resume(
    folder: Path,
    manifest: Manifest,
    spec: LabSpec,
    prepare: Callable[[Node], None] | None = None,
) -> Iterator[Lab]:
    """Load the nodes, which run once the lab is served. `lab.jobs` were saved."""
    stored = system.stored(folder.absolute(), qemu.build(spec.qemu))
    arguments = ("-machine", f"type={manifest.machine}", *migration.INCOMING)
    with (
        control.short_name(folder) as short,
        labs.launch(spec, stored, manifest.accelerator, prepare, arguments) as lab,
    ):
        for node in lab.nodes:
            migration.receive(node, _address(short, node))
        next_job_id(manifest.next_job)
        jobs: list[Job] = []
        for node, saved in zip(lab.nodes, manifest.nodes):
            migration.finish(node)
            node.booted = True
            node.variables = dict(saved.variables)
            jobs += [node.adopt(saved.job)] if saved.job else []
            lab.before_serving.append(partial(node.qmp, "cont"))
        for node, saved in zip(lab.nodes, manifest.nodes):
            backlog = map(bytes.fromhex, (saved.messages, saved.terminal))
            lab.before_serving.append(partial(node.replay, *backlog))
        lab.join(jobs)
        yield lab
