# SPDX-License-Identifier: GPL-2.0-or-later
"""What the devices of a lab are doing, as data and as tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import device
from .node import Node

Record = Mapping[str, Any]
# Each heading, with its field or a function of the record.
Columns = Mapping[str, str | Callable[[Record], object]]


def _peer(qp: Record) -> str:
    return f"{qp['peer']} QP {qp['peer-qp']}" if "peer" in qp else ""


def _receives(qp: Record) -> str:
    if qp["srq"]:
        return f"SRQ {qp['srq']}"
    return f"{qp['receives-posted']}/{qp['receive-slots']}"


def _key_type(key: Record) -> str:
    return f"{key['type']}{'' if key['valid'] else ' (invalid)'}"


TABLES: dict[str, Columns] = {
    "qps": {
        "QP": "qp",
        "TYPE": "type",
        "STATE": "state",
        "OWNER": lambda qp: "kernel" if qp["kernel"] else "user",
        "PEER": _peer,
        "MTU": lambda qp: qp.get("mtu", ""),
        "SENDS": lambda qp: f"{qp['sends-posted']}/{qp['send-slots']}",
        "RECEIVES": _receives,
        "UNACKED": "unacked-psn",
        "NEXT": "next-psn",
        "EXPECTS": "expected-psn",
        "WAITS FOR": "waits-for",
    },
    "cqs": {
        "CQ": "cq",
        "UNPOLLED": lambda cq: f"{cq['unpolled']}/{cq['slots']}",
        "ARMED": "armed",
        "STATE": lambda cq: "broken" if cq["broken"] else "ok",
    },
    "srqs": {
        "SRQ": "srq",
        "PD": "pd",
        "RECEIVES": lambda srq: f"{srq['posted']}/{srq['slots']}",
        "LIMIT": "limit",
        "STATE": lambda srq: "broken" if srq["broken"] else "ok",
    },
    "regions": {
        "KEY": lambda key: hex(key["key"]),
        "TYPE": _key_type,
        "PD": "pd",
        "ADDRESS": lambda key: hex(key["address"]),
        "LENGTH": lambda key: "all" if key["length"] >> 63 else key["length"],
        "ACCESS": lambda key: ",".join(key["access"]),
    },
    "faults": {"FAULT": "fault", "HITS": "hits"},
    "errors": {
        "AGO": lambda error: f"{error['age-ms'] / 1000:.1f} s",
        "TIMES": "times",
        "ERROR": "message",
    },
}


def gather(nodes: Sequence[Node]) -> dict[str, Record]:
    return {
        node.name: {
            **device.get(node, "inspect"),
            "counters": device.get(node, "counters"),
        }
        for node in nodes
    }


def table(columns: Columns, records: Sequence[Record]) -> Iterator[str]:
    rows = [list(columns)]
    for record in records:
        cells = (
            record[c] if isinstance(c, str) else c(record) for c in columns.values()
        )
        rows.append([str(cell) or "-" for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def describe(state: Mapping[str, Record]) -> Iterator[str]:
    for name, node in state.items():
        condition = "enabled" if node["enabled"] else "not enabled"
        if node["fatal"]:
            condition = "stopped by a fatal error"
        yield f"{name}: {condition}, link {'up' if node['link-up'] else 'down'}"
        for kind, columns in TABLES.items():
            if node[kind]:
                yield ""
                yield from (f"  {line}" for line in table(columns, node[kind]))
        yield ""


def describe_faults(state: Mapping[str, Record]) -> Iterator[str]:
    rules = [{"node": n, **rule} for n in state for rule in state[n]["faults"]]
    return table({"NODE": "node", **TABLES["faults"]}, rules)


def describe_waits(state: Mapping[str, Record]) -> Iterator[str]:
    for name, node in state.items():
        for qp in node["qps"]:
            if qp["waits-for"]:
                yield f"{name}: QP {qp['qp']} waits for {qp['waits-for']}"
