/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A bad key, range, permission or length gets the status, state and event that
 * the verbs define, changes no memory, and leaves QPs that work after a reset.
 */
#include "end.h"

#define SIZE (64 * KIB)
#define NO_EVENT ((enum ibv_event_type)(-1))

/* What is wrong with the key that the request or the receive uses. */
typedef enum KeyFault {
    KEY_GOOD,
    KEY_STALE_BYTE,
    KEY_DEREGISTERED,
    KEY_OTHER_PD,
    KEY_OTHER_PROCESS,
    KEY_READ_ONLY,
} KeyFault;

typedef struct Mistake {
    const char *path;
    enum ibv_wc_status status;
    Request request;
    Options options;
    KeyFault lkey;
    KeyFault rkey;
    KeyFault receive_key;
    /* The responder's receive, and how it completes. */
    Span receive;
    enum ibv_wc_status receive_status;
} Mistake;

#define SEND(...)       \
    {                   \
        IBV_WR_SEND,    \
        {               \
            __VA_ARGS__ \
        }               \
    }
#define WRITE(length, at) { IBV_WR_RDMA_WRITE, { 0, length }, at }
#define READ(length, at) { IBV_WR_RDMA_READ, { 0, length }, at }
#define ADD(at) { IBV_WR_ATOMIC_FETCH_AND_ADD, { 0, 8 }, at, .compare_add = 1 }
#define LOCAL IBV_WC_LOC_PROT_ERR
#define ACCESS IBV_WC_REM_ACCESS_ERR
#define INVALID IBV_WC_REM_INV_REQ_ERR

static const Mistake mistakes[] = {
    { "/qroce/error/lkey-stale", LOCAL, WRITE(8, 0), .lkey = KEY_STALE_BYTE },
    { "/qroce/error/lkey-deregistered", LOCAL, SEND(0, 8),
      .lkey = KEY_DEREGISTERED },
    { "/qroce/error/lkey-other-pd", LOCAL, WRITE(8, 0), .lkey = KEY_OTHER_PD },
    { "/qroce/error/lkey-other-process", LOCAL, WRITE(8, 0),
      .lkey = KEY_OTHER_PROCESS },
    { "/qroce/error/lkey-read-only", LOCAL, READ(8, 0), .lkey = KEY_READ_ONLY },
    { "/qroce/error/local-past-end", LOCAL, SEND(SIZE - 7, 8) },
    { "/qroce/error/local-before-start", LOCAL, SEND(-1, 8) },
    { "/qroce/error/message-too-long",
      IBV_WC_LOC_LEN_ERR,
      SEND(0, 0x80000001, 2),
      { .sges = 2 } },
    { "/qroce/error/lengths-wrap",
      IBV_WC_LOC_LEN_ERR,
      SEND(0, 0x100000008, 2),
      { .sges = 2 } },

    { "/any/error/rkey-stale", ACCESS, WRITE(8, 0), .rkey = KEY_STALE_BYTE },
    { "/any/error/rkey-deregistered", ACCESS, READ(8, 0),
      .rkey = KEY_DEREGISTERED },
    { "/any/error/rkey-other-pd", ACCESS, WRITE(8, 0), .rkey = KEY_OTHER_PD },
    { "/qroce/error/rkey-other-process", ACCESS, READ(8, 0),
      .rkey = KEY_OTHER_PROCESS },
    { "/any/error/write-past-end", ACCESS, WRITE(8, SIZE - 7) },
    { "/any/error/long-write-past-end", ACCESS, WRITE(9000, SIZE - 8999) },
    { "/any/error/write-before-start", ACCESS, WRITE(8, -1) },
    { "/any/error/read-past-end", ACCESS, READ(9000, SIZE - 8999) },
    { "/any/error/atomic-past-end", ACCESS, ADD(SIZE) },
    { "/any/error/region-denies-write",
      ACCESS,
      WRITE(8, 0),
      { .mr_denies = IBV_ACCESS_REMOTE_WRITE } },
    { "/any/error/region-denies-read",
      ACCESS,
      READ(8, 0),
      { .mr_denies = IBV_ACCESS_REMOTE_READ } },
    { "/any/error/region-denies-atomic",
      ACCESS,
      ADD(0),
      { .mr_denies = IBV_ACCESS_REMOTE_ATOMIC } },
    { "/qroce/error/device-memory-past-end",
      ACCESS,
      WRITE(8, SIZE - 7),
      { .memory = MEMORY_DEVICE } },
    { "/qroce/error/xrc-past-end",
      ACCESS,
      WRITE(8, SIZE - 7),
      { .type = IBV_QPT_XRC_SEND } },

    { "/any/error/qp-denies-write",
      INVALID,
      WRITE(8, 0),
      { .qp_denies = IBV_ACCESS_REMOTE_WRITE } },
    { "/any/error/qp-denies-read",
      INVALID,
      READ(8, 0),
      { .qp_denies = IBV_ACCESS_REMOTE_READ } },
    { "/any/error/qp-denies-atomic",
      INVALID,
      ADD(0),
      { .qp_denies = IBV_ACCESS_REMOTE_ATOMIC } },
    /* rxe would not post it. */
    { "/qroce/error/atomic-misaligned", INVALID, ADD(4) },

    { "/qroce/error/receive-too-short", INVALID, SEND(0, 9),
      .receive = { 0, 8 }, .receive_status = IBV_WC_LOC_LEN_ERR },
    { "/qroce/error/receive-past-end", IBV_WC_REM_OP_ERR, SEND(0, 8),
      .receive = { SIZE - 7, 8 }, .receive_status = LOCAL },
    { "/qroce/error/receive-read-only", IBV_WC_REM_OP_ERR, SEND(0, 8),
      .receive_key = KEY_READ_ONLY, .receive = { 0, 8 },
      .receive_status = LOCAL },
    { "/any/error/no-receive",
      IBV_WC_RNR_RETRY_EXC_ERR,
      SEND(0, 8),
      { .no_rnr_retry = true } },
};

