/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turning requests into packets. completer.c deals with what comes back. */
#include "engine.h"

/* A Q_Key with this bit stands for the QP's own. */
#define QKEY_CONTROLLED 0x80000000U

static QroceMemResult gather(QroceEngine *e, QroceQp *qp, uint32_t offset,
                             uint8_t *buffer, size_t size)
{
    const QroceSendWqe *copy = &qp->req.source;
    const QroceAccess access = { .qp = qp, .pd = qp->pd };

    if (size && copy->wqe.header.flags & QROCE_WR_INLINE) {
        memcpy(buffer, copy->wqe.data + offset, size);
        return QROCE_MEM_OK;
    }
    return qroce_sges_copy(e, &access, copy->wqe.sges, offset, buffer, size);
}

/* Returns false if the request has failed, or waits for a page. */
static bool fill(QroceEngine *e, QroceQp *qp, uint32_t offset, uint8_t *buffer,
                 size_t size)
{
    QroceMemResult result = gather(e, qp, offset, buffer, size);

    if (result == QROCE_MEM_DENIED) {
        qroce_work_fail(e, qp, qp->req.sending, QROCE_WC_LOC_PROT);
    }
    return result == QROCE_MEM_OK;
}

/* Moves past the @psns that were just sent. */
static void advance(QroceEngine *e, QroceQp *qp, const QroceWork *work,
                    uint32_t psns)
{
    QroceRequester *req = &qp->req;

    if (req->send_psn != req->unsent_psn) {
        qroce_count(e, QROCE_COUNTER_RETRANSMITS);
    }
    req->send_psn += psns;
    if (req->send_psn - req->unacked_psn > req->unsent_psn - req->unacked_psn) {
        req->unsent_psn = req->send_psn;
    }
    if (req->send_psn == work->first_psn + work->packets) {
        req->sending++;
    }
    if (!qroce_qp_reliable(qp)) {
        req->unacked_psn = req->send_psn;
        qroce_work_retire(e, qp);
    } else if (!req->timer.deadline) {
        qroce_completer_start_timer(e, qp);
    }
}

/* Returns false if the request has failed. */
static bool add_checksum(QroceEngine *e, QroceQp *qp, const QroceOutgoing *out)
{
    const struct qroce_send_wqe *wqe = &qp->req.source.wqe.header;
    size_t start = le16toh(wqe->checksum.start);
    size_t field = le16toh(wqe->checksum.field);
    uint16_t checksum;

    if (!(wqe->flags & QROCE_WR_CHECKSUM)) {
        return true;
    }
    if (start < QROCE_ETH_SIZE || field < start || field + 2 > out->size) {
        qroce_set_cause(e, "it has no room for a checksum at %zu, from %zu on",
                        field, start);
        qroce_work_fail(e, qp, qp->req.sending, QROCE_WC_LOC_QP_OP);
        return false;
    }
    checksum = ~qroce_ones_sum(out->data + start, out->size - start);
    /* To UDP, zero would mean none. */
    qroce_put_be(out->data + field, 2, checksum ?: UINT16_MAX);
    return true;
}

static QroceStep send_frame(QroceEngine *e, QroceQp *qp, const QroceWork *work)
{
    uint8_t dmac[QROCE_MAC_SIZE];
    QroceOutgoing out;

    if (!fill(e, qp, 0, dmac, sizeof(dmac))) {
        return QROCE_STEP_DONE;
    }
    if (!qroce_port_reserve(e, &out, dmac, work->length, true)) {
        return QROCE_STEP_STALLED;
    }
    if (fill(e, qp, 0, out.data, work->length) && add_checksum(e, qp, &out)) {
        if (qp->number != e->port.ethernet_qpn) {
            qroce_ingress_echo(e, &out);
        }
        qroce_port_send(e, &out);
        advance(e, qp, work, 1);
    }
    return QROCE_STEP_DONE;
}

static uint8_t pick_opcode(const QroceWorkInfo *info, bool first, bool last)
{
    if (first) {
        return last ? info->only : info->first;
    }
    return last ? info->last : info->middle;
}

