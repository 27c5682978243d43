# SPDX-License-Identifier: GPL-2.0-or-later
"""The properties of a running node's qroce."""

from collections.abc import Sequence
from typing import Any

from .errors import BAD_USAGE, LauncherError
from .network import DEVICE_ID
from .node import Node


def get(node: Node, name: str) -> Any:
    return node.qmp("qom-get", path=DEVICE_ID, property=name)


def put(node: Node, name: str, value: str) -> None:
    node.qmp("qom-set", path=DEVICE_ID, property=name, value=value)


def find(nodes: Sequence[Node], name: str) -> Node:
    """Choose among the nodes that have a qroce, by name or number."""
    for node in nodes:
        if node.is_named(name):
            return node
    raise LauncherError(f"{name.strip()!r} is not a node that has a qroce", BAD_USAGE)
