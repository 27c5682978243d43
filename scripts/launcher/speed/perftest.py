# SPDX-License-Identifier: GPL-2.0-or-later
"""Probes that run stock perftest programs."""

from .probe import BANDWIDTH, LATENCY, RATE, TAIL_LATENCY, Metric, Probe, client_server

PORT = 18515
# The column of the result row, and a length that suits slow and fast devices.
READINGS = {
    LATENCY: (4, "-n 1000"),
    TAIL_LATENCY: (7, "-n 1000"),
    BANDWIDTH: (3, "-D 1"),
    RATE: (4, "-D 1"),
}


def probe(title: str, metric: Metric) -> Probe:
    column, length = READINGS[metric]
    if {"-D", "-n"} & set(title.split()):
        length = ""
    command = f"{title} {length} -x $QROCE_GID_IPV4"
    return Probe(
        title,
        metric,
        client_server(command, f"{command} node0", PORT),
        rf"^ *\d+\s+\d+(?:\s+\d+\.\d+){{{column - 2}}}\s+(\d+\.\d+)",
        # Where messages can be lost, only those that arrive count.
        reporter=0 if "-c U" in title else 1,
    )
