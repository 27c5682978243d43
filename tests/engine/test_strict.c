/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Strict mode's mistakes, and the right programs that look most like them. */
#include "pair.h"

static void start(uint8_t type, uint8_t flags)
{
    nodes[0].config.strict = true;
    node_rebuild(&nodes[0]);
    pair_create(type, false, flags);
    pair_connect();
}

static void post_flagged(uint8_t opcode, uint32_t length, uint8_t flags)
{
    Wr wr = request(opcode, length);

    wr.wqe.flags = flags;
    wr.wqe.inline_length = length;
    wr.data = bytes_of(client.region, 0);
    post_wr(wr);
}

static void poll_for(uint8_t status)
{
    poll_device(client.node);
    expect_completion(&client, status);
}

typedef struct Change {
    const char *name;
    uint8_t type;
    uint32_t length;
    uint32_t offset;
} Change;

static const Change changes[] = {
    { "rc", QP(RC), 8, 0 },
    { "rc-last-byte", QP(RC), REGION_SIZE, REGION_SIZE - 1 },
    { "uc", QP(UC), 5000, 4500 },
    { "ud", QP(UD), 100, 99 },
};

static void test_buffer_changed(const void *row)
{
    const Change *change = row;

    start(change->type, 0);
    post_receive(&server, REGION_SIZE);
    post(WR(SEND), change->length);
    run_for(10 * MS);
    bytes_of(client.region, change->offset)[0]++;
    poll_for(WC(SUCCESS));
    expect_line(
        client.node,
        "strict: QP %u: the buffer of SEND 0x0 changed before its completion: "
        "its %u bytes at 0x%lx are not what was posted",
        client.qp->number, change->length, client.region->iova);
}

static void test_changed_while_asleep(void)
{
    start(QP(RC), 0);
    ring(client.node, CONTEXT, QROCE_DB_ARM, client.cq->number);
    post(WR(WRITE), 8);
    g_assert_cmpuint(cable.frames, ==, 1);
    bytes_of(client.region, 0)[0]++;
    expect_completion(&client, WC(SUCCESS));
    expect_line(client.node, "strict: * changed before its completion*");
}

static void test_allowed_changes(void)
{
    start(QP(RC), 0);
    post_flagged(WR(WRITE), 8, WR(SIGNALED) | WR(INLINE));
    bytes_of(client.region, 0)[0]++;
    expect_completion(&client, WC(SUCCESS));
    post(WR(WRITE), 8);
    bytes_of(client.region, 8)[0]++;
    poll_for(WC(SUCCESS));
    bytes_of(client.region, 0)[0]++;
    /* What comes from a fence on waits for the READ that fills its buffer. */
    post_flagged(WR(READ), 100, 0);
    post_flagged(WR(WRITE), 100, WR(FENCE));
    post(WR(WRITE), 100);
    poll_for(WC(SUCCESS));
    expect_quiet(client.node);
    /* The fence is over. */
    post(WR(WRITE), 8);
    bytes_of(client.region, 0)[0]++;
    poll_for(WC(SUCCESS));
    expect_line(client.node, "strict: * WRITE 0x5 changed *");
}

static void test_missing_fence(void)
{
    Wr wr;

    start(QP(RC), 0);
    post_flagged(WR(READ), 100, 0);
    wr = request(WR(WRITE), 100);
    wr.wqe.rdma.addr += 100;
    post_wr(wr);
    poll_for(WC(SUCCESS));
    expect_line(client.node, "strict: * WRITE 0x1 changed *");
}

/* A program that waits on memory, and never polls, is only slowed. */
static void test_never_polls(void)
{
    start(QP(RC), 0);
    post(WR(WRITE), 8);
    run_for(20 * MS);
    expect_completion(&client, WC(SUCCESS));
    post(WR(WRITE), 8);
    MUST(client.node, DESTROY_QP, client.qp->number);
    MUST(client.node, DESTROY_KEY, client.region->key);
    run_for(SECOND);
    expect_quiet(client.node);
}

static void test_posts_and_ends(void)
{
    start(QP(UD), 0);
    post_receive(&server, 100);
    post(WR(SEND), 8);
    MUST(client.node, DESTROY_QP, client.qp->number);
    expect_completion(&server, WC(SUCCESS));
}

static void test_deregistered_send(void)
{
    start(QP(RC), 0);
    post(WR(WRITE), 8);
    poll_for(WC(SUCCESS));
    MUST(client.node, DESTROY_KEY, client.region->key);
    client.region = region_new(client.node, 8, ALL_ACCESS);
    post(WR(READ), 8);
    MUST(client.node, DESTROY_KEY, region_new(client.node, 8, 0)->key);
    expect_quiet(client.node);
    MUST(client.node, DESTROY_KEY, client.region->key);
    expect_line(
        client.node,
        "strict: key 0x%x was deregistered under posted work: READ 0x1 on QP %u has not completed",
        client.region->key, client.qp->number);
}

