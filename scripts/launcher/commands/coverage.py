# SPDX-License-Identifier: GPL-2.0-or-later
"""report the line coverage that the C tests give the engine"""

import argparse
import json
import subprocess
from pathlib import Path

from .. import programs
from ..buildroot import build_root, inside
from ..errors import LauncherError

ENGINE = "hw-model/engine"
WANTED_PERCENT = 90


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lines", action="store_true", help="list the lines that no test reaches"
    )


def execute(options: argparse.Namespace) -> int:
    files = _measure()
    for name, lines in sorted(files.items()):
        missed = [number for number, ran in sorted(lines.items()) if not ran]
        print(_row(name, list(lines.values())), *(missed if options.lines else ()))
    every = [ran for lines in files.values() for ran in lines.values()]
    print(_row("total", every))
    if 100 * sum(every) < WANTED_PERCENT * len(every):
        raise LauncherError(f"that is less than {WANTED_PERCENT}%", 1)
    return 0


def _row(name: str, ran: list[bool]) -> str:
    return f"{name:20}{sum(ran):5} of {len(ran):4} lines {sum(ran) / len(ran):7.1%}"


def _measure() -> dict[str, dict[int, bool]]:
    """Run the engine's tests. Say for each line of each file whether it ran."""
    root = build_root()
    with programs.built("coverage") as folder:
        for old in folder.rglob("*.gcda"):
            old.unlink()
        test = ["meson", "test", "--no-rebuild", "--suite=engine", "--quiet"]
        if subprocess.call(root.command(test, inside(folder))):
            raise LauncherError("the tests failed", 1)
        notes = map(inside, folder.glob("libqroce.a.p/*.gcno"))
        gcov = root.command(["gcov", "--json-format", "--stdout", *notes])
        reports = subprocess.run(gcov, capture_output=True, check=True).stdout

    files: dict[str, dict[int, bool]] = {}
    for report in reports.splitlines():
        for file in json.loads(report)["files"]:
            path = Path(file["file"])
            for line in file["lines"] if path.parent.match(ENGINE) else ():
                lines = files.setdefault(path.name, {})
                number = line["line_number"]
                lines[number] = lines.get(number, False) or line["count"] > 0
    return files
