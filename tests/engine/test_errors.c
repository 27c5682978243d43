/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Bad requests: the status, state and event at both ends, and no byte moved. */
#include "pair.h"

/* More than one packet. */
#define LONG 3000

typedef enum Mistake {
    NONE,
    WRONG_KEY,
    WRONG_TAG,
    DEREGISTERED,
    OTHER_PD,
    NO_RIGHT,
    BEFORE_START,
    PAST_END,
    WRAPPING,
    UNALIGNED,
    NO_MEMORY,
    /* Those above concern a key, and those below the rest. */
    QP_FORBIDS,
    PERSISTENT,
    WRONG_SRQ,
    INLINE,
    TOO_MANY_SGES,
    SUM_WRAPS,
    BAD_GID,
} Mistake;

typedef struct Row {
    const char *name;
    uint8_t type;
    uint8_t opcode;
    uint32_t length;
    Mistake mistake;
    uint8_t status;
} Row;

#define ROW(type, opcode, length, mistake, status) \
    { #type "-" #opcode "-" #length "-" #mistake,  \
      QP(type),                                    \
      WR(opcode),                                  \
      length,                                      \
      mistake,                                     \
      WC(status) }
#define KEY_ROWS(type, opcode, length, status)           \
    ROW(type, opcode, length, WRONG_KEY, status),        \
        ROW(type, opcode, length, WRONG_TAG, status),    \
        ROW(type, opcode, length, DEREGISTERED, status), \
        ROW(type, opcode, length, OTHER_PD, status),     \
        ROW(type, opcode, length, BEFORE_START, status), \
        ROW(type, opcode, length, PAST_END, status),     \
        ROW(type, opcode, length, WRAPPING, status)
#define WRITING_ROWS(type, opcode, length, status) \
    KEY_ROWS(type, opcode, length, status),        \
        ROW(type, opcode, length, NO_RIGHT, status)

static const Row remote_rows[] = {
    WRITING_ROWS(RC, WRITE, 16, REM_ACCESS),
    WRITING_ROWS(RC, WRITE_IMM, LONG, REM_ACCESS),
    WRITING_ROWS(RC, READ, LONG, REM_ACCESS),
    WRITING_ROWS(RC, FETCH_ADD, 8, REM_ACCESS),
    WRITING_ROWS(RC, ATOMIC_WRITE, 8, REM_ACCESS),
    WRITING_ROWS(RC, FLUSH, 16, REM_ACCESS),
    WRITING_ROWS(XRC_SEND, WRITE, LONG, REM_ACCESS),
    WRITING_ROWS(UC, WRITE, LONG, SUCCESS),
    ROW(RC, WRITE, 16, NO_MEMORY, REM_ACCESS),
    ROW(RC, READ, 16, NO_MEMORY, REM_ACCESS),
    ROW(RC, FLUSH, 16, PERSISTENT, REM_ACCESS),
    ROW(RC, COMPARE_SWAP, 8, UNALIGNED, REM_INV_REQ),
    ROW(RC, ATOMIC_WRITE, 8, UNALIGNED, REM_INV_REQ),
    ROW(RC, WRITE, 16, QP_FORBIDS, REM_INV_REQ),
    ROW(RC, READ, 16, QP_FORBIDS, REM_INV_REQ),
    ROW(RC, FETCH_ADD, 8, QP_FORBIDS, REM_INV_REQ),
    ROW(UC, WRITE, 16, QP_FORBIDS, SUCCESS),
    ROW(XRC_SEND, SEND, 16, WRONG_SRQ, REM_INV_REQ),
};

static const Row local_rows[] = {
    KEY_ROWS(RC, SEND, 16, LOC_PROT),
    KEY_ROWS(UC, WRITE, LONG, LOC_PROT),
    KEY_ROWS(UD, SEND, 16, LOC_PROT),
    WRITING_ROWS(RC, READ, LONG, LOC_PROT),
    WRITING_ROWS(RC, FETCH_ADD, 8, LOC_PROT),
    ROW(RC, WRITE, 16, NO_MEMORY, LOC_PROT),
    ROW(RAW, SEND, 64, PAST_END, LOC_PROT),
    ROW(RC, FETCH_ADD, 4, NONE, LOC_LEN),
    ROW(RC, ATOMIC_WRITE, 16, NONE, LOC_LEN),
    ROW(RC, WRITE, 0x80000001, NONE, LOC_LEN),
    ROW(RC, SEND, 16, SUM_WRAPS, LOC_LEN),
    ROW(UD, SEND, 4097, NONE, LOC_LEN),
    ROW(RAW, SEND, 13, NONE, LOC_LEN),
    ROW(RAW, SEND, 9217, NONE, LOC_LEN),
    ROW(RC, READ, 16, INLINE, LOC_QP_OP),
    ROW(RC, SEND, 16, TOO_MANY_SGES, LOC_QP_OP),
    ROW(RC, OPCODES, 16, NONE, LOC_QP_OP),
    ROW(UC, READ, 16, NONE, LOC_QP_OP),
    ROW(UD, WRITE, 16, NONE, LOC_QP_OP),
    ROW(UD, SEND, 16, BAD_GID, LOC_QP_OP),
};

