# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# An NVMe over Fabrics target on node0, and its host.

# shellcheck source=storage.sh
. "$(dirname "${BASH_SOURCE[0]}")/storage.sh"

NVME_NAME=nqn.2025-01.org.example:disk
NVME_PORT=4420
NVME_DISK=/dev/nvme0n1
NVMET=/sys/kernel/config/nvmet

nvme_serve() (
    make_disk
    modprobe nvmet-rdma
    cd $NVMET
    mkdir -p subsystems/$NVME_NAME/namespaces/1 ports/1
    echo 1 >subsystems/$NVME_NAME/attr_allow_any_host
    echo /dev/ram0 >subsystems/$NVME_NAME/namespaces/1/device_path
    echo 1 >subsystems/$NVME_NAME/namespaces/1/enable
    echo rdma >ports/1/addr_trtype
    echo ipv4 >ports/1/addr_adrfam
    echo "$SERVER_IP" >ports/1/addr_traddr
    echo $NVME_PORT >ports/1/addr_trsvcid
    nvme_start
)

nvme_start() {
    ln -s $NVMET/subsystems/$NVME_NAME $NVMET/ports/1/subsystems/
}

nvme_stop() {
    rm $NVMET/ports/1/subsystems/$NVME_NAME
}

# nvme_client discover|connect OPTION...
nvme_client() {
    modprobe nvme-rdma
    qroce-wait node0 $NVME_PORT
    nvme "$@" --transport=rdma --traddr="$SERVER_IP" --trsvcid=$NVME_PORT
}

# nvme_connect OPTION...: make the target's disk appear as $NVME_DISK.
nvme_connect() {
    nvme_client connect --nqn=$NVME_NAME "$@"
    retry test -b $NVME_DISK
}
