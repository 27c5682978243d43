# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own tests, as Debian ships them, each reported by its name."""

import json
import shlex
from pathlib import Path

import pytest

from launcher import lab as labs
from launcher.spec import LabSpec
from support import ALONE

LAB = LabSpec(**ALONE, packages=("python3-pyverbs",), share=Path(__file__).parent)
SECONDS = 1800
# docs/verbs.md gives the reasons. Any other skip is a missing feature.
MAY_SKIP = ("test_mr.DmaBuf", "test_tag_matching.")
if LAB.kernel == "6.1":
    # Its RDMA core does not know FLUSH.
    MAY_SKIP += ("test_qpex.QpExTestCase.test_qp_ex_rc_flush",)


def run_in_guest(*names):
    with labs.start(LAB) as lab:
        (job,) = lab.run(
            "echo 16 >/proc/sys/vm/nr_hugepages;"
            f"python3 runner.py {shlex.join(names)} 2>/tmp/log ||"
            "{ cat /tmp/log; false; }",
            timeout=SECONDS,
        )
    assert job.status == 0, job.text
    return job.text.splitlines()


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", run_in_guest())


@pytest.fixture(scope="module")
def outcomes(request):
    """One run for all, since an emulated Python is slow to start."""
    chosen = (item for item in request.session.items if item.module is request.module)
    lines = run_in_guest(*(item.callspec.params["name"] for item in chosen))
    return {name: outcome for name, *outcome in map(json.loads, lines)}


def test_generic(outcomes, name):
    outcome, text = outcomes[name]
    if outcome == "skipped" and name.startswith(MAY_SKIP):
        pytest.skip(text)
    if outcome != "passed":
        pytest.fail(f"{outcome}: {text}", pytrace=False)
