# SPDX-License-Identifier: GPL-2.0-or-later
"""The limit on the launcher's recordings."""

import json
from contextlib import ExitStack

from launcher import device, recording
from support import ALONE, client_server

PINGPONG = "ibv_rc_pingpong -n 20 -g $QROCE_GID_IPV4"


def test_recordings_end_at_their_limit(shared_lab, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(recording, "MOST_BYTES", 10_000)
    lab = shared_lab(**ALONE)
    frames, steps = tmp_path / "frames", tmp_path / "steps"
    with ExitStack() as afterwards:
        recording.record_frames(lab, frames, afterwards)
        recording.record_steps(lab, steps, afterwards)
        client_server(lab, PINGPONG, f"{PINGPONG} node0", 18515)
        [node] = lab.nodes
        assert device.get(node, "capture") == device.get(node, "trace") == ""
    assert capsys.readouterr().err.count(" ends here: ") == 2
    assert frames.stat().st_size > 4096
    assert "request SEND" in {event["name"] for event in json.loads(steps.read_text())}
