/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fair turns, and progress that does not depend on what a guest does next. */
#include "pair.h"

static void post_bulk(void)
{
    for (unsigned i = 0; i < DEPTH; i++) {
        Wr wr = request(i % 2 ? WR(READ) : WR(WRITE), REGION_SIZE);

        wr.wqe.flags = i == DEPTH - 1 ? WR(SIGNALED) : 0;
        queue_send(client.qp, &wr);
    }
    submit(client.qp, 0);
}

/* More than the loopback link holds, and than one call may send. */
static void test_loopback(void)
{
    Side ends[8];

    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        pair_create(QP(RC), false, 0);
        client.attr = usual_attr(client.node->host, client.qp->number);
        client.attr.mtu = IBV_MTU_4096;
        client.attr.timeout = 1;
        client.attr.retry = 0;
        pair_connect();
        server.region = region_new(client.node, REGION_SIZE, ALL_ACCESS);
        post_bulk();
        ends[i] = client;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        expect_completion(&ends[i], WC(SUCCESS));
    }
    region_expect(server.region, 0, bytes_of(client.region, 0), REGION_SIZE);
    g_assert_cmpuint(cable.frames, ==, 0);
    g_assert_cmpuint(COUNT(client.node, RETRANSMITS), ==, 0);
}

static void test_small_beside_bulk(void)
{
    Side bulk;

    cable.capacity = 16;
    pair_init(QP(RC));
    post_bulk();
    bulk = client;
    pair_init(QP(RC));
    post(WR(WRITE), 8);
    while (!qroce_cq_peek(&client.cq->ring)) {
        g_assert_true(rig_step(QROCE_NEVER));
    }
    g_assert_cmpuint(cable.frames, <, 8 * cable.capacity);
    expect_completion(&bulk, WC(SUCCESS));
}

/* With equal shares of the link, none is done much before the last. */
static void test_equal_shares(void)
{
    Side ends[8];
    uint64_t frames_at_first = 0;

    cable.capacity = 16;
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        pair_init(QP(RC));
        post_bulk();
        ends[i] = client;
    }
    while (!frames_at_first) {
        g_assert_true(rig_step(QROCE_NEVER));
        for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
            if (qroce_cq_peek(&ends[i].cq->ring)) {
                frames_at_first = cable.frames;
            }
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        expect_completion(&ends[i], WC(SUCCESS));
    }
    g_assert_cmpuint(frames_at_first, >, cable.frames * 9 / 10);
}

/* Room comes once, for more waiting QPs than one call serves. */
static void test_after_stall(void)
{
    const unsigned senders = 400;

    cable.capacity = 1;
    for (unsigned i = 0; i < senders; i++) {
        pair_init(QP(UC));
        post(WR(WRITE), 8);
    }
    cable.capacity = senders;
    settle();
    g_assert_cmpuint(COUNT(client.node, TX_WAITS), ==, senders - 1);
    g_assert_cmpuint(COUNT(server.node, RX_WRITES), ==, senders);
}

static unsigned yields_in_polls(unsigned count, int64_t pause)
{
    unsigned before = server.node->yields;

    while (count--) {
        run_for(pause);
        poll_device(server.node);
    }
    return server.node->yields - before;
}

static void test_spinning_gives_way(void)
{
    pair_init(QP(RC));
    g_assert_cmpuint(yields_in_polls(100, 100 * US), ==, 0);
    g_assert_cmpuint(yields_in_polls(100, US), ==, 10);
    server.node->plug->link.pushes = true;
    g_assert_cmpuint(yields_in_polls(100, US), ==, 100);
}

/* Returns true if a WRITE of this length keeps the host looking for more. */
static bool lingers(uint32_t length, bool idle)
{
    bool again;

    post(WR(WRITE), length);
    cable.now += LATENCY;
    server.node->idle = idle;
    qroce_engine_run(server.node->engine, cable.now);
    again = !qroce_engine_deadline(server.node->engine);
    server.node->idle = false;
    expect_completion(&client, WC(SUCCESS));
    run_for(SECOND);
    return again;
}

