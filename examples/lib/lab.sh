# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# What every example shares. An example runs twice: on the host as far as its
# call of `lab`, and then from the top on every node.
set -euo pipefail

# shellcheck disable=SC2034
KIB=1024 MIB=$((1024 * 1024)) SERVER_IP=192.0.2.1
LIB=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# Each set of packages costs an image, so the examples share one.
PACKAGES=(
    nfs-kernel-server nvme-cli open-iscsi e2fsprogs fio
    openmpi-bin python3-mpi4py ucx-utils libfabric-bin qperf
)

# lab OPTION...: start two nodes with these options of `qroce run`.
lab() {
    [ -z "${QROCE_NODE-}" ] || return 0
    local qroce=$LIB/../../scripts/qroce folder=. example
    [ -x "$qroce" ] || qroce=qroce
    example=$(realpath --relative-base=. "$0")
    if [[ $example = /* ]]; then
        folder=${example%/*} example=${example##*/}
        echo "The nodes work in $folder, since they see only one folder." >&2
    fi
    exec "$qroce" run --nodes 2 --folder="$folder" "${PACKAGES[@]/#/--package=}" \
        "$@" -- bash "./$example"
}

fail() {
    echo "$*" >&2
    exit 1
}

is_server() {
    [ "$QROCE_NODE" = 0 ]
}

# retry COMMAND...: wait until COMMAND succeeds.
retry() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.1
    done
}

# sample BYTES: print data that all nodes know, and that never repeats.
sample() {
    head -c "$1" <(seq inf)
}

# Print how many bytes of RDMA this node's device has sent and received.
rdma_bytes() {
    local counters=/sys/class/infiniband/$QROCE_DEVICE/ports/1/hw_counters
    # The kernel caches counters for 10 ms.
    sleep 0.02
    if [ "$QROCE_DEVICE" = rxe0 ]; then
        # rxe counts only packets, so this is an upper bound.
        echo $((($(<"$counters/sent_pkts") + $(<"$counters/rcvd_pkts")) * 4096))
    else
        echo $(($(<"$counters/tx_rdma_bytes") + $(<"$counters/rx_rdma_bytes")))
    fi
}

# over_rdma TITLE BYTES COMMAND...: run COMMAND, which must move at least BYTES
# over RDMA. Software that falls back to TCP fails here.
over_rdma() {
    local title=$1 least=$2 before status moved
    shift 2
    before=$(rdma_bytes)
    "$@"
    status=$?
    # After `if` or before `||`, a failure does not end the script.
    ((status == 0)) || return "$status"
    moved=$(($(rdma_bytes) - before))
    ((moved >= least)) || fail "$title: RDMA carried $moved bytes, not $least"
    echo "ok: $title ($((moved / KIB)) KiB over RDMA)"
}

# pair TITLE BYTES PORT COMMAND... -- ARGUMENT...: run COMMAND as a server on
# node0 and, once that listens on PORT, with the further arguments as a client.
pair() {
    local title=$1 least=$2 port=$3 command=()
    shift 3
    until [ "$1" = -- ]; do
        command+=("$1")
        shift
    done
    shift
    if is_server; then
        "${command[@]}"
    else
        qroce-wait node0 "$port"
        over_rdma "$title" "$least" "${command[@]}" "$@"
    fi
    qroce-barrier
}
