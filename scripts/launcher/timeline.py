# SPDX-License-Identifier: GPL-2.0-or-later
"""Merge the nodes' steps into one Perfetto timeline, and link each request's.

The format is the JSON Trace Event format. A node is a process and a QP is a
thread. A request is a span from its doorbell to its completion, and a flow
through the steps on both nodes.
"""

import heapq
import itertools
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

Event = dict[str, Any]

PSNS = 1 << 24
ANSWERS = ("ACK", "RESPONSE")
# The device gives every step all fields.
FIELDS = {
    "doorbell": (),
    "request": ("wr_id", "length", "psn", "packets"),
    "sent": ("psn", "length", "peer_qp"),
    "received": ("psn", "length", "peer_qp"),
    "completion": ("wr_id", "length", "status"),
}


@dataclass
class Request:
    id: int
    step: Event
    begun: bool = False

    def covers(self, psn: int) -> bool:
        args = self.step["args"]
        return bool((psn - args["psn"]) % PSNS < args["packets"])

    def span(self, phase: str, time: float) -> Event:
        step = self.step
        return {
            "name": f"QP {step['tid']} {step['args']['opcode']}",
            "cat": "span",
            "ph": phase,
            "id": self.id,
            "ts": time,
            "pid": step["pid"],
            "tid": step["tid"],
            "args": {"request": self.id, "wr_id": step["args"]["wr_id"]},
        }


@dataclass
class Qp:
    # Held back, since the request that it announces comes later.
    doorbell: Event | None = None
    outstanding: deque[Request] = field(default_factory=deque)
    # The QP, and the request, whose packet came last.
    requester: "Qp | None" = None
    serving: Request | None = None


class Linker:
    """Takes the steps in the order of time, and yields events."""

    def __init__(self) -> None:
        self._qps: dict[tuple[int, int], Qp] = defaultdict(Qp)
        self._ids = itertools.count(1)
        self._on_wire: dict[tuple[int, int, int, str], tuple[Qp, Request]] = {}

    def take(self, step: Event) -> Iterator[Event]:
        qp = self._qps[step["pid"], step["tid"]]
        if step["cat"] == "doorbell":
            if qp.doorbell:
                yield _shown(qp.doorbell, None)
            qp.doorbell = step
        elif step["cat"] == "request":
            yield from self._request(qp, step)
        elif step["cat"] == "completion":
            yield from self._completion(qp, step)
        else:
            follow = self._sent if step["cat"] == "sent" else self._received
            yield _shown(step, follow(qp, step))

    def finish(self) -> Iterator[Event]:
        for (pid, tid), qp in self._qps.items():
            if qp.doorbell:
                yield _shown(qp.doorbell, None)
            yield _name("thread_name", f"QP {tid}", pid=pid, tid=tid)

    def _request(self, qp: Qp, step: Event) -> Iterator[Event]:
        request = Request(next(self._ids), step)
        # A QP that is reset forgets its requests, and counts from 0 again.
        if qp.outstanding and step["args"]["index"] == 0:
            qp.outstanding.clear()
        qp.outstanding.append(request)
        yield request.span("b", (qp.doorbell or step)["ts"])
        if qp.doorbell:
            yield _shown(qp.doorbell, request)
            qp.doorbell = None
        yield _shown(step, request)

    def _completion(self, qp: Qp, step: Event) -> Iterator[Event]:
        args = step["args"]
        request = None
        if args["opcode"].startswith("RECV"):
            request, qp.serving = qp.serving, None
        elif (
            qp.outstanding and qp.outstanding[0].step["args"]["index"] == args["index"]
        ):
            request = qp.outstanding.popleft()
            yield request.span("e", step["ts"])
        yield _shown(step, request)

    def _sent(self, qp: Qp, step: Event) -> Request | None:
        args = step["args"]
        if not any(word in args["opcode"] for word in ANSWERS):
            request = _find(reversed(qp.outstanding), args)
        else:
            request = _find(qp.requester.outstanding if qp.requester else (), args)
        if request:
            key = step["tid"], args["peer_qp"], args["psn"], args["opcode"]
            self._on_wire[key] = qp, request
        return request

    def _received(self, qp: Qp, step: Event) -> Request | None:
        args = step["args"]
        key = args["peer_qp"], step["tid"], args["psn"], args["opcode"]
        sender, request = self._on_wire.pop(key, (qp.requester, None))
        if any(word in args["opcode"] for word in ANSWERS):
            return request or _find(qp.outstanding, args)
        qp.requester, qp.serving = sender, request
        return request


def _find(requests: Iterable[Request], packet: Event) -> Request | None:
    if packet["opcode"] == "CNP":
        return None
    return next((r for r in requests if r.covers(packet["psn"])), None)


def _shown(step: Event, request: Request | None) -> Event:
    event = {**step, "args": {name: step["args"][name] for name in FIELDS[step["cat"]]}}
    if request:
        event["args"]["request"] = request.id
        event.update(bind_id=request.id, flow_in=request.begun, flow_out=True)
        request.begun = True
    return event


def _name(kind: str, name: str, **ids: int) -> Event:
    return {"name": kind, "ph": "M", **ids, "args": {"name": name}}


def _read(pid: int, file: BinaryIO) -> Iterator[Event]:
    file.seek(0)
    for line in file:
        # QEMU may have been killed within the last line.
        if line.endswith(b"},\n"):
            yield {**json.loads(line[:-2]), "pid": pid}


def _events(parts: Mapping[str, BinaryIO]) -> Iterator[Event]:
    linker = Linker()
    for pid, node in enumerate(parts, 1):
        yield _name("process_name", node, pid=pid)
    steps = itertools.starmap(_read, enumerate(parts.values(), 1))
    for step in heapq.merge(*steps, key=lambda step: step["ts"]):
        yield from linker.take(step)
    yield from linker.finish()


def merge(parts: Mapping[str, BinaryIO], out: BinaryIO) -> None:
    """`parts` are the nodes' files, by the nodes' names."""
    out.write(b"[")
    for index, event in enumerate(_events(parts)):
        out.write(b"%s\n%s" % (b"," if index else b"", json.dumps(event).encode()))
    out.write(b"\n]\n")
