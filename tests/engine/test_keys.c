/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Windows, fast registration, and the other special kinds of key. */
#include "pair.h"

/* Keys here cover this much of the server's region, from START on. */
#define START 4000
#define LENGTH 256
#define TAG 0x42

static uint32_t key_new(uint8_t type)
{
    return MUST(server.node, CREATE_KEY, 0, .key = { .pd = PD, .type = type });
}

static uint32_t start(uint8_t type, uint8_t flags)
{
    pair_create(QP(RC), false, flags);
    pair_connect();
    return key_new(type) | TAG;
}

static Wr bind(uint32_t key, uint8_t type)
{
    return (Wr){ .wqe = { .opcode = WR(BIND),
                          .bind = { server.region->iova + START, LENGTH,
                                    server.region->key, key, key,
                                    ACCESS(REMOTE_WRITE), type } } };
}

static Wr fast_register(uint32_t key, uint32_t access)
{
    return (
        Wr){ .wqe = { .opcode = WR(REGISTER),
                      .reg = { server.region->desc.pages, server.region->iova,
                               LENGTH, key, access } } };
}

static Wr invalidate(uint32_t key)
{
    return (Wr){ .wqe = { .opcode = WR(LOCAL_INV), .invalidate_key = key } };
}

static void serve(Wr wr, uint8_t status)
{
    wr.wqe.flags |= WR(SIGNALED);
    post_send(server.qp, &wr);
    expect_completion(&server, status);
}

static void access_with(uint8_t opcode, uint32_t key, uint64_t addr,
                        uint32_t length, uint8_t status)
{
    Wr wr = request(opcode, length);

    wr.wqe.rdma.key = wr.wqe.invalidate_key = key;
    wr.wqe.rdma.addr = addr;
    post_wr(wr);
    expect_completion(&client, status);
    if (status != WC(SUCCESS)) {
        side_reset(&client);
        side_reset(&server);
        pair_connect();
    }
}

static void write_with(uint32_t key, size_t offset, uint8_t status)
{
    access_with(WR(WRITE), key, server.region->iova + offset, LENGTH, status);
}

static void send_invalidate(uint32_t key, uint8_t status)
{
    post_receive(&server, 0);
    access_with(WR(SEND_INV), key, 0, 0, status);
    if (status == WC(SUCCESS)) {
        expect_completion(&server, status);
    }
}

static void test_window_bounds(void)
{
    uint32_t key = start(QROCE_KEY_WINDOW_1, 0);
    uint64_t iova = server.region->iova + START;

    write_with(key, START, WC(REM_ACCESS));
    serve(bind(key, 1), WC(SUCCESS));
    write_with(key, START - 1, WC(REM_ACCESS));
    write_with(key, START + 1, WC(REM_ACCESS));
    write_with(key - TAG, START, WC(REM_ACCESS));
    access_with(WR(READ), key, iova, 8, WC(REM_ACCESS));
    send_invalidate(key, WC(REM_INV_REQ));
    expect_untouched(&server);
    write_with(key, START, WC(SUCCESS));
    region_expect(server.region, START, bytes_of(client.region, 0), LENGTH);
    serve((Wr){ { .opcode = WR(SEND), .num_sge = 1 }, { { iova, 8, key } } },
          WC(LOC_PROT));
}

static void test_window_holds_region(void)
{
    uint32_t key = start(QROCE_KEY_WINDOW_1, 0);
    uint32_t other = key_new(QROCE_KEY_WINDOW_2);
    Wr unbind = bind(key + 1, 1);

    serve(bind(key, 1), WC(SUCCESS));
    serve(bind(key + 1, 1), WC(SUCCESS));
    write_with(key, START, WC(REM_ACCESS));
    EXPECT_CMD(BUSY, server.node, DESTROY_KEY, server.region->key);
    EXPECT_CMD(BUSY, server.node, MODIFY_KEY, server.region->key,
               .key = server.region->desc);
    unbind.wqe.bind.length = 0;
    serve(unbind, WC(SUCCESS));
    write_with(key + 1, START, WC(REM_ACCESS));
    serve(bind(other, 2), WC(SUCCESS));
    MUST(server.node, DESTROY_KEY, other);
    MUST(server.node, DESTROY_KEY, server.region->key);
}

static void test_window_2(void)
{
    uint32_t key = start(QROCE_KEY_WINDOW_2, 0);

    serve(bind(key, 2), WC(SUCCESS));
    send_invalidate(key + 1, WC(REM_INV_REQ));
    write_with(key, START, WC(SUCCESS));
    send_invalidate(key, WC(SUCCESS));
    write_with(key, START, WC(REM_ACCESS));
    serve(bind(key, 2), WC(SUCCESS));
    serve(invalidate(key), WC(SUCCESS));
    write_with(key, START, WC(REM_ACCESS));
    serve(bind(key, 2), WC(SUCCESS));
    serve(bind(key + 1, 2), WC(MW_BIND));
}

