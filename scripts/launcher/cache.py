# SPDX-License-Identifier: GPL-2.0-or-later
"""The cache of everything built, shared by checkouts and concurrent runs.

An artifact is a folder named after its inputs. It appears by rename and never
changes, so a running lab is safe from other builds. A workspace is a folder
for incremental builds, used by one process at a time.
"""

import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .progress import say

KEPT_PER_KIND = 8
KEPT_SECONDS = 3600


def directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    path = Path(os.environ.get("QROCE_CACHE") or Path(base, "qroce")).resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


def key(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


@contextmanager
def lock(kind: str) -> Iterator[None]:
    with open(directory() / f"{kind}.lock", "w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another qroce that is working on {kind}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def artifact(kind: str, name: str, make: Callable[[Path], None]) -> Path:
    """Return the artifact, first calling `make` on a folder if it is new."""
    path = directory() / kind / name
    if not path.exists():
        with lock(kind):
            if not path.exists():
                partial = _empty(path.with_name("partial"))
                try:
                    make(partial)
                    partial.rename(path)
                finally:
                    # On a full disk, what is left over would block the next try.
                    shutil.rmtree(partial, ignore_errors=True)
                _prune(path.parent)
    os.utime(path)
    return path


@contextmanager
def workspace(
    kind: str, name: str, prepare: Callable[[Path], None] | None = None
) -> Iterator[Path]:
    """Lock a build folder, starting afresh unless `prepare` once finished."""
    path = directory() / kind / name
    with lock(kind):
        if not (path / "prepared").exists():
            _empty(path)
            if prepare:
                prepare(path)
            (path / "prepared").touch()
            _prune(path.parent)
        os.utime(path)
        yield path


def draft() -> BinaryIO:
    """Open a file with no name, which not even a killed launcher leaves behind."""
    # Not in the temporary folder, which may be in memory.
    return tempfile.TemporaryFile(dir=directory())


def is_draft(path: Path) -> bool:
    return not path.stat().st_nlink


def kinds() -> list[str]:
    """Only a folder that has an empty lock is ours: QROCE_CACHE can name any folder."""
    locks = (file for file in directory().glob("*.lock") if not file.lstat().st_size)
    folders = (file.with_suffix("") for file in locks)
    return sorted(f.name for f in folders if f.is_dir() and not f.is_symlink())


def remove(kind: str) -> None:
    with lock(kind):
        folder = directory() / kind
        while path := next(folder.iterdir(), None):
            _remove(path)
        folder.rmdir()


def _remove(path: Path) -> None:
    # Renamed first: an interrupted removal must not look complete.
    doomed = path.with_name("removed")
    if path != doomed:
        path.rename(_empty(doomed))
    shutil.rmtree(doomed)


def _empty(path: Path) -> Path:
    if path.exists():
        shutil.rmtree(path)
    path.mkdir(parents=True)
    return path


def _prune(folder: Path) -> None:
    used = sorted((path.stat().st_mtime, path) for path in folder.iterdir())
    for last_use, path in used[:-KEPT_PER_KIND]:
        if last_use < time.time() - KEPT_SECONDS and path.exists():
            _remove(path)
