/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Atomics, ordering, waiting, and what real programs ask of a connection. */
#include "end.h"

#define ADD IBV_WR_ATOMIC_FETCH_AND_ADD
#define SWAP IBV_WR_ATOMIC_CMP_AND_SWP
#define WORD SPAN(16, 8)

typedef struct Atomic {
    const char *path;
    Options options;
} Atomic;

static const Atomic atomics[] = {
    { "/any/atomic/values", {} },
    { "/any/atomic/wr-api", { .wr_api = true } },
    { "/qroce/atomic/xrc", { .type = IBV_QPT_XRC_SEND } },
    { "/qroce/atomic/on-demand", { .memory = MEMORY_ON_DEMAND } },
    { "/qroce/atomic/device-memory", { .memory = MEMORY_DEVICE } },
};

static void run_atomics(const void *row)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        uint64_t compare_add, swap, after;
    } steps[] = {
        { ADD, 0x01020304ffffffff, 0, 0x01020304ffffffff },
        { ADD, 1, 0, 0x0102030500000000 },
        { SWAP, 0x0102030500000001, 5, 0x0102030500000000 },
        { SWAP, 0x0102030500000000, UINT64_MAX, UINT64_MAX },
        { ADD, 3, 0, 2 },
    };
    End *end = end_new(&((const Atomic *)row)->options);
    uint64_t before = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(steps); before = steps[i++].after) {
        if (is_requester()) {
            post(end, steps[i].opcode, WORD, WORD.offset,
                 .compare_add = steps[i].compare_add, .swap = steps[i].swap);
            g_assert_cmpint(expect_sent(end).opcode, ==,
                            steps[i].opcode == ADD ? IBV_WC_FETCH_ADD :
                                                     IBV_WC_COMP_SWAP);
        }
        meet();
        end_expect(end, WORD, is_requester() ? &before : &steps[i].after);
        assert_memory(end);
        meet();
    }
}

CASE_TABLE(atomics, run_atomics)

/* Keeps the send queue full until count requests have succeeded. */
static void stream(End *end, const Request *request, unsigned count)
{
    for (unsigned posted = 0, done = 0; done < count; done++) {
        for (; posted < count && posted - done < end->options.depth; posted++) {
            assert_ok(try_post(end, request));
        }
        expect_sent(end);
    }
}

CASE("/qroce/atomic/against-the-cpu", against_the_cpu)
{
    enum {
        ADDS = 20000
    };
    End *end = end_new(OPTIONS());
    uint64_t *word = (uint64_t *)end->memory, own = 0;

    if (is_requester()) {
        stream(end, REQUEST(ADD, WORD, .compare_add = 1ULL << 40), ADDS);
    } else {
        while (++own % 1000 || !peer_is_waiting()) {
            __atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST);
        }
        g_assert_cmphex(*word, ==, ((uint64_t)ADDS << 40) + own - 1);
    }
    meet();
}

CASE("/any/operation/atomic-write", atomic_write)
{
    End *end = end_new(OPTIONS(.wr_api = true, .max_inline = 8));
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

    if (is_requester()) {
        ibv_wr_start(qp);
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_atomic_write(qp, end->remote.rkey,
                            end->remote.iova + WORD.offset, pattern(0));
        assert_ok(ibv_wr_complete(qp));
        g_assert_cmpint(expect_sent(end).opcode, ==, IBV_WC_ATOMIC_WRITE);
    } else {
        end_expect(end, WORD, pattern(0));
    }
    meet();
    assert_memory(end);
}

static struct ibv_wc flush(End *end, uint8_t type, uint8_t level,
                           enum ibv_wc_status status)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_flush(qp, end->remote.rkey, end->remote.iova, 9000, type, level);
    assert_ok(ibv_wr_complete(qp));
    return expect(end->send_cq, status);
}

/* rxe runs the ICRC over a FLUSH's headers twice, so only rxe agrees. */
CASE("/qroce/operation/flush", flush_after_write)
{
    End *end = end_new(
        OPTIONS(.wr_api = true, .extra_access = IBV_ACCESS_FLUSH_GLOBAL));

    (is_requester() ? end_store : end_expect)(end, SPAN(0, 9000), pattern(0));
    if (is_requester()) {
        post(end, IBV_WR_RDMA_WRITE, { 0, 9000 }, .unsignaled = true);
        for (int level = IBV_FLUSH_RANGE; level <= IBV_FLUSH_MR; level++) {
            g_assert_cmpint(
                flush(end, IBV_FLUSH_GLOBAL, level, IBV_WC_SUCCESS).opcode, ==,
                IBV_WC_FLUSH);
        }
        flush(end, IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE,
              IBV_WC_REM_ACCESS_ERR);
    }
    meet();
    assert_memory(end);
}

