# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Unpack in python/ the modules that a newer QEMU's configure asks for.
apt-get download python3-qemu-qmp python3-wheel
printf '%s\n' ./*.deb | xargs -I{} dpkg-deb --extract {} python
rm ./*.deb
