# SPDX-License-Identifier: GPL-2.0-or-later
"""run the tests, and end with a line that counts them"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from .. import host, programs, sources, system, versions
from ..buildroot import build_root, inside
from ..errors import LauncherError
from ..spec import LabSpec
from .options import keyword

TESTS = sources.CHECKOUT / "tests"
C_SUITE = "engine"
DEFAULT_SUITES = (C_SUITE, "device", "launcher", "guest")

EXAMPLES = """
qroce test
qroce test pyverbs apps
"""


def pytest_suites() -> dict[str, list[str]]:
    """Each folder with pytest files is a suite, which excludes its subfolders."""
    suites: dict[str, list[str]] = {}
    for file in sorted(TESTS.rglob("test_*.py")):
        suites.setdefault(file.parent.name, []).append(str(file))
    return suites


def configure(parser: argparse.ArgumentParser) -> None:
    versions.add_options(parser)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"a suite, or a pytest FILE[::TEST] (default: {' '.join(DEFAULT_SUITES)})",
    )


def execute(options: argparse.Namespace) -> int:
    names = options.suites or DEFAULT_SUITES
    suites = pytest_suites()
    files = []
    for name in names:
        if keyword(name) in suites:
            files += suites[keyword(name)]
        elif Path(name.partition("::")[0]).is_file():
            files += [name]
        elif keyword(name) != C_SUITE:
            known = ", ".join([C_SUITE, *suites])
            raise LauncherError(f"no suite is named {name}; try {known}")

    total: Counter[str] = Counter()
    if C_SUITE in map(keyword, names):
        total += _run_meson()
    if files:
        total += _run_pytest(files)
    print(", ".join(f"{total[end]} {end}" for end in ("passed", "failed", "skipped")))
    return 1 if total["failed"] else 0


def tally(report: Path, status: int) -> Counter[str]:
    """Count a JUnit report. A runner that failed counts as a failure at least."""
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in marks else "passed"] += 1
    if status and not counts["failed"]:
        counts["failed"] = 1
    return counts


def _run_meson() -> Counter[str]:
    with programs.built("host") as folder:
        report = folder / "meson-logs/testlog.junit.xml"
        report.unlink(missing_ok=True)
        meson = ["meson", "test", "--no-rebuild", "--print-errorlogs"]
        return tally(
            report, subprocess.call(build_root().command(meson, inside(folder)))
        )


def _run_pytest(files: Sequence[str]) -> Counter[str]:
    host.install(host.PYTEST)
    # Built here, since pytest would hide the progress.
    system.build(LabSpec())
    with tempfile.TemporaryDirectory(prefix="qroce-") as folder:
        report = Path(folder, "report.xml")
        pytest = [sys.executable, "-m", "pytest", f"--junitxml={report}"]
        return tally(
            report, subprocess.call([*pytest, f"--basetemp={folder}/tmp", *files])
        )
