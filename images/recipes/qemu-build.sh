# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build QEMU, and fill folder $1 with it and all that it needs on any host.
out=$1
ninja -C build -j "$JOBS" -k 0 qemu-system-x86_64

mkdir "$out"/{bin,lib,firmware}
cp build/qemu-system-x86_64 "$out/bin"
ldd build/qemu-system-x86_64 | awk '$2 == "=>" { print $3 }' |
    xargs cp -L -t "$out/lib"
# The loader gives the process its name.
cp -L /lib64/ld-linux-x86-64.so.2 "$out/lib/qemu-system-x86_64"
cp -L /usr/share/seabios/*.bin /usr/share/qemu/efi-{e1000,e1000e,virtio}.rom \
    /usr/share/qemu/{kvmvapic,linuxboot_dma,multiboot_dma,pvh}.bin \
    /usr/share/qemu/qboot.rom "$out/firmware"

cat >"$out/qemu-system-x86_64" <<'EOF'
#!/bin/sh
here=${0%/*}
exec "$here/lib/qemu-system-x86_64" --library-path "$here/lib" \
    "$here/bin/qemu-system-x86_64" "$@" -L "$here/firmware"
EOF
chmod +x "$out/qemu-system-x86_64"
