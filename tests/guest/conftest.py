# SPDX-License-Identifier: GPL-2.0-or-later
"""Fixtures that boot labs. Subfolders are suites of their own, and get these too."""

import os
import shutil
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from launcher import lab as labs
from launcher import programs
from launcher.errors import LauncherError
from launcher.spec import LabSpec

pytest.register_assert_rewrite(
    "support", "stock", "workloads", "guest_shell", "traffic", "checked_traffic"
)

import checked_traffic  # noqa: E402
from support import KERNEL_COMPLAINT  # noqa: E402

LABS_KEPT_BOOTED = 4
FAILED = pytest.StashKey[bool]()
USED = pytest.StashKey[list]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        item.stash[FAILED] = True
        for lab in item.stash.get(USED, []):
            report.sections += [(n.name, post_mortem(n)) for n in lab.nodes]


def post_mortem(node):
    """The console and, to tell a hung guest from an idle one, its vCPU."""
    words = node.last_words()
    with suppress(LauncherError):
        for command in ("info registers", "info lapic", "info irq"):
            text = node.qmp("human-monitor-command", **{"command-line": command})
            words += "\n" + "\n".join(text.splitlines()[:24])
    return words


class Pool:
    """Booted labs by their specs, the most recently used last."""

    def __init__(self):
        self._labs = {}

    def get(self, spec):
        if spec not in self._labs:
            if len(self._labs) == LABS_KEPT_BOOTED:
                self.close(next(iter(self._labs)))
            stack = ExitStack()
            self._labs[spec] = (stack.enter_context(labs.start(spec)), stack)
        self._labs[spec] = self._labs.pop(spec)
        return self._labs[spec][0]

    def close(self, *specs):
        for spec in set(specs) & set(self._labs):
            self._labs.pop(spec)[1].close()

    def close_all(self):
        self.close(*self._labs)


@pytest.fixture(scope="session")
def share(tmp_path_factory):
    """The folder in which guests run; it has the same path on the host."""
    return tmp_path_factory.mktemp("share")


@pytest.fixture(scope="session")
def pool():
    pool = Pool()
    yield pool
    pool.close_all()


@pytest.fixture
def used_labs(request):
    """The test's labs. A kernel warning on any of them is an error."""
    used = request.node.stash.setdefault(USED, [])
    yield used
    for node in (node for lab in used for node in lab.nodes):
        words = node.last_words()
        complained = any(map(KERNEL_COMPLAINT.search, node.console))
        node.console.clear()
        assert not complained, words


@pytest.fixture
def shared_lab(request, pool, share, used_labs):
    """Return a lab that other tests use too; leave it as you found it.

    The arguments are LabSpec's: rdma, link, packages, memory_mib and so on.
    """

    def get(**fields):
        used_labs.append(pool.get(LabSpec(share=share, **fields)))
        return used_labs[-1]

    yield get
    if request.node.stash.get(FAILED, False):
        pool.close(*(lab.spec for lab in used_labs))


@pytest.fixture
def private_lab(share, used_labs):
    """Like shared_lab, but the lab is new and ends with the test."""
    with ExitStack() as stack:

        def start(**fields):
            spec = LabSpec(**{"share": share, **fields})
            used_labs.append(stack.enter_context(labs.start(spec)))
            return used_labs[-1]

        yield start


@pytest.fixture(scope="session")
def traffic_folder(tmp_path_factory):
    return checked_traffic.fill(tmp_path_factory.mktemp("traffic"))


@pytest.fixture
def movable_lab(private_lab, traffic_folder):
    """Like private_lab, for a lab that can be saved and whose nodes can migrate."""
    return partial(private_lab, share=traffic_folder, sharing="copy")


@pytest.fixture(scope="session")
def verbs_programs(share):
    """The folder that holds the C programs of tests/verbs, for guests to run."""
    folder = share / "verbs"
    folder.mkdir()
    with programs.built("guest") as build:
        for path in (build / "tests").glob("*/*"):
            if path.is_file() and os.access(path, os.X_OK):
                shutil.copy(path, folder)
    return folder
