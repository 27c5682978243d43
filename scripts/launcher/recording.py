# SPDX-License-Identifier: GPL-2.0-or-later
"""Have the nodes record their frames or steps, and merge them in the end."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from . import cache, capture, device, host, timeline
from .errors import BAD_USAGE, LauncherError
from .lab import Lab
from .node import Node
from .progress import say

Merge = Callable[[Mapping[str, BinaryIO], BinaryIO], None]

# A busy device would fill any disk, and leave no room for the merged file.
MOST_BYTES = 512 << 20


def check_file(path: Path) -> None:
    """Refuse a file before anything is booted, or emptied."""
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise LauncherError(f"{path} cannot be written", BAD_USAGE)
    # As in `run --trace ./program ARG`, where FILE is forgotten.
    if path.is_file() and os.access(path, os.X_OK):
        raise LauncherError(f"a recording would replace the program {path}", BAD_USAGE)
    if not path.exists():
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise LauncherError(f"{path}: {error.strerror}", BAD_USAGE) from None


class Recording:
    """`afterwards` writes the file, and must be closed after the lab has ended."""

    def __init__(self, path: Path, merge: Merge, afterwards: ExitStack) -> None:
        self._path = path
        self._parts: dict[str, BinaryIO] = {}
        # Opened before the job, which could put a link in its place.
        out = afterwards.enter_context(path.open("wb"))
        self._files = afterwards.enter_context(ExitStack())
        afterwards.callback(merge, self._parts, out)
        # --keep tells of its own copy.
        if not cache.is_draft(path):
            afterwards.callback(say, f"writing {path}")

    def part(self, node: Node) -> str:
        """Return a path for QEMU."""
        self._parts[node.name] = self._files.enter_context(cache.draft())
        return str(host.descriptor_path(self._parts[node.name].fileno()))

    def limit(self, lab: Lab, stop: Callable[[], object]) -> None:
        def check() -> None:
            sizes = (os.fstat(file.fileno()).st_size for file in self._parts.values())
            if sum(sizes) > MOST_BYTES:
                # The lab is going through the old list.
                lab.on_tick = [tick for tick in lab.on_tick if tick is not check]
                stop()
                say(f"{self._path} ends here: {MOST_BYTES >> 20} MiB are recorded")

        lab.on_tick.append(check)


def record_frames(lab: Lab, path: Path, afterwards: ExitStack) -> None:
    recording = Recording(path, capture.merge, afterwards)
    if lab.qroce_nodes:
        return _record_devices(lab, "capture", recording)
    # The link of an rxe has two ends, and either sees every frame.
    node = lab.nodes[0]
    dump = {"qom-type": "filter-dump", "id": "capture", "netdev": "link"}
    node.qmp("object-add", **dump, file=recording.part(node))
    recording.limit(lab, lambda: node.qmp("object-del", id="capture"))


def record_steps(lab: Lab, path: Path, afterwards: ExitStack) -> None:
    _record_devices(lab, "trace", Recording(path, timeline.merge, afterwards))


def _record_devices(lab: Lab, name: str, recording: Recording) -> None:
    def stop() -> None:
        for node in lab.qroce_nodes:
            device.put(node, name, "")

    for node in lab.qroce_nodes:
        device.put(node, name, recording.part(node))
    recording.limit(lab, stop)
