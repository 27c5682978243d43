/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How bulk data gets into a ring. Writing in place is quickest while reader
 * and writer share a cache. When they do not, every line must first be taken
 * back from the reader, and writing past the caches is twice as quick. The
 * host moves threads as it likes, so a busy ring keeps timing both ways.
 */
#include "fabric_internal.h"

/* A lap is a ring's worth of bulk data. Each cycle ends with a trial. */
#define CYCLE_LAPS 64
#define TRIAL_LAPS 3

void fabric_prefetch_unread(const void *start, size_t size)
{
    for (size_t i = 0; i < size; i += FABRIC_CACHE_LINE) {
        __builtin_prefetch((const uint8_t *)start + i);
    }
}

/* The best lap counts, since the others may have been interrupted. */
void fabric_copy_account(FabricCopier *c, size_t size)
{
    int64_t now;

    c->lap_bytes += size;
    if (c->lap_bytes < FABRIC_RING_SIZE) {
        return;
    }
    now = g_get_monotonic_time();
    if (!c->best || now - c->lap_start < c->best) {
        c->best = now - c->lap_start;
    }
    c->lap_bytes = 0;
    c->lap_start = now;
    c->laps = (c->laps + 1) % CYCLE_LAPS;
    if (c->laps == CYCLE_LAPS - TRIAL_LAPS) {
        c->best_before_trial = c->best;
        c->past_caches = !c->past_caches;
    } else if (!c->laps) {
        c->past_caches ^= c->best >= c->best_before_trial;
    }
    /* Each way is judged by equally few laps, just before and in the trial. */
    if (c->laps == CYCLE_LAPS - 2 * TRIAL_LAPS ||
        c->laps == CYCLE_LAPS - TRIAL_LAPS) {
        c->best = 0;
    }
}