/* The write takes what the read brought, so it must wait for it. */
CASE("/any/operation/fence", fence)
{
    enum {
        LENGTH = 50000
    };
    End *end = end_new(OPTIONS());
    struct ibv_sge sges[2];
    struct ibv_send_wr *bad, list[] = {
        end_send_wr(end, REQUEST(IBV_WR_RDMA_READ, { 0, LENGTH }), &sges[0]),
        end_send_wr(end,
                    REQUEST(IBV_WR_RDMA_WRITE, { 0, LENGTH }, LENGTH,
                            .flags = IBV_SEND_FENCE),
                    &sges[1]),
    };

    if (is_responder()) {
        end_store(end, SPAN(0, LENGTH), pattern(0));
    }
    end_expect(end, SPAN(is_responder() ? LENGTH : 0, LENGTH), pattern(0));
    meet();
    if (is_requester()) {
        list[0].next = &list[1];
        assert_ok(ibv_post_send(end->qp, list, &bad));
        expect_sent(end);
        expect_sent(end);
    }
    meet();
    assert_memory(end);
}

CASE("/any/operation/solicited-event", solicited)
{
    End *end = end_new(OPTIONS());

    assert_ok(ibv_req_notify_cq(end->recv_cq, true));
    for (int solicit = 0; solicit < 2; solicit++) {
        g_assert_false(is_readable(end->channel->fd));
        transfer(end, IBV_WR_SEND, 5000, solicit ? IBV_SEND_SOLICITED : 0);
        g_usleep(QUIET_US);
    }
    if (is_responder()) {
        expect_notification(end, end->recv_cq);
    }
}

/* As UCX flushes: with no bytes to move, neither key nor address counts. */
CASE("/any/operation/empty-write-with-no-key", empty_write)
{
    End *end = end_new(OPTIONS());

    if (is_requester()) {
        end->remote.rkey = 0;
        end->remote.iova = 0;
        post(end, IBV_WR_RDMA_WRITE, .flags = IBV_SEND_INLINE);
        expect_sent(end);
        post(end, IBV_WR_RDMA_READ);
        expect_sent(end);
    }
}

/* As NCCL sends: from a QP with no receives, ending in an empty immediate. */
CASE("/any/operation/immediate-follows-writes", immediate_follows)
{
    enum {
        WRITES = 10,
        LENGTH = 10000
    };
    End *end = end_new(OPTIONS(.no_receives = is_requester()));

    (is_requester() ? end_store : end_expect)(end, SPAN(0, WRITES * LENGTH),
                                              pattern(0));
    if (is_requester()) {
        for (int at = 0; at < WRITES * LENGTH; at += LENGTH) {
            post(end, IBV_WR_RDMA_WRITE, { at, LENGTH }, at,
                 .unsignaled = true);
        }
        post(end, IBV_WR_RDMA_WRITE_WITH_IMM);
        expect_sent(end);
    } else {
        receive(end, 0);
        g_assert_cmphex(be32toh(expect_received(end).imm_data), ==, IMMEDIATE);
    }
    assert_memory(end);
}

/* As ib_write_lat waits: on memory, without polling a CQ. */
CASE("/qroce/operation/last-byte-comes-last", last_byte)
{
    enum {
        LENGTH = 3 * PAGE - 1
    };
    End *end = end_new(OPTIONS(.size = 3 * PAGE));
    uint8_t *last = end->memory + LENGTH - 1;

    for (uint8_t round = 1; round < 50; round++) {
        (is_requester() ? end_store : end_expect)(end, SPAN(0, LENGTH - 1),
                                                  pattern(round));
        end->model[LENGTH - 1] = round;
        meet();
        if (is_requester()) {
            *last = round;
            post(end, IBV_WR_RDMA_WRITE, { 0, LENGTH });
            expect_sent(end);
        }
        while (__atomic_load_n(last, __ATOMIC_ACQUIRE) != round) {
        }
        assert_memory(end);
    }
}

CASE("/any/operation/receive-comes-late", late_receive)
{
    End *end = end_new(OPTIONS());

    (is_requester() ? end_store : end_expect)(end, SPAN(0, 9000), pattern(0));
    if (is_requester()) {
        post(end, IBV_WR_SEND, { 0, 9000 });
        assert_cq_stays_empty(end->send_cq);
    }
    meet();
    if (is_responder()) {
        receive(end, 0, 9000);
    }
    expect(is_requester() ? end->send_cq : end->recv_cq, IBV_WC_SUCCESS);
    assert_memory(end);
}

