# SPDX-License-Identifier: GPL-2.0-or-later
"""The Debian root in which everything is compiled, entered with bubblewrap."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import cache, debian, host, sources
from .progress import step

# Build trees hold this path, so they work wherever the cache itself lies.
CACHE_MOUNT = Path("/cache")
PASSED_VARIABLES = ("TERM", "http_proxy", "https_proxy", "no_proxy")


def inside(path: Path) -> str:
    """Return the name that a path in the cache has in the build root."""
    return str(CACHE_MOUNT / path.relative_to(cache.directory()))


@dataclass(frozen=True)
class BuildRoot:
    path: Path
    # Folders of the host, read-only, by their places under /tmp.
    mounts: Mapping[str, Path] = field(default_factory=dict)

    def command(
        self,
        argv: Sequence[str],
        cwd: Path | str = sources.CHECKOUT,
        *,
        shared: Sequence[Path] = (),
        network: bool = False,
    ) -> list[str]:
        """Wrap `argv` to see this root, the cache, the checkout and `shared`."""
        host.install(host.SANDBOX)
        line = ["bwrap", "--die-with-parent", "--unshare-pid"]
        line += [*self._system(), "--dev", "/dev", "--proc", "/proc"]
        line += ["--tmpfs", "/tmp"]
        for path in (*shared, sources.CHECKOUT):
            line += ["--bind", str(path), str(path)]
        for place, path in self.mounts.items():
            line += ["--ro-bind", str(path), place]
        line += ["--bind", str(cache.directory()), str(CACHE_MOUNT)]
        if network:
            for file in ("/etc/resolv.conf", "/etc/hosts"):
                line += ["--ro-bind-try", file, file]
        else:
            line += ["--unshare-net"]
        line += ["--remount-ro", "/", "--chdir", str(cwd), "--clearenv"]
        variables = {
            "PATH": "/usr/sbin:/usr/bin",
            "HOME": "/tmp",
            "LC_ALL": "C.UTF-8",
            "JOBS": str(len(os.sched_getaffinity(0))),
            **{n: os.environ[n] for n in PASSED_VARIABLES if n in os.environ},
        }
        for name, value in variables.items():
            line += ["--setenv", name, value]
        return [*line, "--", *argv]

    def cook(self, title: str, recipe: str, cwd: Path, *args: Path | str) -> None:
        """Run a recipe in a folder of the cache. Paths are in the cache too."""
        step(title, self._recipe(recipe, cwd, args, network=False), warnings=True)

    def fetch(
        self,
        title: str,
        recipe: str,
        cwd: Path,
        *args: Path | str,
        suite: str = debian.SUITE,
    ) -> None:
        """Run a recipe that downloads with apt-get."""
        settings = cwd / "apt.conf"
        settings.touch(0o600)
        settings.write_text("\n".join(debian.apt_settings()) + "\n")
        script = f"suite={suite}\n" + sources.recipe("apt") + recipe
        step(title, self._recipe(script, cwd, args, network=True))

    def _system(self) -> list[str]:
        return ["--bind", str(self.path), "/"]

    def _recipe(
        self, recipe: str, cwd: Path, args: Sequence[Path | str], network: bool
    ) -> list[str]:
        words = [inside(arg) if isinstance(arg, Path) else arg for arg in args]
        argv = ["bash", "-euo", "pipefail", "-c", recipe, "recipe", *words]
        return self.command(argv, inside(cwd), network=network)


class HostRoot(BuildRoot):
    """The host's own programs, in the surroundings that recipes expect."""

    def _system(self) -> list[str]:
        tops = [str(top) for top in self.path.iterdir() if os.access(top, os.X_OK)]
        return [word for top in tops for word in ("--ro-bind", top, top)]


def build_root() -> BuildRoot:
    return _root("build-root", sources.package_list("build"))


def lint_root() -> BuildRoot:
    packages = sources.package_list("build") + sources.package_list("lint")
    return _root("lint-root", packages)


def kernel_root() -> BuildRoot:
    return _root("kernel-root", sources.package_list("kernel"))


def package_root() -> BuildRoot:
    return _root("package-root", sources.package_list("package"))


def unpack(name: str, tar: Path) -> None:
    """Replace a system's tar with its files, as the caller's own."""
    argv = ["tar", "-xf", str(tar), "-C", str(tar.parent), "--exclude=./dev/*"]
    step(f"unpacking the {name}", [*argv, "--no-same-owner", "--no-same-permissions"])
    tar.unlink()


def _root(kind: str, packages: Sequence[str]) -> BuildRoot:
    name = kind.replace("-", " ")

    def make(folder: Path) -> None:
        debian.bootstrap(f"making the {name}", "apt", packages, folder / "root.tar")
        unpack(name, folder / "root.tar")

    return BuildRoot(cache.artifact(kind, cache.key(debian.SUITE, packages), make))
