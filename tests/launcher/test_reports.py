# SPDX-License-Identifier: GPL-2.0-or-later
"""Figures and counts are read correctly from other programs' output."""

import json

import pytest

from launcher import agent
from launcher.commands.test import tally
from launcher.errors import LauncherError
from launcher.speed import goals, perftest, probe, results

LATENCY = """\
 Mtu             : 4096[B]
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]
 8       1000          200.10         900.20       235.07     \t       260.50
"""
BANDWIDTH = """\
 #bytes     #iterations    BW peak[MiB/sec]    BW average[MiB/sec]   MsgRate[Mpps]
 65536      1500             0.00               96.22  \t\t     0.001540
"""


def parse(output, metric):
    return perftest.probe("perftest", metric).parse(output)


def test_perftest_columns():
    assert parse(LATENCY, probe.LATENCY) == 235.07
    assert parse(BANDWIDTH, probe.BANDWIDTH) == 96.22
    assert parse(BANDWIDTH, probe.RATE) == 0.00154


@pytest.mark.parametrize("output", ("", BANDWIDTH.replace("96.22", "0.00")))
def test_missing_figure_is_an_error(output):
    with pytest.raises(LauncherError, match="no bandwidth"):
        parse(output, probe.BANDWIDTH)


def test_ratio_is_above_one_when_qroce_is_better(tmp_path):
    latency = results.Result("here", goals.HEADLINES[0], [2, 2.5, 3], [250])
    bandwidth = results.Result("here", goals.HEADLINES[1], [9000], [90])
    assert latency.row().split()[6:] == "2.50 ±20% 250 ± 0% rxe 100x 100x".split()
    assert bandwidth.row().split()[-3:] == ["100x", "150x", "missed"]

    results.write_json([latency], "tcg", tmp_path / "json")
    (row,) = json.loads((tmp_path / "json").read_text())["results"]
    assert (row["qroce"], row["other"], row["ratio"]) == ([2, 2.5, 3], [250], 100)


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
