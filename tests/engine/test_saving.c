/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What survives saving and loading, and which states are refused. */
#include "pair.h"
#include "saved.h"

static QroceQp *qp_of(const Side *side)
{
    return qroce_table_get(&side->node->engine->qps, side->qp->number);
}

/* The node refuses the state, is as after a reset, and can be used. */
static void expect_refusal(Node *node, GBytes *state, const char *pattern)
{
    g_autoptr(GError) error = NULL;

    g_assert_false(
        qroce_engine_load(node->engine, g_bytes_get_data(state, NULL),
                          g_bytes_get_size(state), cable.now, &error));
    if (!g_pattern_match_simple(pattern, error->message)) {
        g_error("\"%s\" is not \"%s\"", error->message, pattern);
    }
    g_assert_cmphex(reg_read(node, QROCE_REG_STATUS), ==, QROCE_STATUS_LINK_UP);
    node_start(node);
    pair_init(QP(RC));
    expect_working();
}

static void test_identity(void)
{
    Node *node = &nodes[0];
    struct qroce_cmd_device before;
    uint32_t gone = cq_new(node, DEPTH)->number;

    MUST(node, DESTROY_CQ, gone);
    MUST(node, QUERY_DEVICE, 0);
    before = node->reply.device;
    node->config.mac[3] ^= 1;
    node->config.mac_generated = true;
    node->config.seed = gone;
    node_migrate(node);
    MUST(node, QUERY_DEVICE, 0);
    g_assert_cmpmem(&node->reply.device, sizeof(before), &before,
                    sizeof(before));
    g_assert_cmpuint(cq_new(node, DEPTH)->number, ==, gone + 1);
}

/* Nothing but a migration can make it send again. */
static void connect_without_retries(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.timeout = 0;
    client.attr.retry = 0;
    pair_connect();
}

static void test_frames_lost(void)
{
    connect_without_retries();
    cable.drop_next = 6;
    post(WR(WRITE), 3000);
    expect_no_completion(&client);
    node_migrate(server.node);
    node_migrate(client.node);
    expect_completion(&client, WC(SUCCESS));
    region_expect(server.region, 0, bytes_of(client.region, 0), 3000);
}

static QrocePeerState has_moved(QroceLink *link, const uint8_t *dmac,
                                uint64_t mark)
{
    return QROCE_PEER_MOVED;
}

static void test_peer_moved(void)
{
    QroceLink *link = nodes[0].config.link;
    const QroceLinkOps *usual = link->ops;
    QroceLinkOps ops = *usual;

    connect_without_retries();
    /* More than are looked at in one call. */
    for (unsigned i = 0; i < 3000; i++) {
        MUST(client.node, CREATE_QP, 0, .qp.type = QP(XRC_RECV));
    }
    server.node->paused = true;
    post(WR(WRITE), 3000);
    expect_no_completion(&client);
    node_migrate(server.node);
    server.node->paused = false;
    expect_no_completion(&client);
    ops.peer_state = has_moved;
    link->ops = &ops;
    link->mac_moved(link->engine);
    expect_completion(&client, WC(SUCCESS));
    region_expect(server.region, 0, bytes_of(client.region, 0), 3000);
    link->ops = usual;
}

static void test_atomic_once(void)
{
    uint64_t word;

    pair_init(QP(RC));
    memcpy(&word, bytes_of(server.region, 0), sizeof(word));
    cable.drop_next = 2;
    post(WR(FETCH_ADD), sizeof(word));
    expect_no_completion(&client);
    node_migrate(server.node);
    node_migrate(client.node);
    expect_completion(&client, WC(SUCCESS));
    region_expect(client.region, 0, &word, sizeof(word));
    word++;
    region_expect(server.region, 0, &word, sizeof(word));
}

static void test_held_event(void)
{
    pair_init(QP(RC));
    MUST(client.node, MODERATE_CQ, client.cq->number,
         .moderation = { .count = 5, .usecs = 10000 });
    ring(client.node, CONTEXT, QROCE_DB_ARM, client.cq->number);
    post(WR(WRITE), 8);
    expect_events(client.node, client.cq->number, 0);
    node_migrate(client.node);
    run_for(10 * MS);
    expect_events(client.node, client.cq->number, EVENT(COMPLETION));
}

static void test_link_event(void)
{
    qroce_engine_set_link(nodes[0].engine, false);
    node_migrate(&nodes[0]);
    g_assert_cmphex(reg_read(&nodes[0], QROCE_REG_STATUS), ==,
                    QROCE_STATUS_ENABLED);
    g_assert_cmpuint(COUNT(&nodes[0], LINK_DOWNS), ==, 1);
    expect_events(&nodes[0], 0, EVENT(LINK));
}

