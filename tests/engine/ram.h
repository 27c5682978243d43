/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Guest RAM: memory that is whole for a test and scattered for the device. */
#ifndef QROCE_TEST_RAM_H
#define QROCE_TEST_RAM_H

#include <glib.h>
#include <stdint.h>

#include "qroce_hw.h"

/* So the tests can fill the device's structures without converting. */
static_assert(G_BYTE_ORDER == G_LITTLE_ENDIAN);

#define PAGE 4096
/* A bus address with no RAM behind it. */
#define NO_RAM 0x1000

typedef struct Memory {
    uint8_t *bytes;
    /* The same, but with only the writes that the device has reported. */
    uint8_t *reported;
    size_t size;
    struct qroce_pages pages;
    /* The last level's entries. */
    uint64_t *entries;
} Memory;

void ram_init(void);
void ram_free(void);
/* Zeroed host memory that lasts until ram_free(). */
void *test_alloc(size_t size);

/* These two are for QroceHostOps. */
void *ram_map(void *opaque, uint64_t addr, size_t *len, bool write);
void ram_written(void *opaque, uint64_t addr, size_t len);

/* Where the device finds these bytes of a Memory or of its tables. */
uint64_t ram_address(const void *bytes);

/* Zeroed. With levels, no two of its pages are neighbours on the bus. */
Memory *memory_new(size_t size, unsigned levels, unsigned page_shift);
/* These change the page at @offset. A device that disobeys fails the test. */
void memory_allow(Memory *memory, size_t offset, unsigned flags);
void memory_evict(Memory *memory, size_t offset);
void memory_write(Memory *memory, size_t offset, const void *data, size_t size);
void memory_expect(const Memory *memory, size_t offset, const void *data,
                   size_t size);

#define NOISE_SIZE (1 << 20)
/* NOISE_SIZE bytes that are the same in every run. @variant picks which. */
const uint8_t *noise(uint32_t variant);

#endif
