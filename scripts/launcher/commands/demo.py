# SPDX-License-Identifier: GPL-2.0-or-later
"""boot two VMs, send checked traffic, then measure latency and bandwidth"""

import argparse

from .. import perftest, spec
from . import options as shared

RPING_PORT = 7174
RPING = "rping -V -C 100 -S 65000"


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_link(parser)


def execute(options: argparse.Namespace) -> int:
    with perftest.start_pair("qroce", options.link or "fabric") as lab:
        print(f"Two virtual machines, under {lab.accelerator.upper()}:")
        for job in lab.run("rdma link"):
            print(f"  {job.node.name}: {job.text.strip()}")

        print("Traffic whose data is checked:", flush=True)
        for family, address in (("IPv4", spec.ipv4(0)), ("IPv6", spec.ipv6(0))):
            rping = f"{RPING} -a {address}"
            perftest.client_server(lab, f"{rping} -s", f"{rping} -c", RPING_PORT)
            print(f"  {RPING} over {family}: ok", flush=True)

        print("Speed (`qroce bench` compares it with rxe's):", flush=True)
        for benchmark in perftest.HEADLINES:
            metric = benchmark.metric
            value = perftest.figure(perftest.measure(lab, benchmark))
            print(
                f"  {benchmark.command}: {metric.name} {value} {metric.unit}",
                flush=True,
            )
    return 0
