# SPDX-License-Identifier: GPL-2.0-or-later
"""What a run leaves for a CI service: a JUnit report, and evidence of a failure."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from . import cache, host, recording
from .node import Job, Node
from .output import Sink
from .progress import say

# Of each log, a report has this much of the end.
REPORTED_BYTES = 256 << 10
CAPTURE = "capture.pcapng"
NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Outcome:
    """A context around a lab. With neither path, it does nothing."""

    def __init__(self, junit: Path | None, keep: Path | None) -> None:
        self._junit, self._keep = junit, keep
        self.capture: Path | None = None
        self._jobs: Sequence[Job] = ()
        self._start = 0.0
        self._ends: dict[Job, float] = {}
        # By the names that they get when they are kept.
        self._logs: dict[str, BinaryIO] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> "Outcome":
        # Both are opened before the job, which could put links in their places.
        with ExitStack() as cleanup:
            if self._keep:
                self._kept = _open_folder(self._keep, cleanup)
                self._logs[CAPTURE] = cleanup.enter_context(cache.draft())
                self.capture = host.descriptor_path(self._logs[CAPTURE].fileno())
            if self._junit:
                self._junit.parent.mkdir(parents=True, exist_ok=True)
                recording.check_file(self._junit)
                self._report = cleanup.enter_context(self._junit.open("wb"))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._cleanup:
            if self._junit:
                self._write_report(error)
            if self._keep and (error or any(job.status for job in self._jobs)):
                self._keep_logs()

    def watch(self, node: Node) -> None:
        node.on_kernel_output = self._tee(node, "console", node.on_kernel_output)
        node.on_qemu_output = self._tee(node, "explanations", node.on_qemu_output)

    def follow(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._start = time.monotonic()

        def ended(job: Job) -> None:
            self._ends[job] = time.monotonic()

        for job in jobs:
            job.node.on_job_output = self._tee(job.node, "output", None)
            job.on_exit.append(partial(ended, job))

    def _tail(self, node: Node, kind: str) -> str:
        file = self._logs[_log_name(node, kind)]
        file.seek(max(0, file.seek(0, os.SEEK_END) - REPORTED_BYTES))
        return file.read().decode(errors="replace")

    def _tee(self, node: Node, kind: str, sink: Sink | None) -> Sink | None:
        if not (self._junit or self._keep):
            return sink
        file = self._cleanup.enter_context(cache.draft())
        self._logs[_log_name(node, kind)] = file

        def write(data: bytes) -> None:
            file.write(data)
            if sink:
                sink(data)

        return write

    def _write_report(self, error: BaseException | None) -> None:
        suite = ElementTree.Element("testsuite", name="qroce")

        def add(parent: ElementTree.Element, tag: str, text: str, **more: str) -> None:
            ElementTree.SubElement(parent, tag, more).text = NOT_XML.sub("?", text)

        def case(name: str, seconds: float) -> ElementTree.Element:
            fields = {"classname": "qroce", "name": name, "time": f"{seconds:.3f}"}
            return ElementTree.SubElement(suite, "testcase", fields)

        for job in self._jobs:
            end = self._ends.get(job, time.monotonic())
            element = case(job.node.name, end - self._start)
            if job.status is None:
                add(element, "error", "", message="it did not finish")
            elif job.status:
                add(element, "failure", "", message=f"exit status {job.status}")
            add(element, "system-out", self._tail(job.node, "output"))
            add(element, "system-err", self._tail(job.node, "explanations"))
        if error:
            text = str(error) if isinstance(error, Exception) else "interrupted"
            first_line = NOT_XML.sub("?", text.partition("\n")[0])
            add(case("lab", 0), "error", text, message=first_line)
        suite.set("tests", str(len(suite)))
        for tag in ("failure", "error"):
            suite.set(f"{tag}s", str(len(suite.findall(f"*/{tag}"))))
        ElementTree.ElementTree(suite).write(self._report, "utf-8", True)

    def _keep_logs(self) -> None:
        if not self._logs[CAPTURE].seek(0, os.SEEK_END):
            del self._logs[CAPTURE]
        for name, log in self._logs.items():
            log.seek(0)
            with _create(self._kept, name) as copy:
                shutil.copyfileobj(log, copy)
        if self._logs:
            say(f"the nodes' logs are in {self._keep}")


def _open_folder(path: Path, cleanup: ExitStack) -> int:
    """Make the folders that are missing, and then remove those that stay empty."""

    def remove(folder: Path) -> None:
        with suppress(OSError):
            folder.rmdir()

    for each in reversed([path, *path.parents]):
        if not each.exists():
            cleanup.callback(remove, each)
    path.mkdir(parents=True, exist_ok=True)
    folder = os.open(path, os.O_DIRECTORY)
    cleanup.callback(os.close, folder)
    return folder


def _create(folder: int, name: str) -> BinaryIO:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    return open(name, "xb", opener=partial(os.open, mode=0o666, dir_fd=folder))


def _log_name(node: Node, kind: str) -> str:
    return f"{node.name}-{kind}.txt"
