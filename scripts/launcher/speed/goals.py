# SPDX-License-Identifier: GPL-2.0-or-later
"""What is measured, what it is compared with, and the ratio that is aimed at."""

from dataclasses import dataclass, replace

from . import perftest
from .probe import (
    BANDWIDTH,
    DURATION,
    FREQUENCY,
    LATENCY,
    MEAN_LATENCY,
    RATE,
    TAIL_LATENCY,
    Metric,
    Probe,
    client_server,
)
from .setting import Setting

MIB = 1 << 20
RXE = "rxe"
# Two host processes that copy and sum as devices do.
HOST = "host"
# With this check, UCX discards every datagram that rxe receives, and cannot connect.
NO_DGID_CHECK = "UCX_UD_VERBS_ETH_DGID_CHECK=n"


@dataclass(frozen=True)
class Goal:
    probe: Probe
    ratio: float | None = None
    # A probe here runs on qroce too, and stands in for what rxe lacks.
    against: str | Probe = RXE
    # Where the plot has a point for it.
    size: int | None = None


def _stock(
    title: str, metric: Metric, ratio: float | None, like: str | None = None
) -> Goal:
    against = perftest.probe(like, metric) if like else RXE
    return Goal(perftest.probe(title, metric), ratio, against)


def _sized(program: str, metric: Metric, size: int, ratio: float | None) -> Goal:
    # rxe finishes only a few long messages in a second.
    slow = " -t 4 -Q 1 -D 4" if size >= MIB and metric == BANDWIDTH else ""
    goal = _stock(f"{program} -s {size}{slow}", metric, ratio)
    return replace(goal, size=size)


def _own(title: str, metric: Metric, case: str) -> Probe:
    command = f"./verbs-speed --verbose -p /any/{case}"
    return Probe(title, metric, (command, command), r"result: (\S+)", reporter=0)


def _fio(protocol: str, file: str, direction: str, size: str, depth: int) -> Probe:
    command = (
        f"fio --name=speed --filename={file} --size=32m --ioengine=libaio --thread "
        f"--direct=1 --rw=rand{direction} --bs={size} --iodepth={depth} "
        "--time_based --ramp_time=500ms --runtime=1500ms --gtod_reduce=1 --minimal"
    )
    # The field with the KiB/s.
    before = {"read": 6, "write": 47}[direction]
    return Probe(
        f"{protocol}, fio {direction} {size}",
        BANDWIDTH,
        ("", command),
        rf"^(?:[^;\n]*;){{{before}}}(\d+);",
        scale=1 / 1024,
    )


def _ucx(size: int) -> Probe:
    command = f"{NO_DGID_CHECK} UCX_TLS=rc ucx_perftest -P 0 -f -v"
    count = 2000 if size < MIB else 50
    options = f"node0 -t tag_lat -s {size} -n {count} -w {count // 5}"
    return Probe(
        f"ucx_perftest tag_lat -s {size}",
        LATENCY,
        client_server(command, f"{command} {options}", 13337),
        r"^ *\d+,([\d.]+),",
    )


def _mpi(size: int) -> Probe:
    count = 2000 if size < MIB else 50
    command = (
        f"mpirun -x {NO_DGID_CHECK} -x UCX_TLS=rc,self "
        "python3 -m mpi4py.bench pingpong -a none --no-header "
        f"-m {size} -n {size} -l {count} -s {count // 5} "
        f"--loop-large {count} --skip-large {count // 5}"
    )
    return Probe(
        f"Open MPI ping-pong, {size} bytes",
        MEAN_LATENCY,
        (command, ""),
        r"\| *(\S+) ",
        reporter=0,
        scale=1e6,
    )


