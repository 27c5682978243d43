# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Take checkpatch, which no binary package has, from the kernel's source.
package=$(apt-cache depends linux-source | sed -n 's/.*Depends: //p')
apt-get download "$package"
dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$package.tar.xz" |
    tar -xJ --strip-components=2 \
        "$package"/scripts/{checkpatch.pl,spelling.txt,const_structs.checkpatch}
rm ./*.deb