/* Describes the next packet, whose data starts at @offset in the message. */
static void describe(const QroceQp *qp, const QroceWork *work, QrocePacket *pkt,
                     uint32_t offset)
{
    const struct qroce_send_wqe *wqe = &qp->req.source.wqe.header;
    const QroceWorkInfo *info = qroce_work_info(work->opcode);
    uint32_t psn = qp->req.send_psn;
    bool last = info->fetches || psn + 1 == work->first_psn + work->packets;
    bool swap = work->opcode == QROCE_WR_COMPARE_SWAP;

    *pkt = (QrocePacket){
        .transport = qp->transport,
        .opcode = pick_opcode(info, info->fetches || !offset, last),
        .dest_qpn = qp->attr.dest_qpn,
        .psn = psn,
        .srqn = le32toh(wqe->remote_queue) & QROCE_24_BITS,
        .imm = work->opcode == QROCE_WR_SEND_INV ?
                   le32toh(wqe->invalidate_key) :
                   be32toh(wqe->imm),
        .va = le64toh(wqe->rdma.addr) + offset,
        .rkey = le32toh(wqe->rdma.key),
        .dma_length = work->length - offset,
        .swap_add = le64toh(swap ? wqe->rdma.swap : wqe->rdma.compare_add),
        .compare = swap ? le64toh(wqe->rdma.compare_add) : 0,
    };
    /* Even the smallest window holds a packet that asks for an ACK. */
    pkt->ack_request =
        qroce_qp_reliable(qp) && (last || !(psn % QROCE_MIN_WINDOW));
    pkt->solicited = last && wqe->flags & QROCE_WR_SOLICITED &&
                     (qroce_packet_operation(pkt) == QROCE_SEND ||
                      qroce_packet_has(pkt, QROCE_HAS_IMM));
    if (work->opcode == QROCE_WR_FLUSH) {
        pkt->dma_length = le32toh(wqe->rdma.flush_length);
        pkt->flush = (wqe->rdma.flush_type & QROCE_FLUSH_TYPE_MASK) |
                     (wqe->rdma.flush_level & QROCE_FLUSH_LEVEL_MASK)
                         << QROCE_FLUSH_LEVEL_SHIFT;
    } else if (!info->fetches) {
        pkt->length =
            last ? work->length - offset : 1U << qroce_mtu_shift(qp->attr.mtu);
    }
}

/* A datagram brings its own destination. */
static bool address_datagram(QroceEngine *e, QroceQp *qp, QrocePacket *pkt)
{
    const struct qroce_send_wqe *wqe = &qp->req.source.wqe.header;
    const QroceGid *source = qroce_port_source(e, &wqe->ud.av);
    uint32_t qkey = le32toh(wqe->ud.qkey);

    if (!source) {
        qroce_work_fail(e, qp, qp->req.sending, QROCE_WC_LOC_QP_OP);
        return false;
    }
    qroce_path_init(&qp->path, source, &wqe->ud.av);
    pkt->dest_qpn = le32toh(wqe->remote_queue);
    pkt->src_qpn = qp->number;
    pkt->qkey = qkey & QKEY_CONTROLLED ? qp->attr.qkey : qkey;
    return true;
}

static QroceStep send_packet(QroceEngine *e, QroceQp *qp, const QroceWork *work)
{
    QroceRequester *req = &qp->req;
    uint32_t done = req->send_psn - work->first_psn;
    uint32_t offset = done << qroce_mtu_shift(qp->attr.mtu);
    QroceOutgoing out;
    QrocePacket pkt;

    describe(qp, work, &pkt, offset);
    if (qp->transport == QROCE_TRANSPORT_UD && !address_datagram(e, qp, &pkt)) {
        return QROCE_STEP_DONE;
    }
    if (!qroce_port_reserve_packet(e, &out, &pkt, &qp->path)) {
        return QROCE_STEP_STALLED;
    }
    if (fill(e, qp, offset, out.payload, pkt.length)) {
        uint64_t mark = qroce_port_send_packet(e, &out, &pkt, &qp->path);

        req->link_mark = mark ? mark : req->link_mark;
        advance(e, qp, work,
                pkt.opcode == QROCE_OP_READ ? work->packets - done : 1);
    }
    return QROCE_STEP_DONE;
}

QroceStep qroce_requester_step(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    const QroceWork *work;

    if (!qroce_qp_sends(qp) || req->rnr_wait ||
        qp->faults[QROCE_REQUESTER].pending ||
        req->send_psn - req->unacked_psn >= req->window / QROCE_WINDOW_UNIT) {
        return QROCE_STEP_IDLE;
    }
    if (req->sending == req->started && !qroce_work_start(e, qp)) {
        /* If that failed the QP, there is flushing to do. */
        return qroce_qp_sends(qp) ? QROCE_STEP_IDLE : QROCE_STEP_DONE;
    }
    work = qroce_work_at(req, req->sending);
    if (work->status != QROCE_WC_SUCCESS) {
        return QROCE_STEP_IDLE;
    }
    if (!work->packets) {
        req->sending++;
        qroce_work_retire(e, qp);
        return QROCE_STEP_DONE;
    }
    if (!qroce_may_send(e, qp)) {
        return QROCE_STEP_IDLE;
    }
    if (!qroce_work_reload(e, qp, &req->source, req->sending)) {
        return QROCE_STEP_DONE;
    }
    return qp->type == QROCE_QP_RAW ? send_frame(e, qp, work) :
                                      send_packet(e, qp, work);
}
