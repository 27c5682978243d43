# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build checkout $1 in build/, with the meson options that follow.
if [ ! -e build/build.ninja ]; then
    rm -rf build
    meson setup build "$@"
fi
ninja -C build -j "$JOBS" -k 0
