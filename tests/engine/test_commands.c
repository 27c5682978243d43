/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Commands that must be refused, and limits at their value and one past it. */
#include "pair.h"

/* The device does not look at a queue's memory before it is used. */
#define QUEUE(count, size) { .entries = (count), .stride = (size) }
#define LIMIT_OF(member) offsetof(struct qroce_cmd_device, member)

typedef struct Refusal {
    const char *name;
    /* Part of the line that is logged. */
    const char *cause;
    struct qroce_cmd cmd;
} Refusal;

#define REFUSE(name, cause, op, ...)              \
    {                                             \
        name, cause,                              \
        {                                         \
            .opcode = QROCE_CMD_##op, __VA_ARGS__ \
        }                                         \
    }

static const Refusal refusals[] = {
    REFUSE("port-mac", "multicast", SET_PORT, .port = { { 1 }, 1 }),
    REFUSE("port-mtu", "MTU", SET_PORT, .port.mtu = 6),
    REFUSE("port-qp", "raw", SET_PORT, .port = { .mtu = 1, .ethernet_qpn = 9 }),
    REFUSE("gid-index", "GID 32", SET_GID, .handle = QROCE_NUM_GIDS),
    REFUSE("gid-mac", "multicast", SET_GID, .gid = { { 1 }, { 1 } }),
    REFUSE("gid-vlan", "VLAN", SET_GID, .gid.vlan = 4096),
    REFUSE("eq-twice", "not free", CREATE_EQ, .eq = QUEUE(1, 32)),
    REFUSE("eq-number", "not free", CREATE_EQ, .handle = QROCE_NUM_EQS),
    REFUSE("eq-stride", "stride", CREATE_EQ, .handle = 2, .eq = QUEUE(1, 64)),
    REFUSE("key-type", "type", CREATE_KEY, .key.type = 6),
    REFUSE("key-flags", "flags", CREATE_KEY, .key.access = 1 << 7),
    REFUSE("key-remote-only", "local write", CREATE_KEY,
           .key.access = ACCESS(REMOTE_WRITE)),
    REFUSE("key-wraps", "wrap", CREATE_KEY, .key = { .iova = -1, .length = 2 }),
    REFUSE("key-levels", "levels", CREATE_KEY,
           .key.pages = { .levels = 6, .page_shift = 12 }),
    REFUSE("key-page-size", "2^31", CREATE_KEY,
           .key.pages = { .levels = 1, .page_shift = 31 }),
    REFUSE("key-offset", "offset", CREATE_KEY, .key.pages = { 0, PAGE, 1, 12 }),
    REFUSE("key-device-memory", "device memory", CREATE_KEY,
           .key = { .pages.root = 1,
                    .length = QROCE_MEMORY_SIZE,
                    .type = QROCE_KEY_DEVICE_MEMORY }),
    REFUSE("cq-context", "context", CREATE_CQ,
           .cq.context = QROCE_NUM_CONTEXTS),
    REFUSE("cq-eq", "event queue", CREATE_CQ, .cq.eq = 2),
    REFUSE("cq-entries", "power of two", CREATE_CQ, .cq.queue = QUEUE(3, 64)),
    REFUSE("cq-alignment", "aligned", CREATE_CQ, .cq.queue = { { 32 }, 1, 64 }),
    REFUSE("srq-limit", "limit", CREATE_SRQ,
           .srq = { QUEUE(4, 16), .limit = 5 }),
    REFUSE("srq-cq", "no CQ", CREATE_SRQ, .srq = { QUEUE(4, 16), .cq = 9 }),
    REFUSE("qp-type", "type", CREATE_QP, .qp.type = QROCE_QP_TYPES),
    REFUSE("qp-context", "context", CREATE_QP,
           .qp.context = QROCE_NUM_CONTEXTS),
    REFUSE("qp-send-cq", "no CQ", CREATE_QP, .qp.sq = QUEUE(1, 64)),
    REFUSE("qp-recv-cq", "no CQ", CREATE_QP, .qp.rq = QUEUE(1, 16)),
    REFUSE("qp-two-queues", "too many", CREATE_QP,
           .qp = { .rq = QUEUE(1, 16), .srq = 9 }),
    REFUSE("qp-xrc-target", "no send queue", CREATE_QP,
           .qp = { .sq = QUEUE(1, 64), .type = QP(XRC_RECV) }),
    REFUSE("flow-flags", "flags", CREATE_FLOW, .flow.flags = 8),
    REFUSE("flow-qps", "more than", CREATE_FLOW, .flow.num_qps = 65),
    REFUSE("flow-qp", "no QP", CREATE_FLOW, .flow.num_qps = 1),
};

