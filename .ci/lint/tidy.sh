# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# clang-tidy on all that meson.build compiles; $1 is a build with -Werror.
. .ci/lint/common.sh
check run-clang-tidy -p "$1" -j "$JOBS" -quiet
check gcc -Wall -Wextra -Werror -O2 -c -o /dev/null images/guest/agent.c
check clang-tidy --quiet images/guest/agent.c --
