/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Posts work on an end, and checks its completions and events. */
#include "end.h"

#include <poll.h>

static bool is_atomic(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
           opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

struct ibv_send_wr end_send_wr(End *end, const Request *request,
                               struct ibv_sge *sges)
{
    uint64_t addr = end->remote.iova + request->remote_offset;
    uint32_t rkey = request->rkey ?: end->remote.rkey;
    struct ibv_send_wr wr = {
        .wr_id = request->wr_id,
        .sg_list = sges,
        .num_sge = span_sges(end, request->local, sges),
        .opcode = request->opcode,
        .send_flags =
            request->flags | (request->unsignaled ? 0 : IBV_SEND_SIGNALED),
        .imm_data = request->invalidate ?: htobe32(IMMEDIATE),
        .wr.rdma = { addr, rkey },
        .qp_type.xrc.remote_srqn = end->remote.srqn,
    };

    for (int i = 0; i < wr.num_sge && request->lkey; i++) {
        sges[i].lkey = request->lkey;
    }
    if (end->options.type == IBV_QPT_UD) {
        wr.wr.ud.ah = request->ah ?: end->ah;
        wr.wr.ud.remote_qpn = request->qpn ?: end->remote.qpn;
        wr.wr.ud.remote_qkey = request->qkey ?: QKEY;
    } else if (is_atomic(wr.opcode)) {
        wr.wr.atomic.compare_add = request->compare_add;
        wr.wr.atomic.swap = request->swap;
        wr.wr.atomic.rkey = rkey;
    }
    return wr;
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    uint64_t addr = wr->wr.rdma.remote_addr;

    switch (wr->opcode) {
    case IBV_WR_SEND:
        ibv_wr_send(qp);
        break;
    case IBV_WR_SEND_WITH_IMM:
        ibv_wr_send_imm(qp, wr->imm_data);
        break;
    case IBV_WR_SEND_WITH_INV:
        ibv_wr_send_inv(qp, wr->invalidate_rkey);
        break;
    case IBV_WR_LOCAL_INV:
        ibv_wr_local_inv(qp, wr->invalidate_rkey);
        break;
    case IBV_WR_RDMA_WRITE:
        ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, addr);
        break;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, addr, wr->imm_data);
        break;
    case IBV_WR_RDMA_READ:
        ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, addr);
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, addr,
                              wr->wr.atomic.compare_add, wr->wr.atomic.swap);
        break;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, addr,
                                wr->wr.atomic.compare_add);
        break;
    default:
        g_assert_not_reached();
    }
}

static void build_payload(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
    const struct ibv_sge *sges = wr->sg_list;
    struct ibv_data_buf buffers[MAX_SGES + 1];

    for (int i = 0; i < wr->num_sge; i++) {
        buffers[i].addr = (void *)sges[i].addr;
        buffers[i].length = sges[i].length;
    }
    if (wr->send_flags & IBV_SEND_INLINE) {
        if (wr->num_sge == 1) {
            ibv_wr_set_inline_data(qp, buffers->addr, buffers->length);
        } else {
            ibv_wr_set_inline_data_list(qp, wr->num_sge, buffers);
        }
    } else if (wr->num_sge == 1) {
        ibv_wr_set_sge(qp, sges->lkey, sges->addr, sges->length);
    } else {
        ibv_wr_set_sge_list(qp, wr->num_sge, sges);
    }
}

static int post_by_wr_api(End *end, const struct ibv_send_wr *wr)
{
    struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(end->qp));

    ibv_wr_start(qp);
    qp->wr_id = wr->wr_id;
    qp->wr_flags = wr->send_flags;
    build_operation(qp, wr);
    if (end->options.type == IBV_QPT_UD) {
        ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
                           wr->wr.ud.remote_qkey);
    } else if (end->options.type == IBV_QPT_XRC_SEND) {
        ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
    }
    if (wr->opcode != IBV_WR_LOCAL_INV) {
        build_payload(qp, wr);
    }
    return ibv_wr_complete(qp);
}

int try_post(End *end, const Request *request)
{
    struct ibv_sge sges[MAX_SGES + 1];
    struct ibv_send_wr wr = end_send_wr(end, request, sges), *bad = NULL;
    int err;

    if (end->options.wr_api) {
        return post_by_wr_api(end, &wr);
    }
    err = ibv_post_send(end->qp, &wr, &bad);
    g_assert_true(!err || bad == &wr);
    return err;
}

int try_receive(End *end, Span span, uint64_t wr_id)
{
    struct ibv_sge sges[MAX_SGES + 1];
    struct ibv_recv_wr *bad = NULL, wr = {
        .wr_id = wr_id,
        .sg_list = sges,
        .num_sge = span_sges(end, span, sges),
    };
    int err = end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) :
                         ibv_post_recv(end->qp, &wr, &bad);

    g_assert_true(!err || bad == &wr);
    return err;
}

struct ibv_wc expect_at(const char *where, struct ibv_cq *cq,
                        enum ibv_wc_status status)
{
    struct ibv_wc wc;
    int count = ibv_poll_cq(cq, 1, &wc);