static void test_refusal(const void *row)
{
    const Refusal *refusal = row;

    g_assert_cmpuint(command(&nodes[0], &refusal->cmd), ==, QROCE_CMD_INVALID);
    expect_log(&nodes[0], refusal->cause);
    g_assert_cmpuint(COUNT(&nodes[0], BAD_COMMANDS), ==, 1);
}

static void test_no_such_object(void)
{
    for (unsigned op = QROCE_CMD_CREATE_KEY; op < QROCE_CMD_OPCODES; op++) {
        if (op != QROCE_CMD_CREATE_KEY && op != QROCE_CMD_CREATE_CQ &&
            op != QROCE_CMD_CREATE_SRQ && op != QROCE_CMD_CREATE_QP &&
            op != QROCE_CMD_CREATE_FLOW) {
            const struct qroce_cmd cmd = { .opcode = op, .handle = 0x900 };

            g_assert_cmpuint(command(&nodes[0], &cmd), ==, QROCE_CMD_INVALID);
            expect_log(&nodes[0], "there is no");
        }
    }
    EXPECT_CMD(UNKNOWN, &nodes[0], OPCODES, 0);
}

static void test_wrong_kind(void)
{
    Node *node = &nodes[1];
    Queue *xrc;

    pair_create(QP(RC), true, 0);
    xrc = srq_new(node, 1, server.cq);
    EXPECT_CMD(INVALID, node, CREATE_QP, 0,
               .qp = { .recv_cq = server.cq->number, .srq = xrc->number });
    EXPECT_CMD(INVALID, node, CREATE_FLOW, 0,
               .flow = { .num_qps = 1, .qpns = { server.qp->number } });
    EXPECT_CMD(INVALID, node, ATTACH_GROUP, server.qp->number,
               .gid.gid = { 0xff });
    EXPECT_CMD(INVALID, node, ATTACH_GROUP,
               qp_new(server.cq, QP(UD), NULL, 0)->number, .gid = gid_of(1, 0));
    EXPECT_CMD(INVALID, node, MODIFY_KEY, server.region->key,
               .key.type = QROCE_KEY_PHYSICAL);
    EXPECT_CMD(INVALID, node, RESOLVE_FAULT, server.qp->number);
}

static void test_busy(void)
{
    pair_create(QP(RC), true, 0);
    EXPECT_CMD(BUSY, server.node, DESTROY_CQ, server.cq->number);
    EXPECT_CMD(BUSY, server.node, DESTROY_SRQ, server.srq->number);
    MUST(server.node, DESTROY_QP, server.qp->number);
    MUST(server.node, DESTROY_SRQ, server.srq->number);
    MUST(server.node, DESTROY_CQ, server.cq->number);
}

static uint32_t advertised(size_t limit)
{
    uint32_t value;

    MUST(&nodes[0], QUERY_DEVICE, 0);
    memcpy(&value, nodes[0].reply.body + limit, sizeof(value));
    return value;
}

typedef struct Limit {
    const char *name;
    size_t limit;
    uint16_t destroy;
    struct qroce_cmd create;
} Limit;

#define LIMIT(member, kind, ...)                             \
    {                                                        \
        #member, LIMIT_OF(member), QROCE_CMD_DESTROY_##kind, \
        {                                                    \
            .opcode = QROCE_CMD_CREATE_##kind, __VA_ARGS__   \
        }                                                    \
    }

