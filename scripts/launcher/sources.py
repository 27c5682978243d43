# SPDX-License-Identifier: GPL-2.0-or-later
"""Files of the checkout, read once so that a key matches what is built."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from .errors import LauncherError

CHECKOUT = Path(__file__).resolve().parents[2]
DRIVER = CHECKOUT / "guest-driver"
PROVIDER = CHECKOUT / "guest-provider"
# What a package or an archive brings along; a clone has none.
PREBUILT = CHECKOUT / "prebuilt"
# Hidden files, and what a build by hand leaves behind.
NOT_SOURCE = re.compile(
    r"(^|/)\.|\.(o|ko|mod|mod\.c|order|symvers|pyc)$|qroce_features\.h$"
)
AMENDMENT = re.compile(rb"# qroce: begin\n.*?# qroce: end\n", re.DOTALL)

Files = Mapping[str, bytes]


def version() -> str:
    return (CHECKOUT / "VERSION").read_text().strip()


def read(folder: Path | str, under: str = "") -> dict[str, bytes]:
    """Return a folder's files, named relative to `under`."""
    top = CHECKOUT / folder
    names = sorted(p.relative_to(top) for p in top.rglob("*") if p.is_file())
    return {
        str(under / name): (top / name).read_bytes()
        for name in names
        if not NOT_SOURCE.search(str(name))
    }


def recipe(*names: str) -> str:
    """Return shell scripts that run in the build root, one after another."""
    folder = CHECKOUT / "images/recipes"
    return "".join((folder / f"{name}.sh").read_text() for name in names)


def package_list(name: str) -> list[str]:
    text = (CHECKOUT / "images/packages" / f"{name}.list").read_text()
    return [line for line in text.splitlines() if line and line[0] != "#"]


def write_if_changed(path: Path, content: bytes) -> None:
    """Leave an equal file's time alone, so make and ninja skip it."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def sync(files: Files, tree: Path) -> None:
    """Put `files` in `tree`, and remove those that only an earlier call put."""
    manifest = tree / ".qroce-files"
    earlier = json.loads(manifest.read_text()) if manifest.exists() else []
    for name in set(earlier) - set(files):
        (tree / name).unlink(missing_ok=True)
    write_if_changed(manifest, json.dumps(sorted(files)).encode())
    for name, content in files.items():
        write_if_changed(tree / name, content)


def amend(path: Path, addition: bytes, after: Sequence[bytes] = ()) -> None:
    """Add to an upstream file: after each text in `after`, or else at its end.

    What an earlier call added is replaced, and all other edits are kept.
    """
    text = AMENDMENT.sub(b"", path.read_bytes())
    block = b"# qroce: begin\n" + addition + b"# qroce: end\n"
    for mark in after:
        if mark not in text:
            raise LauncherError(f"{path} has no line {mark.strip().decode()!r}")
        text = text.replace(mark, mark + block, 1)
    if not after:
        text += block if text.endswith(b"\n") else b"\n" + block
    write_if_changed(path, text)
