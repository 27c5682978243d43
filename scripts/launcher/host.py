# SPDX-License-Identifier: GPL-2.0-or-later
"""What the launcher needs from the host: a few packages and user namespaces."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from .errors import LauncherError
from .progress import say, step

# Each package is named with a file that shows it is installed.
SANDBOX = {"bubblewrap": "/usr/bin/bwrap"}
BOOTSTRAP = {
    "mmdebstrap": "/usr/bin/mmdebstrap",
    "uidmap": "/usr/bin/newuidmap",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
    **SANDBOX,
}
PYTEST = {"python3-pytest": "/usr/lib/python3/dist-packages/pytest"}


def install(packages: Mapping[str, str]) -> None:
    missing = [name for name, file in packages.items() if not Path(file).exists()]
    if not missing:
        return
    names = " ".join(missing)
    become_root = [] if os.geteuid() == 0 else ["sudo"]
    if become_root:
        say(f"the host needs {names}; using sudo to install them")
    if not shutil.which("apt-get") or (become_root and not _sudo_allowed()):
        raise LauncherError(f"as root, run: apt-get install {names}")
    script = (
        "apt-get update; DEBIAN_FRONTEND=noninteractive "
        'apt-get install -y --no-install-recommends "$@"'
    )
    step(f"installing {names}", [*become_root, "sh", "-c", script, "sh", *missing])


def _sudo_allowed() -> bool:
    ask = [] if sys.stdin.isatty() else ["-n"]
    return bool(shutil.which("sudo")) and not subprocess.call(["sudo", *ask, "true"])


def descriptor_path(fd: int) -> Path:
    """Return a short path by which this user's processes reach an open file."""
    return Path(f"/proc/{os.getpid()}/fd/{fd}")


def check_processor() -> None:
    machine = os.uname().machine
    if machine != "x86_64":
        raise LauncherError(f"the host must be x86_64, not {machine}")


def check_rootless() -> None:
    """Name what stops an ordinary user from running mmdebstrap."""
    if os.geteuid() == 0:
        return
    user = pwd.getpwuid(os.geteuid()).pw_name
    for file in (Path("/etc/subuid"), Path("/etc/subgid")):
        lines = file.read_text().splitlines() if file.exists() else []
        if not any(line.startswith(f"{user}:") for line in lines):
            raise LauncherError(
                f"{file} gives {user} no subordinate IDs; as root, run: usermod "
                f"--add-subuids 100000-165535 --add-subgids 100000-165535 {user}"
            )
    probe = ["unshare", "--map-root-user", "--mount", "true"]
    result = subprocess.run(probe, capture_output=True, text=True)
    if result.returncode:
        raise LauncherError(
            f"user namespaces are not available ({result.stderr.strip()}); check "
            "the sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone "
            "and, on Ubuntu, kernel.apparmor_restrict_unprivileged_userns"
        )
