/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the log says at both ends, when it says nothing, and how it folds. */
#include "snapshot.h"
#include "stranger.h"

#define CLIENT_IP "::ffff:192.0.2.1"
#define SERVER_IP "::ffff:192.0.2.2"
#define FOLD_LINES 5

static void expect_both_quiet(void)
{
    run_for(10 * SECOND);
    expect_quiet(&nodes[0]);
    expect_quiet(&nodes[1]);
}

static void expect_refused_write(const Wr *wr, const char *cause)
{
    post_wr(*wr);
    expect_completion(&client, WC(REM_ACCESS));
    expect_line(server.node, "QP %u refused a WRITE_FIRST with PSN 0: %s",
                server.qp->number, cause);
    expect_line(
        client.node,
        "QP %u: WRITE 0x0 failed with REM_ACCESS_ERR (10): QP %u at " SERVER_IP
        " reports an access error for its 8192 bytes at 0x%llx with key 0x%x",
        client.qp->number, server.qp->number, wr->wqe.rdma.addr,
        server.region->key);
    expect_both_quiet();
}

static void test_past_the_region(void)
{
    g_autofree char *cause = NULL;
    Wr wr;

    pair_init(QP(RC));
    wr = request(WR(WRITE), 8192);
    wr.wqe.rdma.addr += REGION_SIZE - 4096;
    cause = g_strdup_printf(
        "8192 bytes at 0x%llx end 4096 bytes past the region of "
        "key 0x%x, which has 65536 bytes at 0x%" PRIx64,
        wr.wqe.rdma.addr, server.region->key, server.region->iova);
    expect_refused_write(&wr, cause);
}

static void test_deregistered(void)
{
    g_autofree char *cause = NULL;
    Wr wr;

    pair_init(QP(RC));
    wr = request(WR(WRITE), 8192);
    MUST(server.node, DESTROY_KEY, server.region->key);
    cause = g_strdup_printf("key 0x%x names a region that was deregistered",
                            server.region->key);
    expect_refused_write(&wr, cause);
}

/* The receiver knows once the tries have ended, or when its QP does. */
static void test_no_receive(void)
{
    for (unsigned destroyed = 0; destroyed < 2; destroyed++) {
        pair_create(QP(RC), false, 0);
        client.attr.rnr_retry = 6;
        pair_connect();
        post(WR(SEND), 8);
        run_for(10 * MS);
        expect_completion(&client, WC(RNR_RETRY_EXC));
        expect_line(
            client.node,
            "QP %u: SEND 0x0 failed with RNR_RETRY_EXC_ERR (13): QP %u at " SERVER_IP
            " had no receive posted in 7 tries",
            client.qp->number, server.qp->number);
        if (destroyed) {
            MUST(server.node, DESTROY_QP, server.qp->number);
        } else {
            run_for(SECOND);
        }
        expect_line(
            server.node,
            "QP %u never took the message with PSN 0 from QP %u at " CLIENT_IP
            ": no receive was posted in 7 tries",
            server.qp->number, client.qp->number);
        expect_both_quiet();
    }
}

static void test_psns_differ(void)
{
    for (uint32_t sent = 100; sent <= 300; sent += 200) {
        pair_create(QP(RC), false, 0);
        client.attr.sq_psn = sent;
        server.attr.rq_psn = 200;
        pair_connect();
        post(WR(WRITE), 8);
        run_for(SECOND);
        expect_completion(&client, WC(RETRY_EXC));
        expect_line(
            server.node,
            "QP %u has taken no packet so far: it expects PSN 200 and got %u",
            server.qp->number, sent);
        expect_line(
            client.node,
            "QP %u: WRITE 0x0 failed with RETRY_EXC_ERR (12): QP %u at " SERVER_IP
            " expects PSN 200 and got %u",
            client.qp->number, server.qp->number, sent);
        expect_both_quiet();
    }
}

