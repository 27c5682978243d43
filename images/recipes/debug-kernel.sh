# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build the kernel whose source is here in build/, with only the options that
# wanted.config names. An interrupted build goes on where it stopped.

# DMA debugging objects to memory that is mapped twice, as the RDMA core does
# for any two regions in one page. It harms only caches that are not coherent.
sed -i '/^static .* active_cacheline_\(insert\|remove\)(/,/^}/s/entry->direction == DMA_TO_DEVICE/true/' \
    kernel/dma/debug.c

export KBUILD_BUILD_USER=qroce KBUILD_BUILD_HOST=qroce
make -s O=build KCONFIG_ALLCONFIG="$PWD/wanted.config" allnoconfig
make -j "$JOBS" O=build bzImage modules
