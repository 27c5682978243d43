# SPDX-License-Identifier: GPL-2.0-or-later
"""Freshly installed systems, and running in them as an ordinary user."""

import subprocess

from launcher import buildroot, debian

HOME = "/home/me"
USER = f"chroot $1 useradd --uid 1000 --create-home --home-dir {HOME} me"


def install(folder, packages, debs=(), hooks=(), **more):
    """Write folder/root.tar. apt installs `debs`, with what they depend on."""
    folder.mkdir()
    steps = [USER, *(f"upload {deb} /tmp/{deb.name}" for deb in debs)]
    if debs:
        # DKMS leaves a sleeping child, which would keep /dev/pts busy.
        apt = "apt-get -o Dpkg::Use-Pty=0 install -y --no-install-recommends /tmp/*.deb"
        steps += [f"chroot $1 sh -c '{apt}'"]
    options = [f"--customize-hook={hook}" for hook in (*steps, *hooks)]
    tar = folder / "root.tar"
    title = f"installing {folder.name}"
    debian.bootstrap(title, "apt", ["passwd", *packages], tar, options, **more)
    return tar


def unpacked(folder, *arguments, **more):
    buildroot.unpack(folder.name, install(folder, *arguments, **more))
    return folder


def run(root, home, script, binds={}):
    """Run a script with no network, and nothing of the host but `home` and `binds`."""
    line = ["bwrap", "--unshare-all", "--uid", "1000", "--gid", "1000"]
    line += ["--die-with-parent", "--bind", root, "/", "--tmpfs", "/tmp"]
    line += ["--dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys"]
    # Linux lets a sandbox within this one mount /proc only if one is whole.
    line += ["--bind", "/proc", "/srv"]
    for place, path in {HOME: home, **binds}.items():
        line += ["--bind", path, place]
    line += ["--remount-ro", "/", "--chdir", HOME, "--clearenv"]
    line += ["--setenv", "HOME", HOME, "--setenv", "PATH", "/usr/bin:/usr/sbin"]
    result = subprocess.run(
        [*line, "bash", "-ec", script], stdout=subprocess.PIPE, text=True, timeout=900
    )
    assert result.returncode == 0, result.stdout
    return result.stdout
