# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# The kernel's checkpatch, which is in $1, on all that the driver is built from.
. .ci/lint/common.sh
trace=guest-driver/qroce_trace.h
mapfile -t files < <(c_files guest-driver hw-model/include | grep -vx $trace)
# The checks left out misread lists that are macros, X(...) X(...). The last is
# for a list of TRACE_DEFINE_ENUM, which the kernel's own headers write alike.
checkpatch=(perl "$1/checkpatch.pl" --no-tree --quiet --terse --no-summary
    --show-types --ignore "COMPLEX_MACRO,MACRO_ARG_UNUSED")
check "${checkpatch[@]}" --file "${files[@]}"
check "${checkpatch[@]}" --ignore TRAILING_SEMICOLON --file $trace
