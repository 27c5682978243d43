# SPDX-License-Identifier: GPL-2.0-or-later
"""Have the nodes record their frames or steps, and merge them in the end."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from . import cache, capture, device, timeline
from .lab import Lab
from .node import Node
from .progress import say

Merge = Callable[[Mapping[str, BinaryIO], BinaryIO], None]


class Recording:
    """`afterwards` writes the file, and must be closed after the lab has ended."""

    def __init__(self, path: Path, merge: Merge, afterwards: ExitStack) -> None:
        self._parts: dict[str, BinaryIO] = {}
        # Opened before the job, which could put a link in its place.
        out = afterwards.enter_context(path.open("wb"))
        self._files = afterwards.enter_context(ExitStack())
        afterwards.callback(merge, self._parts, out)
        afterwards.callback(say, f"writing {path}")

    def part(self, node: Node) -> str:
        """Return a path for QEMU. The file has no name, so it is never left over."""
        # In the cache, since the temporary folder may be in memory.
        file = self._files.enter_context(tempfile.TemporaryFile(dir=cache.directory()))
        self._parts[node.name] = file
        return f"/proc/{os.getpid()}/fd/{file.fileno()}"


def record_frames(lab: Lab, path: Path, afterwards: ExitStack) -> None:
    recording = Recording(path, capture.merge, afterwards)
    for node in lab.qroce_nodes:
        device.put(node, "capture", recording.part(node))
    # The link of an rxe has two ends, and either sees every frame.
    if not lab.qroce_nodes:
        node = lab.nodes[0]
        dump = {"qom-type": "filter-dump", "id": "capture", "netdev": "link"}
        node.qmp("object-add", **dump, file=recording.part(node))


def record_steps(lab: Lab, path: Path, afterwards: ExitStack) -> None:
    recording = Recording(path, timeline.merge, afterwards)
    for node in lab.qroce_nodes:
        device.put(node, "trace", recording.part(node))
