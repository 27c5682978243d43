/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Walking page tables, and all copying to and from guest memory. */
#include "engine.h"

#define PTE_SIZE sizeof(uint64_t)

bool qroce_pages_init(QroceEngine *e, QrocePages *pages,
                      const struct qroce_pages *desc)
{
    *pages = (QrocePages){
        .root = le64toh(desc->root),
        .offset = le32toh(desc->offset),
        .levels = desc->levels,
        .page_shift = desc->page_shift,
    };
    if (!pages->levels) {
        return true;
    }
    if (pages->levels > QROCE_MAX_LEVELS ||
        pages->page_shift < QROCE_MIN_PAGE_SHIFT ||
        pages->page_shift > QROCE_MAX_PAGE_SHIFT) {
        return qroce_because(e, false,
                             "%u levels of pages of 2^%u bytes are not allowed",
                             pages->levels, pages->page_shift);
    }
    if (pages->root % PTE_SIZE || pages->offset >> pages->page_shift) {
        return qroce_because(e, false,
                             "page table 0x%" PRIx64 " is not aligned, or "
                             "offset %u is outside the first page",
                             pages->root, pages->offset);
    }
    return true;
}

static QroceMemResult no_ram(QroceEngine *e, uint64_t addr)
{
    const char *why = e->ops.map_refusal ? e->ops.map_refusal(e->opaque, addr) :
                                           "it is not RAM";

    return qroce_because(e, QROCE_MEM_DENIED,
                         "DMA cannot reach bus address 0x%" PRIx64 ": %s", addr,
                         why);
}

static QroceMemResult walk(QroceEngine *e, const QrocePages *pages,
                           uint64_t offset, bool write, QroceMapping *map)
{
    uint64_t page = offset >> pages->page_shift;
    uint64_t page_size = 1ULL << pages->page_shift;
    uint64_t index_mask = UINT64_MAX;
    uint64_t addr = pages->root;

    for (unsigned level = pages->levels; level--;) {
        uint64_t needed = QROCE_PTE_PRESENT;
        size_t size = PTE_SIZE;
        const uint64_t *slot;
        uint64_t entry;

        addr += (page >> (level * QROCE_TABLE_SHIFT) & index_mask) * PTE_SIZE;
        slot = e->ops.map(e->opaque, addr, &size, false);
        if (!slot || size < PTE_SIZE) {
            return no_ram(e, addr);
        }
        entry = le64toh(__atomic_load_n(slot, __ATOMIC_ACQUIRE));
        if (write && !level) {
            needed |= QROCE_PTE_WRITABLE;
        }
        if ((entry & needed) != needed) {
            return qroce_because(e, QROCE_MEM_ABSENT,
                                 "page %" PRIu64 " is not mapped for %s", page,
                                 write ? "writing" : "reading");
        }
        addr = entry & ~(uint64_t)QROCE_PTE_FLAGS;
        index_mask = (1 << QROCE_TABLE_SHIFT) - 1;
    }
    offset &= page_size - 1;
    map->addr = addr + offset;
    map->length = MIN(map->length, page_size - offset);
    return QROCE_MEM_OK;
}

/* Maps some of the @size bytes at @offset. */
static QroceMemResult map_some(QroceEngine *e, const QrocePages *pages,
                               uint64_t offset, size_t size, bool write,
                               QroceMapping *map)
{
    offset += pages->offset;
    map->length = size;
    map->device_memory = pages->device_memory;
    if (pages->levels) {
        QroceMemResult result = walk(e, pages, offset, write, map);

        if (result != QROCE_MEM_OK) {
            return result;
        }
    } else {
        map->addr = pages->root + offset;
    }
    /* Regions in device memory were checked against its size. */
    map->host = pages->device_memory ?
                    e->config.device_memory + map->addr :
                    e->ops.map(e->opaque, map->addr, &map->length, write);
    return map->host ? QROCE_MEM_OK : no_ram(e, map->addr);
}

QroceMemResult qroce_pages_map_word(QroceEngine *e, const QrocePages *pages,
                                    uint64_t offset, size_t size, bool write,
                                    QroceMapping *map)
{
    QroceMemResult result = map_some(e, pages, offset, size, write, map);

    if (result == QROCE_MEM_OK &&
        (map->length < size || map->addr & (size - 1))) {
        return qroce_because(e, QROCE_MEM_DENIED,
                             "bus address 0x%" PRIx64
                             " is not aligned to %zu bytes",
                             map->addr, size);
    }
    return result;
}

void qroce_mapping_written(QroceEngine *e, const QroceMapping *map)
{
    if (map->device_memory) {
        e->ops.device_memory_written(e->opaque, map->addr, map->length);
    } else {
        e->ops.written(e->opaque, map->addr, map->length);
    }
}

QroceMemResult qroce_pages_copy(QroceEngine *e, const QrocePages *pages,
                                uint64_t *offset, uint8_t *buffer, size_t size,
                                bool write)
{
    while (size) {
        QroceMapping map;
        QroceMemResult result = map_some(e, pages, *offset, size, write, &map);

        if (result != QROCE_MEM_OK) {
            return result;
        }
        if (write) {
            /* Programs spin on a message's last byte to see it arrive. */
            size_t last = map.length - 1;

            memcpy(map.host, buffer, last);
            __atomic_store_n(map.host + last, buffer[last], __ATOMIC_RELEASE);
            qroce_mapping_written(e, &map);
        } else {
            memcpy(buffer, map.host, map.length);
        }
        *offset += map.length;
        buffer += map.length;
        size -= map.length;
    }
    return QROCE_MEM_OK;
}