static void test_mtus_differ(void)
{
    for (int mtu = IBV_MTU_512; mtu <= IBV_MTU_2048; mtu += 2) {
        pair_create(QP(RC), false, 0);
        server.attr.mtu = mtu;
        pair_connect();
        post_receive(&server, 3000);
        post(WR(SEND), 3000);
        expect_completion(&client, WC(REM_INV_REQ));
        expect_line(
            server.node,
            "QP %u refused a SEND_FIRST with PSN 0: it has 1024 bytes, but the "
            "path MTU here is %u; do the path MTUs differ?",
            server.qp->number, 128U << mtu);
        expect_line(
            client.node,
            "QP %u: SEND 0x0 failed with REM_INV_REQ_ERR (9): * an "
            "invalid request for its 3000 bytes, sent with a path MTU of 1024",
            client.qp->number);
        expect_both_quiet();
    }
}

static void test_short_receive(void)
{
    pair_init(QP(RC));
    post_receive(&server, 64);
    post(WR(SEND), 65);
    settle();
    expect_line(
        server.node,
        "QP %u: RECV 0x7ec failed with LOC_LEN_ERR (1): it holds 64 bytes, but 65 came",
        server.qp->number);
    expect_line(client.node, "* an invalid request for its 65 bytes*");
    expect_both_quiet();
}

/* Two connections retry in step, and neither hides the other. */
static void test_peers_gone(void)
{
    uint32_t gone[2];

    for (unsigned i = 0; i < 2; i++) {
        pair_init(QP(RC));
        gone[i] = server.qp->number;
        MUST(server.node, DESTROY_QP, gone[i]);
        post(WR(WRITE), 8);
        settle();
    }
    expect_quiet(server.node);
    run_for(SECOND);
    for (unsigned i = 0; i < 2; i++) {
        expect_line(
            server.node,
            "dropped a packet from " CLIENT_IP
            " (WRITE_ONLY, PSN 0, for QP %u): there is no QP %u any more",
            gone[i], gone[i]);
        expect_line(client.node,
                    "*: QP %u at " SERVER_IP " did not answer PSN 0 in 8 tries",
                    gone[i]);
    }
    expect_both_quiet();
}

static void test_datagrams_to_nobody(void)
{
    pair_init(QP(UD));
    MUST(server.node, DESTROY_QP, server.qp->number);
    post(WR(SEND), 8);
    post(WR(SEND), 8);
    expect_both_quiet();
    post(WR(SEND), 8);
    settle();
    expect_line(server.node,
                "* (SEND_ONLY, PSN 2, for QP %u): there is no QP * any more",
                server.qp->number);
}

static void test_not_ready(void)
{
    pair_create(QP(RC), false, 0);
    qp_connect(client.qp, client.attr, QPS(RTS));
    qp_connect(server.qp, server.attr, QPS(INIT));
    post(WR(WRITE), 8);
    settle();
    expect_line(server.node, "dropped a packet *: QP %u is in state INIT",
                server.qp->number);
}

static void test_lost_messages(void)
{
    for (int type = QP(UC); type <= QP(UD); type++) {
        pair_init(type);
        post(WR(SEND), 8);
        settle();
        expect_line(server.node,
                    "QP %u dropped a message: no receive is posted",
                    server.qp->number);
        server.region =
            region_new(server.node, 64, ALL_ACCESS | ACCESS(ON_DEMAND));
        memory_evict(server.region->memory, server.region->start);
        post_receive(&server, 64);
        post(WR(SEND), 8);
        settle();
        expect_line(server.node, "QP %u dropped a message: an on-demand page *",
                    server.qp->number);
        expect_both_quiet();
    }
}

