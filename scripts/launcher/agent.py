# SPDX-License-Identifier: GPL-2.0-or-later
"""Messages to and from a guest's agent; images/guest/agent.c is the other end."""

import enum
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

HEADER = struct.Struct("<III")


class Kind(enum.IntEnum):
    RUN = 0
    KILL = 1
    READY = 2
    STDOUT = 3
    STDERR = 4
    EXIT = 5
    REQUEST = 6


class Message(NamedTuple):
    kind: int
    job: int
    body: bytes = b""

    def encode(self) -> bytes:
        return HEADER.pack(self.kind, self.job, len(self.body)) + self.body


def run(job: int, argv: Sequence[str], variables: Mapping[str, str]) -> Message:
    """Ask for `argv` to be run in the folder that the variable PWD names."""
    assignments = [f"{name}={value}" for name, value in variables.items()]
    words = [variables["PWD"], *assignments, "", *argv]
    return Message(Kind.RUN, job, b"".join(os.fsencode(w) + b"\0" for w in words))


class Decoder:
    def __init__(self) -> None:
        self.pending = bytearray()

    def feed(self, data: bytes) -> Iterator[Message]:
        self.pending += data
        while len(self.pending) >= HEADER.size:
            kind, job, length = HEADER.unpack_from(self.pending)
            end = HEADER.size + length
            if len(self.pending) < end:
                return
            body = bytes(self.pending[HEADER.size : end])
            del self.pending[:end]
            yield Message(kind, job, body)
