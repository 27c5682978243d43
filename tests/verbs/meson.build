# SPDX-License-Identifier: GPL-2.0-or-later
# Runs in guests, started by tests/guest/test_verbs.py.
executable(
  'verbs-tests',
  'end-memory.c',
  'end-work.c',
  'end.c',
  'harness.c',
  'test-completions.c',
  'test-datagrams.c',
  'test-errors.c',
  'test-limits.c',
  'test-memory.c',
  'test-operations.c',
  'test-port.c',
  'test-posting.c',
  'test-processes.c',
  'test-raw.c',
  'test-shared-queues.c',
  'test-transfers.c',
  'test-versions.c',
  c_args: ['-Wno-missing-field-initializers'],
  include_directories: include_directories(
    '../../guest-driver',
    '../../hw-model/include',
  ),
  dependencies: [dependency('glib-2.0'), dependency('libibverbs')],
)
