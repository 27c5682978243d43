/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Pointers into guest RAM, as a PCI function sees it. All under the BQL. */
#ifndef HW_NET_QROCE_DMA_H
#define HW_NET_QROCE_DMA_H

#include "hw/pci/pci_device.h"
#include "qroce_compat.h"

#define QROCE_DMA_WINDOWS 16

/* Writable RAM that is reached without an IOMMU. */
typedef struct QroceDmaWindow {
    hwaddr start;
    MemoryRegionCache cache;
} QroceDmaWindow;

typedef struct QroceDma {
    PCIDevice *pci;
    bool windows_valid;
    unsigned window_count;
    /* Largest first. */
    QroceDmaWindow windows[QROCE_DMA_WINDOWS];
    MemoryListener listener;
} QroceDma;

void qroce_dma_init(QroceDma *dma, PCIDevice *pci);
void qroce_dma_cleanup(QroceDma *dma);

/* As in QroceHostOps. Call them within an RCU read section. */
void *qroce_dma_map(QroceDma *dma, uint64_t addr, size_t *len, bool write);
const char *qroce_dma_refusal(QroceDma *dma, uint64_t addr);
void qroce_dma_written(QroceDma *dma, uint64_t addr, size_t len);

/* Marks part of a RAM region dirty, and drops the code translated from it. */
void qroce_ram_written(QroceDma *dma, MemoryRegion *mr, hwaddr offset,
                       hwaddr len);

#endif
