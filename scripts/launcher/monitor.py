# SPDX-License-Identifier: GPL-2.0-or-later
"""A QMP connection with calls that block, on QEMU's own client library."""

import asyncio
import functools
import shutil
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import cache, debian, qemu, sources
from .errors import LauncherError

PREBUILT = sources.PREBUILT / "python"
ANSWER_SECONDS = 60
# The library's own limit is too low to inspect a device that is full.
LONGEST_ANSWER = 1 << 28


class Refused(LauncherError):
    """QEMU answered a command with an error."""


def library_folder() -> Path:
    """Return the folder of qemu.qmp, which Debian has only in QEMU's source."""
    if PREBUILT.exists():
        return PREBUILT

    def make(out: Path) -> None:
        with qemu.grafted_tree(qemu.files()) as tree:
            shutil.copytree(tree / "source/python/qemu/qmp", out / "qemu/qmp")

    return cache.artifact("qmp", cache.key(debian.SUITE), make)


@functools.cache
def library() -> Any:
    sys.path.insert(0, str(library_folder()))
    return __import__("qemu.qmp").qmp


class Monitor:
    """`meanwhile` reads the channels on which QEMU could block before it answers."""

    def __init__(
        self,
        name: str,
        channel: socket.socket,
        meanwhile: Mapping[socket.socket, Callable[[], None]],
    ) -> None:
        self._name = name
        self._channel = channel
        self._client = library().QMPClient(name)
        # The library has no public way to set it.
        assert hasattr(self._client, "_limit")
        self._client._limit = LONGEST_ANSWER
        self._loop = asyncio.new_event_loop()
        self.read_meanwhile(meanwhile)

    def read_meanwhile(
        self, readers: Mapping[socket.socket, Callable[[], None]]
    ) -> None:
        for other, read in readers.items():
            self._loop.add_reader(other, read)

    def execute(self, command: str, arguments: Mapping[str, object]) -> Any:
        """Return the answer. Raises ConnectionError if QEMU has gone."""

        async def call() -> Any:
            if self._client.runstate == library().Runstate.IDLE:
                await self._client.connect(self._channel.dup())
            return await self._client.execute(command, arguments)

        try:
            limited = asyncio.wait_for(call(), ANSWER_SECONDS)
            return self._loop.run_until_complete(limited)
        except library().ExecuteError as error:
            raise Refused(str(error)) from None
        except library().QMPError as error:
            raise ConnectionError from error
        except asyncio.TimeoutError:
            raise LauncherError(f"{self._name}: QEMU does not answer") from None

    def close(self) -> None:
        # The library raises whatever ended the connection.
        with suppress(EOFError, OSError):
            self._loop.run_until_complete(self._client.disconnect())
        self._loop.close()
