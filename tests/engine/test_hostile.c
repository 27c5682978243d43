/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A guest that misuses registers, doorbells and rings harms only itself. */
#include "pair.h"

static void test_other_context(void)
{
    Wr wr;

    pair_init(QP(RC));
    wr = request(WR(WRITE), 8);
    queue_send(client.qp, &wr);
    ring(client.node, CONTEXT + 1, QROCE_DB_QP, client.qp->number);
    ring(client.node, CONTEXT + 1, QROCE_DB_ARM, client.cq->number);
    expect_no_completion(&client);
    g_assert_cmpuint(COUNT(client.node, BAD_DOORBELLS), ==, 2);
    ring(client.node, CONTEXT, QROCE_DB_QP, client.qp->number);
    expect_completion(&client, WC(SUCCESS));
    expect_events(client.node, 0, 0);
}

static void restart(Node *node)
{
    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    g_assert_cmphex(reg_read(node, QROCE_REG_STATUS), ==, QROCE_STATUS_LINK_UP);
    node_start(node);
}

static void expect_new_pair_works(void)
{
    pair_init(QP(RC));
    expect_working();
}

static void test_before_enable(void)
{
    pair_init(QP(RC));
    reg_write(server.node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    server.node->num_commands = 0;
    EXPECT_CMD(PENDING, server.node, QUERY_DEVICE, 0);
    ring(server.node, CONTEXT, QROCE_DB_QP, server.qp->number);
    g_assert_cmpuint(COUNT(server.node, BAD_DOORBELLS), ==, 2);
    post(WR(WRITE), 8);
    settle();
    expect_untouched(&server);
    node_start(server.node);
    expect_new_pair_works();
}

static void expect_fatal(Node *node)
{
    g_assert_true(reg_read(node, QROCE_REG_STATUS) & QROCE_STATUS_FATAL);
    g_assert_cmpuint(node->interrupts[QROCE_ASYNC_EQ], ==, 1);
    EXPECT_CMD(PENDING, node, QUERY_DEVICE, 0);
    settle();
    g_assert_cmpint(qroce_engine_deadline(node->engine), ==, QROCE_NEVER);
    restart(node);
    expect_new_pair_works();
}

static void test_no_command_memory(void)
{
    reg_write(&nodes[0], QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    reg_write(&nodes[0], QROCE_REG_CONTROL, QROCE_CONTROL_ENABLE);
    reg_write(&nodes[0], QROCE_REG_CMD_PRODUCER, 1);
    expect_fatal(&nodes[0]);
}

static void test_no_event_memory(void)
{
    pair_init(QP(RC));
    post(WR(SEND), 8);
    MUST(client.node, CREATE_EQ, 2, .eq = { { NO_RAM }, 1, 32 });
    client.cq->number =
        MUST(client.node, CREATE_CQ, 0,
             .cq = { queue_memory(&client.cq->ring, qroce_cq_geometry(1)),
                     CONTEXT, 2 });
    client.qp = qp_new(client.cq, QP(RC), NULL, 0);
    ring(client.node, CONTEXT, QROCE_DB_ARM, client.cq->number);
    qp_move(client.qp, QPS(ERR));
    post_receive(&client, 0);
    expect_fatal(client.node);
}

static void test_every_offset(void)
{
    QroceEngine *engine = nodes[0].engine;

    pair_init(QP(RC));
    for (unsigned size = 1; size <= 8; size *= 2) {
        for (uint64_t offset = 0; offset < QROCE_REGS_SIZE + 16; offset++) {
            qroce_engine_reg_read(engine, offset, size);
            qroce_engine_reg_write(engine, offset, UINT64_MAX, size, cable.now);
            qroce_engine_doorbell_read(engine, offset, size, cable.now);
            qroce_engine_doorbell_write(engine, offset, client.qp->number, size,
                                        cable.now);
        }
    }
    reg_write(client.node, QROCE_REG_CONTROL, QROCE_CONTROL_ENABLE);
    g_assert_cmpuint(reg_read(client.node, QROCE_REG_VERSION), ==,
                     QROCE_HW_VERSION);
    expect_working();
}

static void break_send_queue(void)
{
    client.qp->sq.control->producer += DEPTH + 1;
    ring(client.node, CONTEXT, QROCE_DB_QP, client.qp->number);
}

static void test_bad_producer(void)
{
    for (unsigned failed_before = 0; failed_before < 2; failed_before++) {
        pair_init(QP(UC));
        post_receive(&client, 8);
        post(failed_before ? WR(READ) : WR(WRITE), 8);
        expect_completion(&client, failed_before ? WC(LOC_QP_OP) : WC(SUCCESS));
        break_send_queue();
        expect_completion(&client, WC(FLUSHED));
        expect_qp(&client, QPS(ERR), EVENT(QP_FATAL));
    }
}

static void test_bad_receive(void)
{
    pair_init(QP(RC));
    post_receive(&server, 8);
    ((struct qroce_recv_wqe *)server.qp->rq.slots)->num_sge = QROCE_MAX_SGE + 1;
    post(WR(SEND), 8);
    expect_qp(&server, QPS(ERR), EVENT(QP_FATAL));
    expect_untouched(&server);
}

static void test_entry_changes(void)
{
    struct qroce_send_wqe *slot;

    pair_init(QP(RC));
    slot = qroce_sq_next(&client.qp->sq);
    post(WR(READ), 3000);
    ((struct qroce_sge *)(slot + 1))->length = 8;
    expect_completion(&client, WC(LOC_QP_OP));
    expect_untouched(&client);
}

/* Small values are the likeliest to get past the first checks. */
static void scribble(void *bytes, size_t size, unsigned count)
{
    while (count--) {
        ((uint8_t *)bytes)[pick(0, size - 1)] = pick(0, chance(0.6) ? 16 : 255);
    }
}

static void scribble_on_ring(const struct qroce_ring *ring)
{
    if (ring->entries) {
        scribble(qroce_ring_slot(ring, ring->producer - pick(1, 4)),
                 MIN(ring->stride, 80), pick(0, 2));
        scribble(&ring->control->producer, 4, chance(0.02));
        scribble(&ring->control->consumer, 4, chance(0.02));
    }
}

static void test_garbage_in_rings(void)
{
    static const uint8_t types[] = { QP(RC), QP(RC),       QP(UC),
                                     QP(UD), QP(XRC_SEND), QP(RAW) };

    cable.drop = 0.1;
    for (unsigned round = 0; round < 600; round++) {
        uint8_t type = types[round % G_N_ELEMENTS(types)];

        pair_create(type, chance(0.3), 0);
        client.attr.timeout = 1;
        pair_connect();
        for (unsigned i = 0; i < DEPTH / 2; i++) {
            post_receive(&server, 3000);
        }
        for (unsigned i = 0; i < DEPTH / 2; i++) {
            uint8_t opcode = pick(0, chance(0.9) ? WR(READ) : WR(OPCODES));
            Wr wr = request(type == QP(UD) ? WR(SEND) : opcode,
                            chance(0.5) ? 8 : 2500);

            queue_send(client.qp, &wr);
            scribble_on_ring(&client.qp->sq);
            scribble_on_ring(server.srq ? &server.srq->ring : &server.qp->rq);
            ring(client.node, CONTEXT, QROCE_DB_QP, client.qp->number);
            run_for(pick(0, 2) * US);
        }
        settle();
        for (unsigned i = 0; i < 2; i++) {
            const Side *side = i ? &server : &client;

            region_expect(side->region, 0, bytes_of(side->region, 0),
                          REGION_SIZE);
            MUST(side->node, DESTROY_QP, side->qp->number);
            MUST(side->node, DESTROY_KEY, side->region->key);
        }
    }
    cable.drop = 0;
    expect_new_pair_works();
}

static void test_garbage_commands(void)
{
    for (unsigned round = 0; round < 200; round++) {
        pair_create(chance(0.5) ? QP(RC) : QP(UD), true, 0);
        pair_connect();
        post(WR(SEND), 3000);
        for (unsigned i = 0; i < 200; i++) {
            const uint32_t handles[] = { server.qp->number, server.cq->number,
                                         server.srq->number, server.region->key,
                                         pick(0, 40) };
            struct qroce_cmd cmd = {
                .opcode = pick(0, QROCE_CMD_OPCODES),
                .handle = handles[pick(0, G_N_ELEMENTS(handles) - 1)],
            };

            scribble(cmd.body, 80, pick(0, 12));
            g_assert_cmpuint(command(server.node, &cmd), !=, QROCE_CMD_PENDING);
            run_for(10 * US);
        }
        restart(client.node);
        restart(server.node);
    }
    expect_new_pair_works();
}

/* After a reset, the device neither touches memory nor has anything to do. */
static void test_reset_under_traffic(void)
{
    cable.capacity = 4;
    for (int64_t moment = 0; moment < 40; moment++) {
        g_autofree uint8_t *before = NULL;

        pair_init(QP(RC));
        post(WR(WRITE), REGION_SIZE / 2);
        post(WR(READ), REGION_SIZE);
        post(WR(SEND), 8);
        run_for(moment * LATENCY);
        restart(server.node);
        before = g_memdup2(bytes_of(server.region, 0), REGION_SIZE);
        run_for(SECOND);
        region_expect(server.region, 0, before, REGION_SIZE);
        g_assert_cmpuint(qp_state(client.qp), ==, QPS(ERR));
        restart(client.node);
        g_assert_false(rig_step(QROCE_NEVER));
    }
}

static void test_no_queue_memory(void)
{
    const struct qroce_queue_desc nowhere = { { NO_RAM }, 1, 64 };

    pair_create(QP(UC), false, 0);
    for (unsigned sends = 0; sends < 2; sends++) {
        server.qp->number = client.attr.dest_qpn =
            MUST(server.node, CREATE_QP, 0,
                 .qp = { nowhere, nowhere, 0, CONTEXT, PD, server.cq->number,
                         server.cq->number, .type = QP(UC) });
        qp_connect(server.qp, server.attr, sends ? QPS(RTS) : QPS(RTR));
        side_reset(&client);
        qp_connect(client.qp, client.attr, QPS(RTS));
        post(WR(SEND), 8);
        expect_qp(&server, QPS(ERR),
                  EVENT(QP_FATAL) | (sends ? 0 : EVENT(COMM_ESTABLISHED)));
        expect_no_completion(&server);
    }
}

static void test_entry_past_slot(void)
{
    pair_create(QP(RC), false, 0);
    client.qp->number = MUST(
        client.node, CREATE_QP, 0,
        .qp = { queue_memory(&client.qp->sq, (struct qroce_geometry){ 4, 64 }),
                .cookie = GPOINTER_TO_SIZE(client.qp), CONTEXT, PD,
                client.cq->number });
    pair_connect();
    post(WR(WRITE), 8);
    expect_completion(&client, WC(LOC_QP_OP));
    expect_log(client.node, "do not fit a queue slot");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/hostile/other-context", test_other_context);
    add_test("/hostile/before-enable", test_before_enable);
    add_test("/hostile/no-command-memory", test_no_command_memory);
    add_test("/hostile/no-event-memory", test_no_event_memory);
    add_test("/hostile/every-offset", test_every_offset);
    add_test("/hostile/bad-producer", test_bad_producer);
    add_test("/hostile/bad-receive", test_bad_receive);
    add_test("/hostile/entry-changes", test_entry_changes);
    add_test("/hostile/garbage-in-rings", test_garbage_in_rings);
    add_test("/hostile/garbage-commands", test_garbage_commands);
    add_test("/hostile/reset-under-traffic", test_reset_under_traffic);
    add_test("/hostile/no-queue-memory", test_no_queue_memory);
    add_test("/hostile/entry-past-slot", test_entry_past_slot);
    return g_test_run();
}
