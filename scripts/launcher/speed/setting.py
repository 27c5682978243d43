# SPDX-License-Identifier: GPL-2.0-or-later
"""The pairs of nodes on which benchmarks run."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import faults, lab, programs, sources
from ..spec import DEFAULT_MEMORY_MIB, LabSpec
from . import probe

EXAMPLES_LIB = sources.CHECKOUT / "examples/lib"


@dataclass(frozen=True)
class Setting:
    title: str
    # rxe has dgram in place of the fabric.
    link: str = "fabric"
    # Whether the nodes need the packages and the lib/ of the examples.
    examples: bool = False
    memory_mib: int = DEFAULT_MEMORY_MIB
    # The share of frames that each node loses as it sends.
    loss: float = 0
    # Whether the nodes need verbs-speed in their folder.
    own_program: bool = False
    # Whether qroce has a third node, which is stopped amid a transfer from node1.
    paused_peer: bool = False
    preparation: tuple[str, str] = ("", "")

    @contextmanager
    def start(self, rdma: str) -> Iterator[lab.Lab]:
        is_rxe = rdma == "rxe"
        has_third = self.paused_peer and not is_rxe
        with tempfile.TemporaryDirectory(prefix="qroce-") as folder:
            self._fill(Path(folder))
            spec = LabSpec(
                rdma=(rdma,) * (3 if has_third else 2),
                link="dgram" if is_rxe and self.link == "fabric" else self.link,
                packages=_packages_of_examples() if self.examples else (),
                memory_mib=self.memory_mib,
                share=Path(folder),
            )
            with lab.start(spec) as pair:
                if self.loss and is_rxe:
                    probe.run(pair, (_lose_roce(self.loss),) * 2)
                elif self.loss:
                    faults.inject(pair.nodes, f"drop={self.loss}")
                if has_third:
                    _pause_third(pair)
                probe.run(pair, self.preparation)
                yield pair

    def _fill(self, folder: Path) -> None:
        if self.examples:
            shutil.copytree(EXAMPLES_LIB, folder / "lib")
        if self.own_program:
            with programs.built("guest") as build:
                shutil.copy(build / "tests/speed/verbs-speed", folder)


def _packages_of_examples() -> tuple[str, ...]:
    ask = ["bash", "-c", '. ./lab.sh; echo "${PACKAGES[@]}"']
    return tuple(subprocess.check_output(ask, cwd=EXAMPLES_LIB, text=True).split())


def _pause_third(nodes: lab.Lab) -> None:
    # With events, the sender takes no CPU while it waits.
    sends = "ib_send_bw -x $QROCE_GID_IPV4 -p 18600 -e -n 1000000"
    received = "/sys/class/infiniband/$QROCE_DEVICE/ports/1/hw_counters/rx_rdma_packets"
    _, sender, third = nodes.nodes
    flow = probe.client_server(sends, f"{sends} node2", 18600, "node2")
    nodes.join([n.start(["bash", "-ec", s]) for n, s in zip((third, sender), flow)])
    under_way = f"until (($(<{received}) > 1000)); do sleep 0.1; done"
    nodes.run(under_way, timeout=probe.TIMEOUT_SECONDS, on=[third])
    third.qmp("stop")


def _lose_roce(loss: float) -> str:
    """Like the device's own fault, this spares the benchmark's TCP connection."""
    return f"""
        tc qdisc add dev eth0 root handle 1: prio
        tc qdisc add dev eth0 parent 1:3 netem limit 10000 loss {loss:%}
        tc filter add dev eth0 parent 1: protocol ip \
            u32 match ip dport 4791 0xffff flowid 1:3
    """
