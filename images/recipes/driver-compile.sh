# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Compile guest-driver/. The arguments tell make the kernel and its compiler.
# BTF would need pahole.
make -s -k -j "$JOBS" "$@" M="$PWD/guest-driver" \
    CONFIG_DEBUG_INFO_BTF_MODULES= {CONFIG_,}PAHOLE_VERSION=0 modules
