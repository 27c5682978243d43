/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each counter moves by the right amount. One that no scene names fails. */
#include "snapshot.h"
#include "stranger.h"

#define WRITE_FRAME 82
#define ACK_FRAME 62

typedef struct Move {
    Side *side;
    enum qroce_counter counter;
    uint64_t amount;
    bool for_qp;
} Move;

typedef struct Scene {
    const char *name;
    uint8_t type;
    void (*provoke)(void);
    Move moves[12];
} Scene;

/* A counter of the port alone, and one of the QP too. */
#define PORT(side, name, amount) \
    { &(side), QROCE_COUNTER_##name, amount, false }
#define BOTH(side, name, amount) { &(side), QROCE_COUNTER_##name, amount, true }

static void write_once(void)
{
    post(WR(WRITE), 8);
}

static void read_and_add(void)
{
    post(WR(READ), 3000);
    post(WR(FETCH_ADD), 8);
}

static void flap(void)
{
    qroce_engine_set_link(server.node->engine, false);
    write_once();
    settle();
    qroce_engine_set_link(server.node->engine, true);
    qroce_engine_set_link(client.node->engine, false);
    write_once();
}

static void fill_link(void)
{
    cable.capacity = 1;
    post(WR(WRITE), 2000);
}

static void send_bad_frames(void)
{
    g_autoptr(GByteArray) frame = NULL;

    side_reset(&server);
    stranger_connect(&server, GID_IPV4);
    stranger_send((Packet){ "04 40 8001 00 Q 80 123451" });
    stranger_send((Packet){ "24 40 ffff 00 Q 80 123451" });
    stranger_send((Packet){ "04 40 ffff 00 000000 80 123451" });
    frame = stranger_frame((Packet){ "04 40 ffff 00 Q 80 123451" });
    frame->data[frame->len - 1] ^= 1;
    stranger_send_frame(frame);
    plug_inject(server.node->plug, noise(0), 13);
    plug_inject(server.node->plug, noise(0), QROCE_MAX_FRAME + 1);
}

static void send_bad_qkey(void)
{
    Wr wr = request(WR(SEND), 8);

    wr.wqe.ud.qkey++;
    post_wr(wr);
}

static void send_without_receive(void)
{
    MUST(client.node, MODIFY_QP, client.qp->number,
         .qp_attr = { .mask = QROCE_ATTR_RNR_RETRY, .rnr_retry = 1 });
    post(WR(SEND), 8);
}

static void lose_first_packet(void)
{
    cable.drop_next = 1;
    post(WR(WRITE), 3000);
}

static void lose_ack(void)
{
    cable.drop_next = 2;
    write_once();
    run_for(TIMEOUT);
}

static void lose_answer(void)
{
    cable.drop_next = 2;
    post(WR(READ), 3000);
}

static void lose_everything(void)
{
    set_faults(client.node, "drop");
    write_once();
    run_for(SECOND);
}

static void use_bad_key(void)
{
    MUST(server.node, DESTROY_KEY, server.region->key);
    post_receive(&server, 8);
    write_once();
    write_once();
}

static void overfill_receive(void)
{
    post_receive(&server, 4);
    post(WR(SEND), 8);
}

static void receive_to_bad_key(void)
{
    post_sge(&server, (struct ibv_sge){ .length = 8 });
    post(WR(SEND), 8);
}

static void miss_page(void)
{
    client.region = region_new(client.node, 8, ALL_ACCESS | ACCESS(ON_DEMAND));
    memory_evict(client.region->memory, client.region->start);
    write_once();
}

static void overrun_cq(void)
{
    for (unsigned i = 0; i <= client.cq->ring.entries; i++) {
        write_once();
        settle();
        client.qp->sq.consumer++;
    }
}

static void misuse_device(void)
{
    ring(client.node, CONTEXT + 1, QROCE_DB_QP, client.qp->number);
    CMD(client.node, DESTROY_CQ, client.cq->number);
}

static void mark(void)
{
    set_faults(client.node, "ecn");
    post(WR(WRITE), 3000);
}

static void break_strict_rule(void)
{
    client.node->config.strict = true;
    node_rebuild(client.node);
    pair_init(QP(RC));
    write_once();
    bytes_of(client.region, 0)[0]++;
    poll_device(client.node);
}

static const Scene scenes[] = {
    { "write",
      QP(RC),
      write_once,
      { BOTH(client, TX_PACKETS, 1), BOTH(client, TX_BYTES, WRITE_FRAME),
        BOTH(client, TX_ROCE_PACKETS, 1),
        BOTH(server, TX_ROCE_BYTES, ACK_FRAME), PORT(server, RX_PACKETS, 1),
        PORT(server, RX_BYTES, WRITE_FRAME), BOTH(server, RX_ROCE_PACKETS, 1),
        BOTH(client, RX_ROCE_BYTES, ACK_FRAME), BOTH(server, RX_WRITES, 1) } },
    { "read-and-add",
      QP(RC),
      read_and_add,
      { BOTH(server, RX_READS, 1), BOTH(server, RX_ATOMICS, 1) } },
    { "flap",
      QP(UC),
      flap,
      { PORT(server, LINK_DOWNS, 1), PORT(server, LINK_UPS, 1),
        PORT(server, RX_DISCARDS, 1), BOTH(client, TX_DISCARDS, 1) } },
    { "full-link", QP(UC), fill_link, { BOTH(client, TX_WAITS, 1) } },
    { "bad-frames",
      QP(RC),
      send_bad_frames,
      { PORT(server, RX_BAD_PKEY, 1), BOTH(server, RX_WRONG_PEER, 1),
        PORT(server, RX_NO_QP, 1), PORT(server, RX_ICRC_ERRORS, 1),
        PORT(server, RX_UNDERSIZE, 1), PORT(server, RX_OVERSIZE, 1),
        PORT(server, RX_MALFORMED, 2) } },
    { "bad-qkey", QP(UD), send_bad_qkey, { BOTH(server, RX_BAD_QKEY, 1) } },
    { "no-receive",
      QP(RC),
      send_without_receive,
      { BOTH(server, OUT_OF_BUFFER, 2), BOTH(client, RNR_NAKS, 2),
        BOTH(client, REQ_RNR_RETRIES, 1) } },
    { "lost-packet",
      QP(RC),
      lose_first_packet,
      { BOTH(server, OUT_OF_SEQUENCE, 1), BOTH(client, SEQUENCE_NAKS, 1),
        BOTH(client, RETRANSMITS, 3) } },
    { "lost-ack",
      QP(RC),
      lose_ack,
      { BOTH(server, DUPLICATES, 1), BOTH(client, ACK_TIMEOUTS, 1) } },
    { "lost-answer", QP(RC), lose_answer, { BOTH(client, IMPLIED_NAKS, 1) } },
    { "all-lost",
      QP(RC),
      lose_everything,
      { BOTH(client, REQ_RETRIES, 1), BOTH(client, INJECTED, 8) } },
    { "bad-key",
      QP(RC),
      use_bad_key,
      { BOTH(client, REQ_ERRORS, 1), BOTH(client, REQ_ACCESS, 1),
        BOTH(client, REQ_FLUSHES, 1), BOTH(server, RESP_REFUSALS, 1),
        BOTH(server, RESP_ACCESS, 1), BOTH(server, RESP_FLUSHES, 1) } },
    { "short-receive",
      QP(RC),
      overfill_receive,
      { BOTH(server, RESP_ERRORS, 1), BOTH(server, RESP_LENGTH, 1),
        BOTH(client, REQ_INVALID, 1) } },
    { "bad-receive",
      QP(RC),
      receive_to_bad_key,
      { BOTH(client, REQ_OPERATION, 1) } },
    { "missing-page", QP(RC), miss_page, { BOTH(client, PAGE_FAULTS, 1) } },
    { "cq-overrun",
      QP(RC),
      overrun_cq,
      { BOTH(client, CQ_OVERRUNS, 1), BOTH(client, QUEUE_ERRORS, 1) } },
    { "misuse",
      QP(RC),
      misuse_device,
      { PORT(client, BAD_DOORBELLS, 1), PORT(client, BAD_COMMANDS, 1) } },
    { "ecn",
      QP(RC),
      mark,
      { BOTH(server, ECN_MARKS, 3), BOTH(server, CNPS_SENT, 1),
        BOTH(client, CNPS_HANDLED, 1) } },
    { "strict", QP(RC), break_strict_rule, { BOTH(client, STRICT, 1) } },
};

#define COUNTER_NAME(id, name) #name,

static const char *const names[] = { QROCE_COUNTERS(COUNTER_NAME) };

static void test_scene(const void *row)
{
    const Scene *scene = row;

    pair_init(scene->type);
    scene->provoke();
    settle();
    for (const Move *move = scene->moves; move->side; move++) {
        Node *node = move->side->node;
        g_autoptr(GVariant) by_name = qroce_engine_counters(node->engine);

        expect_number(by_name, names[move->counter], move->amount);
        g_assert_cmpuint(counter(node, move->counter), ==, move->amount);
        MUST(node, QUERY_QP_COUNTERS, move->side->qp->number);
        g_assert_cmpuint(node->reply.counters[move->counter], ==,
                         move->for_qp ? move->amount : 0);
    }
}

static void test_all_have_a_scene(void)
{
    bool moved[QROCE_NUM_COUNTERS] = { false };

    for (size_t i = 0; i < G_N_ELEMENTS(scenes); i++) {
        for (const Move *move = scenes[i].moves; move->side; move++) {
            moved[move->counter] |= move->amount != 0;
        }
    }
    for (unsigned id = 0; id < QROCE_NUM_COUNTERS; id++) {
        if (!moved[id]) {
            g_error("no scene moves %s", names[id]);
        }
        g_assert_cmpuint(counter(&nodes[0], id), ==, 0);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/counters", test_scene, scenes);
    add_test("/counters/all-have-a-scene", test_all_have_a_scene);
    return g_test_run();
}