static void test_bad_packets(void)
{
    g_autoptr(GByteArray) frame = NULL;

    pair_create(QP(RC), false, 0);
    stranger_connect(&server, GID_IPV6);
    frame = stranger_frame((Packet){ "04 40 ffff 00 Q 80 000007" });
    frame->data[frame->len - 1] ^= 1;
    stranger_send_frame(frame);
    stranger_send((Packet){ "04 40 8001 00 Q 80 000007" });
    stranger_send((Packet){ "24 40 ffff 00 Q 80 000007" });
    stranger_send((Packet){ "1f 40 ffff 00 Q 80 000007" });
    stranger_send_frame(g_byte_array_set_size(frame, 13));
    settle();
    expect_line(
        server.node,
        "dropped a packet from 2001:db8::9 (SEND_ONLY, PSN 7, for QP %u): its ICRC is wrong",
        server.qp->number);
    expect_line(server.node, "* PSN 7, *: its P_Key 0x8001 is not the default");
    expect_line(server.node, "* PSN 7, *: QP %u is of another transport",
                server.qp->number);
    expect_line(server.node,
                "dropped a packet from 2001:db8::9: its opcode is unknown");
    expect_line(server.node,
                "dropped a frame: its length of 13 is not from 14 to 9216");
    expect_both_quiet();
}

static void test_refused_command(void)
{
    pair_create(QP(RC), false, 0);
    qp_try_move(client.qp, QPS(RTS));
    expect_line(client.node,
                "refused MODIFY_QP on %u: QP %u cannot go from RESET to RTS",
                client.qp->number, client.qp->number);
    CMD(client.node, CREATE_CQ, 0, .cq.queue = { .entries = 3 });
    expect_line(
        client.node,
        "refused CREATE_CQ: 3 entries are not a power of two up to 262144");
    ring(client.node, CONTEXT + 1, QROCE_DB_QP, client.qp->number);
    expect_line(
        client.node,
        "ignored a write to doorbell 0x4000: the queue belongs to context 3");
}

static void test_broken_queues(void)
{
    pair_create(QP(RC), true, 0);
    client.cq = cq_new(client.node, 1);
    client.qp = qp_new(client.cq, QP(RC), NULL, 0);
    server.attr.dest_qpn = client.qp->number;
    pair_connect();
    post(WR(WRITE), 8);
    post(WR(WRITE), 8);
    settle();
    expect_line(
        client.node,
        "CQ %u lost a completion: none of its 1 entries has been polled",
        client.cq->number);
    expect_line(client.node, "QP %u has failed: its CQ %u is in error",
                client.qp->number, client.cq->number);
    server.srq->ring.control->producer = DEPTH + 1;
    side_reset(&client);
    client.attr.sq_psn = 2;
    qp_connect(client.qp, client.attr, QPS(RTS));
    post(WR(SEND), 8);
    settle();
    side_reset(&client);
    expect_line(server.node,
                "SRQ %u is broken: producer index 33 is outside 0 to 32",
                server.srq->number);
    expect_line(server.node, "QP %u has failed: its SRQ %u is in error",
                server.qp->number, server.srq->number);
    expect_both_quiet();
}

static void test_routine(void)
{
    pair_init(QP(RC));
    /* A sequence NAK, a time-out, and a duplicate after a lost ACK. */
    for (uint64_t lost = 1; lost <= 8; lost *= 2) {
        cable.drop_next = lost;
        post(WR(WRITE), 3000);
        run_for(TIMEOUT);
        expect_completion(&client, WC(SUCCESS));
    }
    /* A receive that is a little late, and one that is very late. */
    for (int64_t late = MS; late < 10 * SECOND; late *= 3000) {
        post(WR(SEND), 8);
        run_for(late);
        post_receive(&server, 8);
        expect_completion(&client, WC(SUCCESS));
        run_for(2 * SECOND);
    }
    /* Flushes, and packets on their way to a QP that goes. */
    post_receive(&client, 8);
    post(WR(WRITE), 3000);
    qp_move(client.qp, QPS(ERR));
    MUST(server.node, DESTROY_QP, server.qp->number);
    expect_completion(&client, WC(FLUSHED));
    expect_completion(&client, WC(FLUSHED));
    g_assert_cmpuint(COUNT(server.node, RX_NO_QP), ==, 3);
    expect_both_quiet();
}