static void test_process_dies(void)
{
    start(QP(RC), 0);
    post(WR(WRITE), 8);
    MUST(client.node, DESTROY_KEY, client.region->key,
         .destroy.abandoned = true);
    expect_quiet(client.node);
}

static void test_deregistered_receive(void)
{
    Region *region;

    start(QP(RC), 0);
    region = region_new(client.node, 8, ALL_ACCESS);
    post_receive(&client, 8);
    post_sge(&client, sge_of(region, 0, 8));
    MUST(client.node, DESTROY_KEY, region->key);
    /* So far, this is how programs end. */
    expect_quiet(client.node);
    post(WR(WRITE), 8);
    post(WR(WRITE), 8);
    expect_line(
        client.node,
        "strict: key 0x%x was deregistered under posted work: RECV 0x7ec on QP %u has not completed",
        region->key, client.qp->number);
    g_assert_cmpuint(COUNT(client.node, STRICT), ==, 1);
}

static void test_unsignaled(void)
{
    start(QP(RC), 0);
    for (unsigned i = 1; i <= 2 * DEPTH; i++) {
        expect_quiet(client.node);
        post_flagged(WR(WRITE), 8, i == DEPTH ? WR(SIGNALED) : 0);
        if (i == DEPTH) {
            poll_for(WC(SUCCESS));
        }
    }
    expect_line(
        client.node,
        "strict: the send queue of QP %u is full for good: none of the last 32 requests is signaled*",
        client.qp->number);
}

/* One doorbell for more requests than are watched at a time. */
static void test_deep_queue(void)
{
    const uint32_t depth = 1024;

    start(QP(RC), 0);
    client.qp->number = server.attr.dest_qpn = MUST(
        client.node, CREATE_QP, 0,
        .qp = { queue_memory(&client.qp->sq, qroce_sq_geometry(depth, 1, 0)),
                .context = CONTEXT, PD, client.cq->number });
    side_reset(&server);
    pair_connect();
    for (unsigned i = 0; i < depth; i++) {
        Wr wr = request(WR(WRITE), 8);

        wr.wqe.flags = 0;
        queue_send(client.qp, &wr);
    }
    submit(client.qp, 0);
    poll_device(client.node);
    run_for(10 * MS);
    g_assert_cmpuint(COUNT(server.node, RX_WRITES), ==, depth);
    expect_line(client.node, "strict: * none of the last 1024 requests *");
    expect_quiet(client.node);
}

static void test_after_send_error(void)
{
    start(QP(UC), 0);
    post(WR(READ), 8);
    post(WR(WRITE), 8);
    poll_for(WC(LOC_QP_OP));
    post(WR(WRITE), 8);
    poll_for(WC(FLUSHED));
    poll_for(WC(FLUSHED));
    qp_move(client.qp, QPS(RTS));
    post(WR(WRITE), 8);
    poll_for(WC(SUCCESS));
    g_assert_cmpuint(COUNT(client.node, STRICT), ==, 0);
}

static void test_broken_queue(void)
{
    start(QP(RC), 0);
    client.qp->sq.control->producer = DEPTH + 1;
    ring(client.node, CONTEXT, QROCE_DB_QP, client.qp->number);
    expect_qp(&client, QPS(ERR), EVENT(QP_FATAL));
}

static void make_all_mistakes(void)
{
    server.node->paused = true;
    for (unsigned i = 0; i < DEPTH; i++) {
        post_flagged(WR(WRITE), 8, 0);
    }
    bytes_of(client.region, 0)[0]++;
    MUST(client.node, DESTROY_KEY, client.region->key);
    server.node->paused = false;
    run_for(SECOND);
    expect_quiet(client.node);
}

static void test_off(void)
{
    pair_init(QP(RC));
    make_all_mistakes();
}

static void test_kernel_is_spared(void)
{
    start(QP(RC), QROCE_QP_PRIVILEGED);
    make_all_mistakes();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/strict/buffer-changed", test_buffer_changed, changes);
    add_test("/strict/changed-while-asleep", test_changed_while_asleep);
    add_test("/strict/allowed-changes", test_allowed_changes);
    add_test("/strict/missing-fence", test_missing_fence);
    add_test("/strict/never-polls", test_never_polls);
    add_test("/strict/posts-and-ends", test_posts_and_ends);
    add_test("/strict/deregistered-send", test_deregistered_send);
    add_test("/strict/deregistered-receive", test_deregistered_receive);
    add_test("/strict/process-dies", test_process_dies);
    add_test("/strict/unsignaled", test_unsignaled);
    add_test("/strict/deep-queue", test_deep_queue);
    add_test("/strict/after-send-error", test_after_send_error);
    add_test("/strict/broken-queue", test_broken_queue);
    add_test("/strict/off", test_off);
    add_test("/strict/kernel-is-spared", test_kernel_is_spared);
    return g_test_run();
}