static struct ibv_mr *faulty_region(End *end, KeyFault fault)
{
    struct ibv_mr *mr = g_memdup2(end->mr, sizeof(*mr)), *real;
    struct ibv_pd *pd = end->pd;

    if (fault == KEY_STALE_BYTE) {
        mr->lkey = ibv_inc_rkey(mr->lkey);
        mr->rkey = ibv_inc_rkey(mr->rkey);
    } else if (fault != KEY_GOOD) {
        if (fault == KEY_OTHER_PD) {
            pd = MUST(ibv_alloc_pd(end->context));
        } else if (fault == KEY_OTHER_PROCESS) {
            /* To the device, a process is a context. */
            pd = end_open(OPTIONS())->pd;
        }
        real = MUST(ibv_reg_mr_iova2(pd, end->memory, SIZE, end->local.iova,
                                     fault == KEY_READ_ONLY ? 0 : FULL_ACCESS));
        *mr = *real;
        if (fault == KEY_DEREGISTERED) {
            assert_ok(ibv_dereg_mr(real));
        }
    }
    return mr;
}

static void check_requester(End *end, const Mistake *mistake, uint32_t rkey)
{
    Request request = mistake->request;
    struct ibv_wc wc;

    request.lkey = faulty_region(end, mistake->lkey)->lkey;
    request.rkey = rkey;
    request.wr_id = 7;
    /* A failure is reported even so. */
    request.unsignaled = true;
    assert_ok(try_post(end, &request));
    wc = expect(end->send_cq, mistake->status);
    g_assert_cmpuint(wc.wr_id, ==, 7);
    g_assert_cmpuint(wc.qp_num, ==, end->qp->qp_num);

    if (end->is_qroce) {
        g_assert_cmpint(query_state(end->qp), ==, IBV_QPS_ERR);
        post(end, IBV_WR_RDMA_WRITE, { 0, 8 }, .wr_id = 8);
        g_assert_cmpuint(expect(end->send_cq, IBV_WC_WR_FLUSH_ERR).wr_id, ==,
                         8);
    }
}

/* A failure that no completion can report is an event. */
static void check_responder(End *end, const Mistake *mistake)
{
    bool refused = mistake->status == ACCESS || mistake->status == INVALID;

    if (mistake->receive_status) {
        expect(end->recv_cq, mistake->receive_status);
    } else if (refused) {
        expect_event(end,
                     mistake->status == ACCESS ? IBV_EVENT_QP_ACCESS_ERR :
                                                 IBV_EVENT_QP_REQ_ERR,
                     end->target_qp);
    }
    g_assert_cmpint(query_state(end->target_qp), ==,
                    refused || mistake->receive_status ? IBV_QPS_ERR :
                                                         IBV_QPS_RTS);
    if (!end->srq) {
        assert_no_event(end);
    }
}

