# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build the provider alone, and install it under $1.
out=$1
ninja -C build -j "$JOBS" -k 0 qroce-rdmav34
install -D -t "$out/usr/lib/x86_64-linux-gnu/libibverbs" build/lib/libqroce-rdmav34.so
install -D -m 644 -t "$out/etc/libibverbs.d" build/providers/qroce/qroce.driver
