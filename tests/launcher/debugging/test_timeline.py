# SPDX-License-Identifier: GPL-2.0-or-later
"""--trace follows every kind of request across both nodes."""

import json
from collections import Counter, defaultdict

# The connection manager sends datagrams, and rping sends, reads and writes.
JOB = """
    if [ $QROCE_NODE = 0 ]; then rping -s -C 3 -S 10000
    else qroce-wait node0 7174; rping -c -C 3 -S 10000 -a node0; fi
"""


def test_each_request_is_one_flow(qroce):
    result = qroce("run", "--nodes=2", "--trace=file", "--", "sh", "-c", JOB)
    assert result.returncode == 0, result.stderr
    events = json.loads((qroce.folder / "file").read_text())
    flows, spans = defaultdict(list), defaultdict(list)
    for event in sorted(events, key=lambda event: event.get("ts", 0)):
        if "bind_id" in event:
            flows[event["bind_id"]].append(event)
        elif event.get("cat") == "span":
            spans[event["id"]].append(event["ph"])

    crossed = Counter()
    for number, flow in flows.items():
        assert [step["flow_in"] for step in flow] == [False] + [True] * (len(flow) - 1)
        [request] = [step for step in flow if step["cat"] == "request"]
        there = [step["name"] for step in flow if step["pid"] != request["pid"]]
        if request["name"] == "request READ":
            answers = [f"sent RESPONSE_{part}" for part in ("FIRST", "MIDDLE", "LAST")]
            assert there[1:4] == answers and spans[number] == ["b", "e"]
        if request["name"] == "request WRITE":
            assert "received WRITE_LAST" in there and spans[number] == ["b", "e"]
        if there:
            crossed["CM" if request["tid"] == 1 else request["name"]] += 1
    assert crossed["request READ"] == crossed["request WRITE"] == 3
    assert crossed["request SEND"] == 12 and crossed["CM"] >= 3