static void test_lingering(void)
{
    pair_init(QP(RC));
    g_assert_false(lingers(8, false));
    g_assert_true(lingers(8, true));
    g_assert_true(lingers(1024, true));
    server.node->plug->link.pushes = true;
    g_assert_true(lingers(8, true));
    g_assert_false(lingers(1024, true));
}

/* Returns what the poll that brought the completion said. */
static bool write_and_poll(void)
{
    struct qroce_cqe cqe;
    bool again;

    poll_device(client.node);
    post(WR(WRITE), 8);
    do {
        run_for(US);
        again = poll_device(client.node);
    } while (!cq_poll(client.cq, &cqe));
    return again;
}

static void write_back(void)
{
    Wr wr = request(WR(WRITE), 0);

    wr.wqe.flags = 0;
    post_send(server.qp, &wr);
    run_for(2 * LATENCY);
}

static void test_write_answers_write(void)
{
    int64_t start;

    pair_init(QP(RC));
    g_assert_false(write_and_poll());
    write_back();
    g_assert_cmpuint(COUNT(client.node, RX_WRITES), ==, 1);

    g_assert_true(write_and_poll());
    write_back();
    g_assert_false(poll_device(client.node));
    g_assert_cmpuint(COUNT(client.node, RX_WRITES), ==, 2);
    g_assert_true(client.node->plug->wants_wakeups);

    /* With no answer, it is let go soon, and is not kept the next time. */
    g_assert_true(write_and_poll());
    for (start = cable.now; poll_device(client.node); run_for(US)) {
        g_assert_cmpint(cable.now - start, <, 100 * US);
    }
    g_assert_true(client.node->plug->wants_wakeups);
    g_assert_false(write_and_poll());
}

static void test_poll_then_stop(void)
{
    pair_init(QP(RC));
    poll_device(server.node);
    g_assert_false(server.node->plug->wants_wakeups);
    expect_working();
    g_assert_true(server.node->plug->wants_wakeups);
}

static void test_poll_then_arm(void)
{
    pair_init(QP(RC));
    poll_device(server.node);
    ring(server.node, CONTEXT, QROCE_DB_ARM, server.cq->number);
    g_assert_true(server.node->plug->wants_wakeups);
}

/* Wherever a stream of posts ends, those that rang no doorbell are sent. */
static void test_stream_then_stop(void)
{
    unsigned silent = 0;

    for (uint32_t count = 1; count < 4 * DEPTH; count++) {
        struct qroce_cqe cqe;

        pair_init(QP(UC));
        for (uint32_t i = 0; i < count; i++) {
            uint64_t before = cable.frames;

            post(WR(WRITE), 8);
            silent += cable.frames == before;
            while (cq_poll(client.cq, &cqe)) {
            }
        }
        run_for(SECOND);
        g_assert_cmpuint(COUNT(server.node, RX_WRITES), ==,
                         count * (count + 1) / 2);
        g_assert_false(rig_step(QROCE_NEVER));
    }
    g_assert_cmpuint(silent, >, 0);
}

static void test_idle(void)
{
    pair_init(QP(RC));
    expect_working();
    qroce_engine_announce(client.node->engine);
    run_for(TIMEOUT);
    for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
        g_assert_cmpint(qroce_engine_deadline(node->engine), ==, QROCE_NEVER);
        g_assert_true(node->plug->wants_wakeups);
        g_assert_false(node->plug->owing);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/scheduling/loopback", test_loopback);
    add_test("/scheduling/small-beside-bulk", test_small_beside_bulk);
    add_test("/scheduling/equal-shares", test_equal_shares);
    add_test("/scheduling/after-stall", test_after_stall);
    add_test("/scheduling/poll-then-stop", test_poll_then_stop);
    add_test("/scheduling/poll-then-arm", test_poll_then_arm);
    add_test("/scheduling/stream-then-stop", test_stream_then_stop);
    add_test("/scheduling/spinning-gives-way", test_spinning_gives_way);
    add_test("/scheduling/lingering", test_lingering);
    add_test("/scheduling/write-answers-write", test_write_answers_write);
    add_test("/scheduling/idle", test_idle);
    return g_test_run();
}
