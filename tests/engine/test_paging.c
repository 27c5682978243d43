/* SPDX-License-Identifier: GPL-2.0-or-later */
/* On-demand pages that come late or never. The random test has the rest. */
#include "stranger.h"

#define LENGTH 20000
/* Where the missing page is. */
#define HOLE 10000

typedef struct Row {
    const char *name;
    uint8_t opcode;
    Side *side;
    bool writes;
    /* The client's, if the page cannot be had. */
    uint8_t status;
} Row;

static const Row rows[] = {
    { "send-source", WR(SEND), &client, false, WC(LOC_PROT) },
    { "send-target", WR(SEND), &server, true, WC(REM_OP) },
    { "write-target", WR(WRITE_IMM), &server, true, WC(REM_ACCESS) },
    { "read-source", WR(READ), &server, false, WC(REM_ACCESS) },
    { "read-target", WR(READ), &client, true, WC(LOC_PROT) },
};

static struct qroce_event start(const Row *row)
{
    Side *side = row->side;
    struct qroce_event event;

    pair_init(QP(RC));
    side->region =
        region_new(side->node, LENGTH, ALL_ACCESS | ACCESS(ON_DEMAND));
    memory_evict(side->region->memory, side->region->start + HOLE);
    if (row->writes) {
        memory_allow(side->region->memory, side->region->start + HOLE,
                     QROCE_PTE_PRESENT);
    }
    post_receive(&server, LENGTH);
    post(row->opcode, LENGTH);
    settle();
    g_assert_true(take_event(side->node, QROCE_ASYNC_EQ, &event));
    g_assert_cmpuint(event.type, ==,
                     side == &client ? QROCE_EVENT_REQUESTER_FAULT :
                                       QROCE_EVENT_RESPONDER_FAULT);
    g_assert_cmpuint(event.fault_flags, ==, row->writes);
    g_assert_cmphex(event.fault_iova + event.fault_length, ==,
                    side->region->iova + LENGTH);
    return event;
}

static void test_late(const void *data)
{
    const Row *row = data;
    struct qroce_event event = start(row);

    run_for(3 * SECOND);
    expect_no_completion(&client);
    expect_qp(row->side, QPS(RTS), 0);
    resolve_fault(row->side->region, &event);
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpmem(bytes_of(client.region, 0), LENGTH,
                    bytes_of(server.region, 0), LENGTH);
}

static void test_never(const void *data)
{
    const Row *row = data;
    struct qroce_event event = start(row);

    MUST(row->side->node, RESOLVE_FAULT, event.handle,
         .fault = { event.type, .failed = true });
    expect_completion(&client, row->status);
}

static void test_reset(const void *data)
{
    const Row *row = data;
    struct qroce_event event = start(row);

    side_reset(&client);
    side_reset(&server);
    settle();
    g_assert_false(row->side->node->plug->owing);
    resolve_fault(row->side->region, &event);
    pair_connect();
    expect_working();
}

/* A stale RNR NAK overtakes an answer whose buffer is missing. */
static void test_during_rnr_wait(void)
{
    const Packet answer = { "10 40 ffff 00 Q 00 123451 1f 000001", 8 };
    struct qroce_event event;

    pair_create(QP(RC), false, 0);
    client.region = region_new(client.node, 8, ALL_ACCESS | ACCESS(ON_DEMAND));
    memory_evict(client.region->memory, client.region->start);
    stranger_connect(&client, GID_IPV4);
    post(WR(READ), 8);
    stranger_send((Packet){ "11 40 ffff 00 Q 00 123451 21 000000" });
    stranger_send(answer);
    settle();
    g_assert_true(take_event(client.node, QROCE_ASYNC_EQ, &event));
    resolve_fault(client.region, &event);
    settle();
    g_assert_cmpuint(cable.strays->len, ==, 2);
    stranger_send(answer);
    expect_completion(&client, WC(SUCCESS));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/paging/late", test_late, rows);
    ADD_TABLE("/paging/never", test_never, rows);
    ADD_TABLE("/paging/reset", test_reset, rows);
    add_test("/paging/during-rnr-wait", test_during_rnr_wait);
    return g_test_run();
}