static void test_window_2_other_qp(void)
{
    uint32_t key = start(QROCE_KEY_WINDOW_2, 0);
    Region *region = server.region;

    serve(bind(key, 2), WC(SUCCESS));
    pair_init(QP(RC));
    server.region = region;
    write_with(key, START, WC(REM_ACCESS));
    send_invalidate(key, WC(REM_INV_REQ));
    expect_untouched(&server);
}

typedef struct BadBind {
    const char *name;
    uint8_t key_type;
    uint8_t window_type;
    int extra_length;
    uint32_t extra_access;
    uint32_t region_lacks;
    uint32_t other_pd;
} BadBind;

static const BadBind bad_binds[] = {
    { "wrong-type", QROCE_KEY_WINDOW_1, 2 },
    { "not-a-window", QROCE_KEY_FAST, 0 },
    { "too-long", QROCE_KEY_WINDOW_2, 2, REGION_SIZE - START - LENGTH + 1 },
    { "empty", QROCE_KEY_WINDOW_2, 2, -LENGTH },
    { "zero-based", QROCE_KEY_WINDOW_1, 1, .extra_access = ACCESS(ZERO_BASED) },
    { "no-bind", QROCE_KEY_WINDOW_1, 1, .region_lacks = ACCESS(MW_BIND) },
    { "read-only", QROCE_KEY_WINDOW_1, 1, .region_lacks = ~ACCESS(MW_BIND) },
    { "other-pd", QROCE_KEY_WINDOW_2, 2, .other_pd = 1 },
};

static void test_bad_bind(const void *row)
{
    const BadBind *bad = row;
    uint32_t key = start(bad->key_type, 0);
    Wr wr = bind(key, bad->window_type);

    server.region->desc.access &= ~bad->region_lacks;
    server.region->desc.pd += bad->other_pd;
    MUST(server.node, MODIFY_KEY, server.region->key,
         .key = server.region->desc);
    wr.wqe.bind.length += bad->extra_length;
    wr.wqe.bind.access |= bad->extra_access;
    serve(wr, WC(MW_BIND));
    expect_qp(&server, QPS(ERR), 0);
    MUST(server.node, DESTROY_KEY, server.region->key);
}

static void test_fast(void)
{
    uint32_t key = start(QROCE_KEY_FAST, QP(PRIVILEGED));

    write_with(key, 0, WC(REM_ACCESS));
    serve(fast_register(key, ALL_ACCESS), WC(SUCCESS));
    write_with(key, 1, WC(REM_ACCESS));
    write_with(key, 0, WC(SUCCESS));
    send_invalidate(key, WC(SUCCESS));
    write_with(key, 0, WC(REM_ACCESS));
    region_expect(server.region, 0, bytes_of(client.region, 0), LENGTH);
    serve(fast_register(key + 1, ACCESS(LOCAL_WRITE)), WC(SUCCESS));
    send_invalidate(key + 1, WC(REM_INV_REQ));
    serve(fast_register(key + 2, ALL_ACCESS), WC(MW_BIND));
}

/* A fence holds an invalidation back until no resend can need the key. */
static void test_invalidate_fence(void)
{
    uint32_t key = start(QROCE_KEY_FAST, QP(PRIVILEGED));
    Wr wr = invalidate(key);

    serve(fast_register(key, 0), WC(SUCCESS));
    post_send(server.qp, &(Wr){ { .opcode = WR(SEND), .num_sge = 1 },
                                { { server.region->iova, LENGTH, key } } });
    wr.wqe.flags = WR(FENCE) | WR(SIGNALED);
    post_send(server.qp, &wr);
    expect_no_completion(&server);
    post_receive(&client, LENGTH);
    expect_completion(&server, WC(SUCCESS));
    region_expect(client.region, 0, bytes_of(server.region, 0), LENGTH);
}

static void test_unprivileged(void)
{
    uint32_t key = start(QROCE_KEY_FAST, QP(PRIVILEGED));
    Region *region = server.region;

    serve(fast_register(key, ALL_ACCESS), WC(SUCCESS));
    pair_init(QP(RC));
    server.region = region;
    write_with(key, 0, WC(REM_ACCESS));
    serve(invalidate(key), WC(MW_BIND));
    key = start(QROCE_KEY_FAST, 0);
    serve(fast_register(key, ALL_ACCESS), WC(MW_BIND));
}

