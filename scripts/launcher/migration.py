# SPDX-License-Identifier: GPL-2.0-or-later
"""Move a running node to a new QEMU, and what saving a lab shares with that.

The lab is not served meanwhile, so nothing is sent to a guest that would miss it.
"""

import selectors
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import control, device
from .errors import LauncherError
from .lab import Lab
from .node import Node

INCOMING = ("-incoming", "defer", "-S")
POLL_SECONDS = 0.005
INPUT_SECONDS = 60
# A guest that changes memory faster than it is copied is stopped after these.
MOST_PASSES = 10
UNLIMITED_BANDWIDTH = 1 << 40
FINAL = ("completed", "failed", "cancelled")

Address = dict[str, object]


def migrate(lab: Lab, node: Node, arguments: Sequence[str] = ()) -> float:
    """Return for how many seconds it stood still. After a failure it runs on.

    `arguments` are added to the new QEMU's command line.
    """
    prepare(lab, [node])
    has_qroce = node in lab.qroce_nodes
    for name in ("capture", "trace") if has_qroce else ():
        if device.get(node, name):
            raise LauncherError(f"{node.name} cannot move during --{name}")
    if any(each["label"] == "stub" for each in node.qmp("query-chardev")):
        raise LauncherError(f"{node.name} cannot move during --gdb")
    twin = Node(node.index, len(lab.nodes), selectors.PollSelector())
    try:
        twin.boot(lambda fds: [*node.command(fds), *INCOMING, *arguments], node.network)
        info = _transfer(node, twin)
        arrived = time.monotonic()
        for name in ("fault", "fault-progress") if has_qroce else ():
            device.put(twin, name, device.get(node, name))
    except BaseException as error:
        twin.stop()
        carry_on(node)
        if isinstance(error, LauncherError) and node.alive:
            raise LauncherError(f"{node.name} stays where it was; {error}") from None
        raise
    node.take_over(twin)
    return float(info["downtime"]) / 1000 + time.monotonic() - arrived


def _transfer(node: Node, twin: Node) -> Any:
    def hurry(info: Any) -> None:
        if info.get("ram", {}).get("dirty-sync-count", 0) > MOST_PASSES:
            node.qmp("stop")

    with (
        tempfile.TemporaryDirectory(prefix="qroce-") as folder,
        control.short_name(Path(folder)) as short,
    ):
        address: Address = {"transport": "socket", "type": "unix", "path": f"{short}/s"}
        receive(twin, address)
        send(node, address)
        try:
            info = finish(node, hurry)
        except LauncherError:
            # If the new QEMU has refused the state, its reason is the better one.
            twin.qmp("query-status")
            raise
    finish(twin)
    return info


def prepare(lab: Lab, nodes: Sequence[Node]) -> None:
    """Check that the nodes can migrate, and let them take what they were sent."""
    if lab.spec.sharing == "live":
        raise LauncherError(
            "QEMU cannot save or move a guest that has the host's folder mounted; "
            "start the lab with --share copy or --share none"
        )
    for node in nodes:
        if not node.qmp("query-status")["running"]:
            raise LauncherError(f"{node.name} is stopped; let it continue first")
        deadline = time.monotonic() + INPUT_SECONDS
        while node.has_unread_input():
            if time.monotonic() > deadline:
                raise LauncherError(f"{node.name} does not take its input")
            time.sleep(POLL_SECONDS)


def _channels(address: Address) -> list[object]:
    return [{"channel-type": "main", "addr": address}]


def send(node: Node, address: Address) -> None:
    node.qmp("migrate-set-parameters", **{"max-bandwidth": UNLIMITED_BANDWIDTH})
    node.qmp("migrate", channels=_channels(address))


def receive(node: Node, address: Address) -> None:
    node.qmp("migrate-incoming", channels=_channels(address))


def finish(node: Node, watch: Callable[[Any], None] | None = None) -> Any:
    """Wait for the node's side of a migration, and return QEMU's account of it."""
    while (info := node.qmp("query-migrate")).get("status") not in FINAL:
        if watch:
            watch(info)
        time.sleep(POLL_SECONDS)
    if info["status"] != "completed":
        raise LauncherError(f"{node.name}: {info.get('error-desc', info['status'])}")
    # The status changes a moment before the run state does.
    while node.qmp("query-status")["status"] in ("finish-migrate", "inmigrate"):
        time.sleep(POLL_SECONDS)
    return info


def carry_on(node: Node) -> None:
    """Have a node run again, whatever has become of its migration."""
    if node.alive:
        node.qmp("migrate_cancel")
        if node.qmp("query-migrate").get("status"):
            with suppress(LauncherError):
                finish(node)
        while node.qmp("query-status")["status"] == "finish-migrate":
            time.sleep(POLL_SECONDS)
        node.qmp("cont")