/* The status is the receive's. */
static const Row receive_rows[] = {
    WRITING_ROWS(RC, SEND, 16, LOC_PROT),
    ROW(XRC_SEND, SEND, 16, OTHER_PD, LOC_PROT),
    ROW(UC, SEND, 16, WRONG_KEY, LOC_PROT),
    ROW(UD, SEND, 16, WRONG_KEY, LOC_PROT),
    ROW(RC, SEND, 65, NONE, LOC_LEN),
    ROW(UC, SEND, 65, NONE, LOC_LEN),
    ROW(UD, SEND, 25, NONE, LOC_LEN),
    ROW(RC, SEND_INV, 0, NONE, REM_INV_REQ),
};

static uint32_t right_for(uint8_t opcode)
{
    switch (opcode) {
    case WR(READ):
        return ACCESS(REMOTE_READ);
    case WR(FETCH_ADD):
        return ACCESS(REMOTE_ATOMIC);
    case WR(FLUSH):
        return ACCESS(FLUSH_GLOBAL);
    default:
        return ACCESS(REMOTE_WRITE);
    }
}

/* Returns @length bytes of the region, with the mistake if it is a key's. */
static struct ibv_sge spoil_key(const Region *region, Mistake mistake,
                                uint32_t length, uint32_t lost_rights)
{
    struct ibv_sge sge = sge_of(region, 0, length);
    struct qroce_cmd_key desc = region->desc;
    const uint64_t addresses[] = {
        [BEFORE_START] = region->iova - 8,
        [PAST_END] =
            region->iova + REGION_SIZE - length + (length == 8 ? 8 : 1),
        [WRAPPING] = -8,
        [UNALIGNED] = region->iova + 4,
    };

    sge.lkey ^= (mistake == WRONG_KEY) << 20 | (mistake == WRONG_TAG);
    if (mistake >= BEFORE_START && mistake <= UNALIGNED) {
        sge.addr = addresses[mistake];
    }
    desc.pd += mistake == OTHER_PD;
    desc.access &= mistake == NO_RIGHT ? ~lost_rights : UINT32_MAX;
    desc.pages.root = mistake == NO_MEMORY ? NO_RAM : desc.pages.root;
    MUST(region->node, MODIFY_KEY, region->key, .key = desc);
    if (mistake == DEREGISTERED) {
        MUST(region->node, DESTROY_KEY, region->key);
    }
    return sge;
}

static bool reliable(const Row *row)
{
    return row->type == QP(RC) || row->type == QP(XRC_SEND);
}

static uint32_t last_wqe(void)
{
    return server.srq ? EVENT(LAST_WQE) : 0;
}

/* The request ends with @status; if that is a failure, the next is flushed. */
static void expect_client(const Row *row, uint8_t status)
{
    bool only_sends_stop = row->type == QP(UC) || row->type == QP(UD);

    g_assert_cmpuint(expect_completion(&client, status).wr_id, ==, 0);
    if (status == WC(SUCCESS)) {
        expect_qp(&client, QPS(RTS), 0);
    } else {
        expect_qp(&client, only_sends_stop ? QPS(SQE) : QPS(ERR), 0);
        post(WR(SEND), 16);
        g_assert_cmpuint(expect_completion(&client, WC(FLUSHED)).wr_id, ==, 1);
    }
    expect_no_completion(&client);
    expect_no_completion(&server);
    expect_untouched(&client);
    expect_untouched(&server);
}

