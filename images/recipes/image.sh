# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Turn root.tar into root.erofs, and note which rdma-core it holds.
tar -xOf root.tar ./var/lib/dpkg/status |
    sed -n '/^Package: libibverbs1$/,/^$/s/^Version: //p' |
    sed 's/+b[0-9]*$//' >rdma-core-version
mkfs.erofs --quiet --tar=f root.erofs root.tar
rm root.tar
