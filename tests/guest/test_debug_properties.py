# SPDX-License-Identifier: GPL-2.0-or-later
"""The debugging properties and trace events, without the launcher's help."""

import json
import re
import stat

import pytest

from launcher import device
from launcher.monitor import Refused
from support import ALONE, client_server

PINGPONG = "ibv_rc_pingpong -n 3 -s 100 -g $QROCE_GID_IPV4"


def test_properties_and_events(private_lab, tmp_path):
    frames, steps = tmp_path / "frames", tmp_path / "steps"
    given = dict(capture=frames, trace=steps, fault="drop,nth=1000")
    words = [w for n, v in given.items() for w in ("-global", f"qroce.{n}={v}")]
    lab = private_lab(**ALONE, qemu_arguments=tuple(words))
    node = lab.nodes[0]
    node.qmp("trace-event-set-state", name="qroce_step_*", enable=True)
    client_server(lab, PINGPONG, f"{PINGPONG} node0", 18515)

    node.qmp("stop")
    log = "\n".join(node.console)
    for step in ("doorbell", "request .* SEND", "packet .* sent ACK", "completion"):
        assert re.search(f"qroce_step_{step}", log)
    events = json.loads(steps.read_text().rstrip(",\n") + "]")
    assert [e["name"] for e in events].count("request SEND") >= 6
    assert frames.read_bytes().startswith(b"\n\r\r\n")
    assert stat.S_IMODE(frames.stat().st_mode) == 0o600

    before = device.get(node, "inspect"), device.get(node, "counters")
    assert before[1]["tx_rdma_packets"] >= 12
    with pytest.raises(Refused, match="'drop=often'"):
        device.put(node, "fault", "corrupt;drop=often")
    with pytest.raises(Refused, match="No such file"):
        device.put(node, "capture", str(tmp_path / "absent/file"))
    with pytest.raises(Refused, match="No space"):
        device.put(node, "trace", "/dev/full")
    device.put(node, "check-fault", "fatal")
    assert {n: device.get(node, n) for n in given} == {n: str(given[n]) for n in given}
    assert (device.get(node, "inspect"), device.get(node, "counters")) == before

    # The events alone keep the steps coming.
    device.put(node, "capture", "")
    device.put(node, "trace", "")
    sizes = frames.stat().st_size, steps.stat().st_size
    node.console.clear()
    node.qmp("cont")
    client_server(lab, PINGPONG, f"{PINGPONG} node0", 18515)
    node.qmp("stop")
    assert any("qroce_step_request" in line for line in node.console)
    assert (frames.stat().st_size, steps.stat().st_size) == sizes
