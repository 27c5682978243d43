# SPDX-License-Identifier: GPL-2.0-or-later
"""search for input that breaks the device, with libFuzzer, ASan and UBSan"""

import argparse
import math
import shutil
import subprocess
import tempfile
from pathlib import Path

from .. import cache, programs, sources
from ..buildroot import inside, lint_root
from ..errors import LauncherError
from ..progress import say
from . import options as shared

TARGETS = sorted(
    file.stem.removeprefix("fuzz_")
    for file in (sources.CHECKOUT / "tests/fuzz").glob("fuzz_*.c")
)
# An input that takes longer than this many seconds is a finding.
HANG = 30


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_choices(parser, "TARGET", TARGETS)
    parser.add_argument(
        "--seconds",
        type=shared.seconds,
        default=60,
        help="how long to run each target (default: 60)",
    )
    parser.add_argument(
        "--replay", type=Path, metavar="FILE", help="only run this finding"
    )


def execute(options: argparse.Namespace) -> int:
    for target in shared.chosen(options, TARGETS):
        # The corpus grows from run to run.
        kept = cache.directory() / "fuzz" / target
        (kept / "corpus").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="qroce-") as folder:
            # A copy, so that a long run keeps nobody from building.
            with programs.built("fuzz", f"tests/fuzz/fuzz-{target}") as build:
                program = shutil.copy(build / f"tests/fuzz/fuzz-{target}", folder)
            argv = [
                "env",
                "QROCE_CORPUS=corpus",
                "UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1",
                "ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=8",
                "ASAN_SYMBOLIZER_PATH=/usr/bin/addr2line",
                program,
                f"-max_total_time={math.ceil(options.seconds)}",
                f"-timeout={HANG}",
                "-print_final_stats=1",
                "-print_funcs=0",
                shutil.copy(options.replay, folder) if options.replay else "corpus",
            ]
            say(f"fuzzing: {target}")
            line = lint_root().command(argv, inside(kept), shared=[Path(folder)])
            if subprocess.call(line):
                raise LauncherError(f"{target} failed; findings are in {kept}", 1)
    return 0
