# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Pack the files of images/guest, found here, as $2/initramfs.cpio for the
# kernel in $1. The folders that follow are laid over the guest's root.
kernel=$1 out=$2
shift 2
top=/tmp/initramfs
overlay=$top/overlay

install -D -t "$top" init
mkdir "$top/bin"
ln -s ../overlay/usr/libexec/qroce/busybox "$top/bin"
install -D -t "$overlay/usr/bin" commands/*
install -D -t "$overlay/usr/libexec/qroce" helpers/* /usr/bin/busybox
gcc -std=gnu23 -O2 -Wall -Wextra -static -s \
    -o "$overlay/usr/libexec/qroce/agent" agent.c
for folder in "$@"; do
    cp -r "$folder"/*/ "$overlay"
done

# Numbered, since init loads them in the order of their names.
mkdir "$top/modules"
number=100
wanted=(virtio_{pci,blk,console} erofs overlay configfs)
# Newer kernels know no module of this name, not even a built-in one.
! grep -qx CONFIG_IPV6=m "$kernel/config" || wanted+=(ipv6)
modprobe -d "$kernel/root/usr" -S "$(cat "$kernel/release")" --show-depends \
    -a "${wanted[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
        cp "$module" "$top/modules/$((number++))-${module##*/}"
    done

chmod -R u=rwX,go=rX "$top"
cd "$top"
find . | cpio --quiet -o -H newc -R 0:0 >"$out/initramfs.cpio"
