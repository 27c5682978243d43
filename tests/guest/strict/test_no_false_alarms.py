# SPDX-License-Identifier: GPL-2.0-or-later
"""Strict mode blames no example for what it has not done."""

import re

import pytest

from launcher.errors import STRICT_FAILED
from workloads import CHECKS, run_example


@pytest.mark.parametrize("name", sorted(set(CHECKS) - {"ucx"}))
def test_example(name):
    run_example(name, "--strict")


def test_ucx_has_one_true_mistake():
    """ucx_perftest writes its end mark into the buffer of puts that are under way."""
    output = run_example("ucx", "--strict", status=STRICT_FAILED)
    findings = re.findall(r"strict: QP (\d+): (.*)", output)
    assert len(findings) == output.count("qroce0: strict: ")
    assert len({qp for qp, _ in findings}) == 1
    assert all(re.match("the buffer of WRITE .* 65536 bytes", t) for _, t in findings)
