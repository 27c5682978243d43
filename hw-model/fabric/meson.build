# SPDX-License-Identifier: GPL-2.0-or-later
qroce_fabric_sources = files(
  host_machine.cpu_family() == 'x86_64' ? 'fabric_cache_x86_64.c'
                                        : 'fabric_cache_generic.c',
  'fabric_copy.c',
  'fabric_link.c',
  'fabric_peers.c',
  'fabric_routes.c',
)
