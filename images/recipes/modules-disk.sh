# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Index the modules under root/, and make a disk of them.
depmod -b root/usr "$(cat release)"
mkdir -p disk/usr/lib
cp -al root/usr/lib/modules disk/usr/lib
mkfs.erofs --quiet --all-root modules.erofs disk
rm -r disk
