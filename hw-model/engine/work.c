/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Send queue entries: reading, checking, starting and completing them. */
#include "engine.h"

#define TYPE(name) (1U << QROCE_QP_##name)
#define RELIABLE (TYPE(RC) | TYPE(XRC_SEND))
#define CONNECTED (RELIABLE | TYPE(UC))
#define ROCE (CONNECTED | TYPE(UD) | TYPE(GSI))

static bool local_invalidate(QroceEngine *e, QroceQp *qp,
                             const struct qroce_send_wqe *wqe)
{
    return qroce_key_invalidate(e, qp, qp->pd, le32toh(wqe->invalidate_key),
                                QROCE_REQUESTER);
}

#define ROW(wr, wc, types, ...)                                          \
    [QROCE_WR_##wr] = {                                                  \
        .name = #wr, .wc_opcode = (wc), .qp_types = (types), __VA_ARGS__ \
    }
#define SEGMENTED(op, end, whole)                                     \
    .first = QROCE_OP_##op##_FIRST, .middle = QROCE_OP_##op##_MIDDLE, \
    .last = QROCE_OP_##op##_##end, .only = QROCE_OP_##op##_##whole
#define ATOMIC(op)                                                      \
    .only = QROCE_OP_##op, .answer = QROCE_ATOMIC_ACK, .fetches = true, \
    .fixed_length = QROCE_ATOMIC_SIZE

static const QroceWorkInfo infos[QROCE_WR_OPCODES] = {
    ROW(SEND, QROCE_WC_SEND, ROCE | TYPE(RAW), SEGMENTED(SEND, LAST, ONLY)),
    ROW(SEND_IMM, QROCE_WC_SEND, ROCE, SEGMENTED(SEND, LAST_IMM, ONLY_IMM)),
    ROW(SEND_INV, QROCE_WC_SEND, RELIABLE, SEGMENTED(SEND, LAST_INV, ONLY_INV)),
    ROW(WRITE, QROCE_WC_WRITE, CONNECTED, SEGMENTED(WRITE, LAST, ONLY)),
    ROW(WRITE_IMM, QROCE_WC_WRITE, CONNECTED,
        SEGMENTED(WRITE, LAST_IMM, ONLY_IMM)),
    ROW(READ, QROCE_WC_READ, RELIABLE, .only = QROCE_OP_READ,
        .answer = QROCE_READ_RESPONSE, .fetches = true),
    ROW(COMPARE_SWAP, QROCE_WC_COMPARE_SWAP, RELIABLE, ATOMIC(COMPARE_SWAP)),
    ROW(FETCH_ADD, QROCE_WC_FETCH_ADD, RELIABLE, ATOMIC(FETCH_ADD)),
    ROW(FLUSH, QROCE_WC_FLUSH, RELIABLE, .only = QROCE_OP_FLUSH,
        .answer = QROCE_READ_RESPONSE, .no_data = true),
    ROW(ATOMIC_WRITE, QROCE_WC_ATOMIC_WRITE, RELIABLE,
        .only = QROCE_OP_ATOMIC_WRITE, .answer = QROCE_READ_RESPONSE,
        .fixed_length = QROCE_ATOMIC_SIZE),
    ROW(LOCAL_INV, QROCE_WC_LOCAL_INV, CONNECTED, .local = local_invalidate,
        .local_failure = QROCE_WC_MW_BIND, .no_data = true),
    ROW(BIND, QROCE_WC_BIND, CONNECTED, .local = qroce_key_bind,
        .local_failure = QROCE_WC_MW_BIND, .no_data = true),
    ROW(REGISTER, QROCE_WC_REGISTER, CONNECTED, .local = qroce_key_register,
        .local_failure = QROCE_WC_MW_BIND, .no_data = true),
};

const QroceWorkInfo *qroce_work_info(uint8_t opcode)
{
    static const QroceWorkInfo unknown = { .name = "request" };

    return opcode < QROCE_WR_OPCODES && infos[opcode].name ? &infos[opcode] :
                                                             &unknown;
}

static uint8_t check_length(QroceEngine *e, const QroceQp *qp,
                            const QroceWorkInfo *info, uint64_t length)
{
    uint32_t min = 0;
    uint32_t max = QROCE_MAX_MESSAGE;

    if (info->fixed_length) {
        min = max = info->fixed_length;
    } else if (qp->transport == QROCE_TRANSPORT_UD) {
        max = 1U << qroce_mtu_shift(e->port.mtu);
    } else if (qp->type == QROCE_QP_RAW) {
        min = QROCE_ETH_SIZE;
        max = QROCE_MAX_FRAME;
    }
    if (length < min || length > max) {
        return qroce_because(e, QROCE_WC_LOC_LEN,
                             "its %" PRIu64 " bytes are not from %u to %u",
                             length, min, max);
    }
    return QROCE_WC_SUCCESS;
}

