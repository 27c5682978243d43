# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Unpack Debian's current kernel here, without installing it.
release=$(apt-cache depends linux-headers-amd64 |
    sed -n 's/.*Depends: linux-headers-//p')
version=${release%-amd64}
apt-get download "linux-image-$release" "linux-headers-$release" \
    "linux-headers-$version-common" "linux-kbuild-$version"
printf '%s\n' ./*.deb | xargs -P "$JOBS" -I{} dpkg-deb --extract {} root
rm ./*.deb
echo "$release" >release

# The headers name their own place in /usr/src.
# shellcheck disable=SC2016
sed -i 's|/usr/src/|$(dir $(realpath $(firstword $(MAKEFILE_LIST))))../|' \
    "root/usr/src/linux-headers-$release/Makefile"

# Decompression is slow under TCG, so it is done here, once.
modules=root/usr/lib/modules
find "$modules" -name '*.ko.xz' -print0 | xargs -0 -P "$JOBS" -n 200 unxz
depmod -b root/usr "$release"
mkdir -p disk/usr/lib
cp -al "$modules" disk/usr/lib
mkfs.erofs --quiet --all-root modules.erofs disk
rm -r disk

# QEMU boots the ELF kernel inside a bzImage through its PVH entry point. The
# offsets are those of Documentation/arch/x86/boot.rst.
python3 - "root/boot/vmlinuz-$release" <<'EOF' | zstd -d >vmlinux
import struct, sys
image = open(sys.argv[1], "rb").read()
offset, length = struct.unpack_from("<II", image, 0x248)
start = (image[0x1F1] + 1) * 512 + offset
sys.stdout.buffer.write(image[start : start + length - 4])
EOF
