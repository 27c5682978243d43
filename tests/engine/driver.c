/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "driver.h"

#define GUARD_SIZE 64

struct qroce_queue_desc queue_memory(struct qroce_ring *ring,
                                     struct qroce_geometry geometry)
{
    Memory *memory = memory_new(qroce_queue_size(geometry), pick(0, 2), 12);

    qroce_ring_init(ring, memory->bytes, geometry);
    ring->max_sge = QROCE_MAX_SGE;
    ring->max_inline = QROCE_MAX_INLINE;
    return (struct qroce_queue_desc){ memory->pages, geometry.entries,
                                      geometry.stride };
}

Queue *cq_new(Node *node, uint32_t entries)
{
    Queue *cq = test_alloc(sizeof(*cq));

    cq->node = node;
    cq->number =
        MUST(node, CREATE_CQ, 0,
             .cq = { queue_memory(&cq->ring, qroce_cq_geometry(entries)),
                     CONTEXT, COMPLETION_EQ });
    return cq;
}

bool cq_poll(Queue *cq, struct qroce_cqe *cqe)
{
    const struct qroce_cqe *entry = qroce_cq_peek(&cq->ring);

    if (!entry) {
        return false;
    }
    *cqe = *entry;
    cq->ring.consumer++;
    qroce_cq_release(&cq->ring);
    if (qroce_cqe_is_send(cqe)) {
        Qp *qp = GSIZE_TO_POINTER(cqe->cookie);

        g_assert_cmpuint(cqe->qpn, ==, qp->number);
        qroce_sq_complete(&qp->sq, cqe->wqe_index);
    }
    return true;
}

Queue *srq_new(Node *node, uint32_t entries, const Queue *cq)
{
    Queue *srq = test_alloc(sizeof(*srq));
    const struct qroce_cmd_srq desc = {
        .queue =
            queue_memory(&srq->ring, qroce_rq_geometry(entries, QROCE_MAX_SGE)),
        .cookie = GPOINTER_TO_SIZE(srq),
        .pd = PD,
        .xrcd = cq ? XRCD : 0,
        .cq = cq ? cq->number : 0,
    };

    srq->node = node;
    srq->number = MUST(node, CREATE_SRQ, 0, .srq = desc);
    return srq;
}

Qp *qp_new(const Queue *cq, uint8_t type, const Queue *srq, uint8_t flags)
{
    Qp *qp = test_alloc(sizeof(*qp));
    struct qroce_cmd_qp desc = {
        .cookie = GPOINTER_TO_SIZE(qp),
        .context = CONTEXT,
        .pd = type == QROCE_QP_XRC_RECV ? XRCD : PD,
        .type = type,
        .flags = flags,
    };

    if (type != QROCE_QP_XRC_RECV) {
        desc.sq = queue_memory(
            &qp->sq, qroce_sq_geometry(DEPTH, QROCE_MAX_SGE, QROCE_MAX_INLINE));
        desc.send_cq = cq->number;
    }
    if (type != QROCE_QP_XRC_RECV && type != QROCE_QP_XRC_SEND) {
        if (srq) {
            desc.srq = srq->number;
        } else {
            desc.rq =
                queue_memory(&qp->rq, qroce_rq_geometry(DEPTH, QROCE_MAX_SGE));
        }
        desc.recv_cq = cq->number;
    }
    qp->node = cq->node;
    qp->type = type;
    qp->number = MUST(qp->node, CREATE_QP, 0, .qp = desc);
    return qp;
}

struct qroce_cmd_qp_attr usual_attr(uint8_t host, uint32_t dest_qpn)
{
    return (struct qroce_cmd_qp_attr){
        .av = av_to(host, GID_IPV4),
        .access = REMOTE_ACCESS,
        .qkey = QKEY,
        .dest_qpn = dest_qpn,
        .mtu = IBV_MTU_1024,
        .timeout = 14,
        .retry = 7,
        .rnr_retry = 7,
        .min_rnr_timer = 12,
        .max_rd_atomic = QROCE_MAX_RD_ATOMIC,
        .max_dest_rd_atomic = QROCE_MAX_RD_ATOMIC,
    };
}

void qp_connect(Qp *qp, struct qroce_cmd_qp_attr attr, uint8_t state)
{
    static const uint32_t masks[] = {
        [QROCE_QPS_INIT] = QROCE_ATTR_ACCESS | QROCE_ATTR_QKEY,
        [QROCE_QPS_RTR] = QROCE_ATTR_AV | QROCE_ATTR_MTU | QROCE_ATTR_DEST_QPN |
                          QROCE_ATTR_RQ_PSN | QROCE_ATTR_MIN_RNR_TIMER |
                          QROCE_ATTR_MAX_DEST_RD_ATOMIC,
        [QROCE_QPS_RTS] = QROCE_ATTR_SQ_PSN | QROCE_ATTR_TIMEOUT |
                          QROCE_ATTR_RETRY | QROCE_ATTR_RNR_RETRY |
                          QROCE_ATTR_MAX_RD_ATOMIC,
    };

    for (size_t next = QROCE_QPS_INIT;
         next <= state && next < G_N_ELEMENTS(masks); next++) {
        attr.state = next;
        attr.mask = QROCE_ATTR_STATE | masks[next];
        MUST(qp->node, MODIFY_QP, qp->number, .qp_attr = attr);
    }
}

