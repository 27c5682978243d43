# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Make packages beside this folder, of QEMU in $1 and the provider in $2, which
# is built for rdma-core $3. Anything that lintian reports is a failure.
mv packaging/debian debian
export QEMU=$1 PROVIDER=$2 RDMA_CORE=$3
cat >debian/changelog <<EOF
qroce ($(cat VERSION)) unstable; urgency=medium

  * See CHANGELOG.md.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R)
EOF
dpkg-buildpackage --build=binary --no-sign --no-check-builddeps
lintian --allow-root --fail-on error,warning ../*.changes
rm ../*.{changes,buildinfo}
