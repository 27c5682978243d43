# SPDX-License-Identifier: GPL-2.0-or-later
qroce_glue_sources = files(
  'qroce_debug.c',
  'qroce_dma.c',
  'qroce_migration.c',
  'qroce_netdev.c',
  'qroce_pci.c',
  'qroce_record.c',
)

system_ss.add(when: 'CONFIG_QROCE', if_true: [
  qroce_glue_sources,
  qroce_engine_sources,
  qroce_fabric_sources,
  declare_dependency(include_directories: qroce_includes),
  dependency('libdeflate'),
])
