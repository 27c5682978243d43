# SPDX-License-Identifier: GPL-2.0-or-later
"""qroce-rsh, through which mpirun reaches the other nodes."""

SCRIPT = r"""
    [ $QROCE_NODE = 0 ] || exit 0
    qroce-rsh NODE1 echo '"$HOSTNAME  $PWD"' ';' 'echo oh >&2'
    qroce-rsh 192.0.2.2 "qroce-rsh node0-ipv6 'echo back on \$HOSTNAME'"
    qroce-rsh node1 "$(printf 'word=%020000d\necho ${#word}' 0)"
    qroce-rsh node1 exit 3 || qroce-rsh node9 true || qroce-rsh node1
"""


def test_remote_shell(qroce):
    result = qroce("run", "--nodes", "2", "--", "bash", "-c", SCRIPT)
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        f"node1| node1  {qroce.folder}",
        "node0| back on node0",
        "node1| 20000",
    ]
    for message in (
        "node1| oh",
        "node0| qroce-rsh: status 3 on node1",
        "node0| qroce-rsh: no node is named node9",
        "node0| usage: qroce-rsh NODE COMMAND...",
    ):
        assert message in result.stderr
