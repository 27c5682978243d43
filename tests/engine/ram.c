/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ram.h"

#define TABLE_ENTRIES (1 << QROCE_TABLE_SHIFT)
#define USABLE (QROCE_PTE_PRESENT | QROCE_PTE_WRITABLE)

/* A stretch of the bus. The upper half of an address is its number. */
typedef struct Chunk {
    uint8_t *bytes;
    uint8_t *reported;
    size_t size;
    unsigned flags;
} Chunk;

static GArray *chunks;
static GPtrArray *allocations;

void ram_init(void)
{
    chunks = g_array_new(false, true, sizeof(Chunk));
    g_array_set_size(chunks, 1);
    allocations = g_ptr_array_new_with_free_func(g_aligned_free);
}

void ram_free(void)
{
    g_array_unref(chunks);
    g_ptr_array_unref(allocations);
}

void *test_alloc(size_t size)
{
    void *bytes = g_aligned_alloc0(1, size, 64);

    g_ptr_array_add(allocations, bytes);
    return bytes;
}

static Chunk *chunk_at(uint64_t addr)
{
    Chunk *chunk = &g_array_index(chunks, Chunk,
                                  addr >> 32 < chunks->len ? addr >> 32 : 0);

    return (uint32_t)addr < chunk->size ? chunk : NULL;
}

void *ram_map(void *opaque, uint64_t addr, size_t *len, bool write)
{
    const Chunk *chunk = chunk_at(addr);

    g_assert_cmpuint(*len, >, 0);
    if (!chunk) {
        return NULL;
    }
    g_assert_true(chunk->flags & QROCE_PTE_PRESENT);
    g_assert_true(!write || chunk->flags & QROCE_PTE_WRITABLE);
    *len = MIN(*len, chunk->size - (uint32_t)addr);
    return chunk->bytes + (uint32_t)addr;
}

void ram_written(void *opaque, uint64_t addr, size_t len)
{
    const Chunk *chunk = chunk_at(addr);
    uint32_t offset = addr;

    g_assert(chunk && offset + len <= chunk->size);
    if (chunk->reported) {
        memcpy(chunk->reported + offset, chunk->bytes + offset, len);
    }
}

uint64_t ram_address(const void *bytes)
{
    for (uint64_t i = 1; i < chunks->len; i++) {
        const Chunk *chunk = &g_array_index(chunks, Chunk, i);
        uintptr_t offset = (uintptr_t)bytes - (uintptr_t)chunk->bytes;

        if (offset < chunk->size) {
            return i << 32 | offset;
        }
    }
    g_assert_not_reached();
}

/* Cuts memory into chunks, and returns a table that points at them. */
static uint64_t *scatter(void *bytes, uint8_t *reported, size_t size,
                         size_t chunk_size, size_t *count)
{
    uint64_t *table;

    g_assert(chunk_size);
    *count = (size + chunk_size - 1) / chunk_size;
    table = test_alloc(*count * sizeof(*table));
    for (size_t i = *count; i--;) {
        size_t offset = i * chunk_size;
        Chunk chunk = {
            .bytes = (uint8_t *)bytes + offset,
            .reported = reported ? reported + offset : NULL,
            .size = MIN(chunk_size, size - offset),
            .flags = USABLE,
        };

        table[i] = (uint64_t)chunks->len << 32 | USABLE;
        g_array_append_val(chunks, chunk);
    }
    return table;
}

Memory *memory_new(size_t size, unsigned levels, unsigned page_shift)
{
    Memory *memory = test_alloc(sizeof(*memory));
    uint64_t *table;
    size_t count;

    memory->bytes = test_alloc(size);
    memory->reported = test_alloc(size);
    memory->size = size;
    table = scatter(memory->bytes, memory->reported, size,
                    levels ? (size_t)1 << page_shift : size, &count);
    memory->entries = table;
    for (unsigned level = levels; level; level--) {
        size_t entries = level == 1 ? count : TABLE_ENTRIES;

        table = scatter(table, NULL, count * sizeof(*table),
                        entries * sizeof(*table), &count);
    }
    memory->pages = (struct qroce_pages){
        .root = table[0] & ~(uint64_t)QROCE_PTE_FLAGS,
        .levels = levels,
        .page_shift = page_shift,
    };
    return memory;
}

static void change_flags(Memory *memory, size_t offset, uint64_t cleared,
                         uint64_t set)
{
    uint64_t *entry = &memory->entries[offset >> memory->pages.page_shift];

    *entry = (*entry & ~cleared) | set;
    g_array_index(chunks, Chunk, *entry >> 32).flags = *entry & USABLE;
}

void memory_allow(Memory *memory, size_t offset, unsigned flags)
{
    change_flags(memory, offset, 0, flags);
}

void memory_evict(Memory *memory, size_t offset)
{
    change_flags(memory, offset, USABLE, 0);
}

void memory_write(Memory *memory, size_t offset, const void *data, size_t size)
{
    memcpy(memory->bytes + offset, data, size);
    memcpy(memory->reported + offset, data, size);
}

void memory_expect(const Memory *memory, size_t offset, const void *data,
                   size_t size)
{
    g_assert_cmpmem(memory->bytes + offset, size, data, size);
    g_assert_cmpmem(memory->reported + offset, size, data, size);
}

const uint8_t *noise(uint32_t variant)
{
    static uint32_t words[NOISE_SIZE / 2];

    if (!words[0]) {
        g_autoptr(GRand) generator = g_rand_new_with_seed(1);

        for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
            words[i] = g_rand_int(generator);
        }
    }
    return (const uint8_t *)words + variant * 4099U % NOISE_SIZE;
}
