# SPDX-License-Identifier: GPL-2.0-or-later
libfuzzer = get_option('libfuzzer')
harness = static_library('harness', 'fuzz.c', 'stage.c',
                         libfuzzer ? 'libfuzzer.c' : 'quick.c',
                         include_directories: '../engine',
                         dependencies: rig_needs)

foreach name : ['guest', 'wire', 'faults', 'fabric', 'saved']
  target = executable('fuzz-' + name, 'fuzz_' + name + '.c',
                      include_directories: ['../engine', '../fabric'],
                      link_with: [harness, name == 'fabric' ? fabric_rig : rig],
                      link_args: libfuzzer ? '-fsanitize=fuzzer' : [],
                      dependencies: rig_needs)
  if not libfuzzer
    test('fuzz-' + name, target, args: ['--tap'], protocol: 'tap',
         suite: 'fuzz', timeout: 300)
  endif
endforeach
