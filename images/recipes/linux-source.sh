# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Unpack the source of Debian's kernel here: all of it, or the files named.
package=$(apt-cache depends linux-source | sed -n 's/.*Depends: //p')
apt-get download "$package"
dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$package.tar.xz" |
    tar -xJ --strip-components=1 "${@/#/$package/}"
rm ./*.deb