static void test_remote(const void *data)
{
    const Row *row = data;
    uint32_t event = row->status == WC(REM_ACCESS) ? EVENT(QP_ACCESS_ERROR) :
                                                     EVENT(QP_REQUEST_ERROR);
    struct ibv_sge target;
    Wr wr;

    pair_create(row->type, false, 0);
    if (row->mistake == QP_FORBIDS) {
        server.attr.access &= ~right_for(row->opcode);
    }
    pair_connect();
    wr = request(row->opcode, row->length);
    target = spoil_key(server.region, row->mistake, row->length,
                       right_for(row->opcode));
    wr.wqe.rdma.addr = target.addr;
    wr.wqe.rdma.key = target.lkey;
    wr.wqe.rdma.flush_type += row->mistake == PERSISTENT;
    if (row->mistake == WRONG_SRQ) {
        wr.wqe.remote_queue = srq_new(server.node, 1, NULL)->number;
    }
    post_wr(wr);
    expect_client(row, row->status);
    g_assert_cmpuint(COUNT(server.node, RESP_REFUSALS), ==, 1);
    if (reliable(row)) {
        expect_qp(&server, QPS(ERR), event | last_wqe());
    } else {
        expect_qp(&server, QPS(RTS), 0);
    }
}

static void test_local(const void *data)
{
    const Row *row = data;
    struct qroce_send_wqe *slot;
    Wr wr;

    pair_init(row->type);
    wr = request(row->opcode, row->length);
    wr.wqe.flags = row->mistake == INLINE ? WR(INLINE) : 0;
    wr.data = "";
    wr.sges[0] =
        spoil_key(client.region, row->mistake, row->length, ALL_ACCESS);
    if (row->mistake == SUM_WRAPS) {
        wr.sges[wr.wqe.num_sge++] = sge_of(client.region, 0, UINT32_MAX);
    } else if (row->mistake == BAD_GID) {
        wr.wqe.ud.av.gid_index = NUM_GIDS;
    }
    queue_send(client.qp, &wr);
    slot = qroce_ring_slot(&client.qp->sq, 0);
    slot->num_sge += row->mistake == TOO_MANY_SGES ? QROCE_MAX_SGE : 0;
    ring(client.node, CONTEXT, QROCE_DB_QP, client.qp->number);
    expect_client(row, row->status);
    g_assert_cmpuint(cable.frames, ==, 0);
    g_assert_cmpuint(COUNT(client.node, REQ_ERRORS), ==, 1);
}

static void test_receive(const void *data)
{
    const Row *row = data;
    bool bad_key = row->status == WC(LOC_PROT);
    uint8_t status = bad_key ? WC(REM_OP) : WC(REM_INV_REQ);

    pair_init(row->type);
    post_sge(&server, spoil_key(server.region, row->mistake, 64, ALL_ACCESS));
    post(row->opcode, row->length);
    g_assert_cmpuint(expect_completion(&server, row->status).wr_id, ==,
                     RECEIVE_ID);
    expect_client(row, reliable(row) ? status : WC(SUCCESS));
    expect_qp(&server, reliable(row) || bad_key ? QPS(ERR) : QPS(RTS),
              last_wqe());
}

/* A failure completes after what came before, even if that must be resent. */
static void test_order(void)
{
    Wr bad;

    pair_init(QP(RC));
    cable.drop_next = 1;
    post(WR(WRITE), 16);
    bad = request(WR(WRITE), 16);
    bad.sges[0].lkey++;
    post_wr(bad);
    post(WR(WRITE), LONG);
    expect_no_completion(&client);
    run_for(TIMEOUT);
    expect_completion(&client, WC(SUCCESS));
    expect_completion(&client, WC(LOC_PROT));
    expect_completion(&client, WC(FLUSHED));
    region_expect(server.region, 0, bytes_of(client.region, 0), 16);
}

static void test_qkey(void)
{
    Wr wr;

    pair_init(QP(UD));
    post_receive(&server, 64);
    wr = request(WR(SEND), 16);
    wr.wqe.ud.qkey = QKEY + 1;
    post_wr(wr);
    expect_no_completion(&server);
    g_assert_cmpuint(COUNT(server.node, RX_BAD_QKEY), ==, 1);
    /* With the top bit, the QP's own is sent. */
    wr.wqe.ud.qkey = 0x80000000;
    post_wr(wr);
    expect_completion(&server, WC(SUCCESS));
}

static void test_mtus_differ(void)
{
    pair_create(QP(RC), false, 0);
    server.attr.mtu = IBV_MTU_512;
    pair_connect();
    post(WR(READ), LONG);
    expect_completion(&client, WC(BAD_RESP));
    expect_log(client.node, "MTUs differ");
    expect_untouched(&client);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/errors/remote", test_remote, remote_rows);
    ADD_TABLE("/errors/local", test_local, local_rows);
    ADD_TABLE("/errors/receive", test_receive, receive_rows);
    add_test("/errors/order", test_order);
    add_test("/errors/qkey", test_qkey);
    add_test("/errors/mtus-differ", test_mtus_differ);
    return g_test_run();
}
