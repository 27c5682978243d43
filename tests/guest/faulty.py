# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests of injected faults share."""

from contextlib import contextmanager

from launcher import device, faults
from support import FABRIC, WITH_RXE, run

# node0 is the requester.
PAIRS = {
    "fabric": FABRIC,
    "to_rxe": WITH_RXE,
    "from_rxe": dict(WITH_RXE, rdma=("rxe", "qroce")),
}


@contextmanager
def injected(lab, spec):
    faults.inject(lab.qroce_nodes, spec)
    try:
        yield
    finally:
        faults.inject(lab.qroce_nodes, "none")


def hits(node):
    return [rule["hits"] for rule in device.get(node, "inspect")["faults"]]


def run_case(lab, program, case):
    for output in run(lab, f"{program} -p {case}", timeout=300):
        assert f"ok 1 {case}" in output.splitlines()


def check_data_survives(lab, verbs_programs, rules):
    """Every RC opcode, with the data compared, while one node harms both ways."""
    node = lab.qroce_nodes[0]
    spec = ";".join(f"{rule},dir=both,node={node.index}" for rule in rules)
    with injected(lab, spec):
        run_case(lab, verbs_programs / "verbs-tests", "/any/rc/mtu-256")
        assert len(hits(node)) == len(rules) and all(hits(node))