/* Reads what follows the header, past the @have bytes that are there. */
static uint8_t load_data(QroceEngine *e, QroceQp *qp, QroceSendWqe *copy,
                         const QroceWorkInfo *info, size_t have)
{
    const struct qroce_send_wqe *header = &copy->wqe.header;
    bool is_inline = header->flags & QROCE_WR_INLINE;
    size_t size = is_inline ? le32toh(header->inline_length) :
                              header->num_sge * sizeof(struct qroce_sge);
    uint64_t length;

    if (is_inline && info->fetches) {
        return qroce_because(e, QROCE_WC_LOC_QP_OP, "it cannot be inline");
    }
    if (size > sizeof(copy->wqe.data)) {
        return qroce_because(e, QROCE_WC_LOC_QP_OP,
                             "it has %zu bytes of SGEs or inline data", size);
    }
    size += sizeof(*header);
    if (size > have &&
        !qroce_queue_read(e, &qp->req.queue, copy->index, have,
                          (uint8_t *)&copy->wqe + have, size - have)) {
        return QROCE_WC_LOC_QP_OP;
    }
    length = is_inline ? le32toh(header->inline_length) :
                         qroce_sges_length(copy->wqe.sges, header->num_sge);
    copy->length = length;
    return check_length(e, qp, info, length);
}

uint8_t qroce_work_load(QroceEngine *e, QroceQp *qp, QroceSendWqe *copy,
                        uint32_t index)
{
    /* Most entries fit in this much. */
    size_t head = MIN(qp->req.queue.stride, 128);
    const QroceWorkInfo *info;
    uint8_t status;

    if (copy->valid && copy->index == index) {
        return QROCE_WC_SUCCESS;
    }
    copy->valid = false;
    copy->index = index;
    copy->length = 0;
    if (!qroce_queue_read(e, &qp->req.queue, index, 0, &copy->wqe, head)) {
        copy->wqe.header = (struct qroce_send_wqe){ 0 };
        return QROCE_WC_LOC_QP_OP;
    }
    info = qroce_work_info(copy->wqe.header.opcode);
    if (!(info->qp_types & 1U << qp->type)) {
        return qroce_because(e, QROCE_WC_LOC_QP_OP,
                             "this type of QP has no opcode %u",
                             copy->wqe.header.opcode);
    }
    status =
        info->no_data ? QROCE_WC_SUCCESS : load_data(e, qp, copy, info, head);
    copy->valid = status == QROCE_WC_SUCCESS;
    return status;
}

bool qroce_work_reload(QroceEngine *e, QroceQp *qp, QroceSendWqe *copy,
                       uint32_t index)
{
    const QroceWork *work = qroce_work_at(&qp->req, index);

    if (qroce_work_load(e, qp, copy, index) != QROCE_WC_SUCCESS ||
        copy->wqe.header.opcode != work->opcode ||
        copy->length != work->length) {
        qroce_set_cause(e, "its queue entry changed before it completed");
        qroce_work_fail(e, qp, index, QROCE_WC_LOC_QP_OP);
        return false;
    }
    return true;
}

static bool posted(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;

    if (req->started == req->producer && req->queue.entries &&
        !qroce_queue_producer(e, &req->queue, req->completed, req->started,
                              &req->producer)) {
        qroce_qp_fatal(e, qp);
    }
    return req->started != req->producer;
}

uint32_t qroce_work_packets(const QroceQp *qp, const QroceWorkInfo *info,
                            uint32_t length)
{
    if (info->local) {
        return 0;
    }
    if (qp->transport == QROCE_TRANSPORT_UD || qp->type == QROCE_QP_RAW) {
        return 1;
    }
    return qroce_packet_count(length, qroce_mtu_shift(qp->attr.mtu));
}

static bool must_wait(const QroceQp *qp, const QroceWorkInfo *info,
                      uint32_t packets)
{
    const QroceRequester *req = &qp->req;

    /* As on hardware, a limit of 0 still lets one through. */
    if (info->answer && req->awaiting_answers &&
        req->awaiting_answers >= qp->attr.max_rd_atomic) {
        return true;
    }
    /* The peer could not tell a duplicate from a packet that is early. */
    if (req->next_psn + packets - req->unacked_psn > QROCE_PSN_HALF) {
        return true;
    }
    if (!(req->source.wqe.header.flags & QROCE_WR_FENCE)) {
        return false;
    }
    return info->local ? req->completed != req->started :
                         req->awaiting_answers != 0;
}

/* Does what can fail before the first packet leaves. */
static uint8_t prepare(QroceEngine *e, QroceQp *qp, const QroceWorkInfo *info,
                       uint32_t packets)
{
    const QroceSendWqe *copy = &qp->req.source;
    const QroceAccess access = {
        .qp = qp,
        .pd = qp->pd,
        .rights = info->fetches ? QROCE_ACCESS_LOCAL_WRITE : 0,
    };

    if (info->local) {
        return info->local(e, qp, &copy->wqe.header) ? QROCE_WC_SUCCESS :
                                                       info->local_failure;
    }
    /* The keys of a lone packet are checked as it is filled. */
    if ((packets > 1 || info->fetches) &&
        !(copy->wqe.header.flags & QROCE_WR_INLINE) &&
        !qroce_sges_check(e, &access, copy->wqe.sges,
                          copy->wqe.header.num_sge)) {
        return QROCE_WC_LOC_PROT;
    }
    return QROCE_WC_SUCCESS;
}