FABRIC = Setting("Verbs on the fabric")
LARGE_WRITE = "ib_write_bw -s 65536"
HEADLINES = (
    replace(_stock("ib_send_lat -s 8", LATENCY, 100), size=8),
    replace(_stock(LARGE_WRITE, BANDWIDTH, 150), size=65536),
    _stock("ib_write_bw -s 8", RATE, 100),
)
BASICS = (
    *HEADLINES,
    _stock("ib_write_lat -s 8", LATENCY, 15),
    _stock("ib_read_lat -s 8", LATENCY, 15),
    _stock("ib_atomic_lat", LATENCY, 15),
    _stock("ib_read_bw -s 65536", BANDWIDTH, 150),
    _stock("ib_send_bw -s 65536", BANDWIDTH, 30),
)
VERBS = (
    *BASICS,
    Goal(perftest.probe(LARGE_WRITE, BANDWIDTH), 0.5, HOST),
    _stock("ib_send_lat -s 8", TAIL_LATENCY, 100),
    _stock("ib_send_lat -s 8 -e", LATENCY, 4),
    *(_sized("ib_send_lat", LATENCY, size, None) for size in (1000, 8192, 65536)),
    *(_sized("ib_write_bw", BANDWIDTH, size, 30) for size in (100, 1000, 4097)),
    *(_sized("ib_write_bw", BANDWIDTH, size, 150) for size in (MIB, 8 * MIB)),
    _stock("ib_write_bw -s 1", RATE, 30),
    _stock("ib_send_bw -s 1", RATE, 30),
    _stock("ib_read_bw -s 1", RATE, 30),
    _stock("ib_atomic_bw", RATE, 30),
    _stock("ib_atomic_bw -A CMP_AND_SWAP", RATE, 30),
    _stock("ib_read_bw -s 4097", BANDWIDTH, 30),
    _stock("ib_send_bw -s 1000", BANDWIDTH, 30),
    _stock(f"{LARGE_WRITE} -m 1024", BANDWIDTH, 30),
    _stock(f"{LARGE_WRITE} -b -t 16 -Q 1 -D 4", BANDWIDTH, 30),
    _stock("ib_write_bw -s 4096 -q 32 -t 8", BANDWIDTH, 30),
    # With the usual time-out, rxe's own backlog can outlast its retries.
    _stock("ib_write_bw -s 4096 -q 1024 -t 2 -Q 1 -n 20 -N -u 18", BANDWIDTH, 30),
    _stock("ib_send_bw -s 4096 --use-srq", BANDWIDTH, 30),
    _stock("ib_send_bw -s 65536 -c UC", BANDWIDTH, 30),
    _stock("ib_send_bw -s 4096 -c UD", BANDWIDTH, 30),
    _stock("ib_send_bw -s 1 -c UD", RATE, 30),
    _stock(f"{LARGE_WRITE} -c XRC", BANDWIDTH, 0.5, like=LARGE_WRITE),
    _stock(f"{LARGE_WRITE} --odp", BANDWIDTH, 0.5, like=LARGE_WRITE),
)
CONNECTIONS = "cmtime -c 100 -p 7471"
SETTING_UP = (
    Goal(_own("WRITE of 16 scattered pages", BANDWIDTH, "scattered"), 30),
    Goal(_own("Register 1 GiB", DURATION, "register"), 1),
    Goal(_own("Create a QP", FREQUENCY, "create-qps"), 1),
    Goal(
        Probe(
            "cmtime, for each of 100 connections",
            DURATION,
            client_server(CONNECTIONS, f"{CONNECTIONS} -s node0", 7471),
            r"^full connect\s*:?\s*(\d+)",
            scale=1e-3,
        ),
        1,
    ),
    Goal(_own("Small WRITE beside a bulk flow", TAIL_LATENCY, "beside-bulk")),
)
BACK_END = (
    _stock("ib_send_lat -s 8", LATENCY, 10),
    _stock(LARGE_WRITE, BANDWIDTH, 10),
)
STORAGE = Setting(
    "Storage",
    examples=True,
    preparation=(
        ". lib/nfs.sh; . lib/nvme.sh; nfs_serve; nvme_serve",
        ". lib/nfs.sh; . lib/nvme.sh; nfs_mount 4.2; nvme_connect; "
        "for file in /media/file $NVME_DISK; do "
        "dd if=/dev/zero of=$file bs=1M count=32 oflag=direct; done",
    ),
)
HPC = Setting("UCX and MPI", examples=True)
TCP = Probe(
    "qperf tcp_bw (virtio-net for rxe)",
    BANDWIDTH,
    client_server("qperf", "qperf -t 2 -uu node0 tcp_bw quit", 19765),
    r"bw\s*=\s*(\d+) bytes",
    scale=1 / MIB,
)

ALL: dict[Setting, tuple[Goal, ...]] = {
    FABRIC: VERBS,
    Setting("Set-up and sharing", memory_mib=1536, own_program=True): SETTING_UP,
    **{
        Setting(f"Over netdev={link}", link): BACK_END
        for link in ("dgram", "stream", "tap")
    },
    Setting("Under 1% loss", loss=0.01): (
        _stock(f"{LARGE_WRITE} -Q 1", BANDWIDTH, 30),
    ),
    Setting("Beside a paused peer", paused_peer=True): (
        _stock("ib_send_lat -s 8", LATENCY, 100),
        _stock(LARGE_WRITE, BANDWIDTH, 30),
    ),
    STORAGE: tuple(
        Goal(_fio(protocol, file, direction, size, depth), ratio)
        for protocol, file in (("NFS", "/media/file"), ("NVMe-oF", "/dev/nvme0n1"))
        for size, depth, ratio in (("4k", 32, 3), ("1m", 4, 10))
        for direction in ("read", "write")
    ),
    HPC: tuple(
        Goal(program(size), ratio)
        for program in (_ucx, _mpi)
        for size, ratio in ((4096, 3), (MIB, 10))
    ),
    replace(HPC, title="Ethernet over netdev=dgram", link="dgram"): (Goal(TCP, 1),),
}