static const Limit limits[] = {
    LIMIT(max_qp, QP),
    LIMIT(max_cq, CQ, .cq.queue = QUEUE(1, 64)),
    LIMIT(max_srq, SRQ, .srq.queue = QUEUE(1, 16)),
    LIMIT(max_regions, KEY),
    LIMIT(max_windows, KEY, .key.type = QROCE_KEY_WINDOW_1),
    LIMIT(max_flows, FLOW),
};

static void test_object_limit(const void *row)
{
    const Limit *limit = row;
    struct qroce_cmd destroy = { .opcode = limit->destroy };
    Node *node = &nodes[0];

    MUST(node, CREATE_QP, 0, .qp.type = QP(GSI));
    for (uint32_t left = advertised(limit->limit); left; left--) {
        destroy.handle = succeeded(node, command(node, &limit->create));
    }
    g_assert_cmpuint(command(node, &limit->create), ==, QROCE_CMD_LIMIT);
    succeeded(node, command(node, &destroy));
    /* A peer may still remember the old number. */
    g_assert_cmpuint(succeeded(node, command(node, &limit->create)), !=,
                     destroy.handle);
}

/* They are freed by and by, but are gone at once. */
static void test_reset_many(void)
{
    Node *node = &nodes[0];

    for (unsigned round = 0; round < 3; round++) {
        uint32_t qp = 0;

        for (unsigned i = 0; i < 3000; i++) {
            qp = MUST(node, CREATE_QP, 0);
        }
        reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
        node_start(node);
        EXPECT_CMD(INVALID, node, QUERY_QP, qp);
        if (round == 1) {
            g_assert_cmpint(qroce_engine_deadline(node->engine), <,
                            cable.now + MS);
            settle();
            g_assert_false(rig_step(QROCE_NEVER));
        }
    }
}

static void test_size_limits(void)
{
    uint32_t wqes = advertised(LIMIT_OF(max_wqes));
    uint32_t cqes = advertised(LIMIT_OF(max_cqes));
    Node *node = &nodes[0];
    uint32_t cq = MUST(node, CREATE_CQ, 0, .cq.queue = QUEUE(cqes, 64));

    EXPECT_CMD(INVALID, node, CREATE_CQ, 0, .cq.queue = QUEUE(2 * cqes, 64));
    MUST(node, CREATE_SRQ, 0, .srq.queue = QUEUE(wqes, 1024));
    EXPECT_CMD(INVALID, node, CREATE_SRQ, 0, .srq.queue = QUEUE(2 * wqes, 16));
    MUST(node, CREATE_QP, 0, .qp = { QUEUE(wqes, 1024), .send_cq = cq });
    EXPECT_CMD(INVALID, node, CREATE_QP, 0,
               .qp = { QUEUE(2 * wqes, 64), .send_cq = cq });
    EXPECT_CMD(INVALID, node, CREATE_QP, 0,
               .qp = { QUEUE(1, 2048), .send_cq = cq });
}

static enum qroce_cmd_status join(uint32_t qpn, uint32_t group)
{
    return CMD(&nodes[0], ATTACH_GROUP, qpn,
               .gid.gid = { 0xff, [14] = group >> 8, group });
}

static void test_group_limits(void)
{
    uint32_t groups = advertised(LIMIT_OF(max_groups));
    uint32_t members = advertised(LIMIT_OF(max_group_qps));
    uint32_t qpn = 0;

    for (uint32_t i = 0; i <= members; i++) {
        qpn = MUST(&nodes[0], CREATE_QP, 0, .qp.type = QP(UD));
        g_assert_cmpuint(join(qpn, 0), ==,
                         i < members ? QROCE_CMD_OK : QROCE_CMD_LIMIT);
    }
    for (uint32_t i = 1; i <= groups; i++) {
        g_assert_cmpuint(join(qpn, i), ==,
                         i < groups ? QROCE_CMD_OK : QROCE_CMD_LIMIT);
    }
}

static void start_deep(uint32_t wqes)
{
    pair_create(QP(RC), false, 0);
    client.cq = cq_new(client.node, wqes);
    client.qp->number = MUST(
        client.node, CREATE_QP, 0,
        .qp = { queue_memory(&client.qp->sq, qroce_sq_geometry(wqes, 1, 0)),
                .cookie = GPOINTER_TO_SIZE(client.qp), CONTEXT, PD,
                client.cq->number, .flags = QP(SIGNAL_ALL) });
    server.attr.dest_qpn = client.qp->number;
    pair_connect();
    cable.capacity = wqes;
}

