# SPDX-License-Identifier: GPL-2.0-or-later
"""Figures and counts are read correctly from other programs' output."""

import pytest

from launcher import agent, perftest
from launcher.commands import bench
from launcher.commands.test import tally
from launcher.errors import LauncherError

LATENCY = """\
 Mtu             : 4096[B]
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]
 8       1000          200.10         900.20       235.07     \t       260.50
"""
BANDWIDTH = """\
 #bytes     #iterations    BW peak[MiB/sec]    BW average[MiB/sec]   MsgRate[Mpps]
 65536      1500             0.00               96.22  \t\t     0.001540
"""


def test_perftest_columns():
    assert perftest.parse(LATENCY, perftest.LATENCY) == 235.07
    assert perftest.parse(BANDWIDTH, perftest.BANDWIDTH) == 96.22
    assert perftest.parse(BANDWIDTH, perftest.RATE) == 0.00154


@pytest.mark.parametrize("output", ("", BANDWIDTH.replace("96.22", "0.00")))
def test_missing_figure_is_an_error(output):
    with pytest.raises(LauncherError, match="no bandwidth"):
        perftest.parse(output, perftest.BANDWIDTH)


def test_ratio_is_above_one_when_qroce_is_better():
    latency, bandwidth, _ = perftest.HEADLINES
    assert bench.row(latency, 2.5, 250).split()[-3:] == ["2.50", "250", "100x"]
    assert bench.row(bandwidth, 9000, 90).split()[-3:] == ["9000", "90.0", "100x"]


def test_tally(tmp_path):
    report = tmp_path / "report.xml"
    assert tally(report, 1) == {"failed": 1}
    cases = "<testcase/><testcase><skipped/></testcase>"
    report.write_text(f"<testsuite>{cases}</testsuite>")
    assert tally(report, 0) == {"passed": 1, "skipped": 1}
    assert tally(report, 1) == {"passed": 1, "skipped": 1, "failed": 1}
    cases = "<testcase><failure/></testcase><testcase><error/></testcase>"
    report.write_text(f"<testsuite>{cases}</testsuite>")
    assert tally(report, 1) == {"failed": 2}


def test_agent_messages_survive_any_split():
    messages = [agent.Message(3, 1, b"text"), agent.Message(2, 0)]
    stream = b"".join(message.encode() for message in messages)
    for cut in range(len(stream)):
        decoder = agent.Decoder()
        assert [*decoder.feed(stream[:cut]), *decoder.feed(stream[cut:])] == messages
