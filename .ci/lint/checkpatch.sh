# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# The kernel's checkpatch, which is in $1, on all that the driver is built from.
. .ci/lint/common.sh
mapfile -t files < <(c_files guest-driver hw-model/include)
# The two checks left out misread lists that are macros, X(...) X(...).
check perl "$1/checkpatch.pl" --no-tree --quiet --terse --no-summary \
    --show-types --ignore COMPLEX_MACRO,MACRO_ARG_UNUSED \
    --file "${files[@]}"
