# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build guest-driver/ for the kernel in $1, and install it under $2 with module
# indexes that include it.
kernel=$1 out=$2
release=$(cat "$kernel/release")
make -s -k -j "$JOBS" -C "$kernel/root/usr/src/linux-headers-$release" \
    M="$PWD/guest-driver" CONFIG_DEBUG_INFO_BTF_MODULES= modules

modules=usr/lib/modules/$release
mkdir -p "$out/$modules/extra"
cp guest-driver/qroce.ko "$out"
strip --strip-debug -o "$out/$modules/extra/qroce.ko" guest-driver/qroce.ko

mkdir -p "/tmp/$modules"
cp "$kernel/root/$modules"/modules.{order,builtin*} "/tmp/$modules"
ln -s "$kernel/root/$modules/kernel" "$out/$modules/extra" "/tmp/$modules"
depmod -b /tmp/usr "$release"
cp "/tmp/$modules"/modules.{alias.bin,dep,dep.bin,softdep} "$out/$modules"