static void test_skipped_doorbells(void)
{
    pair_init(QP(RC));
    for (unsigned i = 0; !client.node->engine->wakeups.batching; i++) {
        struct qroce_cqe cqe;

        g_assert_cmpuint(i, <, 1000);
        run_for(10 * US);
        while (cq_poll(client.cq, &cqe)) {
        }
        post(WR(WRITE), 8);
    }
    node_migrate(client.node);
    settle();
    g_assert_true(qroce_sq_wants_doorbell(&client.qp->sq, 0, 1));
}

static void test_users(void)
{
    const struct qroce_cmd_gid group = { .gid = { 0xff, 2, [15] = 1 } };
    Node *node = &nodes[1];
    Qp *raw;
    uint32_t flow;

    pair_create(QP(UD), true, 0);
    raw = qp_new(server.cq, QP(RAW), NULL, 0);
    flow = MUST(node, CREATE_FLOW, 0,
                .flow = { .num_qps = 1, .qpns = { raw->number } });
    MUST(node, ATTACH_GROUP, server.qp->number, .gid = group);
    node_migrate(node);
    EXPECT_CMD(BUSY, node, DESTROY_QP, raw->number);
    MUST(node, DESTROY_FLOW, flow);
    MUST(node, DESTROY_QP, raw->number);
    EXPECT_CMD(BUSY, node, DESTROY_QP, server.qp->number);
    MUST(node, DETACH_GROUP, server.qp->number, .gid = group);
    EXPECT_CMD(BUSY, node, DESTROY_SRQ, server.srq->number);
    EXPECT_CMD(BUSY, node, DESTROY_CQ, server.cq->number);
    MUST(node, DESTROY_QP, server.qp->number);
    MUST(node, DESTROY_SRQ, server.srq->number);
    MUST(node, DESTROY_CQ, server.cq->number);
}

/* A state with one member changed, which no device could have saved. */
typedef struct Forgery {
    const char *name;
    void *(*object)(void);
    size_t offset;
    size_t size;
    uint64_t value;
    const char *message;
} Forgery;

static uint32_t window_key;

static void *the_device(void)
{
    return client.node->engine;
}

static void *the_qp(void)
{
    return qp_of(&client);
}

static void *the_cq(void)
{
    return qp_of(&client)->req.cq;
}

static void *the_work(void)
{
    return qroce_work_at(&qp_of(&client)->req, 2);
}

static void *the_answer(void)
{
    return qp_of(&client)->resp.answers;
}

static void *the_window(void)
{
    return qroce_key_get(client.node->engine, window_key);
}

static void *the_region(void)
{
    return qroce_key_get(client.node->engine, client.region->key);
}

#define FORGE(type, object, member, value, message)                         \
    { #object "." #member "=" #value, the_##object, offsetof(type, member), \
      sizeof(((type *)NULL)->member), value,        message }
#define DEVICE(...) FORGE(QroceEngine, device, __VA_ARGS__)
#define IN_QP(...) FORGE(QroceQp, qp, __VA_ARGS__)

