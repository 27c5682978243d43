# SPDX-License-Identifier: GPL-2.0-or-later
"""Run long build steps, showing progress and, when it matters, their output."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from .errors import LauncherError

SHOWN_LINES = 150
CHATTER = re.compile(r"\[\d+/\d+\] |(cc|ccache|/usr/bin/cc) |ninja: Entering")
WARNING = re.compile(r"\bwarning:|^WARNING: modpost", re.MULTILINE)
CAUSES = {
    r"No space left on device|Disk quota exceeded|have enough free space": (
        "the disk is full; the cache (see `qroce cache`) and /var/tmp need room"
    ),
    r"(?:Unable to locate package|E: Package) '?([^\s']+)": (
        r"Debian 13 has no package named \1"
    ),
    r"Temporary failure resolving|Could not (resolve|connect)|Unable to connect": (
        "Debian's archive cannot be reached; check the network, http_proxy and "
        "QROCE_MIRROR"
    ),
}


def say(message: str) -> None:
    print(f"qroce: {message}", file=sys.stderr, flush=True)


def step(
    title: str,
    argv: Sequence[str],
    *,
    stdout: IO[bytes] | None = None,
    env: Mapping[str, str] | None = None,
    warnings: bool = False,
    own_group: bool = False,
) -> None:
    """Run `argv`. Show its output if it fails or, if asked, if it warns."""
    with tempfile.NamedTemporaryFile(prefix="qroce-") as log:
        with subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=stdout or log,
            stderr=log,
            env=env,
            start_new_session=own_group,
        ) as process:
            try:
                say(title)
                _follow(process, Path(log.name))
            except KeyboardInterrupt:
                say(f"interrupted while {title}; the next run takes it up again")
                raise
            finally:
                if process.poll() is None:
                    (os.killpg if own_group else os.kill)(process.pid, signal.SIGTERM)
        output = Path(log.name).read_text(errors="replace")
    lines = [line for line in output.splitlines() if not CHATTER.match(line)]
    shown = "\n".join(lines[-SHOWN_LINES:])
    if process.returncode:
        raise LauncherError(f"{title} failed:\n{shown}{_cause(output)}")
    if warnings and WARNING.search(output):
        print(shown, file=sys.stderr)


def _cause(output: str) -> str:
    """Put a known cause last, since tools bury it in their output."""
    for pattern, cause in CAUSES.items():
        if found := re.search(pattern, output):
            return f"\nqroce: {found.expand(cause)}"
    return ""


def _follow(process: "subprocess.Popen[bytes]", log: Path) -> None:
    terminal = sys.stderr.isatty()
    start = time.monotonic()
    while True:
        try:
            process.wait(0.5 if terminal else 30)
            break
        except subprocess.TimeoutExpired:
            last = log.read_text(errors="replace").rstrip().rpartition("\n")[2]
        line = f"  {time.monotonic() - start:.0f} s  {last}"
        line = line[: shutil.get_terminal_size().columns - 1]
        print(line, end="\033[K\r" if terminal else "\n", file=sys.stderr)
    if terminal:
        print("\033[K", end="", file=sys.stderr, flush=True)
