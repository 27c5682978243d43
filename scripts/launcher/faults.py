# SPDX-License-Identifier: GPL-2.0-or-later
"""Give each node its part of a fault specification. The devices parse the rest."""

import os
import re
from collections.abc import Sequence

from . import device
from .errors import BAD_USAGE, LauncherError
from .monitor import Refused
from .node import Node


def by_node(nodes: Sequence[Node], spec: str) -> dict[Node, str]:
    """A rule is for the nodes that its `node=` words name, or else for all."""
    rules: dict[Node, list[str]] = {node: [] for node in nodes}
    for rule in re.split("[;\n]", spec):
        named, rest = [], []
        for word in rule.split(","):
            key, _, value = word.partition("=")
            if key.strip().lower() == "node":
                named.append(device.find(nodes, value))
            else:
                rest.append(word)
        if named and not "".join(rest).strip():
            raise LauncherError(f"{rule.strip()!r} names no fault", BAD_USAGE)
        for node in dict.fromkeys(named or nodes):
            rules[node].append(",".join(rest))
    return {node: ";".join(texts) for node, texts in rules.items()}


def check(nodes: Sequence[Node], spec: str) -> dict[Node, str]:
    """Return each node's part, if every node would take it."""
    if not nodes:
        raise LauncherError("faults need a node that has a qroce", BAD_USAGE)
    # QMP carries only valid text.
    parts = by_node(nodes, os.fsencode(spec).decode(errors="replace"))
    for node, part in parts.items():
        try:
            device.put(node, "check-fault", part)
        except Refused as error:
            raise LauncherError(str(error), BAD_USAGE) from None
    return parts


def inject(nodes: Sequence[Node], spec: str) -> None:
    """Replace the nodes' faults. A bad `spec` changes none of them."""
    for node, part in check(nodes, spec).items():
        device.put(node, "fault", part)
