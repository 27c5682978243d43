# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the launcher as a user would."""

import os
import subprocess
from pathlib import Path

import pytest

from launcher.sources import CHECKOUT


class Launcher:
    """Runs in a folder of its own, with its own TMPDIR to show leftovers."""

    def __init__(self, top):
        self.folder = top / "it's a, földer"
        self.tmp = top / "t,mp"
        self.folder.mkdir()
        self.tmp.mkdir()
        self._started = []

    def start(self, *arguments, env={}, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [CHECKOUT / "scripts/qroce", *arguments],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.tmp), **env},
            **{"text": True, **pipes, **options},
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, input=None, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(input, timeout=600)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def processes(self):
        """The live processes that were started in our folder."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if (entry / "cwd").readlink() == self.folder:
                    found.append(int(entry.name))
            except OSError:
                pass
        return found

    def close(self):
        for process in self._started:
            with process:
                process.kill()


@pytest.fixture
def qroce(tmp_path):
    """The launcher. It must leave no process or temporary file behind."""
    launcher = Launcher(tmp_path)
    yield launcher
    launcher.close()
    assert launcher.processes() == []
    assert list(launcher.tmp.iterdir()) == []
