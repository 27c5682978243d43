/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Peers that are dead, slow or not ready, and links that are full or down. */
#include "pair.h"

#define TRIES 4

static void start(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.retry = TRIES - 1;
    pair_connect();
}

/* The request fails no sooner than @earliest from now, and by @latest. */
static void expect_failure(int64_t earliest, int64_t latest)
{
    run_for(earliest - 1);
    g_assert_null(qroce_cq_peek(&client.cq->ring));
    run_for(latest - earliest);
    expect_completion(&client, WC(RETRY_EXC));
    expect_qp(&client, QPS(ERR), 0);
}

static void test_missing_qp(void)
{
    start();
    MUST(server.node, DESTROY_QP, server.qp->number);
    post(WR(WRITE), 8);
    expect_failure(TRIES * TIMEOUT, TRIES * TIMEOUT);
    g_assert_cmpuint(COUNT(server.node, RX_NO_QP), ==, TRIES);
    expect_log(client.node, "did not answer");
}

/* A packet is lost, and then lost again, which no NAK reports. */
static void test_second_loss(void)
{
    start();
    cable.drop_next = 1 << 0 | 1 << 3;
    post(WR(WRITE), 2048);
    run_for(TIMEOUT / 100);
    g_assert_nonnull(qroce_cq_peek(&client.cq->ring));
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(cable.mishaps, ==, 2);
    g_assert_cmpuint(COUNT(client.node, ACK_TIMEOUTS), ==, 0);

    MUST(server.node, DESTROY_QP, server.qp->number);
    post(WR(WRITE), 8);
    expect_failure(TRIES * TIMEOUT, (TRIES + 1) * TIMEOUT);
}

static void test_missing_local_qp(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.av = av_to(client.node->host, GID_IPV4);
    pair_connect();
    post(WR(WRITE), 8);
    expect_failure(8 * TIMEOUT, 8 * TIMEOUT);
}

static void test_link_down(void)
{
    start();
    qroce_engine_set_link(client.node->engine, false);
    expect_events(client.node, 0, EVENT(LINK));
    g_assert_cmphex(reg_read(client.node, QROCE_REG_STATUS), ==,
                    QROCE_STATUS_ENABLED);
    post(WR(WRITE), 8);
    run_for(2 * TIMEOUT);
    g_assert_cmpuint(cable.frames, ==, 0);
    qroce_engine_set_link(client.node->engine, true);
    run_for(TIMEOUT);
    expect_events(client.node, 0, EVENT(LINK));
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(COUNT(client.node, LINK_DOWNS), ==, 1);
}

static void disable_port(const Side *side, bool disabled)
{
    MUST(side->node, SET_PORT, 0,
         .port = { { 2, 0, 0, 0, 0, side->node->host },
                   IBV_MTU_4096,
                   disabled ? QROCE_PORT_DISABLED : 0 });
}

static void test_port_disabled(void)
{
    for (unsigned i = 0; i < 2; i++) {
        Side *side = i ? &server : &client;

        start();
        disable_port(side, true);
        post(WR(WRITE), 8);
        expect_qp(side, QPS(RTS), 0);
        expect_untouched(&server);
        disable_port(side, false);
        run_for(TIMEOUT);
        expect_completion(&client, WC(SUCCESS));
    }
}

static void test_paused_peer(void)
{
    start();
    cable.capacity = 16;
    server.node->paused = true;
    post(WR(WRITE), REGION_SIZE);
    run_for(600 * SECOND);
    server.node->paused = false;
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(COUNT(client.node, RETRANSMITS), ==, 0);
    region_expect(server.region, 0, bytes_of(client.region, 0), REGION_SIZE);
}

/* Where the link cannot tell, a try lasts a second or two. */
static void test_unsure_peer(void)
{
    start();
    cable.blind = true;
    server.node->paused = true;
    post(WR(WRITE), 8);
    expect_failure(TRIES * SECOND, TRIES * SECOND * 2);
    g_assert_cmpuint(cable.frames, <, 4 * TRIES);
}

static void test_exact_timeouts(void)
{
    rig_free();
    rig_init(1, true);
    start();
    server.node->paused = true;
    post(WR(WRITE), 8);
    expect_failure(TRIES * TIMEOUT, TRIES * TIMEOUT);
}

