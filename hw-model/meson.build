# SPDX-License-Identifier: GPL-2.0-or-later
# Read both by the top meson.build and by QEMU's, so it only lists files.
qroce_includes = include_directories('include', 'engine', 'fabric')
subdir('engine')
subdir('fabric')
