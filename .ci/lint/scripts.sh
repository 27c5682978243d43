# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Shell and Python.
. .ci/lint/common.sh
mapfile -t examples < <(grep -rlE '^#!/bin/bash|^# shellcheck shell=' examples)
check shellcheck -x .ci/run .ci/lint/*.sh images/recipes/*.sh \
    scripts/completion.bash packaging/debian/qemu-wrapper \
    images/guest/init images/guest/{commands,helpers}/* "${examples[@]}"
check flake8 scripts/qroce scripts tests examples
check mypy --cache-dir /tmp/mypy scripts/qroce scripts/launcher