bool qroce_work_start(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    const struct qroce_send_wqe *header = &req->source.wqe.header;
    const QroceWorkInfo *info;
    uint32_t packets = 0;
    uint8_t status;

    if (qp->state != QROCE_QPS_RTS ||
        req->started - req->completed == qroce_work_slots(req) ||
        (G_UNLIKELY(e->config.strict) && !qroce_strict_may_start(e, qp)) ||
        !posted(e, qp)) {
        return false;
    }
    status = qroce_work_load(e, qp, &req->source, req->started);
    info = qroce_work_info(header->opcode);
    if (status == QROCE_WC_SUCCESS) {
        packets = qroce_work_packets(qp, info, req->source.length);
        if (must_wait(qp, info, packets)) {
            return false;
        }
        status = prepare(e, qp, info, packets);
    }
    if (!req->work) {
        req->work = g_new(QroceWork, qroce_work_slots(req));
    }
    *qroce_work_at(req, req->started++) = (QroceWork){
        .wr_id = le64toh(header->wr_id),
        .first_psn = req->next_psn,
        .packets = packets,
        .length = req->source.length,
        .opcode = header->opcode,
        .signaled = qroce_work_signaled(qp, header),
    };
    QROCE_OBSERVE(request, e, qp, req->started - 1);
    req->next_psn += packets;
    req->awaiting_answers += info->answer != QROCE_NO_OPERATION;
    if (status != QROCE_WC_SUCCESS) {
        qroce_work_fail(e, qp, req->started - 1, status);
    }
    return status == QROCE_WC_SUCCESS;
}

static void complete(QroceEngine *e, QroceQp *qp, const QroceWork *work,
                     uint8_t status)
{
    QroceRequester *req = &qp->req;
    bool wanted = work->signaled || status != QROCE_WC_SUCCESS;
    uint32_t index = req->completed++;

    if (wanted || G_UNLIKELY(e->observed)) {
        struct qroce_cqe cqe = {
            .wr_id = htole64(work->wr_id),
            .cookie = htole64(qp->cookie),
            .length = htole32(work->length),
            .qpn = htole32(qp->number),
            .wqe_index = htole32(index),
            .status = status,
            .opcode = qroce_work_info(work->opcode)->wc_opcode,
        };

        if (wanted) {
            qroce_qp_complete(e, qp, req->cq, &cqe, false);
        } else {
            qroce_observe_completion(e, &cqe);
        }
    }
}

void qroce_work_fail(QroceEngine *e, QroceQp *qp, uint32_t index,
                     uint8_t status)
{
    QroceWork *work = qroce_work_at(&qp->req, index);

    qroce_report_failure(e, qp, qroce_work_info(work->opcode)->name,
                         work->wr_id, status, false);
    work->status = status;
    qroce_work_retire(e, qp);
}

static void stop_sending(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;

    if (qroce_qp_reliable(qp) || qp->type == QROCE_QP_RAW) {
        qroce_qp_fail(e, qp);
    } else if (qp->state != QROCE_QPS_ERR) {
        /* Nothing else has started, so it can go on cleanly from here. */
        qp->state = QROCE_QPS_SQE;
        req->draining = false;
        req->awaiting_answers = 0;
        req->sending = req->started;
        req->unacked_psn = req->send_psn = req->unsent_psn = req->next_psn;
    }
}

void qroce_work_retire(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;

    while (req->completed != req->started && qroce_qp_sends(qp)) {
        const QroceWork *work = qroce_work_at(req, req->completed);

        if (work->status != QROCE_WC_SUCCESS) {
            complete(e, qp, work, work->status);
            stop_sending(e, qp);
            return;
        }
        if (req->unacked_psn - work->first_psn < work->packets) {
            return;
        }
        if (G_UNLIKELY(e->config.strict)) {
            qroce_strict_completing(e, qp);
        }
        req->sending += req->sending == req->completed;
        req->awaiting_answers -=
            qroce_work_info(work->opcode)->answer != QROCE_NO_OPERATION;
        complete(e, qp, work, QROCE_WC_SUCCESS);
    }
    if (req->draining) {
        req->draining = false;
        if (req->notify_drained) {
            qroce_event_raise(e, &qp->events, QROCE_EVENT_SQ_DRAINED);
        }
    }
}

QroceStep qroce_work_flush(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    struct qroce_send_wqe header;
    QroceWork work = { 0 };

    if (req->completed != req->started) {
        work = *qroce_work_at(req, req->completed);
    } else if (posted(e, qp) && qroce_queue_read(e, &req->queue, req->started,
                                                 0, &header, sizeof(header))) {
        work.wr_id = le64toh(header.wr_id);
        work.opcode = header.opcode;
        req->sending = ++req->started;
    } else {
        return QROCE_STEP_IDLE;
    }
    qroce_count(e, QROCE_COUNTER_REQ_FLUSHES);
    complete(e, qp, &work, QROCE_WC_FLUSHED);
    return QROCE_STEP_DONE;
}
