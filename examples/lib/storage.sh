# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Checks for any remote disk or file system. They run on the client.

# shellcheck source=lab.sh
. "$(dirname "${BASH_SOURCE[0]}")/lab.sh"

# Make /dev/ram0, the disk that a server exports.
make_disk() {
    modprobe brd rd_nr=1 rd_size=$((128 * KIB))
}

drop_caches() {
    sync
    echo 3 >/proc/sys/vm/drop_caches
}

# fio_verify FILE OPTION...: write in random order, then read back and verify.
fio_verify() {
    fio --name=verify --filename="$1" --ioengine=libaio --direct=1 --thread \
        --rw=randwrite --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
        --output=/tmp/fio.log "${@:2}" || fail "$(</tmp/fio.log)"
}

# check_queues FILE DEPTH
check_queues() {
    over_rdma "fio, 4 KiB at depth $2" $((8 * MIB)) \
        fio_verify "$1" --iodepth="$2" --size=4m --bs=4k
    over_rdma "fio, 512 bytes to 1 MiB at depth $2" $((60 * MIB)) \
        fio_verify "$1" --iodepth="$2" --size=32m --bsrange=512-1m
}

# check_disk DISK: on both nodes. The server too compares what was written, so
# that a fault in writing cannot hide behind the same fault in reading.
check_disk() {
    sample $((8 * MIB)) >/tmp/sample
    if ! is_server; then
        over_rdma "a disk image" $((8 * MIB)) \
            dd if=/tmp/sample of="$1" bs=1M oflag=direct conv=fsync status=none
    fi
    qroce-barrier
    cmp -n $((8 * MIB)) /tmp/sample "$1"
    qroce-barrier
}

# run_programs FOLDER: after caches are dropped, the device reads a program
# into pages that held another. An emulated CPU must not run the old one.
run_programs() {
    local programs=(md5sum sha256sum sort tac base64 gzip) program
    sample $((16 * KIB)) >/tmp/input
    for program in "${programs[@]}"; do
        cp "/usr/bin/$program" "$1"
        "$program" </tmp/input >"/tmp/$program.out"
    done
    for program in "${programs[@]}" "${programs[@]}"; do
        drop_caches
        "$1/$program" </tmp/input | cmp - "/tmp/$program.out"
    done
}

# Print the numbers of the QPs that are connected.
connections() {
    rdma resource show qp | sed -n 's/.* lqpn \([0-9]*\) .*type RC state RTS.*/\1/p'
}

has_moved() {
    (($(rdma_bytes) >= $1))
}

# survive TITLE FILE NODE COMMAND...: on both nodes. Run COMMAND on node number
# NODE while the client writes FILE. The client must connect again, and read
# back all that it wrote.
survive() {
    local title=$1 file=$2 node=$3 before mark fio
    shift 3
    if ! is_server; then
        before=$(connections)
        mark=$(($(rdma_bytes) + MIB))
        # The rate makes the job last; the title tells its data from older data.
        over_rdma "$title" $((32 * MIB)) fio_verify "$file" --size=16m --bs=64k \
            --iodepth=32 --rate=,2m --verify=pattern --verify_pattern="\"$title\"%o" &
        fio=$!
        retry has_moved "$mark"
    fi
    qroce-barrier
    [ "$QROCE_NODE" != "$node" ] || "$@"
    if ! is_server; then
        wait "$fio"
        [ "$(connections)" != "$before" ] || fail "$title: no new connection"
    fi
    qroce-barrier
}

is_disconnected() {
    [ -z "$(connections)" ]
}

# Keep the link down until the connection is lost.
cut_link() {
    ip link set eth0 down
    retry is_disconnected
    ip link set eth0 up
}
