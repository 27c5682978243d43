# SPDX-License-Identifier: GPL-2.0-or-later
"""Turn streams of bytes into whole lines."""

from collections.abc import Callable
from typing import BinaryIO

Sink = Callable[[bytes], None]

LONGEST_LINE = 1 << 20


class Lines:
    """A sink that passes on each line, without its newline."""

    def __init__(self, take: Sink) -> None:
        self._take = take
        self.partial = b""

    def __call__(self, data: bytes) -> None:
        *lines, self.partial = (self.partial + data).split(b"\n")
        for line in lines:
            self._take(line)
        if len(self.partial) > LONGEST_LINE:
            self.flush()

    def flush(self) -> None:
        if self.partial:
            self._take(self.partial)
        self.partial = b""


def plain(file: BinaryIO) -> Sink:
    def write(data: bytes) -> None:
        file.write(data)
        file.flush()

    return write


def labelled(file: BinaryIO, label: str) -> Lines:
    write = plain(file)
    return Lines(lambda line: write(f"{label}| ".encode() + line + b"\n"))
