/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Freeing what a reset has left behind. A full device would take tens of
 * milliseconds, so it goes a little at a time. Each command does a share too:
 * a guest cannot make new objects faster than the old ones go.
 */
#include "engine.h"

#define SWEPT_AT_ONCE 256
#define LARGE_BLOCK 4096
#define SWEEP_INTERVAL (100 * QROCE_US)

/* It has a table, or else a sequence. */
typedef struct Heap {
    GHashTable *table;
    GHashTableIter iter;
    GSequence *sequence;
} Heap;

void qroce_litter_add_table(QroceEngine *e, GHashTable *table)
{
    Heap *heap = g_new0(Heap, 1);

    heap->table = table;
    g_hash_table_iter_init(&heap->iter, table);
    g_queue_push_tail(&e->litter.heaps, heap);
}

void qroce_litter_add_sequence(QroceEngine *e, GSequence *sequence)
{
    Heap *heap = g_new0(Heap, 1);

    heap->sequence = sequence;
    g_queue_push_tail(&e->litter.heaps, heap);
}

static void free_heap(void *data)
{
    Heap *heap = data;

    g_clear_pointer(&heap->table, g_hash_table_destroy);
    g_clear_pointer(&heap->sequence, g_sequence_free);
    g_free(heap);
}

/* Returns false if nothing was left. */
static bool free_one(Heap *heap)
{
    if (heap->table && g_hash_table_iter_next(&heap->iter, NULL, NULL)) {
        g_hash_table_iter_remove(&heap->iter);
        return true;
    }
    if (heap->sequence && !g_sequence_is_empty(heap->sequence)) {
        g_sequence_remove(g_sequence_get_begin_iter(heap->sequence));
        return true;
    }
    return false;
}

static void expire(QroceEngine *e, QroceTimer *timer)
{
    qroce_litter_sweep(e);
}

void qroce_litter_sweep(QroceEngine *e)
{
    GQueue *heaps = &e->litter.heaps;

    for (unsigned i = 0; i < SWEPT_AT_ONCE && heaps->head; i++) {
        if (!free_one(heaps->head->data)) {
            free_heap(g_queue_pop_head(heaps));
        }
    }
    if (heaps->head) {
        /* glibc merges all freed small blocks when a large one is asked for. */
        g_free(g_malloc(LARGE_BLOCK));
        e->litter.timer.expire = expire;
        qroce_timer_start(e, &e->litter.timer, SWEEP_INTERVAL);
    }
}

void qroce_litter_free(QroceEngine *e)
{
    g_queue_clear_full(&e->litter.heaps, free_heap);
}
