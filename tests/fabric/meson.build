# SPDX-License-Identifier: GPL-2.0-or-later
fabric_end = files('end.c')

foreach name : ['traffic', 'peers', 'hostile']
  test('fabric-' + name,
       executable('test-' + name, 'test_' + name + '.c', fabric_end,
                  dependencies: qroce_dep),
       args: ['--tap'], protocol: 'tap', suite: 'fabric', timeout: 120)
endforeach

benchmark('fabric',
          executable('fabric-bench', 'bench.c', fabric_end,
                     dependencies: [qroce_dep, dependency('libisal')]),
          timeout: 120)