static void test_physical(void)
{
    Memory *memory = memory_new(LENGTH, 0, 0);
    uint32_t key = MUST(&nodes[1], CREATE_KEY, 0,
                        .key = { .pd = PD,
                                 .access = ALL_ACCESS & ~ACCESS(MW_BIND),
                                 .type = QROCE_KEY_PHYSICAL });

    pair_init(QP(RC));
    access_with(WR(WRITE), key, memory->pages.root, LENGTH, WC(REM_ACCESS));
    start(QROCE_KEY_FAST, QP(PRIVILEGED));
    access_with(WR(WRITE), key, NO_RAM, LENGTH, WC(REM_ACCESS));
    access_with(WR(WRITE), key, memory->pages.root, LENGTH, WC(SUCCESS));
    memory_expect(memory, 0, bytes_of(client.region, 0), LENGTH);
}

static void test_device_memory(void)
{
    const struct qroce_cmd_key desc = {
        .pages.root = QROCE_MEMORY_SIZE - LENGTH,
        .length = LENGTH,
        .pd = PD,
        .access = ALL_ACCESS,
        .type = QROCE_KEY_DEVICE_MEMORY,
    };
    uint32_t key = MUST(&nodes[1], CREATE_KEY, 0, .key = desc);

    pair_init(QP(RC));
    access_with(WR(WRITE), key, 1, LENGTH, WC(REM_ACCESS));
    access_with(WR(WRITE), key, 0, LENGTH, WC(SUCCESS));
    g_assert_cmpmem(server.node->config.device_memory + desc.pages.root, LENGTH,
                    bytes_of(client.region, 0), LENGTH);
}

/* Nothing touches a region once it is gone, even in mid-message. */
static void test_deregistered_in_flight(void)
{
    static const uint8_t opcodes[] = { WR(WRITE), WR(READ) };

    cable.capacity = 2;
    for (unsigned i = 0; i < 4; i++) {
        const Region *region;

        pair_init(QP(RC));
        region = i < 2 ? client.region : server.region;
        post(opcodes[i % 2], REGION_SIZE);
        run_for(5 * LATENCY);
        MUST(region->node, DESTROY_KEY, region->key);
        expect_completion(&client, i < 2 ? WC(LOC_PROT) : WC(REM_ACCESS));
        g_assert_cmpmem(bytes_of(region, REGION_SIZE / 2), LENGTH,
                        noise(region->key) + region->start + REGION_SIZE / 2,
                        LENGTH);
    }
}

static void test_other_domain(void)
{
    uint32_t window = MUST(&nodes[1], CREATE_KEY, 0,
                           .key = { .pd = PD + 1, .type = QROCE_KEY_WINDOW_2 });
    uint32_t fast = MUST(&nodes[1], CREATE_KEY, 0,
                         .key = { .pd = PD + 1, .type = QROCE_KEY_FAST });

    for (unsigned i = 0; i < 3; i++) {
        start(QROCE_KEY_FAST, QP(PRIVILEGED));
        serve((Wr[]){ bind(window, 2), fast_register(fast, 0),
                      invalidate(fast) }[i],
              WC(MW_BIND));
        expect_log(server.node, "another protection domain");
    }
}

static void test_window_on_fast(void)
{
    uint32_t key = start(QROCE_KEY_FAST, QP(PRIVILEGED));
    Wr wr = bind(key_new(QROCE_KEY_WINDOW_1), 1);

    wr.wqe.bind.addr = server.region->iova;
    wr.wqe.bind.region_key = key;
    serve(fast_register(key, ALL_ACCESS), WC(SUCCESS));
    serve(wr, WC(SUCCESS));
    serve(invalidate(key), WC(MW_BIND));
    expect_log(server.node, "windows are bound");
}

/* A region's address may be aligned where its memory is not. */
static void test_unaligned_memory(void)
{
    pair_init(QP(RC));
    server.region->desc.pages.offset += 4;
    MUST(server.node, MODIFY_KEY, server.region->key,
         .key = server.region->desc);
    post(WR(FETCH_ADD), 8);
    expect_completion(&client, WC(REM_ACCESS));
    expect_untouched(&server);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/keys/window-bounds", test_window_bounds);
    add_test("/keys/window-holds-region", test_window_holds_region);
    add_test("/keys/window-2", test_window_2);
    add_test("/keys/window-2-other-qp", test_window_2_other_qp);
    ADD_TABLE("/keys/bad-bind", test_bad_bind, bad_binds);
    add_test("/keys/fast", test_fast);
    add_test("/keys/invalidate-fence", test_invalidate_fence);
    add_test("/keys/unprivileged", test_unprivileged);
    add_test("/keys/physical", test_physical);
    add_test("/keys/device-memory", test_device_memory);
    add_test("/keys/deregistered-in-flight", test_deregistered_in_flight);
    add_test("/keys/other-domain", test_other_domain);
    add_test("/keys/window-on-fast", test_window_on_fast);
    add_test("/keys/unaligned-memory", test_unaligned_memory);
    return g_test_run();
}
