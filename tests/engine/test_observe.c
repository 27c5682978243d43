/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Inspection, captures and traces. */
#include "pair.h"
#include "snapshot.h"

/* Inspection and the query command agree, and the first changes nothing. */
static void expect_wait(const Side *side, enum qroce_wait wait,
                        const char *text)
{
    int64_t deadline = qroce_engine_deadline(side->node->engine);
    g_autoptr(GVariant) snapshot = inspect(side->node);

    g_assert_cmpint(qroce_engine_deadline(side->node->engine), ==, deadline);
    expect_text(item(snapshot, "qps", 0), "waits-for", text);
    MUST(side->node, QUERY_QP, side->qp->number);
    g_assert_cmpuint(side->node->reply.qp_attr.waits_for, ==, wait);
}

static Side *stick_nothing(void)
{
    expect_working();
    post_receive(&client, 8);
    return &client;
}

static Side *stick_state(void)
{
    qp_move(client.qp, QPS(SQD));
    post(WR(WRITE), 8);
    return &client;
}

static Side *stick_doorbell(void)
{
    Wr wr = request(WR(WRITE), 8);

    queue_send(client.qp, &wr);
    return &client;
}

static Side *stick_ack(void)
{
    server.node->paused = true;
    post(WR(WRITE), 8);
    return &client;
}

static Side *stick_answer(void)
{
    server.node->paused = true;
    post(WR(READ), 8);
    return &client;
}

static Side *stick_peer_receive(void)
{
    post(WR(SEND), 8);
    return &client;
}

static Side *stick_receive(void)
{
    post(WR(SEND), 8);
    return &server;
}

static Side *stick_page(void)
{
    server.region = region_new(server.node, 8, ALL_ACCESS | ACCESS(ON_DEMAND));
    memory_evict(server.region->memory, server.region->start);
    post(WR(WRITE), 8);
    return &server;
}

static Side *stick_link(void)
{
    cable.capacity = 1;
    server.node->paused = true;
    post(WR(WRITE), 3000);
    return &client;
}

static Side *stick_congestion(void)
{
    set_faults(client.node, "ecn");
    for (unsigned i = 0; i < DEPTH; i++) {
        post(WR(WRITE), REGION_SIZE);
    }
    return &client;
}

typedef struct Stuck {
    const char *name;
    Side *(*provoke)(void);
    const char *text;
} Stuck;

static const Stuck stuck[QROCE_NUM_WAITS] = {
    [QROCE_WAIT_NOTHING] = { "nothing", stick_nothing, "" },
    [QROCE_WAIT_STATE] = { "state", stick_state, "a move to RTS" },
    [QROCE_WAIT_DOORBELL] = { "doorbell", stick_doorbell, "a doorbell" },
    [QROCE_WAIT_ACK] = { "ack", stick_ack, "an ACK from the peer" },
    [QROCE_WAIT_ANSWER] = { "answer", stick_answer, "an answer from the peer" },
    [QROCE_WAIT_PEER_RECEIVE] = { "peer-receive", stick_peer_receive,
                                  "the peer to post a receive" },
    [QROCE_WAIT_RECEIVE] = { "receive", stick_receive,
                             "a receive to be posted" },
    [QROCE_WAIT_PAGE] = { "page", stick_page, "an on-demand page" },
    [QROCE_WAIT_LINK] = { "link", stick_link, "room on the link" },
    [QROCE_WAIT_CONGESTION] = { "congestion", stick_congestion,
                                "congestion to ease" },
};

static void test_stuck(const void *data)
{
    const Stuck *row = data;
    const Side *side;

    pair_init(QP(RC));
    settle();
    side = row->provoke();
    run_for(10 * MS);
    expect_wait(side, row - stuck, row->text);
}

static void test_posted_too_early(void)
{
    pair_create(QP(RC), false, 0);
    qp_connect(client.qp, client.attr, QPS(INIT));
    post(WR(WRITE), 8);
    expect_wait(&client, QROCE_WAIT_STATE, "a move to RTS");
}

