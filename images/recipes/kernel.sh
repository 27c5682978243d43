# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Unpack the suite's current kernel here, without installing it.
release=$(apt-cache depends linux-headers-amd64 |
    sed -n 's/.*Depends: linux-headers-//p')
mkdir -p root/usr/lib
ln -s usr/lib root/lib
apt-cache depends --recurse --important "linux-"{image,headers}"-$release" |
    grep -E '^linux-[a-z]+-[0-9]' | xargs apt-get download
# shellcheck disable=SC2016
printf '%s\n' ./*.deb | xargs -P "$JOBS" -n 1 bash -o pipefail -c \
    'dpkg-deb --fsys-tarfile "$0" | tar -xC root --keep-directory-symlink --no-same-owner'
rm ./*.deb
echo "$release" >release
headers=root/usr/src/linux-headers-$release
cp "$headers/include/config/auto.conf" config

# The headers name their own place in /usr/src.
# shellcheck disable=SC2016
sed -i 's|/usr/src/|$(dir $(realpath $(firstword $(MAKEFILE_LIST))))../|' \
    "$headers/Makefile"

# Decompression is slow under TCG, so it is done here, once.
find root/usr/lib/modules -name '*.ko.xz' -print0 | xargs -0r -P "$JOBS" -n 200 unxz

# QEMU boots the ELF kernel inside a bzImage through its PVH entry point. The
# offsets are those of Documentation/arch/x86/boot.rst. zstd reads xz too.
python3 - "$(find root -type f -name 'vmlinuz*')" <<'EOF' | zstd -d >image
import struct, sys
image = open(sys.argv[1], "rb").read()
offset, length = struct.unpack_from("<II", image, 0x248)
start = (image[0x1F1] + 1) * 512 + offset
sys.stdout.buffer.write(image[start : start + length - 4])
EOF
