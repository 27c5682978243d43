# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# The kernel's extra warnings and sparse; $1 is the kernel's headers.
. .ci/lint/common.sh
cp -r --parents guest-driver hw-model/include /tmp
check make -s -k -j "$JOBS" -C "$1" M=/tmp/guest-driver W=1 KCFLAGS=-Werror \
    C=1 CF=-Wsparse-error CONFIG_DEBUG_INFO_BTF_MODULES= modules
