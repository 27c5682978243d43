# SPDX-License-Identifier: GPL-2.0-or-later
harness = declare_dependency(
  compile_args: ['-Wno-missing-field-initializers'],
  dependencies: [dependency('glib-2.0'), dependency('libibverbs')],
  include_directories: include_directories(
    '.',
    '../../guest-driver',
    '../../hw-model/include',
  ),
)
ends = static_library(
  'ends',
  'end-memory.c',
  'end-work.c',
  'end.c',
  'harness.c',
  dependencies: harness,
)

# Gives the debugging tools something to report.
executable(
  'provoke',
  'provoke-faults.c',
  'provoke-mistakes.c',
  dependencies: harness,
  link_with: ends,
)

# Keeps checked traffic going through migrations and faults.
executable('traffic', 'traffic.c', dependencies: harness, link_with: ends)

# Runs in guests, started by tests/guest/test_verbs.py.
executable(
  'verbs-tests',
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
  'test-scribbler.c',
  'test-shared-queues.c',
  'test-transfers.c',
  'test-versions.c',
  dependencies: harness,
  link_with: ends,
)