/* The responder's timer is 1.28 ms, which bounds the rate of tries. */
CASE("/qroce/operation/endless-rnr-is-paced", endless_rnr)
{
    End *end = end_new(OPTIONS());
    gint64 start = g_get_monotonic_time();
    uint64_t before = end_counter(end, "rnr_nak_retry_err"), naks;

    if (is_requester()) {
        post(end, IBV_WR_SEND);
        WAIT_FOR((naks = end_counter(end, "rnr_nak_retry_err") - before) > 20);
        g_assert_cmpuint(naks, <=, (g_get_monotonic_time() - start) / 1280 + 1);
        assert_ok(ibv_destroy_qp(end->qp));
        assert_cq_stays_empty(end->send_cq);
    }
}

CASE("/qroce/operation/deepest-queues", deepest_queues)
{
    End *probe = end_open(OPTIONS());
    uint32_t depth = probe->device.orig_attr.max_qp_wr;
    End *end = end_new(OPTIONS(.depth = depth, .cqe = depth, .timeout = 14,
                               .size = depth * 8));

    (is_requester() ? end_store : end_expect)(end, SPAN(0, depth * 8),
                                              pattern(0));
    for (uint32_t i = 0; i < depth && is_responder(); i++) {
        assert_ok(try_receive(end, SPAN(i * 8, 8), i));
    }
    meet();
    for (uint32_t i = 0; i < depth && is_requester(); i++) {
        post(end, IBV_WR_SEND, { i * 8, 8 }, .wr_id = i);
    }
    for (uint32_t i = 0; i < depth; i++) {
        struct ibv_cq *cq = is_requester() ? end->send_cq : end->recv_cq;

        g_assert_cmpuint(expect(cq, IBV_WC_SUCCESS).wr_id, ==, i);
    }
    assert_memory(end);
}

CASE("/any/operation/more-reads-than-may-be-outstanding", many_reads)
{
    enum {
        READS = 60,
        LENGTH = 2000
    };
    End *end = end_new(OPTIONS());

    (is_responder() ? end_store : end_expect)(end, SPAN(0, READS * LENGTH),
                                              pattern(0));
    meet();
    if (is_requester()) {
        for (int i = 0; i < READS; i++) {
            post(end, IBV_WR_RDMA_READ, { i * LENGTH, LENGTH }, i * LENGTH,
                 .wr_id = i);
        }
        for (int i = 0; i < READS; i++) {
            g_assert_cmpuint(expect_sent(end).wr_id, ==, i);
        }
    }
    assert_memory(end);
}

CASE("/qroce/operation/destroy-under-traffic", destroy_under_traffic)
{
    enum {
        LENGTH = 60000
    };
    End *end = end_new(OPTIONS());

    end_store(end, SPAN(0, 2 * LENGTH), pattern(is_requester()));
    meet();
    for (int i = 0; i < 64; i++) {
        post(end, i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, { 0, LENGTH },
             LENGTH);
    }
    assert_ok(ibv_destroy_qp(end->qp));

    /* From here on, the memory is the program's again. */
    end_store(end, SPAN(0, 2 * LENGTH), pattern(2));
    meet();
    assert_cq_stays_empty(end->send_cq);
    assert_memory(end);
}

CASE("/any/operation/drain-send-queue", drain)
{
    End *end = end_new(OPTIONS());
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD,
                                .en_sqd_async_notify = true };

    /* With no receive posted, this stays outstanding. */
    if (is_requester()) {
        post(end, IBV_WR_SEND, .wr_id = 1);
        g_usleep(QUIET_US);
    }
    if (is_requester() && end->is_qroce) {
        assert_ok(ibv_modify_qp(end->qp, &attr,
                                IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
        post(end, IBV_WR_RDMA_WRITE, .wr_id = 2);
        assert_no_event(end);
    }
    meet();
    if (is_responder()) {
        receive(end, 0);
        expect_received(end);
        return;
    }
    g_assert_cmpuint(expect_sent(end).wr_id, ==, 1);
    if (end->is_qroce) {
        expect_event(end, IBV_EVENT_SQ_DRAINED, end->qp);
        assert_cq_stays_empty(end->send_cq);
        set_state(end->qp, IBV_QPS_RTS);
        g_assert_cmpuint(expect_sent(end).wr_id, ==, 2);
        assert_no_event(end);
    }
}

CASE("/qroce/operation/communication-established", established)
{
    End *end = end_new(OPTIONS(.responder_stays_in_rtr = true));

    transfer(end, IBV_WR_SEND, 5000, 0);
    transfer(end, IBV_WR_SEND, 5000, 0);
    if (is_responder()) {
        expect_event(end, IBV_EVENT_COMM_EST, end->qp);
    }
    assert_no_event(end);
}

CASE("/qroce/operation/devices-have-their-own-guid", own_guid)
{
    End *end = end_new(OPTIONS());
    bool same_node = !memcmp(&end->local.gid, &end->remote.gid, 16);

    g_assert_cmphex(end->local.guid, !=, 0);
    g_assert_cmpint(end->local.guid == end->remote.guid, ==, same_node);
}
