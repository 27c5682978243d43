# SPDX-License-Identifier: GPL-2.0-or-later
"""build Debian packages, and an archive that runs anywhere"""

import argparse
import os
import shutil
import subprocess
from pathlib import Path

from .. import cache, image, monitor, provider, qemu, sources, system, versions
from ..buildroot import package_root
from ..errors import LauncherError
from ..spec import LabSpec
from . import options as shared

# All that an installed launcher reads, or shows its user.
SHIPPED = (
    "CHANGELOG.md",
    "LICENSE",
    "LICENSES",
    "README.md",
    "VERSION",
    "docs",
    "examples",
    "guest-driver",
    "guest-provider",
    "hw-model",
    "images",
    "packaging",
    "scripts",
)
KINDS = ("debs", "archive")
EXAMPLES = """
qroce package
qroce package --out /tmp/qroce archive
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("dist"),
        metavar="FOLDER",
        help="where to put them (default: %(default)s)",
    )
    shared.add_choices(parser, "KIND", KINDS)


def execute(options: argparse.Namespace) -> int:
    options.out.mkdir(parents=True, exist_ok=True)
    for kind in shared.chosen(options, KINDS):
        with cache.workspace("package-tree", "tree") as tree:
            work = tree / "work"
            shutil.rmtree(work, ignore_errors=True)
            (_debs if kind == "debs" else _archive)(_stage(work))
            for file in sorted(path for path in work.iterdir() if path.is_file()):
                print(shutil.copy(file, options.out), flush=True)
            shutil.rmtree(work)
    return 0


def _stage(work: Path) -> Path:
    top = work / f"qroce-{sources.version()}"
    for file in shipped_files(sources.CHECKOUT):
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sources.CHECKOUT / file, top / file)
    library = top / monitor.PREBUILT.relative_to(sources.CHECKOUT)
    for name, content in sources.read(monitor.library_folder()).items():
        sources.write_if_changed(library / name, content)
    return top


def shipped_files(checkout: Path) -> list[str]:
    """Leave out what git ignores, such as the examples' programs and logs."""
    files: list[str] = []
    for name in SHIPPED:
        path = checkout / name
        files += sources.read(path, under=name) if path.is_dir() else [name]
    if not (checkout / ".git").exists():
        return files
    listing = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"]
    result = subprocess.run([*listing, *SHIPPED], cwd=checkout, stdout=subprocess.PIPE)
    if result.returncode:
        raise LauncherError("git could not list the files to leave out")
    ignored = set(os.fsdecode(result.stdout).split("\0"))
    return [file for file in files if file not in ignored]


def _debs(top: Path) -> None:
    guest = image.build()
    program = qemu.build(versions.DEFAULT_QEMU)
    library = provider.build(guest, provider.files())
    package_root().cook(
        "building the Debian packages",
        sources.recipe("debs"),
        top,
        program.parent,
        library,
        guest.rdma_core_version,
    )


def _archive(top: Path) -> None:
    usual = LabSpec(kernel=versions.DEFAULT_KERNEL, qemu=versions.DEFAULT_QEMU)
    built = system.build(usual)
    folder = top / system.PREBUILT.relative_to(sources.CHECKOUT)
    folder.mkdir(parents=True)
    system.store(built, folder)
    program = top / qemu.PREBUILT.relative_to(sources.CHECKOUT)
    shutil.copytree(built.qemu.parent, program.parent)
    package_root().cook("packing the archive", sources.recipe("archive"), top)
