# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# What the SRP and iSER examples share: the kernel's SCSI target.

# shellcheck source=storage.sh
. "$(dirname "${BASH_SOURCE[0]}")/storage.sh"

TARGET=/sys/kernel/config/target

# scsi_export FOLDER: make a disk, as LUN 0 of the portal group in FOLDER.
scsi_export() {
    local store=$TARGET/core/iblock_0/disk
    make_disk
    modprobe target_core_iblock
    mkdir -p $store "$1/lun/lun_0"
    echo udev_path=/dev/ram0 >$store/control
    echo 1 >$store/enable
    ln -s $store "$1/lun/lun_0/disk"
}

# On both nodes, once the client has logged in.
check_scsi_disk() {
    if is_server; then
        check_disk /dev/ram0
    else
        modprobe sd_mod
        retry test -b /dev/sda
        check_disk /dev/sda
        check_queues /dev/sda 64
    fi
}
