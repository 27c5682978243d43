# SPDX-License-Identifier: GPL-2.0-or-later
"""Files of the checkout, read once so that a key matches what is built."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

Files = Mapping[str, bytes]


def read(folder: str, under: str = "") -> dict[str, bytes]:
    """Return a checkout folder's files, named relative to `under`."""
    top = CHECKOUT / folder
    return {
        str(under / path.relative_to(top)): path.read_bytes()
        for path in sorted(top.rglob("*"))
        if path.is_file() and not path.name.startswith(".")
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
    manifest = tree / ".synced"
    earlier = json.loads(manifest.read_text()) if manifest.exists() else []
    for name in set(earlier) - set(files):
        (tree / name).unlink(missing_ok=True)
    write_if_changed(manifest, json.dumps(sorted(files)).encode())
    for name, content in files.items():
        write_if_changed(tree / name, content)


def amend(path: Path, addition: bytes, after: Sequence[bytes] = ()) -> None:
    """Add to an upstream file: after each text in `after`, or else at its end."""
    original = path.with_name(path.name + ".upstream")
    if not original.exists():
        path.rename(original)
    text = original.read_bytes()
    for mark in after:
        text = text.replace(mark, mark + addition, 1)
    write_if_changed(path, text if after else text + addition)
