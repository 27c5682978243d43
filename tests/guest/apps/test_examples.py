# SPDX-License-Identifier: GPL-2.0-or-later
"""Every example passes, so that none can rot."""

import os
import re

import pytest

from workloads import FOLDER, run_example

EXAMPLES = sorted(
    path.name
    for path in FOLDER.iterdir()
    if path.is_file() and os.access(path, os.X_OK)
)

# What an example must print, besides passing its own checks.
PRINTS = {
    "nfs-trace": (
        # rdma_cma
        r"node1\| cm_send_req: .* dst=192\.0\.2\.1:20049",
        r"node0\| cm_req_handler: ",
        # rdma_core
        r"node1\| cq_poll: ",
        r"node1\| mr_alloc: .* type=MEM_REG .* rc=0",
        # rpcrdma
        r"node1\| xprtrdma_wc_receive: .* status=SUCCESS",
        r"node1\| xprtrdma_mr_reminv: ",
        r"node0\| svcrdma_wc_recv: ",
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    output = run_example(name)
    for pattern in PRINTS.get(name, ()):
        assert re.search(pattern, output)