static void test_qp(void)
{
    g_autoptr(GVariant) snapshot = NULL;
    GVariant *qp;

    pair_create(QP(RC), false, 0);
    client.attr.sq_psn = server.attr.rq_psn = 0xfffffe;
    client.attr.rq_psn = 77;
    pair_connect();
    post(WR(WRITE), 8);
    settle();
    server.node->paused = true;
    post(WR(WRITE), 3000);
    post_receive(&client, 8);
    post_receive(&client, 8);
    snapshot = inspect(client.node);
    qp = item(snapshot, "qps", 0);
    expect_number(qp, "qp", client.qp->number);
    expect_text(qp, "type", "RC");
    expect_text(qp, "state", "RTS");
    expect_text(qp, "peer", "::ffff:192.0.2.2");
    expect_number(qp, "peer-qp", server.qp->number);
    expect_number(qp, "mtu", 1024);
    expect_number(qp, "unacked-psn", 0xffffff);
    expect_number(qp, "next-psn", 2);
    expect_number(qp, "expected-psn", 77);
    expect_number(qp, "sends-posted", 1);
    expect_number(qp, "receives-posted", 2);
    expect_number(qp, "send-slots", DEPTH);
    expect_number(member(qp, "counters"), "tx_rdma_packets", 4);
    expect_number(item(snapshot, "cqs", 0), "unpolled", 1);

    side_reset(&client);
    g_variant_unref(snapshot);
    snapshot = inspect(client.node);
    g_assert_false(
        g_variant_lookup(item(snapshot, "qps", 0), "peer", "&s", NULL));
}

static void test_other_objects(void)
{
    g_autoptr(GVariant) snapshot = NULL;
    GVariant *region;

    pair_create(QP(RC), true, 0);
    post_receive(&server, 8);
    ring(server.node, CONTEXT, QROCE_DB_ARM_SOLICITED, server.cq->number);
    set_faults(server.node, "Command-Fail, nth=1");
    CMD(server.node, QUERY_DEVICE, 0);
    snapshot = inspect(server.node);
    region = item(snapshot, "regions", 0);
    expect_number(region, "key", server.region->key);
    expect_number(region, "address", server.region->iova);
    expect_number(region, "length", REGION_SIZE);
    g_assert_cmpuint(length_of(region, "access"), ==, 6);
    g_assert_cmpstr(g_variant_get_string(item(region, "access", 2), NULL), ==,
                    "remote read");
    expect_number(item(snapshot, "srqs", 0), "posted", 1);
    expect_text(item(snapshot, "cqs", 0), "armed", "solicited");
    expect_text(item(snapshot, "faults", 0), "fault", "command-fail, nth=1");
    expect_number(item(snapshot, "faults", 0), "hits", 1);
}

static void watch(unsigned what)
{
    qroce_engine_observe(client.node->engine, what);
    qroce_engine_observe(server.node->engine, what);
}

static void expect_notes(Node *node, const char *pattern)
{
    settle();
    if (!g_pattern_match_simple(pattern, node->notes->str)) {
        g_error("the frames are:\n%s", node->notes->str);
    }
    g_string_truncate(node->notes, 0);
}

static void test_capture(void)
{
    pair_init(QP(RC));
    watch(QROCE_OBSERVE_FRAMES);
    set_faults(client.node, "drop,nth=1");
    post(WR(WRITE), 8);
    post(WR(WRITE), 12);
    expect_notes(client.node, "tx 82 dropped: fault 'drop,nth=1' was injected\n"
                              "tx 86 \nrx 62 \ntx 82 \ntx 86 \nrx 62 \n");
    expect_notes(server.node, "rx 86 dropped: QP * expects PSN 0\n"
                              "tx 62 \nrx 82 \nrx 86 \ntx 62 \n");
    set_faults(client.node, "corrupt,nth=1");
    post(WR(WRITE), 8);
    expect_notes(client.node, "tx 82 fault 'corrupt,nth=1' was injected\n"
                              "tx 82 \nrx 62 \n");
    expect_notes(server.node, "rx 82 dropped a packet *: its ICRC is wrong\n"
                              "rx 82 \ntx 62 \n");
    g_assert_cmpuint(client.node->steps->len, ==, 0);
}

