# SPDX-License-Identifier: GPL-2.0-or-later
fabric_rig = static_library('fabric-rig', 'end.c', 'victim.c',
                            dependencies: qroce_dep)

foreach name : ['traffic', 'peers', 'hostile']
  test('fabric-' + name,
       executable('test-' + name, 'test_' + name + '.c', link_with: fabric_rig,
                  dependencies: qroce_dep),
       args: ['--tap'], protocol: 'tap', suite: 'fabric', timeout: 120)
endforeach

benchmark('fabric',
          executable('fabric-bench', 'bench.c', link_with: fabric_rig,
                     dependencies: [qroce_dep, dependency('libdeflate')]),
          timeout: 120)