/* As many reads as may be in flight, all of which must be answered twice. */
static void test_read_depth(void)
{
    const uint32_t reads = QROCE_MAX_RD_ATOMIC;
    uint64_t word;

    start_deep(2 * reads);
    word = *(uint64_t *)bytes_of(server.region, 0) + 2 * reads;
    for (uint32_t i = 0; i < 2 * reads; i++) {
        Wr wr = request(WR(FETCH_ADD), 8);

        queue_send(client.qp, &wr);
    }
    submit(client.qp, 0);
    run_for(0);
    g_assert_cmpuint(cable.frames, ==, reads);
    cable.drop_next = 1;
    for (uint32_t i = 0; i < 2 * reads; i++) {
        expect_completion(&client, WC(SUCCESS));
    }
    region_expect(server.region, 0, &word, sizeof(word));
}

/* A full send queue of the greatest size, behind a single doorbell. */
static void test_deep_queue(void)
{
    uint32_t wqes = advertised(LIMIT_OF(max_wqes));
    struct qroce_cqe cqe;

    start_deep(wqes);
    for (uint32_t i = 0; i < wqes; i++) {
        Wr wr = request(i % 1000 ? WR(WRITE) : WR(READ), 8);

        wr.wqe.flags = 0;
        queue_send(client.qp, &wr);
    }
    ring(client.node, CONTEXT, QROCE_DB_QP, client.qp->number);
    g_assert_cmpuint(cable.frames, <, wqes / 8);
    settle();
    for (uint32_t i = 0; i < wqes; i++) {
        g_assert_true(cq_poll(client.cq, &cqe));
        g_assert_cmpuint(cqe.status, ==, WC(SUCCESS));
        g_assert_cmpuint(cqe.wr_id, ==, i);
    }
}

/* The longest message, between regions whose pages are all the same one. */
static void test_longest_message(void)
{
    const unsigned page_shift = 20;
    const size_t pages = QROCE_MAX_MESSAGE >> page_shift;

    pair_create(QP(RC), false, 0);
    client.attr.mtu = server.attr.mtu = IBV_MTU_4096;
    pair_connect();
    for (unsigned i = 0; i < 2; i++) {
        Region *region = i ? server.region : client.region;
        Memory *table = memory_new(pages * sizeof(uint64_t), 0, 0);

        region->memory = memory_new(NOISE_SIZE, 1, page_shift);
        memory_write(region->memory, 0, noise(i), NOISE_SIZE);
        for (size_t page = 0; page < pages; page++) {
            ((uint64_t *)table->bytes)[page] = region->memory->entries[0];
        }
        region->desc.pages = region->memory->pages;
        region->desc.pages.root = table->pages.root;
        region->desc.length = QROCE_MAX_MESSAGE;
        MUST(region->node, MODIFY_KEY, region->key, .key = region->desc);
    }
    post_receive(&server, 0);
    post(WR(WRITE_IMM), QROCE_MAX_MESSAGE);
    run_for(SECOND);
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(expect_completion(&server, WC(SUCCESS)).length, ==,
                     QROCE_MAX_MESSAGE);
    memory_expect(server.region->memory, 0, noise(0), NOISE_SIZE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/commands/refused", test_refusal, refusals);
    add_test("/commands/no-such-object", test_no_such_object);
    add_test("/commands/wrong-kind", test_wrong_kind);
    add_test("/commands/busy", test_busy);
    ADD_TABLE("/limits/objects", test_object_limit, limits);
    add_test("/limits/sizes", test_size_limits);
    add_test("/limits/groups", test_group_limits);
    add_test("/limits/read-depth", test_read_depth);
    add_test("/limits/deep-queue", test_deep_queue);
    add_test("/limits/longest-message", test_longest_message);
    add_test("/commands/reset-many", test_reset_many);
    return g_test_run();
}
