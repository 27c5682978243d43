# SPDX-License-Identifier: GPL-2.0-or-later
# Builds the engine, the fabric and their tests, without QEMU. scripts/qroce
# builds everything else.
project('qroce', 'c', meson_version: '>=1.4',
        default_options: ['c_std=gnu23', 'warning_level=2', 'werror=true',
                          'buildtype=debugoptimized'])
add_project_arguments('-D_GNU_SOURCE', '-Wno-unused-parameter', '-Wshadow',
                      '-Wmissing-prototypes', language: 'c')

if get_option('guest_tests')
  subdir('tests/verbs')
  subdir('tests/speed')
else
  subdir('hw-model')
  libraries = [dependency('glib-2.0'), dependency('libdeflate')]
  qroce_dep = declare_dependency(
    link_with: static_library('qroce', qroce_engine_sources,
                              qroce_fabric_sources,
                              c_args: get_option('libfuzzer') ?
                                        '-fsanitize=fuzzer-no-link' : [],
                              include_directories: qroce_includes,
                              # QEMU compiles these files too.
                              override_options: 'c_std=gnu11',
                              dependencies: libraries),
    include_directories: qroce_includes,
    dependencies: libraries)
  subdir('tests/engine')
  subdir('tests/fabric')
  subdir('tests/fuzz')
endif
