# SPDX-License-Identifier: GPL-2.0-or-later
qroce_fabric_sources = files(
  'fabric_copy.c',
  'fabric_link.c',
  'fabric_peers.c',
  'fabric_routes.c',
)
