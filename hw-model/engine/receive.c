/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Taking posted receives, filling them and completing them. */
#include "engine.h"

#define MAX_STRIDE 1024

typedef enum TakeResult {
    TAKEN,
    NONE_POSTED,
    BROKEN
} TakeResult;

bool qroce_recv_queue_init(QroceEngine *e, QroceQueue *queue,
                           const struct qroce_queue_desc *desc)
{
    return qroce_queue_init(e, queue, desc, QROCE_MAX_WQES,
                            sizeof(struct qroce_recv_wqe), MAX_STRIDE);
}

bool qroce_receive_read(QroceEngine *e, const QroceQueue *queue, uint32_t index,
                        QroceReceive *receive)
{
    /* Most entries fit in this much. */
    size_t head = MIN(queue->stride, 64);
    uint8_t *copy = (uint8_t *)&receive->wqe;
    unsigned count;
    size_t size;

    if (!qroce_queue_read(e, queue, index, 0, copy, head)) {
        return false;
    }
    count = receive->wqe.header.num_sge;
    if (count > QROCE_MAX_SGE) {
        return qroce_because(e, false, "a receive has %u SGEs, more than %u",
                             count, QROCE_MAX_SGE);
    }
    size = sizeof(receive->wqe.header) + count * sizeof(struct qroce_sge);
    if (size > head &&
        !qroce_queue_read(e, queue, index, head, copy + head, size - head)) {
        return false;
    }
    receive->capacity = qroce_sges_length(receive->wqe.sges, count);
    return true;
}

static TakeResult take(QroceEngine *e, QroceRecvQueue *rq,
                       QroceReceive *receive)
{
    if (!rq->queue.entries) {
        return NONE_POSTED;
    }
    if (rq->consumer == rq->producer &&
        !qroce_queue_producer(e, &rq->queue, rq->consumer, rq->consumer,
                              &rq->producer)) {
        return BROKEN;
    }
    if (rq->consumer == rq->producer) {
        return NONE_POSTED;
    }
    if (!qroce_receive_read(e, &rq->queue, rq->consumer, receive) ||
        !qroce_queue_store(e, &rq->queue, QROCE_CONTROL(consumer),
                           rq->consumer + 1)) {
        return BROKEN;
    }
    rq->consumer++;
    receive->held = true;
    return TAKEN;
}

static TakeResult take_shared(QroceEngine *e, QroceSrq *srq,
                              QroceReceive *receive)
{
    if (!srq->broken) {
        TakeResult result = take(e, &srq->rq, receive);

        if (result != BROKEN) {
            qroce_srq_check_limit(e, srq);
            return result;
        }
        qroce_srq_fail(e, srq);
    }
    return qroce_because(e, BROKEN, "its SRQ %u is in error", srq->number);
}

/* A reliable peer tries again, and the guest's own protocols expect loss. */
static void lack_receive(QroceEngine *e, const QroceQp *qp)
{
    if (qp->type == QROCE_QP_UD || qp->type == QROCE_QP_UC) {
        qroce_set_cause(e, "no receive is posted");
        qroce_report(e, QROCE_COUNTER_OUT_OF_BUFFER, "QP %u dropped a message",
                     qp->number);
    } else {
        qroce_count(e, QROCE_COUNTER_OUT_OF_BUFFER);
        qroce_note(e, "dropped: QP %u has no receive posted", qp->number);
    }
}

bool qroce_receive_take(QroceEngine *e, QroceQp *qp, QroceSrq *srq)
{
    QroceReceive *receive = &qp->receive;
    TakeResult result;

    /* One is left over if a message was abandoned or met a page fault. */
    if (receive->held) {
        return true;
    }
    receive->pd = srq ? srq->pd : qp->pd;
    receive->srqn = srq ? srq->number : 0;
    result = srq ? take_shared(e, srq, receive) : take(e, &qp->rq, receive);
    qp->resp.lacks_receive = result == NONE_POSTED;
    if (result == NONE_POSTED) {
        lack_receive(e, qp);
    } else if (result == BROKEN) {
        qroce_qp_fatal(e, qp);
    }
    return result == TAKEN;
}

bool qroce_receive_fits(QroceEngine *e, const QroceQp *qp, uint64_t length)
{
    uint64_t room = MIN(qp->receive.capacity, QROCE_MAX_MESSAGE);

    return length <= room ||
           qroce_because(e, false,
                         "it holds %" PRIu64 " bytes, but %" PRIu64 " came",
                         room, length);
}

int qroce_receive_place(QroceEngine *e, QroceQp *qp, uint64_t offset,
                        const uint8_t *data, size_t size)
{
    const QroceAccess access = {
        .qp = qp,
        .role = QROCE_RESPONDER,
        .pd = qp->receive.pd,
        .rights = QROCE_ACCESS_LOCAL_WRITE,
    };

    if (!qroce_receive_fits(e, qp, offset + size)) {
        return QROCE_WC_LOC_LEN;
    }
    switch (
        qroce_sges_copy(e, &access, qp->receive.wqe.sges, offset, data, size)) {
    case QROCE_MEM_OK:
        return QROCE_WC_SUCCESS;
    case QROCE_MEM_ABSENT:
        return QROCE_WC_ABSENT;
    default:
        return QROCE_WC_LOC_PROT;
    }
}

void qroce_receive_complete(QroceEngine *e, QroceQp *qp, struct qroce_cqe *cqe,
                            const QrocePacket *pkt)
{
    QroceCq *cq = qp->recv_cq;

    qp->receive.held = false;
    cqe->wr_id = qp->receive.wqe.header.wr_id;
    cqe->qpn = htole32(qp->number);
    cqe->cookie = htole64(qp->cookie);
    if (qp->type == QROCE_QP_XRC_RECV) {
        const QroceSrq *srq = qroce_table_get(&e->srqs, qp->receive.srqn);

        /* Nothing keeps an XRC SRQ from being destroyed in mid-message. */
        if (!srq || !srq->cq) {
            return;
        }
        cq = srq->cq;
        cqe->cookie = htole64(srq->cookie);
    }
    if (pkt && qroce_packet_has(pkt, QROCE_HAS_IMM)) {
        cqe->flags |= QROCE_WC_WITH_IMM;
        cqe->imm = htobe32(pkt->imm);
    } else if (pkt && qroce_packet_has(pkt, QROCE_HAS_IETH)) {
        cqe->flags |= QROCE_WC_WITH_INV;
        cqe->invalidated_key = htole32(pkt->imm);
    }
    qroce_qp_complete(e, qp, cq, cqe, pkt && pkt->solicited);
}

void qroce_receive_fail(QroceEngine *e, QroceQp *qp, uint8_t status)
{
    struct qroce_cqe cqe = { .opcode = QROCE_WC_RECV, .status = status };

    if (status == QROCE_WC_FLUSHED) {
        qroce_count(e, QROCE_COUNTER_RESP_FLUSHES);
    } else {
        qroce_report_failure(
            e, qp, "RECV", le64toh(qp->receive.wqe.header.wr_id), status, true);
    }
    qroce_receive_complete(e, qp, &cqe, NULL);
}

QroceStep qroce_receive_flush(QroceEngine *e, QroceQp *qp)
{
    if (take(e, &qp->rq, &qp->receive) != TAKEN) {
        return QROCE_STEP_IDLE;
    }
    qroce_receive_fail(e, qp, QROCE_WC_FLUSHED);
    return QROCE_STEP_DONE;
}
