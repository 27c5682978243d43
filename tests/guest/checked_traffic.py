# SPDX-License-Identifier: GPL-2.0-or-later
"""Keep the checked traffic of tests/verbs/traffic.c going between two nodes."""

import shutil
import time

from launcher import device, programs
from launcher.sources import CHECKOUT
from support import TIMEOUT, run

CASE = "/qroce/traffic"
COMMAND = f"./traffic -p {CASE}"
STOP = "touch /run/stop-traffic"
# Each ledger has been through all of its pages after fewer.
ATOMICS = 100


def fill(folder):
    """Put in a folder what guests need that get a copy of it."""
    with programs.built("guest") as build:
        shutil.copy(build / "tests/verbs/traffic", folder)
    shutil.copytree(CHECKOUT / "examples/lib", folder / "lib")
    return folder


def start(lab, script=COMMAND):
    lab.join([node.start(["bash", "-ec", script]) for node in lab.nodes])
    return lab.jobs


def await_progress(lab, jobs, counter="rx_atomic_requests", amount=ATOMICS):
    """Return once every node has had more traffic."""
    goals = {n: device.get(n, "counters")[counter] + amount for n in lab.qroce_nodes}

    def behind():
        assert all(job.status is None for job in jobs), [job.text for job in jobs]
        return [n for n in goals if device.get(n, "counters")[counter] < goals[n]]

    lab.on_tick.append(lambda: time.sleep(0.1))
    lab.serve(behind, TIMEOUT, "without traffic")
    lab.on_tick.pop()


def finish(lab, jobs):
    run(lab, STOP)
    lab.wait(jobs, TIMEOUT)
    for job in jobs:
        assert job.status == 0 and f"ok 1 {CASE}" in job.text, job.text
