# SPDX-License-Identifier: GPL-2.0-or-later
"""A wrong property stops QEMU with a message that names it."""

import subprocess

import pytest

from launcher import qemu


def start(*arguments):
    """Create the machine, and quit."""
    base = "-machine q35 -nodefaults -display none -S -monitor stdio".split()
    return subprocess.run(
        [qemu.build(), *base, *arguments],
        input="quit\n",
        capture_output=True,
        text=True,
        timeout=60,
    )


def complaint(result):
    """QEMU's message, without the option that it quotes first."""
    assert result.returncode == 1
    return result.stderr.split(": ", 2)[2]


HUB = ("-netdev", "hubport,id=hub,hubid=0")


@pytest.mark.parametrize("properties", ("", ",fabric={}", ",netdev=hub"))
def test_each_link_is_accepted(tmp_path, properties):
    result = start(*HUB, "-device", "qroce" + properties.format(tmp_path))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "properties, named",
    [
        ("colour=red", ["colour"]),
        ("mac=nonsense", ["mac", "nonsense"]),
        ("mac=01:00:5e:00:00:01", ["mac"]),
        ("netdev=absent", ["netdev", "absent"]),
        ("fabric={},netdev=hub", ["fabric", "netdev"]),
        ("fabric={}/file", ["fabric", "/file"]),
        ("fabric=", ["fabric"]),
        ("fault=drop,,sead=1", ["fault", "'sead'"]),
        ("capture={}/file/x", ["/file/x"]),
    ],
)
def test_wrong_property(tmp_path, properties, named):
    (tmp_path / "file").touch()
    message = complaint(start(*HUB, "-device", "qroce," + properties.format(tmp_path)))
    for word in named:
        assert word in message.lower()
