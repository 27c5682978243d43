/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each node swaps checked messages with all, and spins as it waits. */
#include "speed.h"

#define ROUNDS 200
#define SIZE 8192
#define OUTBOX 0
#define INBOX SIZE

static char *address_file(int from, int to)
{
    return g_strdup_printf("address-%d-%d", from, to);
}

/* Through the shared folder, with the time-out that most programs use. */
static void connect_all(End **ends, int nodes)
{
    int self = node_number() - 1;

    for (int peer = 0; peer < nodes; peer++) {
        g_autofree char *file = address_file(self, peer);

        ends[peer] = end_open(OPTIONS(.timeout = 14, .size = 2 * SIZE));
        end_create_qp(ends[peer]);
        g_assert_true(g_file_set_contents_full(file, (char *)&ends[peer]->local,
                                               sizeof(Address), 0, 0600, NULL));
    }
    shell("qroce-barrier");
    for (int peer = 0; peer < nodes; peer++) {
        g_autofree char *file = address_file(peer, self);
        g_autofree char *address = NULL;

        g_assert_true(g_file_get_contents(file, &address, NULL, NULL));
        memcpy(&ends[peer]->remote, address, sizeof(Address));
        end_advance_qp(ends[peer], ends[peer]->qp, IBV_QPS_RTS);
        receive(ends[peer], INBOX, SIZE);
    }
    shell("qroce-barrier");
}

static void spin_for(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(cq, 1, &wc)) {
    }
    g_assert_cmpint(wc.status, ==, IBV_WC_SUCCESS);
}

/* Prints the rounds a second. */
CASE("/local/all-to-all", all_to_all)
{
    int nodes = node_count(), self = node_number() - 1;
    End **ends = g_new0(End *, nodes);
    gint64 start;

    connect_all(ends, nodes);
    start = g_get_monotonic_time();
    for (int round = 0; round < ROUNDS; round++) {
        for (int peer = 0; peer < nodes; peer++) {
            end_store(ends[peer], SPAN(OUTBOX, SIZE),
                      pattern((round * nodes + self) * nodes + peer));
            post(ends[peer], IBV_WR_SEND, { OUTBOX, SIZE });
        }
        for (int peer = 0; peer < nodes; peer++) {
            spin_for(ends[peer]->recv_cq);
            end_expect(ends[peer], SPAN(INBOX, SIZE),
                       pattern((round * nodes + peer) * nodes + self));
            assert_memory(ends[peer]);
            receive(ends[peer], INBOX, SIZE);
        }
        for (int peer = 0; peer < nodes; peer++) {
            spin_for(ends[peer]->send_cq);
        }
    }
    report(ROUNDS / seconds_since(start));
    shell("qroce-barrier");
    g_free(ends);
}
