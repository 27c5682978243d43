# SPDX-License-Identifier: GPL-2.0-or-later
"""Storage and MPI work. The suite `apps` runs all of the examples."""

import pytest

from workloads import run_example


@pytest.mark.parametrize("name", ("nfs", "nvme", "mpi"))
def test_example(name):
    run_example(name)
