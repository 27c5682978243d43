# SPDX-License-Identifier: GPL-2.0-or-later
"""Bootstrap Debian systems with mmdebstrap."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import host
from .progress import step

SUITE = "trixie"
PREVIOUS_SUITE = "bookworm"
BACKPORTS = f"{SUITE}-backports"

# The host's way of reaching Debian's archive holds for our own apt runs too.
INHERITED_APT_SETTINGS = (
    "Acquire::http::Proxy",
    "Acquire::https::Proxy",
    "Acquire::Check-Valid-Until",
    "Acquire::Check-Date",
)


def apt_settings() -> list[str]:
    """Return lines for an apt.conf."""
    dump = ["apt-config", "dump", "--no-empty", *INHERITED_APT_SETTINGS]
    inherited = subprocess.check_output(dump, text=True).splitlines()
    return ['Acquire::Retries "3";', *inherited]


def bootstrap(
    title: str,
    variant: str,
    packages: Sequence[str],
    tar: Path,
    options: Sequence[str] = (),
    suite: str = SUITE,
) -> None:
    """Write a system with `packages` to `tar`. `options` are mmdebstrap's."""
    host.check_processor()
    host.install(host.BOOTSTRAP)
    host.check_rootless()
    mirror = os.environ.get("QROCE_MIRROR")
    argv = [
        "mmdebstrap",
        f"--variant={variant}",
        "--architectures=amd64",
        "--format=tar",
        "--include=" + ",".join(packages),
        "--dpkgopt=force-unsafe-io",
        *(f"--aptopt={line}" for line in apt_settings()),
        *options,
        # These settings may hold a proxy's password.
        '--customize-hook=rm "$1/etc/apt/apt.conf.d/99mmdebstrap"',
        suite,
        "-",
        *([mirror] if mirror else []),
    ]
    # Rootless, mmdebstrap works as subordinate users, who cannot enter a
    # private home or TMPDIR; hence standard output and /var/tmp.
    with tar.open("wb") as file:
        env = {**os.environ, "TMPDIR": "/var/tmp"}
        # If it cannot write, it sends SIGHUP to its whole process group.
        step(title, argv, stdout=file, env=env, own_group=True)
