# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# QEMU's checkpatch and warnings; $1 holds its tree, with the device.
. .ci/lint/common.sh
mapfile -t files < <(c_files hw-model | grep -v '^hw-model/include/')
check perl "$1/source/scripts/checkpatch.pl" --no-tree --quiet --terse --no-summary \
    --file "${files[@]}"
check ninja -C "$1/build" --quiet qemu-system-x86_64
check compile_strictly "$1/build" qemu-system-x86_64 hw/net/qroce
