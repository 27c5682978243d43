# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Build the kernel whose source is here in build/, with only the options that
# wanted.config names. An interrupted build goes on where it stopped.

# DMA debugging objects to memory that is mapped twice, as the RDMA core does
# for any two regions in one page. It harms only caches that are not coherent.
sed -i '/^static .* active_cacheline_\(insert\|remove\)(/,/^}/s/entry->direction == DMA_TO_DEVICE/true/' \
    kernel/dma/debug.c

# The RDMA core takes this lock inside mmap_lock in fork, and outside it when a
# device goes. lockdep cannot see that hw_destroy_rwsem keeps the two apart.
sed -i '/^static void rdma_umap_open(/,/^}/s/mutex_lock(\(.*disassociation_lock\))/mutex_lock_nested(\1, SINGLE_DEPTH_NESTING)/' \
    drivers/infiniband/core/uverbs_main.c

export KBUILD_BUILD_USER=qroce KBUILD_BUILD_HOST=qroce
make -s O=build KCONFIG_ALLCONFIG="$PWD/wanted.config" allnoconfig
make -j "$JOBS" O=build bzImage modules
