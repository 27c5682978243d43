# SPDX-License-Identifier: GPL-2.0-or-later
rig_needs = declare_dependency(
  # Software's side of the rings is written with the verbs' types.
  dependencies: [qroce_dep,
                 dependency('libibverbs').partial_dependency(compile_args: true)],
  # Rows of tables leave out the members that are zero.
  compile_args: '-Wno-missing-field-initializers')
rig = static_library('rig', 'cable.c', 'driver.c', 'model_receive.c',
                     'model_send.c', 'pair.c', 'ram.c', 'rig.c', 'scene.c',
                     'snapshot.c', 'stranger.c',
                     dependencies: rig_needs)

foreach name : ['random', 'requester', 'responder', 'frames', 'errors',
                'retries', 'states', 'queues', 'keys', 'paging', 'ethernet',
                'commands', 'hostile', 'scheduling', 'explain', 'observe',
                'counters', 'strict', 'faults', 'saving', 'compatibility']
  test('engine-' + name,
       executable('engine-' + name, 'test_' + name + '.c', link_with: rig,
                  dependencies: rig_needs),
       env: {'G_TEST_SRCDIR': meson.current_source_dir()},
       args: ['--tap'], protocol: 'tap', suite: 'engine', timeout: 300)
endforeach

benchmark('engine',
          executable('engine-bench', 'bench.c', link_with: rig,
                     dependencies: rig_needs),
          timeout: 300)

benchmark('engine-limits',
          executable('engine-limits', 'bench_limits.c', link_with: rig,
                     link_args: ['-Wl,--wrap=qroce_engine_reg_write',
                                 '-Wl,--wrap=qroce_engine_doorbell_write',
                                 '-Wl,--wrap=qroce_engine_run'],
                     dependencies: rig_needs),
          timeout: 300)