static void test_capture_without_link(void)
{
    pair_init(QP(UC));
    watch(QROCE_OBSERVE_FRAMES);
    qroce_engine_set_link(server.node->engine, false);
    post(WR(WRITE), 8);
    expect_notes(server.node, "rx 82 dropped: the link is down\n");
    qroce_engine_set_link(client.node->engine, false);
    post(WR(WRITE), 8);
    expect_notes(client.node, "tx 82 \ntx 82 dropped: there is no link, *\n");
}

static void test_capture_wrong_gid(void)
{
    pair_create(QP(UC), false, 0);
    client.attr.av.dgid[15] = STRANGER;
    pair_connect();
    watch(QROCE_OBSERVE_FRAMES);
    post(WR(WRITE), 8);
    expect_notes(server.node, "rx 82 left to Ethernet: *192.0.2.9 is no GID*");
}

static void expect_steps(const Side *side, const char *expected)
{
    static const char *const kinds[] = { "doorbell", "request", "sent",
                                         "received", "completion" };
    g_autoptr(GString) text = g_string_new(NULL);

    for (unsigned i = 0; i < side->node->steps->len; i++) {
        const QroceTrace *step =
            &g_array_index(side->node->steps, QroceTrace, i);

        g_assert_cmpuint(step->qpn, ==, side->qp->number);
        if (step->kind != QROCE_TRACE_DOORBELL &&
            step->kind != QROCE_TRACE_COMPLETION) {
            g_assert_cmpuint(step->peer_qpn, ==, side->attr.dest_qpn);
        }
        g_string_append_printf(text, "%s %s %u psn=%u+%u id=%" PRIx64 " %s\n",
                               kinds[step->kind], step->opcode, step->length,
                               step->psn, step->packets, step->wr_id,
                               step->status);
    }
    g_assert_cmpstr(text->str, ==, expected);
}

/* Even a request that is not signaled is followed to its end. */
static void test_trace(void)
{
    Wr wr;

    pair_init(QP(RC));
    watch(QROCE_OBSERVE_STEPS);
    post_receive(&server, 2000);
    wr = request(WR(SEND), 1500);
    wr.wqe.wr_id = 0xab;
    wr.wqe.flags = 0;
    post_wr(wr);
    expect_no_completion(&client);
    expect_steps(&client, "doorbell  0 psn=0+0 id=0 \n"
                          "request SEND 1500 psn=0+2 id=ab \n"
                          "sent SEND_FIRST 1024 psn=0+0 id=0 \n"
                          "sent SEND_LAST 476 psn=1+0 id=0 \n"
                          "received ACK 0 psn=1+0 id=0 \n"
                          "completion SEND 1500 psn=0+0 id=ab SUCCESS\n");
    expect_steps(&server, "received SEND_FIRST 1024 psn=0+0 id=0 \n"
                          "received SEND_LAST 476 psn=1+0 id=0 \n"
                          "completion RECV 1500 psn=0+0 id=7ec SUCCESS\n"
                          "sent ACK 0 psn=1+0 id=0 \n");
    g_assert_cmpstr(client.node->notes->str, ==, "");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(stuck); i++) {
        /* A new kind of wait needs a row. */
        g_assert(stuck[i].name);
    }
    ADD_TABLE("/observe/stuck", test_stuck, stuck);
    add_test("/observe/posted-too-early", test_posted_too_early);
    add_test("/observe/qp", test_qp);
    add_test("/observe/other-objects", test_other_objects);
    add_test("/observe/capture", test_capture);
    add_test("/observe/capture-without-link", test_capture_without_link);
    add_test("/observe/capture-wrong-gid", test_capture_wrong_gid);
    add_test("/observe/trace", test_trace);
    return g_test_run();
}
