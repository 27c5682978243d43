# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Each folder's .clang-format holds its upstream's style.
. .ci/lint/common.sh
mapfile -t files < <(c_files hw-model guest-driver guest-provider images tests)
check clang-format --dry-run --Werror "${files[@]}"
check black --quiet --check --diff scripts/qroce scripts tests examples
