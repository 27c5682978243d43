# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Pack this folder beside itself.
name=${PWD##*/}
rm -r packaging
ln -s scripts/qroce qroce
tar -C .. --owner=0 --group=0 --mode=u=rwX,go=rX -I "zstd -6 -T$JOBS" \
    -cf "../$name-x86_64.tar.zst" "$name"