static void make_mistake(const void *row)
{
    const Mistake *mistake = row;
    Options options = mistake->options;
    struct ibv_mr *good;
    uint32_t rkey;
    End *end;

    options.size = SIZE;
    end = end_new(&options);
    end_store(end, SPAN(0, SIZE), pattern(is_requester()));
    if (is_responder() && mistake->receive.length) {
        good = end->mr;
        end->mr = faulty_region(end, mistake->receive_key);
        assert_ok(try_receive(end, mistake->receive, 0));
        end->mr = good;
    }
    rkey = from_responder(faulty_region(end, mistake->rkey)->rkey);

    if (is_requester()) {
        check_requester(end, mistake, rkey);
    }
    meet();
    if (is_responder() && end->is_qroce) {
        check_responder(end, mistake);
    }
    assert_memory(end);

    end->options.psn = 0x1000;
    end_connect(end);
    transfer(end, IBV_WR_SEND, 5000, 0);
}

CASE_TABLE(mistakes, make_mistake)

CASE("/any/error/address-wraps", address_wraps)
{
    End *end = end_new(OPTIONS());

    if (is_requester()) {
        end_store(end, SPAN(0, 64), pattern(0));
        post(end, IBV_WR_RDMA_WRITE, { 0, 64 }, -end->remote.iova - 8);
        expect(end->send_cq, IBV_WC_REM_ACCESS_ERR);
    }
    meet();
    assert_memory(end);
}

CASE("/qroce/error/later-work-is-flushed-in-order", flush_order)
{
    End *end = end_new(OPTIONS());

    if (is_responder()) {
        meet();
        assert_memory(end);
        return;
    }
    end_store(end, SPAN(0, 8), pattern(0));
    for (int i = 0; i < 5; i++) {
        assert_ok(try_receive(end, SPAN(0, 8), i));
        post(end, IBV_WR_RDMA_WRITE, { 0, 8 }, i ? 0 : -1, .wr_id = i,
             .unsignaled = true);
    }
    for (int i = 0; i < 5; i++) {
        g_assert_cmpuint(
            expect(end->send_cq, i ? IBV_WC_WR_FLUSH_ERR : ACCESS).wr_id, ==,
            i);
        g_assert_cmpuint(expect(end->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, ==,
                         i);
    }
    receive(end, 0, 8);
    expect(end->recv_cq, IBV_WC_WR_FLUSH_ERR);
    meet();
}

CASE("/qroce/error/other-qps-carry-on", others_carry_on)
{
    End *end = end_new(OPTIONS());
    End victim = *end;

    end_create_qp(&victim);
    end_connect(&victim);
    if (is_requester()) {
        post(&victim, IBV_WR_RDMA_WRITE, { 0, 8 }, -1);
        expect(victim.send_cq, ACCESS);
    }
    transfer(end, IBV_WR_RDMA_WRITE, 9000, 0);
}

CASE("/qroce/error/peer-is-gone", peer_is_gone)
{
    End *end = end_new(OPTIONS(.timeout = 12));

    if (is_responder()) {
        assert_ok(ibv_destroy_qp(end->qp));
    }
    meet();
    if (is_requester()) {
        post(end, IBV_WR_RDMA_WRITE, { 0, 8 });
        post(end, IBV_WR_RDMA_READ, { 0, 8 });
        expect(end->send_cq, IBV_WC_RETRY_EXC_ERR);
        expect(end->send_cq, IBV_WC_WR_FLUSH_ERR);
    }
    end_create_qp(end);
    end->options.timeout = 18;
    end_connect(end);
    transfer(end, IBV_WR_RDMA_READ, 5000, 0);
}

/* It answers nothing, so the requester never knows. */
CASE("/any/error/uc-drops-a-bad-write", uc_drops)
{
    End *end = end_new(OPTIONS(.type = IBV_QPT_UC, .size = SIZE));

    if (is_requester()) {
        end_store(end, SPAN(0, 9000), pattern(0));
        post(end, IBV_WR_RDMA_WRITE, { 0, 9000 }, SIZE - 8999);
        expect_sent(end);
    }
    transfer(end, IBV_WR_SEND, 5000, 0);
}
