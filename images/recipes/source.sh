# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Unpack Debian's source package $1 (NAME or NAME=VERSION), patched, as source/.
mkdir download
(cd download && apt-get source --only-source --download-only "$1")
dpkg-source --no-copy --extract download/*.dsc source
rm -r download
