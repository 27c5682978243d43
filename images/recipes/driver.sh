# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Install the compiled driver under $2, with indexes that add it to the modules
# of the kernel in $1.
kernel=$1 out=$2
release=$(cat "$kernel/release")
modules=usr/lib/modules/$release
mkdir -p "$out/$modules/extra"
cp guest-driver/qroce.ko "$out"
strip --strip-debug -o "$out/$modules/extra/qroce.ko" guest-driver/qroce.ko

mkdir -p "/tmp/$modules"
cp "$kernel/root/$modules"/modules.{order,builtin*} "/tmp/$modules"
ln -s "$kernel/root/$modules/kernel" "$out/$modules/extra" "/tmp/$modules"
depmod -b /tmp/usr "$release"
cp "/tmp/$modules"/modules.{alias.bin,dep,dep.bin,softdep} "$out/$modules"
