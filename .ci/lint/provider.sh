# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# rdma-core's warnings as errors; $1 holds its tree, with the provider.
. .ci/lint/common.sh
check ninja -C "$1/build" --quiet qroce-rdmav34
check compile_strictly "$1/build" qroce-rdmav34 providers/qroce