static void test_no_timeout(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.timeout = 0;
    pair_connect();
    cable.drop = 1;
    post(WR(WRITE), 8);
    g_assert_false(rig_step(QROCE_NEVER));
    expect_qp(&client, QPS(RTS), 0);
}

static void test_progress_restores_tries(void)
{
    start();
    for (unsigned i = 0; i < 3; i++) {
        cable.drop_next = (1 << (TRIES - 1)) - 1;
        post(WR(WRITE), 8);
        run_for((TRIES - 1) * TIMEOUT);
        expect_completion(&client, WC(SUCCESS));
    }
}

static void test_rnr_exhausted(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.retry = 0;
    client.attr.rnr_retry = 2;
    pair_connect();
    post(WR(SEND), 8);
    expect_completion(&client, WC(RNR_RETRY_EXC));
    g_assert_cmpuint(COUNT(server.node, OUT_OF_BUFFER), ==, 3);
    expect_qp(&client, QPS(ERR), 0);
    expect_qp(&server, QPS(RTS), 0);
}

static void test_rnr_unlimited(void)
{
    start();
    post(WR(SEND), 8);
    run_for(SECOND);
    /* The server asks for 640 microseconds. */
    g_assert_cmpuint(COUNT(client.node, TX_PACKETS), <=, SECOND / (640 * US));
    post_receive(&server, 8);
    expect_completion(&client, WC(SUCCESS));
    post(WR(SEND), 8);
    run_for(10 * MS);
    MUST(client.node, DESTROY_QP, client.qp->number);
    settle();
    expect_quiet(server.node);
    g_assert_false(rig_step(QROCE_NEVER));
}

/* Has a QP on the client's node send to a lane that is always full. */
static Side stall(uint8_t type)
{
    pair_create(type, false, 0);
    client.attr.av = av_to(STRANGER, GID_IPV4);
    pair_connect();
    cable.full_lane = STRANGER;
    post(WR(SEND), 8);
    return client;
}

static void test_stalled_lane(void)
{
    Side stalled = stall(QP(RC));

    start();
    expect_working();
    run_for(10 * SECOND);
    expect_no_completion(&stalled);
    qp_move(stalled.qp, QPS(ERR));
    expect_completion(&stalled, WC(FLUSHED));
}

/* No ACK is due for the start of a message whose end has not left. */
static void test_half_sent(void)
{
    rig_free();
    rig_init(1, true);
    start();
    cable.capacity = 2;
    post(WR(WRITE), 8);
    expect_completion(&client, WC(SUCCESS));
    server.node->paused = true;
    post(WR(WRITE), 4096);
    run_for(10 * SECOND);
    server.node->paused = false;
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(COUNT(client.node, ACK_TIMEOUTS), ==, 0);
}

static void test_datagram_patience(void)
{
    stall(QP(UD));
    expect_no_completion(&client);
    run_for(SECOND);
    expect_completion(&client, WC(SUCCESS));
    /* Those that follow do not wait again. */
    post(WR(SEND), 8);
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(COUNT(client.node, TX_DISCARDS), ==, 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/retries/missing-qp", test_missing_qp);
    add_test("/retries/missing-local-qp", test_missing_local_qp);
    add_test("/retries/link-down", test_link_down);
    add_test("/retries/port-disabled", test_port_disabled);
    add_test("/retries/paused-peer", test_paused_peer);
    add_test("/retries/unsure-peer", test_unsure_peer);
    add_test("/retries/exact-timeouts", test_exact_timeouts);
    add_test("/retries/no-timeout", test_no_timeout);
    add_test("/retries/progress-restores-tries", test_progress_restores_tries);
    add_test("/retries/rnr-exhausted", test_rnr_exhausted);
    add_test("/retries/rnr-unlimited", test_rnr_unlimited);
    add_test("/retries/stalled-lane", test_stalled_lane);
    add_test("/retries/half-sent", test_half_sent);
    add_test("/retries/datagram-patience", test_datagram_patience);
    add_test("/retries/second-loss", test_second_loss);
    return g_test_run();
}
