# SPDX-License-Identifier: GPL-2.0-or-later
"""Check MPI's point-to-point, collective and one-sided operations."""

import os
import subprocess
from array import array
from random import Random

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, ranks = world.rank, range(world.size)
left, right = (rank - 1) % world.size, (rank + 1) % world.size

# Inline, copied, and large enough for a rendezvous.
SIZES = (1, 4001, (1 << 18) + 3)
DRAWS = 20


def data(size: int, source: int, destination: int = 0) -> bytes:
    return Random(f"{size} {source} {destination}").randbytes(size)


def ring(size: int) -> None:
    got = bytearray(size)
    world.Sendrecv(data(size, rank), right, recvbuf=got, source=left)
    assert got == data(size, left)


def broadcast(size: int) -> None:
    got = bytearray(data(size, rank))
    world.Bcast(got, root=ranks[-1])
    assert got == data(size, ranks[-1])


def allgather(size: int) -> None:
    got = bytearray(size * world.size)
    world.Allgather(data(size, rank), got)
    assert got == b"".join(data(size, source) for source in ranks)


def alltoall(size: int) -> None:
    got = bytearray(size * world.size)
    world.Alltoall(b"".join(data(size, rank, peer) for peer in ranks), got)
    assert got == b"".join(data(size, peer, rank) for peer in ranks)


def allreduce(size: int) -> None:
    count = size // 8 + 1
    sums = array("q", range(rank, rank + count))
    world.Allreduce(MPI.IN_PLACE, sums)
    assert sums == array(
        "q", range(sum(ranks), sum(ranks) + count * world.size, world.size)
    )


def put_and_get(size: int) -> None:
    sent, memory, got = data(size, rank), bytearray(size), bytearray(size)
    window = MPI.Win.Create(memory, comm=world)
    window.Fence()
    window.Put(sent, right)
    window.Fence()
    window.Get(got, left)
    window.Fence()
    window.Free()
    assert memory == data(size, left)
    assert got == data(size, (left - 1) % world.size)


def atomics() -> None:
    """All ranks draw tickets from one counter, then race for one flag."""
    zero, one, old = array("q", [0]), array("q", [1]), array("q", [0])
    window = MPI.Win.Create(array("q", [0, 0]), disp_unit=8, comm=world)
    window.Lock_all()
    tickets = []
    for _ in range(DRAWS):
        window.Fetch_and_op(one, old, 0, 0, MPI.SUM)
        window.Flush(0)
        tickets += old
    window.Compare_and_swap(one, zero, old, 0, 1)
    window.Unlock_all()
    window.Free()
    assert sorted(world.allreduce(tickets)) == list(range(DRAWS * world.size))
    assert world.allreduce(int(old == zero)) == 1


def rdma_bytes() -> int:
    ask = ["bash", "-c", ". ./lab.sh; rdma_bytes"]
    return int(subprocess.check_output(ask, cwd=os.path.dirname(__file__)))


def passed(name: str, least: int) -> None:
    """MPI chooses a transport for each kind of operation, so each is counted."""
    if rank == 0:
        counts.append(rdma_bytes())
        moved = counts[-1] - counts[-2]
        assert moved >= least, f"{name}: RDMA carried {moved} bytes, not {least}"
    world.Barrier()
    if rank == 0:
        print("ok:", name, flush=True)


counts = [rdma_bytes()] if rank == 0 else []
hosts = set(world.allgather(MPI.Get_processor_name()))
assert len(hosts) == int(os.environ["QROCE_NODES"])
for check in (ring, broadcast, allgather, alltoall, allreduce, put_and_get):
    for size in SIZES:
        check(size)
    passed(check.__name__, max(SIZES))
atomics()
passed("atomics", 8 * DRAWS)
