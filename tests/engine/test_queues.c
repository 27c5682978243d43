/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Completion, event and shared receive queues. */
#include "pair.h"

static void arm(const Side *side, unsigned doorbell)
{
    ring(side->node, CONTEXT, doorbell, side->cq->number);
}

static void expect_notified(const Side *side, bool notified)
{
    expect_events(side->node, side->cq->number,
                  notified ? EVENT(COMPLETION) : 0);
}

static void complete_writes(unsigned count)
{
    while (count--) {
        post(WR(WRITE), 0);
    }
    settle();
}

static void test_arm(void)
{
    pair_init(QP(RC));
    complete_writes(1);
    arm(&client, QROCE_DB_ARM);
    arm(&client, QROCE_DB_ARM_SOLICITED);
    expect_notified(&client, false);
    complete_writes(2);
    expect_notified(&client, true);
    complete_writes(1);
    expect_notified(&client, false);
}

static void test_solicited(void)
{
    Wr wr;

    pair_init(QP(RC));
    arm(&server, QROCE_DB_ARM_SOLICITED);
    expect_working();
    expect_notified(&server, false);
    post_receive(&server, 0);
    wr = request(WR(WRITE_IMM), 3000);
    wr.wqe.flags |= WR(SOLICITED);
    post_wr(wr);
    expect_notified(&server, true);
    arm(&server, QROCE_DB_ARM_SOLICITED);
    post_receive(&server, 0);
    qp_move(server.qp, QPS(ERR));
    expect_notified(&server, true);
}

static void test_moderation(void)
{
    pair_init(QP(RC));
    MUST(client.node, MODERATE_CQ, client.cq->number,
         .moderation = { .count = 3, .usecs = 20000 });
    arm(&client, QROCE_DB_ARM);
    complete_writes(2);
    expect_notified(&client, false);
    complete_writes(1);
    expect_notified(&client, true);
    arm(&client, QROCE_DB_ARM);
    run_for(SECOND);
    post(WR(WRITE), 0);
    run_for(17 * MS);
    expect_notified(&client, false);
    expect_notified(&client, true);
    arm(&client, QROCE_DB_ARM);
    complete_writes(1);
    MUST(client.node, DESTROY_QP, client.qp->number);
    MUST(client.node, DESTROY_CQ, client.cq->number);
    g_assert_false(rig_step(QROCE_NEVER));
}

static void test_timestamp(void)
{
    int64_t posted = cable.now;

    pair_init(QP(RC));
    post(WR(WRITE), 0);
    g_assert_cmpint(expect_completion(&client, WC(SUCCESS)).timestamp, ==,
                    posted + 2 * LATENCY);
    g_assert_cmpint(qroce_engine_doorbell_read(client.node->engine,
                                               QROCE_DB_CLOCK, 8, cable.now),
                    ==, cable.now);
}

static bool resize_cq(Queue *cq, uint32_t entries)
{
    struct qroce_ring ring;
    struct qroce_queue_desc desc =
        queue_memory(&ring, qroce_cq_geometry(entries));

    qroce_cq_begin_resize(&ring, &cq->ring);
    if (CMD(cq->node, RESIZE_CQ, cq->number, .cq.queue = desc) !=
        QROCE_CMD_OK) {
        return false;
    }
    qroce_cq_finish_resize(&ring, &cq->ring);
    cq->ring = ring;
    return true;
}

static void expect_ids(uint64_t first, uint64_t last)
{
    for (uint64_t id = first; id <= last; id++) {
        g_assert_cmpuint(expect_completion(&client, WC(SUCCESS)).wr_id, ==, id);
    }
}

static void test_resize(void)
{
    pair_init(QP(RC));
    complete_writes(7);
    expect_ids(0, 2);
    g_assert_false(resize_cq(client.cq, 2));
    g_assert_true(resize_cq(client.cq, 4));
    expect_ids(3, 3);
    complete_writes(1);
    g_assert_true(resize_cq(client.cq, 16));
    complete_writes(12);
    expect_ids(4, 19);
    expect_no_completion(&client);
}

static void test_overrun(void)
{
    struct qroce_event event;

    pair_init(QP(RC));
    g_assert_true(resize_cq(client.cq, 4));
    complete_writes(4);
    expect_qp(&client, QPS(RTS), 0);
    complete_writes(3);
    g_assert_true(take_event(client.node, QROCE_ASYNC_EQ, &event));
    g_assert_cmpuint(event.type, ==, QROCE_EVENT_CQ_ERROR);
    g_assert_cmpuint(event.handle, ==, client.cq->number);
    expect_qp(&client, QPS(ERR), EVENT(QP_FATAL));
    expect_ids(0, 3);
    expect_no_completion(&client);
}

