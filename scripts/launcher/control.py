# SPDX-License-Identifier: GPL-2.0-or-later
"""The folder and socket through which other commands reach a running lab.

Only the lab's owner can enter the folder, and a client trusts no other folder.
"""

import argparse
import json
import os
import selectors
import socket
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import host, queries
from .errors import BAD_USAGE, LauncherError
from .lab import Lab

PREFIX = "qroce-lab-"
SOCKET = "control"
CLIENT_SECONDS = 5

Action = Callable[[Lab, argparse.Namespace], str]


@contextmanager
def short_name(folder: Path) -> Iterator[Path]:
    """Name a folder briefly enough for a socket's address, in any process."""
    fd = os.open(folder, os.O_PATH)
    try:
        yield host.descriptor_path(fd)
    finally:
        os.close(fd)


def serve(lab: Lab, cleanup: ExitStack, actions: Mapping[str, Action]) -> Path:
    """Answer queries and `actions` while the lab is served. Returns its folder."""
    temporary = tempfile.TemporaryDirectory(prefix=f"{PREFIX}{os.getpid()}-")
    folder = Path(cleanup.enter_context(temporary))
    (folder / "share").symlink_to(lab.spec.share)
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    with short_name(folder) as short:
        listener.bind(str(short / SOCKET))
    listener.listen()

    def accept() -> None:
        # A client that goes away or stalls must not end the lab.
        with suppress(OSError, json.JSONDecodeError), listener.accept()[0] as client:
            client.settimeout(CLIENT_SECONDS)
            options = argparse.Namespace(**json.loads(_read_all(client)))
            try:
                result = 0, actions.get(options.query, _query)(lab, options)
            except LauncherError as error:
                if not all(node.alive for node in lab.nodes):
                    raise
                result = error.status, str(error)
            client.sendall(json.dumps(result).encode())

    lab.selector.register(listener, selectors.EVENT_READ, accept)
    return folder


def _query(lab: Lab, options: argparse.Namespace) -> str:
    return queries.answer(lab.qroce_nodes, options)


def add_lab_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lab",
        metavar="PID",
        type=str.strip,
        help="the process ID of the lab's launcher "
        "(default: the only lab, or the one started in this folder)",
    )


def find(pid: str | None) -> Path:
    """Return the folder of one of this user's running labs."""
    folders = filter(_is_running, Path(tempfile.gettempdir()).glob(f"{PREFIX}*"))
    labs = {folder.name.split("-")[2]: folder for folder in folders}
    shares = {name: (folder / "share").readlink() for name, folder in labs.items()}
    here = [name for name in labs if shares[name] == Path.cwd()]
    choices = here or list(labs)
    if pid is None and len(choices) == 1:
        return labs[choices[0]]
    if pid in labs:
        return labs[pid]
    if not labs:
        raise LauncherError("no lab of yours is running")
    listing = "".join(f"\n  --lab {name}  (in {shares[name]})" for name in sorted(labs))
    raise LauncherError(f"choose one of the running labs:{listing}", BAD_USAGE)


def ask(options: argparse.Namespace) -> int:
    """Have a lab answer a query, and print its output."""
    query = {name: v for name, v in vars(options).items() if not callable(v)}
    with _connect(find(options.lab)) as connection:
        connection.sendall(json.dumps(query).encode())
        connection.shutdown(socket.SHUT_WR)
        reply = _read_all(connection)
    if not reply:
        raise LauncherError("the lab ended before it answered")
    status, text = json.loads(reply)
    if status:
        raise LauncherError(text, status)
    print(text, end="", flush=True)
    return 0


@contextmanager
def _connect(folder: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as connection, short_name(folder) as short:
        connection.connect(str(short / SOCKET))
        yield connection


def _is_running(folder: Path) -> bool:
    """A launcher that was killed leaves its folder behind."""
    with suppress(OSError):
        status = folder.lstat()
        private = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        if private and status.st_uid == os.geteuid():
            with _connect(folder):
                return True
    return False


def _read_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()
