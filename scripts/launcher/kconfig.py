# SPDX-License-Identifier: GPL-2.0-or-later
"""Kernel configurations, and whether one has what is wanted of it."""

import re
from collections.abc import Mapping
from pathlib import Path

from . import sources
from .errors import LauncherError

Config = Mapping[str, str]

SETTING = re.compile(r"^(?:# )?(CONFIG_\w+)(?:=(.*)| is not set)$", re.MULTILINE)


def read(path: Path) -> dict[str, str]:
    text = path.read_text(errors="replace")
    return {name: value.strip('"') or "n" for name, value in SETTING.findall(text)}


def fragments(*names: str) -> dict[str, str]:
    """Merge files of images/kernel. Later ones win."""
    merged: dict[str, str] = {}
    for name in names:
        merged |= read(sources.CHECKOUT / "images/kernel" / f"{name}.config")
    return merged


def text(config: Config) -> str:
    def written(value: str) -> str:
        return value if value in ("y", "m", "n") or value.isdecimal() else f'"{value}"'

    return "".join(f"{name}={written(value)}\n" for name, value in config.items())


def require(config: Config, wanted: Config, complaint: str) -> None:
    """Name every option that falls short. A built-in one serves for a module."""
    unmet = []
    for name, value in wanted.items():
        allowed = ("y", "m") if value == "m" else (value,)
        if config.get(name, "n") not in allowed:
            unmet.append(f"\n  {name}={' or '.join(allowed)}")
    if unmet:
        raise LauncherError(complaint + "".join(unmet))
