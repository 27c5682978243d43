/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The QP's state machine, and what each state does with work. */
#include "pair.h"

static void reach(uint8_t state)
{
    pair_create(QP(UC), false, 0);
    qp_connect(client.qp, client.attr, state);
    if (state == QPS(SQE)) {
        post(WR(READ), 0);
    } else if (state > QPS(RTS)) {
        qp_move(client.qp, state);
    }
    g_assert_cmpuint(qp_state(client.qp), ==, state);
}

static void test_transitions(void)
{
    /* To RESET, INIT, RTR, RTS, SQD, SQE, ERR and no state. */
    static const char *const allowed[QROCE_QP_STATES] = {
        [QPS(RESET)] = "yy----y-", [QPS(INIT)] = "yyy---y-",
        [QPS(RTR)] = "y--y--y-",   [QPS(RTS)] = "y--yy-y-",
        [QPS(SQD)] = "y--yy-y-",   [QPS(SQE)] = "y--y--y-",
        [QPS(ERR)] = "y-----y-",
    };

    for (unsigned from = 0; from < QROCE_QP_STATES; from++) {
        for (unsigned to = 0; to <= QROCE_QP_STATES; to++) {
            bool ok = allowed[from][to] == 'y';

            reach(from);
            client.attr.state = to;
            client.attr.mask = QROCE_ATTR_STATE;
            if (to == QPS(RTR)) {
                EXPECT_CMD(INVALID, client.node, MODIFY_QP, client.qp->number,
                           .qp_attr = client.attr);
                client.attr.mask |=
                    QROCE_ATTR_AV | QROCE_ATTR_MTU | QROCE_ATTR_DEST_QPN;
            }
            g_assert_cmpuint(CMD(client.node, MODIFY_QP, client.qp->number,
                                 .qp_attr = client.attr),
                             ==, ok ? QROCE_CMD_OK : QROCE_CMD_INVALID);
            expect_qp(&client, ok ? to : from, 0);
            MUST(client.node, DESTROY_QP, client.qp->number);
        }
    }
}

typedef struct BadAttr {
    const char *name;
    uint8_t state;
    struct qroce_cmd_qp_attr attr;
} BadAttr;

#define BAD(state, bit, ...)                      \
    {                                             \
        #state "-" #bit, QPS(state),              \
        {                                         \
            .mask = QROCE_ATTR_##bit, __VA_ARGS__ \
        }                                         \
    }

static const BadAttr bad_attrs[] = {
    BAD(INIT, MTU, .mtu = 6),
    BAD(INIT, DEST_QPN, .dest_qpn = 1 << 24),
    BAD(INIT, AV, .av.gid_index = QROCE_NUM_GIDS),
    BAD(RTS, AV, .av.dgid = { 0xfe, 0x80 }),
    BAD(RTS, TIMEOUT, .timeout = 32),
    BAD(RTS, RETRY, .retry = 8),
    BAD(RTS, RNR_RETRY, .rnr_retry = 8),
    BAD(RTS, MIN_RNR_TIMER, .min_rnr_timer = 32),
    BAD(RTS, MAX_RD_ATOMIC, .max_rd_atomic = 129),
    BAD(RTS, MAX_DEST_RD_ATOMIC, .max_dest_rd_atomic = 129),
    BAD(RTS, SQ_PSN),
    BAD(RTS, RQ_PSN),
    BAD(SQD, MTU, .mtu = 1),
};

static void test_bad_attr(const void *row)
{
    const BadAttr *bad = row;
    struct qroce_cmd_qp_attr attr = bad->attr;
    struct qroce_cmd before;

    reach(bad->state);
    before = client.node->reply;
    attr.mask |= QROCE_ATTR_QKEY;
    EXPECT_CMD(INVALID, client.node, MODIFY_QP, client.qp->number,
               .qp_attr = attr);
    MUST(client.node, QUERY_QP, client.qp->number);
    g_assert_cmpmem(client.node->reply.body, sizeof(attr), before.body,
                    sizeof(attr));
}

static void test_query(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.sq_psn = 0xabcdef;
    client.attr.rq_psn = 0x123456;
    client.attr.state = QPS(RTS);
    pair_connect();
    MUST(client.node, QUERY_QP, client.qp->number);
    g_assert_cmpmem(client.node->reply.body,
                    offsetof(struct qroce_cmd_qp_attr, draining), &client.attr,
                    offsetof(struct qroce_cmd_qp_attr, draining));
}

