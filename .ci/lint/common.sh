# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Shared by the checks, which `scripts/qroce lint` runs from the checkout's top.
set -uo pipefail
status=0
trap 'exit $(($? || status))' EXIT

# Run one tool, and go on to the next even if it fails.
check() {
    # shellcheck disable=SC2034 # The trap reads it.
    "$@" || status=1
}

c_files() {
    find "$@" -name '*.[ch]' | sort
}

# Compile the files under $3 that go into target $2 of ninja folder $1 once
# more, with warnings as errors.
compile_strictly() (
    cd "$1" || exit
    ninja -t commands "$2" | grep -E " -c [^ ]*/$3/" |
        sed -E 's| -MD .* -o [^ ]+| -Werror -o /dev/null|' >/tmp/commands || exit
    xargs -a /tmp/commands -d '\n' -n 1 -P "$JOBS" sh -c
)
