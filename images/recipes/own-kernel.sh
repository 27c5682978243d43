# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Copy here what a guest needs of the kernel build in $1. The file `modules`
# names its modules.
build=$1
cp "$build/arch/x86/boot/bzImage" image
cp "$build/include/config/auto.conf" config
cp "$build/include/config/kernel.release" release
folder=root/usr/lib/modules/$(cat release)
mkdir -p "$folder/kernel"
sed 's|^|kernel/|' modules >"$folder/modules.order"
sed 's|[^/]*$||; s|^|./|' modules | sort -u | (cd "$folder/kernel" && xargs -r mkdir -p)
xargs -a modules -P "$JOBS" -I{} strip --strip-debug -o "$folder/kernel/{}" "$build/{}"
cp "$build"/modules.builtin{,.modinfo} "$folder"
