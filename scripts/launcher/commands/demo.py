# SPDX-License-Identifier: GPL-2.0-or-later
"""boot two VMs, send checked traffic, then measure latency and bandwidth"""

import argparse

from .. import spec
from ..speed import goals, probe
from ..speed.setting import Setting
from . import options as shared

RPING_PORT = 7174
RPING = "rping -V -C 100 -S 65000"


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_link(parser)


def execute(options: argparse.Namespace) -> int:
    with Setting("demo", options.link or "fabric").start("qroce") as lab:
        print(f"Two virtual machines, under {lab.accelerator.upper()}:")
        for job in lab.run("rdma link"):
            print(f"  {job.node.name}: {job.text.strip()}")

        print("Traffic whose data is checked:", flush=True)
        for family, address in (("IPv4", spec.ipv4(0)), ("IPv6", spec.ipv6(0))):
            rping = f"{RPING} -a {address}"
            probe.run(
                lab, probe.client_server(f"{rping} -s", f"{rping} -c", RPING_PORT)
            )
            print(f"  {RPING} over {family}: ok", flush=True)

        print("Speed (`qroce bench` compares it with rxe's):", flush=True)
        for headline in (goal.probe for goal in goals.HEADLINES):
            metric, value = headline.metric, probe.figure(headline.measure(lab))
            print(
                f"  {headline.title}: {metric.name} {value} {metric.unit}", flush=True
            )
    return 0
