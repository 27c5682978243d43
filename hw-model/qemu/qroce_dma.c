/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * pci_dma_map() is too slow to call several times per packet, and hides a bad
 * address behind a bounce buffer. So RAM is looked up in a short table, and
 * whatever is not there, such as all behind an IOMMU, is translated each time.
 */
#include "qemu/osdep.h"
#include "qroce_dma.h"
#include "trace/trace-hw_net.h"

static void drop_windows(QroceDma *dma)
{
    while (dma->window_count) {
        address_space_cache_destroy(&dma->windows[--dma->window_count].cache);
    }
    dma->windows_valid = false;
}

static void memory_map_changed(MemoryListener *listener)
{
    drop_windows(container_of(listener, QroceDma, listener));
}

static bool add_window(Int128 start, Int128 len, const MemoryRegion *mr,
                       hwaddr offset_in_region, void *opaque)
{
    QroceDma *dma = opaque;
    QroceDmaWindow window = { .start = int128_get64(start) };
    unsigned i;

    if (!mr->ram) {
        return false;
    }
    address_space_cache_init(&window.cache, pci_get_address_space(dma->pci),
                             window.start, int128_get64(len), true);
    if (!window.cache.ptr || window.cache.mrs.readonly) {
        address_space_cache_destroy(&window.cache);
        return false;
    }
    for (i = 0; i < dma->window_count; i++) {
        if (window.cache.len > dma->windows[i].cache.len) {
            QroceDmaWindow smaller = dma->windows[i];

            dma->windows[i] = window;
            window = smaller;
        }
    }
    if (dma->window_count < QROCE_DMA_WINDOWS) {
        dma->windows[dma->window_count++] = window;
    } else {
        address_space_cache_destroy(&window.cache);
    }
    return false;
}

static QroceDmaWindow *find_window(QroceDma *dma, uint64_t addr)
{
    for (unsigned i = 0; i < dma->window_count; i++) {
        if (addr - dma->windows[i].start < dma->windows[i].cache.len) {
            return &dma->windows[i];
        }
    }
    return NULL;
}

/* Returns NULL unless @addr is RAM that allows the access. */
static MemoryRegion *translate(QroceDma *dma, uint64_t addr, hwaddr *offset,
                               hwaddr *len, bool write)
{
    MemTxAttrs attrs = MEMTXATTRS_UNSPECIFIED;
    MemoryRegion *mr = address_space_translate(pci_get_address_space(dma->pci),
                                               addr, offset, len, write, attrs);

    return memory_region_is_ram(mr) &&
                   memory_access_is_direct(mr, write, attrs) ?
               mr :
               NULL;
}

/* A reset clears the bit and leaves the address space as it was. */
static bool is_bus_master(QroceDma *dma)
{
    return dma->pci->config[PCI_COMMAND] & PCI_COMMAND_MASTER;
}

/* Out of line, to keep its stack frame off the fast path. */
static G_GNUC_NO_INLINE void *map_slowly(QroceDma *dma, uint64_t addr,
                                         size_t *len, bool write)
{
    hwaddr offset, mapped = *len;
    MemoryRegion *mr = NULL;

    if (!dma->windows_valid) {
        AddressSpace *as = pci_get_address_space(dma->pci);

        flatview_for_each_range(address_space_to_flatview(as), add_window, dma);
        dma->windows_valid = true;
    }
    if (is_bus_master(dma)) {
        mr = translate(dma, addr, &offset, &mapped, write);
    }
    if (!mr) {
        trace_qroce_dma_refused(dma->pci, addr, write);
        return NULL;
    }
    *len = mapped;
    return qemu_map_ram_ptr(mr->ram_block, offset);
}

void *qroce_dma_map(QroceDma *dma, uint64_t addr, size_t *len, bool write)
{
    QroceDmaWindow *window = find_window(dma, addr);
    hwaddr offset;

    if (unlikely(!window || !is_bus_master(dma))) {
        return map_slowly(dma, addr, len, write);
    }
    offset = addr - window->start;
    *len = MIN(*len, window->cache.len - offset);
    return window->cache.ptr + offset;
}

/* It does not translate again, which would give the guest a second fault. */
const char *qroce_dma_refusal(QroceDma *dma, uint64_t addr)
{
    MemoryRegion *root = pci_get_address_space(dma->pci)->root, *mr;
    bool behind_iommu;

    if (!is_bus_master(dma)) {
        return "bus mastering is off";
    }
    mr = memory_region_find(root, addr, 1).mr;
    behind_iommu = mr && memory_region_get_iommu(mr);
    memory_region_unref(mr);
    return behind_iommu ? "the IOMMU does not map it to RAM for this access" :
                          "it is not RAM that allows this access";
}

void qroce_ram_written(QroceDma *dma, MemoryRegion *mr, hwaddr offset,
                       hwaddr len)
{
    /* Unmapping does both, and needs no cache. It drops a reference. */
    memory_region_ref(mr);
    address_space_unmap(pci_get_address_space(dma->pci),
                        qemu_map_ram_ptr(mr->ram_block, offset), len, true,
                        len);
}

static G_GNUC_NO_INLINE void written_slowly(QroceDma *dma, uint64_t addr,
                                            hwaddr len)
{
    hwaddr offset;
    MemoryRegion *mr = translate(dma, addr, &offset, &len, true);

    if (mr) {
        qroce_ram_written(dma, mr, offset, len);
    }
}

void qroce_dma_written(QroceDma *dma, uint64_t addr, size_t len)
{
    QroceDmaWindow *window = find_window(dma, addr);

    if (unlikely(!len)) {
        return;
    }
    if (likely(window)) {
        address_space_cache_invalidate(&window->cache, addr - window->start,
                                       len);
    } else {
        written_slowly(dma, addr, len);
    }
}

void qroce_dma_init(QroceDma *dma, PCIDevice *pci)
{
    dma->pci = pci;
    dma->listener = (MemoryListener){
        .name = "qroce",
        .commit = memory_map_changed,
    };
    memory_listener_register(&dma->listener, pci_get_address_space(pci));
}

void qroce_dma_cleanup(QroceDma *dma)
{
    memory_listener_unregister(&dma->listener);
    drop_windows(dma);
}
