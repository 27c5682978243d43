/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What perftest does not measure. Each case prints "result: FIGURE". */
#include "speed.h"

#include <stdlib.h>
#include <sys/mman.h>

#define RUN_US G_USEC_PER_SEC
#define BULK_SIZE (64 * KIB)
#define BULK_DEPTH 32
#define SCATTER_SIZE (8 * MIB)
#define SCATTER_PAGES 16

/* Unlike the tests, this never sleeps. Returns the number of completions. */
static int reap(End *end)
{
    struct ibv_wc wc[BULK_DEPTH];
    int count = ibv_poll_cq(end->send_cq, BULK_DEPTH, wc);

    g_assert_cmpint(count, >=, 0);
    for (int i = 0; i < count; i++) {
        g_assert_cmpint(wc[i].status, ==, IBV_WC_SUCCESS);
    }
    return count;
}

/* In MiB/s. */
CASE("/any/scattered", scattered)
{
    End *end = end_new(OPTIONS(.size = SCATTER_SIZE, .sges = SCATTER_PAGES));
    struct ibv_sge sges[BULK_DEPTH][SCATTER_PAGES];
    struct ibv_send_wr wrs[BULK_DEPTH], *bad;
    int posted = 0, done = 0;
    gint64 start;

    if (!is_requester()) {
        return;
    }
    for (int i = 0; i < BULK_DEPTH; i++) {
        wrs[i] = end_send_wr(end,
                             REQUEST(IBV_WR_RDMA_WRITE,
                                     { 0, BULK_SIZE, SCATTER_PAGES },
                                     .remote_offset = (int64_t)i * BULK_SIZE),
                             sges[i]);
        for (int j = 0; j < SCATTER_PAGES; j++) {
            uint64_t page = g_random_int_range(0, SCATTER_SIZE / PAGE);

            sges[i][j].addr = end->local.iova + page * PAGE;
        }
    }
    start = g_get_monotonic_time();
    while (g_get_monotonic_time() - start < RUN_US) {
        while (posted - done < BULK_DEPTH) {
            assert_ok(
                ibv_post_send(end->qp, &wrs[posted++ % BULK_DEPTH], &bad));
        }
        done += reap(end);
    }
    report((double)done * BULK_SIZE / MIB / seconds_since(start));
}

/* In milliseconds, for memory that is already there. */
CASE("/any/register", register_memory)
{
    const size_t size = 1024UL * MIB;
    End *end = end_open(OPTIONS());
    gint64 start;
    void *memory;

    if (is_requester()) {
        memory = map_memory(size, MAP_PRIVATE | MAP_POPULATE, -1);
        start = g_get_monotonic_time();
        MUST(ibv_reg_mr(end->pd, memory, size, FULL_ACCESS));
        report(seconds_since(start) * 1000);
    }
}

/* QPs a second. */
CASE("/any/create-qps", create_qps)
{
    const int count = 1000;
    End *end = end_open(OPTIONS());
    gint64 start = g_get_monotonic_time();

    if (is_requester()) {
        for (int i = 0; i < count; i++) {
            end_create_qp(end);
        }
        report(count / seconds_since(start));
    }
}

static int compare_times(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The 99th percentile, in microseconds from post to completion. */
CASE("/any/beside-bulk", beside_bulk)
{
    End *bulk = end_new(OPTIONS()), *small = end_new(OPTIONS());
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int));
    gint64 start = g_get_monotonic_time();
    int in_flight = 0;

    if (!is_requester()) {
        return;
    }
    while (g_get_monotonic_time() - start < RUN_US) {
        gint64 posted;
        int took;

        for (in_flight -= reap(bulk); in_flight < BULK_DEPTH; in_flight++) {
            post(bulk, IBV_WR_RDMA_WRITE, { 0, BULK_SIZE });
        }
        posted = g_get_monotonic_time();
        post(small, IBV_WR_RDMA_WRITE, { 0, 8 });
        while (!reap(small)) {
        }
        took = (int)(g_get_monotonic_time() - posted);
        g_array_append_val(times, took);
    }
    g_array_sort(times, compare_times);
    g_array_set_size(times, times->len * 99 / 100 + 1);
    report(g_array_index(times, int, times->len - 1));
}
