# SPDX-License-Identifier: GPL-2.0-or-later
"""Labs that gdb has stopped, or that hang."""

import json
import re

TICKING = """
    if [ $QROCE_NODE = 0 ]; then
        until [ -s ticks ]; do sleep 0.05; done
        ibv_rc_pingpong -g 0 absent 2>/dev/null
        touch finished
    else
        until [ -e finished ]; do echo >>ticks; sleep 0.02; done
    fi
"""


def test_a_breakpoint_stops_every_node(qroce):
    lab = qroce.start("run", "--nodes=2", "--gdb", "--", "sh", "-c", TICKING)
    assert any("qroce gdb" in line for line in lab.stderr)
    # Unless it stops, node1 never leaves the file alone for a second.
    settle = (
        'while a=$(wc -c <ticks); sleep 1; [ "$a" != "$(wc -c <ticks)" ]; do :; done'
    )
    commands = (
        "break qroce_create_qp",
        "continue",
        "list",
        "backtrace 3",
        "print init->qp_type",
        f"shell {settle}",
        f"shell {lab.args[0]} inspect --json >state",
        "delete",
        "break do_exit",
        "continue",
        "detach",
    )
    result = qroce("gdb", "--", "--batch", *(f"--eval-command={c}" for c in commands))
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"qroce_create_qp \(.*\) at \S*qroce_qp.c:\d+", result.stdout)
    assert "= IB_QPT_RC" in result.stdout
    assert re.search(r"Breakpoint \d, \w+ in do_exit", result.stdout)
    assert list(json.loads((qroce.folder / "state").read_text())) == ["node0", "node1"]
    assert lab.wait(120) == 0


def test_a_time_out_says_what_each_qp_waits_for(qroce):
    job = """
        ibv_rc_pingpong -r 0 -g $QROCE_GID_IPV4 &
        qroce-wait node0 18515; ibv_rc_pingpong -e -g $QROCE_GID_IPV4 node0
    """
    result = qroce("run", "--timeout=20", "--", "sh", "-c", job)
    assert result.returncode == 124
    assert re.search(r"node0: QP \d+ waits for the peer to post a", result.stderr)