enum qroce_cmd_status qp_try_move(Qp *qp, uint8_t state)
{
    return CMD(qp->node, MODIFY_QP, qp->number,
               .qp_attr = { .mask = QROCE_ATTR_STATE, .state = state });
}

void qp_move(Qp *qp, uint8_t state)
{
    succeeded(qp->node, qp_try_move(qp, state));
    if (state == QROCE_QPS_RESET) {
        qroce_ring_reset(&qp->sq);
        qroce_ring_reset(&qp->rq);
    }
}

uint8_t qp_state(const Qp *qp)
{
    MUST(qp->node, QUERY_QP, qp->number);
    return qp->node->reply.qp_attr.state;
}

void queue_send(Qp *qp, const Wr *wr)
{
    struct qroce_send_wqe *wqe = qroce_sq_next(&qp->sq);
    int error;

    g_assert(wqe);
    *wqe = wr->wqe;
    if (wqe->flags & QROCE_WR_INLINE) {
        wqe->inline_length = 0;
        error =
            qroce_sq_add_inline(&qp->sq, wqe, wr->data, wr->wqe.inline_length);
    } else {
        error = qroce_sq_set_sges(&qp->sq, wqe, wr->sges, wr->wqe.num_sge);
    }
    g_assert_cmpint(error, ==, 0);
    qp->sq.producer++;
    qroce_ring_publish(&qp->sq);
}

void submit(Qp *qp, uint32_t start)
{
    if (qroce_sq_wants_doorbell(&qp->sq, start, qp->sq.producer)) {
        ring(qp->node, CONTEXT, QROCE_DB_QP, qp->number);
    }
}

void post_send(Qp *qp, const Wr *wr)
{
    queue_send(qp, wr);
    submit(qp, qp->sq.producer - 1);
}

void queue_receive(struct qroce_ring *rq, uint64_t wr_id,
                   const struct ibv_sge *sges, unsigned count)
{
    g_assert_cmpint(qroce_rq_add(rq, wr_id, sges, count), ==, 0);
    qroce_ring_publish(rq);
}

Region *region_new(Node *node, size_t length, uint32_t access)
{
    Region *region = test_alloc(sizeof(*region));
    unsigned levels = pick(access & ACCESS(ON_DEMAND) ? 1 : 0, 3);

    region->node = node;
    region->start = 8 * (size_t)pick(GUARD_SIZE / 8, PAGE / 8 - 1);
    region->memory =
        memory_new(region->start + length + GUARD_SIZE, levels, pick(12, 13));
    region->iova = (uint64_t)pick(1, INT32_MAX) << 16 | region->start;
    region->desc = (struct qroce_cmd_key){
        .pages = region->memory->pages,
        .iova = region->iova,
        .length = length,
        .pd = PD,
        .access = access,
    };
    region->desc.pages.offset = region->start;
    region->key = MUST(node, CREATE_KEY, 0, .key = region->desc);
    memory_write(region->memory, 0, noise(region->key), region->memory->size);
    return region;
}

struct ibv_sge sge_of(const Region *region, size_t offset, uint32_t length)
{
    return (struct ibv_sge){ region->iova + offset, length, region->key };
}

uint8_t *bytes_of(const Region *region, size_t offset)
{
    return region->memory->bytes + region->start + offset;
}

void region_expect(const Region *region, size_t offset, const void *data,
                   size_t size)
{
    const Memory *memory = region->memory;
    g_autofree uint8_t *expected = g_memdup2(noise(region->key), memory->size);

    if (size) {
        memcpy(expected + region->start + offset, data, size);
    }
    memory_expect(memory, 0, expected, memory->size);
}

void resolve_fault(const Region *region, const struct qroce_event *event)
{
    uint64_t offset = event->fault_iova - region->iova;
    unsigned flags = QROCE_PTE_PRESENT;

    g_assert_cmphex(event->fault_key, ==, region->key);
    g_assert_cmpuint(event->fault_length, >, 0);
    g_assert_cmpuint(offset, <=, region->desc.length - event->fault_length);
    if (event->fault_flags & QROCE_FAULT_WRITE) {
        flags |= QROCE_PTE_WRITABLE;
    }
    memory_allow(region->memory, region->start + offset, flags);
    MUST(region->node, RESOLVE_FAULT, event->handle,
         .fault.event = event->type);
}
