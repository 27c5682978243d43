# SPDX-License-Identifier: GPL-2.0-or-later
# Runs in guests, started by `scripts/qroce bench --all` and tests/guest/scale.
executable(
  'verbs-speed',
  'all-to-all.c',
  'verbs-speed.c',
  dependencies: harness,
  link_with: ends,
)