    if (!count) {
        g_printerr("%s waits for a completion\r", where);
        WAIT_FOR((count = ibv_poll_cq(cq, 1, &wc)));
    }
    g_assert_cmpint(count, ==, 1);
    if (wc.status != status) {
        g_error("%s: the completion says \"%s\", not \"%s\"", where,
                ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
    }
    return wc;
}

void assert_cq_stays_empty(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    g_usleep(QUIET_US);
    g_assert_cmpint(ibv_poll_cq(cq, 1, &wc), ==, 0);
}

bool is_readable(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

struct ibv_async_event wait_for_event(End *end)
{
    struct ibv_async_event event;

    WAIT_FOR(is_readable(end->context->async_fd));
    assert_ok(ibv_get_async_event(end->context, &event));
    ibv_ack_async_event(&event);
    return event;
}

void expect_event(End *end, enum ibv_event_type type, const void *object)
{
    struct ibv_async_event event = wait_for_event(end);

    g_assert_cmpstr(ibv_event_type_str(event.event_type), ==,
                    ibv_event_type_str(type));
    g_assert_true(!object || event.element.qp == object);
}

void expect_device_fatal(End *end)
{
    enum ibv_event_type type;

    do {
        type = wait_for_event(end).event_type;
    } while (type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_PORT_ERR);
    g_assert_cmpint(type, ==, IBV_EVENT_DEVICE_FATAL);
}

void assert_no_event(End *end)
{
    g_usleep(QUIET_US);
    if (is_readable(end->context->async_fd)) {
        g_error("unexpected event: %s",
                ibv_event_type_str(wait_for_event(end).event_type));
    }
}

void expect_notification(End *end, struct ibv_cq *cq)
{
    struct ibv_cq *notified;
    void *context;

    WAIT_FOR(is_readable(end->channel->fd));
    assert_ok(ibv_get_cq_event(end->channel, &notified, &context));
    g_assert_true(notified == cq);
    ibv_ack_cq_events(cq, 1);
}

static const struct Operation {
    enum ibv_wc_opcode sent;
    /* Zero if it takes no receive. */
    enum ibv_wc_opcode received;
    bool immediate;
} operations[] = {
    [IBV_WR_SEND] = { IBV_WC_SEND, IBV_WC_RECV },
    [IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, IBV_WC_RECV, true },
    [IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE },
    [IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE,
                                     IBV_WC_RECV_RDMA_WITH_IMM, true },
    [IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ },
};

static void check_sent(End *end, const Request *request)
{
    struct ibv_wc wc = expect_sent(end);

    g_assert_cmpuint(wc.wr_id, ==, request->wr_id);
    g_assert_cmpuint(wc.opcode, ==, operations[request->opcode].sent);
    g_assert_cmpuint(wc.qp_num, ==, end->qp->qp_num);
    if (request->opcode == IBV_WR_RDMA_READ) {
        g_assert_cmpuint(wc.byte_len, ==, request->local.length);
    }
}

static void check_received(End *end, const Request *request, size_t header)
{
    const struct Operation *operation = &operations[request->opcode];
    struct ibv_wc wc = expect_received(end);

    g_assert_cmpuint(wc.wr_id, ==, ~request->wr_id);
    g_assert_cmpuint(wc.qp_num, ==, end->target_qp->qp_num);
    if (!operation->received) {
        return;
    }
    g_assert_cmpuint(wc.opcode, ==, operation->received);
    g_assert_cmpuint(wc.byte_len, ==, header + request->local.length);
    g_assert_cmpint(!!(wc.wc_flags & IBV_WC_WITH_IMM), ==,
                    operation->immediate);
    if (operation->immediate) {
        g_assert_cmphex(be32toh(wc.imm_data), ==, IMMEDIATE);
    }
    if (header) {
        g_assert_true(wc.wc_flags & IBV_WC_GRH);
        g_assert_cmpuint(wc.src_qp, ==, end->remote.qpn);
    }
}

/* A datagram's header is whatever arrived; other cases look at it. */
static void expect_message(End *end, Span span, size_t header,
                           const uint8_t *data)
{
    g_autofree uint8_t *message = g_malloc(span.length + 1);
    struct ibv_sge sges[MAX_SGES];
    size_t taken = 0;

    span_sges(end, span, sges);
    for (int i = 0; taken < header; i++) {
        size_t part = MIN(sges[i].length, header - taken);

        memcpy(message + taken, end->memory + (sges[i].addr - end->local.iova),
               part);
        taken += part;
    }
    memcpy(message + header, data, span.length - header);
    end_expect(end, span, message);
}

void transfer(End *end, enum ibv_wr_opcode opcode, size_t length,
              unsigned flags)
{
    static unsigned seed;
    const uint8_t *data = pattern(seed += 13);
    bool is_read = opcode == IBV_WR_RDMA_READ;
    bool is_send = operations[opcode].received == IBV_WC_RECV;
    size_t header = end->options.type == IBV_QPT_UD ? GRH_SIZE : 0;
    /* Odd places. A single process uses one half for each role. */
    Span far = { is_requester() == is_responder() ? end->options.size / 2 : 11,
                 header + length, is_send ? end->options.sges : 1 };
    const Request request = {
        .opcode = opcode,
        .local = { 3, length, end->options.sges },
        .remote_offset = far.offset,
        .flags = flags,
        .wr_id = 0x0123456700000000 + seed,
    };

    if (is_responder()) {
        if (is_read) {
            end_store(end, far, data);
        }
        assert_ok(try_receive(end, is_send ? far : SPAN(0), ~request.wr_id));
    }
    meet();
    if (is_requester()) {
        (is_read ? end_expect : end_store)(end, request.local, data);
        assert_ok(try_post(end, &request));
        if (flags & IBV_SEND_INLINE) {
            end_store(end, request.local, pattern(seed + 1));
        }
        check_sent(end, &request);
        /* Tells the responder that the request has been carried out. */
        if (!operations[opcode].received) {
            post(end, IBV_WR_SEND);
            expect_sent(end);
        }
    }
    if (is_responder()) {
        check_received(end, &request, header);
        expect_message(end, far, header, data);
    }
    assert_memory(end);
}
