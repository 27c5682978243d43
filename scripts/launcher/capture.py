# SPDX-License-Identifier: GPL-2.0-or-later
"""Merge the frames that each node recorded into one pcapng, each frame once."""

import hashlib
import heapq
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO

BLOCK = struct.Struct("<II")
PACKET = struct.Struct("<IIIII")
OPTION = struct.Struct("<HH")
SECTION_BLOCK, INTERFACE_BLOCK, PACKET_BLOCK = 0x0A0D0D0A, 1, 6
COMMENT, INTERFACE_NAME, PACKET_FLAGS, TIME_RESOLUTION = 1, 2, 2, 9
INBOUND, OUTBOUND = 1, 2
BYTE_ORDER_MAGIC = 0x1A2B3C4D
ETHERNET = 1

# The older pcap format, which QEMU's filter-dump writes.
PCAP_MAGIC = 0xA1B2C3D4
PCAP_HEADER_BYTES = 24
PCAP_PACKET = struct.Struct("<IIII")


@dataclass(slots=True)
class Frame:
    """Its bytes stay in the node's file."""

    node: str
    time_ns: int
    offset: int
    kept: int
    length: int
    direction: int = 0
    digest: bytes = b""
    comments: tuple[str, ...] = ()
    folded: bool = False


def merge(parts: Mapping[str, BinaryIO], out: BinaryIO) -> None:
    """`parts` are the nodes' files, by the nodes' names."""
    frames = _pair([list(_read(node, file)) for node, file in parts.items()])
    interfaces = {node: number for number, node in enumerate(parts)}
    out.write(_block(SECTION_BLOCK, struct.pack("<IHHq", BYTE_ORDER_MAGIC, 1, 0, -1)))
    for node in parts:
        named = (INTERFACE_NAME, node.encode()), (TIME_RESOLUTION, bytes([9]))
        out.write(_block(INTERFACE_BLOCK, struct.pack("<HHI", ETHERNET, 0, 0), *named))
    for frame in sorted(frames, key=lambda frame: frame.time_ns):
        file = parts[frame.node]
        file.seek(frame.offset)
        time = divmod(frame.time_ns, 1 << 32)
        header = PACKET.pack(interfaces[frame.node], *time, frame.kept, frame.length)
        options = [(PACKET_FLAGS, struct.pack("<I", frame.direction))]
        options += [(COMMENT, comment.encode()) for comment in frame.comments]
        out.write(_block(PACKET_BLOCK, header + file.read(frame.kept), *options))


def _pair(recorded: list[list[Frame]]) -> Iterator[Frame]:
    """Fold each arrival into its departure, if that was recorded too."""
    frames = list(heapq.merge(*recorded, key=lambda frame: frame.time_ns))
    # Stacks with the oldest on top, since a deque weighs more than its frame.
    arrivals: dict[bytes, dict[str, list[Frame]]] = defaultdict(dict)
    for frame in reversed(frames):
        if frame.direction != OUTBOUND:
            arrivals[frame.digest].setdefault(frame.node, []).append(frame)
    for frame in frames:
        if frame.direction == OUTBOUND and not _never_left(frame):
            for stack in filter(None, arrivals.get(frame.digest, {}).values()):
                arrival = stack.pop()
                arrival.folded = True
                frame.comments += arrival.comments
                # A sender can be held up between sending and recording.
                frame.time_ns = min(frame.time_ns, arrival.time_ns)
    return (frame for frame in frames if not frame.folded)


def _never_left(frame: Frame) -> bool:
    return any(text.startswith(f"{frame.node}: dropped") for text in frame.comments)


def _read(node: str, file: BinaryIO) -> Iterator[Frame]:
    """QEMU may have been killed within the last frame, which is then left out."""
    file.seek(0)
    if int.from_bytes(file.read(4), "little") == PCAP_MAGIC:
        return _read_pcap(node, file)
    return _read_pcapng(node, file)


def _read_pcapng(node: str, file: BinaryIO) -> Iterator[Frame]:
    file.seek(0)
    while len(header := file.read(BLOCK.size)) == BLOCK.size:
        kind, size = BLOCK.unpack(header)
        start = file.tell() + PACKET.size
        body = file.read(size - BLOCK.size)
        if kind != PACKET_BLOCK or len(body) < size - BLOCK.size:
            continue
        _, high, low, kept, length = PACKET.unpack_from(body)
        frame = Frame(node, high << 32 | low, start, kept, length)
        end = PACKET.size + kept
        frame.digest = hashlib.sha1(body[PACKET.size : end]).digest()
        for code, value in _options(body, end):
            if code == PACKET_FLAGS:
                frame.direction = value[0]
            elif code == COMMENT:
                frame.comments += (f"{node}: {value.decode()}",)
        yield frame


def _options(body: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    code = None
    while code != 0:
        at += -at % 4 + OPTION.size
        code, size = OPTION.unpack_from(body, at - OPTION.size)
        yield code, body[at : at + size]
        at += size


def _read_pcap(node: str, file: BinaryIO) -> Iterator[Frame]:
    file.seek(PCAP_HEADER_BYTES)
    while len(header := file.read(PCAP_PACKET.size)) == PCAP_PACKET.size:
        seconds, microseconds, kept, length = PCAP_PACKET.unpack(header)
        time = seconds * 10**9 + microseconds * 1000
        frame = Frame(node, time, file.tell(), kept, length)
        if len(file.read(kept)) == kept:
            yield frame


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _block(kind: int, body: bytes, *options: tuple[int, bytes]) -> bytes:
    body = _padded(body)
    for code, value in (*options, (0, b"")):
        body += OPTION.pack(code, len(value)) + _padded(value)
    size = BLOCK.size + len(body) + 4
    return BLOCK.pack(kind, size) + body + struct.pack("<I", size)