static const Forgery forgeries[] = {
    DEVICE(config.poll, 0, "properties.poll: *'poll=off'*'poll=on' here"),
    DEVICE(config.exact_timeouts, 1, "*'exact-timeouts=on'*"),
    DEVICE(config.mac[5], 7, "properties.mac: *02:00:00:00:00:07*"),
    DEVICE(cmd_queue.stride, 64, "its command queue is malformed"),
    DEVICE(eqs[0].producer, 1000, "eqs[0]: it holds more events than*"),
    DEVICE(eqs[1].queue.entries, 0, "cqs[0]: there is no event queue 1"),
    DEVICE(port.mtu, 0, "port: 0 is not an MTU"),
    DEVICE(port.ethernet_qpn, 77, "port: 77 is not a raw QP"),
    DEVICE(port.events.pending, 0x100, "port: *the events 0x100"),
    FORGE(QroceCq, cq, queue.stride, 1024, "cqs[0]: stride 1024 *"),
    FORGE(QroceCq, cq, arm, 3, "cqs[0].arm: 3 is more than 2"),
    FORGE(QroceCq, cq, number, 1, "cqs[0]: *cannot have the number 1"),
    FORGE(QroceKey, region, pages.levels, 9, "keys[0]: 9 levels *"),
    FORGE(QroceKey, region, type, 1, "keys[0]: *not in device memory"),
    FORGE(QroceKey, window, length, 0x10001, "keys[1]: *no such bytes*"),
    FORGE(QroceKey, window, region_offset, ~0ULL, "keys[1]: *no such bytes*"),
    FORGE(QroceKey, window, valid, 0, "keys[1]: only a bound window*"),
    IN_QP(type, 7, "qps[0]: QP type 7 is unknown"),
    IN_QP(state, 7, "qps[0].state: 7 is more than 6"),
    IN_QP(state, QPS(RTR), "qps[0]: it cannot be in RTR with 2 requests"),
    IN_QP(attr.timeout, 32, "qps[0].attributes.timeout: 32 is more than 31"),
    IN_QP(source.valid, 0, "qps[0]: *has no path or MTU"),
    IN_QP(req.queue.entries, 1, "qps[0].requester.started[1]: the limit*"),
    IN_QP(req.unsent_psn, 100, "qps[0]: its PSNs are out of order"),
    IN_QP(req.next_psn, 100, "qps[0]: *do not end at its next PSN"),
    IN_QP(req.unacked_psn, 3, "qps[0]: its oldest request is already over"),
    IN_QP(resp.failure_event, 40, "qps[0]: event 40 is not*"),
    IN_QP(resp.received, 1, "qps[0]: it has received more than was sent"),
    FORGE(QroceWork, work, length, 1, "qps[0]: request 2 is malformed"),
    FORGE(QroceWork, work, status, 99, "qps[0]: request 2 is malformed"),
    FORGE(QroceAnswer, answer, next, 9, "qps[0]: the answer * is malformed"),
};

/* The client has a window, has answered a READ, and waits for two ACKs. */
static void test_forgery(const void *row)
{
    const Forgery *forgery = row;
    g_autoptr(GBytes) state = NULL;
    Wr read;

    pair_init(QP(RC));
    window_key = MUST(client.node, CREATE_KEY, 0,
                      .key = { .pd = PD, .type = QROCE_KEY_WINDOW_2 });
    post_wr((Wr){ .wqe = { .opcode = WR(BIND),
                           .bind = { client.region->iova, 8, client.region->key,
                                     window_key, window_key,
                                     ACCESS(REMOTE_READ), 2 } } });
    read = request(WR(READ), 8);
    read.sges[0] = sge_of(server.region, 0, 8);
    read.wqe.rdma.addr = client.region->iova;
    read.wqe.rdma.key = window_key;
    post_send(server.qp, &read);
    expect_completion(&server, WC(SUCCESS));
    cable.drop_next = 0x3f;
    post(WR(WRITE), 3000);
    post(WR(WRITE), 3000);
    memcpy((uint8_t *)forgery->object() + forgery->offset, &forgery->value,
           forgery->size);
    state = qroce_engine_save(client.node->engine);
    node_rebuild(client.node);
    expect_refusal(client.node, state, forgery->message);
}

typedef struct Damage {
    const char *name;
    const char *text;
    size_t offset;
    uint8_t value;
    const char *message;
} Damage;

static const Damage damages[] = {
    { "magic", "qroce", 0, 'Q', "it is not that of a qroce device" },
    { "version", "qroce", 6, 2, "its version is 2, *reads version 1" },
    { "length", "device", 8, 1, "it is cut short, or damaged" },
    { "new-field", "link-up", 4, '\n', "port: 'link\\nup' is unknown; *" },
    { "flag", "enabled", 11, 2, "enabled: 2 is more than 1" },
    { "inner-length", "enabled", 9, 1, "it is cut short" },
};

static void test_damage(const void *row)
{
    const Damage *damage = row;
    size_t size;
    uint8_t *bytes =
        g_bytes_unref_to_data(qroce_engine_save(nodes[0].engine), &size);
    uint8_t *place = memmem(bytes, size, damage->text, strlen(damage->text));
    g_autoptr(GBytes) state = g_bytes_new_take(bytes, size);

    place[damage->offset] = damage->value;
    expect_refusal(&nodes[0], state, damage->message);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/saving/identity", test_identity);
    add_test("/saving/frames-lost", test_frames_lost);
    add_test("/saving/peer-moved", test_peer_moved);
    add_test("/saving/atomic-once", test_atomic_once);
    add_test("/saving/held-event", test_held_event);
    add_test("/saving/link-event", test_link_event);
    add_test("/saving/skipped-doorbells", test_skipped_doorbells);
    add_test("/saving/users", test_users);
    ADD_TABLE("/saving/forgery", test_forgery, forgeries);
    ADD_TABLE("/saving/damage", test_damage, damages);
    return g_test_run();
}
