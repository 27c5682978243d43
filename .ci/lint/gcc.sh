# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# The warnings of the host's compiler $1, with the headers of build root $2.
. .ci/lint/common.sh
oldest=16
if [ "$("$1" -dumpversion | cut -d. -f1)" -lt $oldest ]; then
    echo "this check needs GCC $oldest or later as gcc on PATH" >&2
    exit 1
fi
flags=(--sysroot="$2" -O2 -D_GNU_SOURCE= -Wall -Wextra -Wshadow -Wmissing-prototypes
    -Werror -Ihw-model/{include,engine,fabric} -isystem "$2/usr/include/glib-2.0"
    -isystem "$2/usr/lib/x86_64-linux-gnu/glib-2.0/include" -S -o /dev/null)
# As the meson files have them.
tests=(-std=gnu23 -Wno-unused-parameter -Wno-missing-field-initializers)

compile() {
    xargs -n 1 -P "$JOBS" "$1" "${flags[@]}" "${@:2}"
}
check compile "$1" -std=gnu11 -Wno-unused-parameter < <(ls hw-model/{engine,fabric}/*.c)
check compile "$1" "${tests[@]}" -Itests/{engine,fabric} < <(ls tests/{engine,fabric,fuzz}/*.c)
check compile "$1" "${tests[@]}" -Itests/verbs -Iguest-driver < <(ls tests/{speed,verbs}/*.c)
check compile "$1" -std=gnu23 < <(ls examples/*/*.c images/guest/*.c)
