# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# clang-tidy on all that meson.build compiles; the arguments are its builds.
. .ci/lint/common.sh
for build in "$@"; do
    check run-clang-tidy -p "$build" -j "$JOBS" -quiet
done
check clang-tidy --quiet images/guest/agent.c -- -std=gnu23