/* Events wait for room, in order; those of a destroyed object go with it. */
static void test_full_event_queue(void)
{
    Qp *qps[2 * EQ_ENTRIES];
    struct qroce_event event;

    pair_create(QP(RC), true, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(qps); i++) {
        qps[i] = qp_new(server.cq, QP(RC), server.srq, 0);
        qp_move(qps[i], QPS(ERR));
    }
    MUST(server.node, DESTROY_QP, qps[EQ_ENTRIES]->number);
    for (size_t i = 0; i < G_N_ELEMENTS(qps); i++) {
        if (i != EQ_ENTRIES) {
            g_assert_true(take_event(server.node, QROCE_ASYNC_EQ, &event));
            g_assert_cmpuint(event.handle, ==, qps[i]->number);
        }
    }
    expect_events(server.node, 0, 0);
}

static void start_srq(unsigned receives)
{
    pair_create(QP(RC), true, 0);
    pair_connect();
    while (receives--) {
        queue_receive(&server.srq->ring, server.srq->ring.producer, NULL, 0);
    }
}

static void send_expecting(uint64_t id, uint32_t events)
{
    post(WR(SEND), 0);
    g_assert_cmpuint(expect_completion(&server, WC(SUCCESS)).wr_id, ==, id);
    expect_events(server.node, server.srq->number, events);
}

static void test_srq_limit(void)
{
    start_srq(4);
    EXPECT_CMD(INVALID, server.node, ARM_SRQ, server.srq->number,
               .srq.limit = DEPTH + 1);
    MUST(server.node, ARM_SRQ, server.srq->number, .srq.limit = 3);
    send_expecting(0, 0);
    queue_receive(&server.srq->ring, 4, NULL, 0);
    send_expecting(1, 0);
    MUST(server.node, QUERY_SRQ, server.srq->number);
    g_assert_cmpuint(server.node->reply.srq.limit, ==, 3);
    send_expecting(2, EVENT(SRQ_LIMIT));
    send_expecting(3, 0);
    MUST(server.node, QUERY_SRQ, server.srq->number, .srq.limit = 1);
    g_assert_cmpuint(server.node->reply.srq.limit, ==, 0);
}

static void test_srq_resize(void)
{
    struct qroce_queue_desc desc;
    struct qroce_ring ring;

    start_srq(6);
    send_expecting(0, 0);
    desc = queue_memory(&ring, qroce_rq_geometry(4, QROCE_MAX_SGE));
    ring.control->producer = 6;
    EXPECT_CMD(INVALID, server.node, RESIZE_SRQ, server.srq->number,
               .srq.queue = desc);
    desc = queue_memory(&ring, qroce_rq_geometry(8, QROCE_MAX_SGE));
    g_assert_cmpint(qroce_srq_move(&ring, &server.srq->ring), ==, 0);
    send_expecting(1, 0);
    MUST(server.node, RESIZE_SRQ, server.srq->number, .srq.queue = desc);
    g_assert_cmpuint(qroce_rq_used(&ring), ==, 4);
    for (uint64_t id = 2; id < 12; id++) {
        queue_receive(&ring, ring.producer, NULL, 0);
        send_expecting(id, 0);
    }
}

static void test_srq_broken(void)
{
    struct qroce_event event;

    start_srq(0);
    server.srq->ring.control->producer = DEPTH + 1;
    post(WR(SEND), 0);
    settle();
    g_assert_true(take_event(server.node, QROCE_ASYNC_EQ, &event));
    g_assert_cmpuint(event.type, ==, QROCE_EVENT_SRQ_ERROR);
    expect_qp(&server, QPS(ERR), EVENT(QP_FATAL) | EVENT(LAST_WQE));
}

static void test_xrc_srq_destroyed(void)
{
    pair_init(QP(XRC_SEND));
    post_receive(&server, 4096);
    cable.drop_next = 2;
    post(WR(SEND), 2048);
    settle();
    MUST(server.node, DESTROY_SRQ, server.srq->number);
    MUST(server.node, DESTROY_CQ, server.cq->number);
    run_for(2 * TIMEOUT);
    expect_completion(&client, WC(REM_INV_REQ));
    expect_no_completion(&server);
}

/* The sender is not told that a message arrived if its receiver was not. */
static void test_receive_overrun(void)
{
    pair_init(QP(RC));
    g_assert_true(resize_cq(server.cq, 1));
    for (unsigned i = 0; i < 2; i++) {
        post_receive(&server, 0);
        post(WR(SEND), 0);
        run_for(SECOND);
        expect_completion(&client, i ? WC(RETRY_EXC) : WC(SUCCESS));
    }
    g_assert_cmpuint(qp_state(server.qp), ==, QPS(ERR));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/cq/arm", test_arm);
    add_test("/cq/solicited", test_solicited);
    add_test("/cq/moderation", test_moderation);
    add_test("/cq/timestamp", test_timestamp);
    add_test("/cq/resize", test_resize);
    add_test("/cq/overrun", test_overrun);
    add_test("/eq/full", test_full_event_queue);
    add_test("/srq/limit", test_srq_limit);
    add_test("/srq/resize", test_srq_resize);
    add_test("/srq/broken", test_srq_broken);
    add_test("/srq/xrc-destroyed", test_xrc_srq_destroyed);
    add_test("/cq/receive-overrun", test_receive_overrun);
    return g_test_run();
}