static void test_established(void)
{
    pair_create(QP(RC), false, 0);
    qp_connect(client.qp, client.attr, QPS(RTS));
    qp_connect(server.qp, server.attr, QPS(RTR));
    expect_working();
    expect_qp(&server, QPS(RTR), EVENT(COMM_ESTABLISHED));
    expect_working();
    expect_qp(&server, QPS(RTR), 0);
}

static void drain(void)
{
    MUST(client.node, MODIFY_QP, client.qp->number,
         .qp_attr = { .mask = QROCE_ATTR_STATE | QROCE_ATTR_NOTIFY_DRAINED,
                      .state = QPS(SQD) });
}

static void test_drain(void)
{
    pair_init(QP(RC));
    post(WR(SEND), 8);
    drain();
    post(WR(WRITE), 8);
    expect_qp(&client, QPS(SQD), 0);
    g_assert_true(client.node->reply.qp_attr.draining);
    post_receive(&server, 8);
    expect_completion(&client, WC(SUCCESS));
    expect_qp(&client, QPS(SQD), EVENT(SQ_DRAINED));
    g_assert_false(client.node->reply.qp_attr.draining);
    expect_no_completion(&client);
    qp_move(client.qp, QPS(RTS));
    expect_completion(&client, WC(SUCCESS));
    drain();
    expect_qp(&client, QPS(SQD), EVENT(SQ_DRAINED));
}

static void test_flush(void)
{
    pair_init(QP(RC));
    for (unsigned i = 0; i < DEPTH; i++) {
        Wr wr = request(WR(SEND), REGION_SIZE);

        wr.wqe.flags = 0;
        post_wr(wr);
        post_receive(&client, 8);
    }
    qp_move(client.qp, QPS(ERR));
    for (unsigned i = 0; i < 2 * DEPTH; i++) {
        g_assert_cmpuint(expect_completion(&client, WC(FLUSHED)).wr_id, ==,
                         i < DEPTH ? i : RECEIVE_ID);
    }
    post_receive(&client, 8);
    expect_completion(&client, WC(FLUSHED));
    expect_no_completion(&client);
    expect_qp(&client, QPS(ERR), 0);
    g_assert_null(client.node->last_log);
}

/* A receive that was taken from an SRQ comes back before the event. */
static void test_last_wqe(void)
{
    pair_create(QP(RC), true, 0);
    pair_connect();
    post_receive(&server, 4096);
    post_receive(&server, 4096);
    cable.drop_next = 2;
    post(WR(SEND), 2048);
    settle();
    for (unsigned i = 0; i < 2; i++) {
        qp_move(server.qp, QPS(ERR));
        expect_qp(&server, QPS(ERR), i ? 0 : EVENT(LAST_WQE));
    }
    expect_completion(&server, WC(FLUSHED));
    expect_no_completion(&server);
    g_assert_cmpuint(qroce_rq_used(&server.srq->ring), ==, 1);
}

static void test_send_error(void)
{
    pair_init(QP(UD));
    post(WR(SEND), 4097);
    expect_completion(&client, WC(LOC_LEN));
    qp_move(client.qp, QPS(RTS));
    expect_working();
}

static void test_reset_and_reuse(void)
{
    pair_init(QP(RC));
    post_receive(&server, REGION_SIZE);
    cable.drop_next = 4;
    post(WR(SEND), 3000);
    post(WR(READ), 3000);
    run_for(LATENCY);
    side_reset(&client);
    side_reset(&server);
    run_for(SECOND);
    expect_no_completion(&client);
    expect_no_completion(&server);
    pair_connect();
    expect_working();
}

static void test_gsi(void)
{
    pair_init(QP(GSI));
    g_assert_cmpuint(server.qp->number, ==, QROCE_GSI_QPN);
    expect_working();
    EXPECT_CMD(LIMIT, server.node, CREATE_QP, 0, .qp.type = QP(GSI));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/states/transitions", test_transitions);
    ADD_TABLE("/states/bad-attr", test_bad_attr, bad_attrs);
    add_test("/states/query", test_query);
    add_test("/states/established", test_established);
    add_test("/states/drain", test_drain);
    add_test("/states/flush", test_flush);
    add_test("/states/last-wqe", test_last_wqe);
    add_test("/states/send-error", test_send_error);
    add_test("/states/reset-and-reuse", test_reset_and_reuse);
    add_test("/states/gsi", test_gsi);
    return g_test_run();
}
