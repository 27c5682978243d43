/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Does a packet cost more among many QPs, or in a large region? Every QP has a
 * region of its own at the server. The busy ones take turns, a burst at a time;
 * each of the others has a timer running.
 */
#include <stdio.h>

#include "pair.h"

#define REQUESTS 300000
#define BURST 10
#define LENGTH 64
#define BACKING_PAGES 256
#define LONGEST_TIMEOUT 31

/* All pages of it are backed by the same few. */
static struct qroce_cmd_key large_region(uint64_t size)
{
    const Memory *backing = memory_new(BACKING_PAGES * PAGE, 1, 12);
    Memory *table = memory_new(size / PAGE * sizeof(uint64_t), 0, 12);

    for (size_t i = 0; i < size / PAGE; i++) {
        ((uint64_t *)table->bytes)[i] = backing->entries[i % BACKING_PAGES];
    }
    return (struct qroce_cmd_key){
        .pages = { .root = table->pages.root, .levels = 1, .page_shift = 12 },
        .length = size,
        .pd = PD,
        .access = ALL_ACCESS,
        .type = QROCE_KEY_REGION,
    };
}

static void write_in_turns(Qp **qps, const uint32_t *keys, unsigned count,
                           uint64_t region_size, unsigned requests)
{
    Wr wr = request(WR(WRITE), LENGTH);
    struct qroce_cqe cqe;

    for (unsigned sent = 0; sent < requests;) {
        for (unsigned i = 0; i < BURST; i++, sent++) {
            wr.wqe.rdma.key = keys[sent % count];
            wr.wqe.rdma.addr = sent * 7919ULL * PAGE % region_size;
            post_send(qps[sent % count], &wr);
        }
        for (unsigned i = 0; i < BURST; i++) {
            while (!cq_poll(client.cq, &cqe)) {
                g_assert_true(rig_step(QROCE_NEVER));
            }
            g_assert_cmpuint(cqe.status, ==, WC(SUCCESS));
        }
    }
}

static void measure(unsigned count, unsigned busy, uint64_t region_size)
{
    g_autofree Qp **qps = g_new(Qp *, count);
    g_autofree uint32_t *keys = g_new(uint32_t, count);
    struct qroce_cmd_key region;
    gint64 start;

    rig_init(1, false);
    pair_init(QP(RC));
    region = large_region(region_size);
    for (unsigned i = 0; i < count; i++) {
        Qp *far = qp_new(server.cq, QP(RC), NULL, 0);
        struct qroce_cmd_qp_attr attr =
            usual_attr(i < busy ? server.node->host : STRANGER, far->number);

        attr.timeout = i < busy ? attr.timeout : LONGEST_TIMEOUT;
        qps[i] = qp_new(client.cq, QP(RC), NULL, 0);
        qp_connect(qps[i], attr, QPS(RTS));
        if (i >= busy) {
            post_send(qps[i], &(Wr){ .wqe.opcode = WR(WRITE) });
        }
        qp_connect(far, usual_attr(client.node->host, qps[i]->number),
                   QPS(RTS));
        keys[i] = MUST(server.node, CREATE_KEY, 0, .key = region);
    }
    /* The host faults each page of a queue in as it is first used. */
    write_in_turns(qps, keys, busy, region_size, busy * DEPTH);
    start = g_get_monotonic_time();
    write_in_turns(qps, keys, busy, region_size, REQUESTS);
    printf(
        "%5u QPs, %5u busy, regions of %4u MiB: %4.0f ns for a WRITE and its ACK\n",
        count, busy, (unsigned)(region_size >> 20),
        (double)(g_get_monotonic_time() - start) * 1000 / REQUESTS);
    rig_free();
}

int main(void)
{
    measure(10, 10, 1 << 20);
    measure(1000, 10, 1 << 20);
    measure(10000, 10, 1 << 20);
    measure(1000, 1000, 1 << 20);
    measure(10000, 10000, 1 << 20);
    measure(10, 10, 64 << 20);
    measure(10, 10, 4ULL << 30);
    return 0;
}
