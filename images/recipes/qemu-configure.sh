# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Configure source/ in build/. Any edit here rebuilds all of QEMU.
rm -rf build
mkdir build
cd build
../source/configure \
    --target-list=x86_64-softmmu \
    --without-default-features \
    --enable-tcg --enable-kvm \
    --enable-slirp --enable-vhost-kernel --enable-vhost-net \
    --enable-virtfs --enable-attr \
    --enable-trace-backends=log \
    --disable-qom-cast-debug --disable-debug-info --disable-werror \
    --disable-download --disable-install-blobs
