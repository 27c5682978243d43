/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Showing the host each frame, and each step of each request. */
#include "engine.h"

void qroce_engine_observe(QroceEngine *e, unsigned what)
{
    e->observed = what;
}

const char *qroce_completion_name(unsigned opcode)
{
    static const char *const names[] = {
        [QROCE_WC_SEND] = "SEND",
        [QROCE_WC_WRITE] = "WRITE",
        [QROCE_WC_READ] = "READ",
        [QROCE_WC_COMPARE_SWAP] = "COMPARE_SWAP",
        [QROCE_WC_FETCH_ADD] = "FETCH_ADD",
        [QROCE_WC_BIND] = "BIND",
        [QROCE_WC_LOCAL_INV] = "LOCAL_INV",
        [QROCE_WC_FLUSH] = "FLUSH",
        [QROCE_WC_ATOMIC_WRITE] = "ATOMIC_WRITE",
        [QROCE_WC_REGISTER] = "REGISTER",
        [QROCE_WC_RECV] = "RECV",
        [QROCE_WC_RECV_WRITE_IMM] = "RECV_WRITE_IMM",
    };

    return opcode < G_N_ELEMENTS(names) ? names[opcode] : NULL;
}

void qroce_observe_frame(QroceEngine *e, const uint8_t *data, size_t size,
                         QroceDirection direction)
{
    if (e->observed & QROCE_OBSERVE_FRAMES) {
        e->ops.frame(e->opaque, data, size, direction == QROCE_TX, e->log.note);
    }
}

static void trace(QroceEngine *e, QroceTrace step)
{
    if (e->observed & QROCE_OBSERVE_STEPS) {
        step.opcode = step.opcode ? step.opcode : "";
        step.status = step.status ? step.status : "";
        step.psn &= QROCE_24_BITS;
        e->ops.trace(e->opaque, &step);
    }
}

void qroce_observe_doorbell(QroceEngine *e, const QroceQp *qp)
{
    trace(e, (QroceTrace){ .kind = QROCE_TRACE_DOORBELL, .qpn = qp->number });
}

void qroce_observe_request(QroceEngine *e, const QroceQp *qp, uint32_t index)
{
    const QroceWork *work = qroce_work_at(&qp->req, index);

    trace(e, (QroceTrace){
                 .kind = QROCE_TRACE_REQUEST,
                 .qpn = qp->number,
                 .opcode = qroce_work_info(work->opcode)->name,
                 .length = work->length,
                 .wr_id = work->wr_id,
                 .index = index,
                 .psn = work->first_psn,
                 .packets = work->packets,
                 .peer_qpn = qp->attr.dest_qpn,
             });
}

void qroce_observe_packet(QroceEngine *e, const QroceQp *qp,
                          const QrocePacket *pkt, QroceDirection direction)
{
    uint32_t source =
        pkt->transport == QROCE_TRANSPORT_UD ? pkt->src_qpn : qp->attr.dest_qpn;

    trace(e, (QroceTrace){
                 .kind = direction == QROCE_TX ? QROCE_TRACE_SENT :
                                                 QROCE_TRACE_RECEIVED,
                 .qpn = qp->number,
                 .opcode = qroce_packet_name(pkt),
                 .length = pkt->length,
                 .psn = pkt->psn,
                 .peer_qpn = direction == QROCE_TX ? pkt->dest_qpn : source,
             });
}

void qroce_observe_completion(QroceEngine *e, const struct qroce_cqe *cqe)
{
    trace(e, (QroceTrace){
                 .kind = QROCE_TRACE_COMPLETION,
                 .qpn = le32toh(cqe->qpn),
                 .opcode = qroce_completion_name(cqe->opcode),
                 .length = le32toh(cqe->length),
                 .wr_id = le64toh(cqe->wr_id),
                 .index = le32toh(cqe->wqe_index),
                 .status = qroce_status_name(cqe->status),
             });
}