static void test_repeats(void)
{
    Node *node = &nodes[0];

    for (unsigned round = 0; round < 2; round++) {
        for (unsigned i = 0; i < 1000; i++) {
            CMD(node, DESTROY_CQ, 77);
        }
        CMD(node, DESTROY_CQ, 78);
        expect_line(node, "refused DESTROY_CQ on 77: there is no CQ 77");
        expect_line(node, "refused DESTROY_CQ on 78: there is no CQ 78");
        expect_quiet(node);
        run_for(SECOND);
        expect_line(node, "* there is no CQ 77 (999 more like this)");
        expect_both_quiet();
    }
    g_assert_cmpuint(COUNT(node, BAD_COMMANDS), ==, 2002);
}

/* A flood hides no other kind of error, in the log or among the recent. */
static void test_flood(void)
{
    g_autoptr(GVariant) snapshot = NULL;
    Node *node = &nodes[0];

    CMD(node, SET_GID, 99);
    for (unsigned i = 1; i <= 1000; i++) {
        CMD(node, DESTROY_CQ, i);
    }
    run_for(300 * MS);
    CMD(node, CREATE_EQ, 0);
    snapshot = inspect(node);
    g_assert_cmpuint(length_of(snapshot, "errors"), ==, FOLD_LINES + 2);
    expect_text(item(snapshot, "errors", 0), "message",
                "refused SET_GID on 99: there is no GID 99");
    expect_number(item(snapshot, "errors", FOLD_LINES), "times",
                  1001 - FOLD_LINES);
    expect_number(item(snapshot, "errors", FOLD_LINES), "age-ms", 300);

    expect_line(node, "* GID 99");
    for (unsigned i = 1; i <= FOLD_LINES; i++) {
        expect_line(node, "* CQ %u", i);
    }
    expect_line(node, "* event queue 0 is not free");
    expect_quiet(node);
    /* A reset loses none of them. */
    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    expect_line(node, "* CQ 1000 (995 more like this)");
    expect_both_quiet();
}

static void test_flush_log(void)
{
    CMD(&nodes[0], DESTROY_CQ, 77);
    CMD(&nodes[0], DESTROY_CQ, 77);
    qroce_engine_flush_log(nodes[0].engine);
    expect_line(&nodes[0], "* CQ 77");
    expect_line(&nodes[0], "* CQ 77 (1 more like this)");
    expect_both_quiet();
}

static void test_recent_errors_wrap(void)
{
    g_autoptr(GVariant) snapshot = NULL;

    for (unsigned i = 1; i <= 40; i++) {
        CMD(&nodes[0], DESTROY_CQ, i);
        run_for(SECOND);
    }
    snapshot = inspect(&nodes[0]);
    g_assert_cmpuint(length_of(snapshot, "errors"), ==, 32);
    expect_text(item(snapshot, "errors", 0), "message", "* CQ 9");
    expect_text(item(snapshot, "errors", 31), "message", "* CQ 40");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/explain/past-the-region", test_past_the_region);
    add_test("/explain/deregistered", test_deregistered);
    add_test("/explain/no-receive", test_no_receive);
    add_test("/explain/psns-differ", test_psns_differ);
    add_test("/explain/mtus-differ", test_mtus_differ);
    add_test("/explain/short-receive", test_short_receive);
    add_test("/explain/peers-gone", test_peers_gone);
    add_test("/explain/datagrams-to-nobody", test_datagrams_to_nobody);
    add_test("/explain/not-ready", test_not_ready);
    add_test("/explain/lost-messages", test_lost_messages);
    add_test("/explain/bad-packets", test_bad_packets);
    add_test("/explain/refused-command", test_refused_command);
    add_test("/explain/broken-queues", test_broken_queues);
    add_test("/explain/routine", test_routine);
    add_test("/explain/repeats", test_repeats);
    add_test("/explain/flush-log", test_flush_log);
    add_test("/explain/flood", test_flood);
    add_test("/explain/recent-errors-wrap", test_recent_errors_wrap);
    return g_test_run();
}
