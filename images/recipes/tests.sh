# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build target $1 of checkout $2 in build/, with the meson options that follow.
if [ ! -e build/build.ninja ]; then
    rm -rf build
    meson setup build "${@:2}"
fi
ninja -C build -j "$JOBS" -k 0 "$1"
