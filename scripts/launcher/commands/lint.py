# SPDX-License-Identifier: GPL-2.0-or-later
"""check formatting, warnings, style and types"""

import argparse
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from .. import cache, image, kernel, programs, provider, qemu, sources
from ..buildroot import HostRoot, build_root, inside, lint_root
from ..errors import LauncherError
from ..progress import say
from . import options as shared


@contextmanager
def _qemu_tree() -> Iterator[Path]:
    qemu.build()
    with qemu.grafted_tree(qemu.files()) as tree:
        yield tree


def _checkpatch() -> Path:
    recipe = sources.recipe("linux-source")
    names = ("checkpatch.pl", "spelling.txt", "const_structs.checkpatch")
    files = [f"scripts/{name}" for name in names]

    def make(out: Path) -> None:
        lint_root().fetch("fetching the kernel's checkpatch", recipe, out, *files)

    return cache.artifact("checkpatch", cache.key(recipe), make) / "scripts"


# Each check is a script in .ci/lint. Its arguments are these folders of the cache.
CHECKS: dict[str, Callable[[], list[AbstractContextManager[Path]]]] = {
    "format": list,
    "scripts": list,
    "checkpatch": lambda: [nullcontext(_checkpatch())],
    "driver": lambda: [nullcontext(kernel.build().headers)],
    "provider": lambda: [provider.grafted_tree(image.build(), provider.files())],
    "device": lambda: [_qemu_tree()],
    "tidy": lambda: [programs.built("host"), programs.built("guest")],
    "gcc": lambda: [nullcontext(build_root().path)],
}


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_choices(parser, "CHECK", CHECKS)


def execute(options: argparse.Namespace) -> int:
    failed = [name for name in shared.chosen(options, CHECKS) if not _passes(name)]
    if failed:
        raise LauncherError(f"these checks failed: {', '.join(failed)}", 1)
    return 0


def _command(name: str, folders: list[str]) -> list[str]:
    bash = ["bash", str(sources.CHECKOUT / ".ci/lint" / f"{name}.sh")]
    if name != "gcc":
        return lint_root().command([*bash, *folders])
    compiler = shutil.which("gcc")
    if not compiler:
        raise LauncherError("this check needs gcc on PATH")
    return HostRoot(Path("/")).command([*bash, compiler, *folders])


def _passes(name: str) -> bool:
    try:
        with ExitStack() as locks:
            folders = [inside(locks.enter_context(each)) for each in CHECKS[name]()]
            command = _command(name, folders)
            say(f"checking: {name}")
            return not subprocess.call(command)
    except LauncherError as error:
        say(str(error))
        return False
