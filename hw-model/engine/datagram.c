/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Receiving on the QPs that have no connection: UD, GSI and raw. */
#include "engine.h"

/* Places @head, then @body, in the next receive. True if both are there. */
static bool place(QroceEngine *e, QroceQp *qp, const uint8_t *head,
                  size_t head_size, const uint8_t *body, size_t body_size)
{
    int status;

    if (!qroce_receive_take(e, qp, qp->srq)) {
        return false;
    }
    status = qroce_receive_fits(e, qp, head_size + body_size) ?
                 qroce_receive_place(e, qp, 0, head, head_size) :
                 QROCE_WC_LOC_LEN;
    if (status == QROCE_WC_SUCCESS) {
        status = qroce_receive_place(e, qp, head_size, body, body_size);
    }
    if (status > QROCE_WC_SUCCESS) {
        qroce_receive_fail(e, qp, status);
        /* Anyone can send a long datagram, so that must not end the QP. */
        if (status != QROCE_WC_LOC_LEN) {
            qroce_qp_fail(e, qp);
        }
    } else if (status == QROCE_WC_ABSENT) {
        qroce_report_absent(e, qp);
    }
    return status == QROCE_WC_SUCCESS;
}

void qroce_datagram_receive(QroceEngine *e, QroceQp *qp,
                            const QroceFrame *frame, const QrocePacket *pkt)
{
    uint8_t grh[QROCE_GRH_SIZE];
    struct qroce_cqe cqe = {
        .opcode = QROCE_WC_RECV,
        .length = htole32(sizeof(grh) + pkt->length),
        .src_qpn = htole32(pkt->src_qpn),
        .flags = QROCE_WC_GRH | (frame->ip_version == 6 ? QROCE_WC_IPV6 : 0),
        .sl = frame->vlan_tci >> QROCE_VLAN_PRIORITY_SHIFT,
        .vlan = htole16(frame->vlan),
    };

    if (pkt->qkey != qp->attr.qkey) {
        qroce_set_cause(e, "its Q_Key is 0x%x, not 0x%x", pkt->qkey,
                        qp->attr.qkey);
        qroce_report(e, QROCE_COUNTER_RX_BAD_QKEY, "QP %u dropped a datagram",
                     qp->number);
        return;
    }
    qroce_frame_grh(frame, grh);
    if (place(e, qp, grh, sizeof(grh), pkt->payload, pkt->length)) {
        memcpy(cqe.smac, frame->headers + QROCE_MAC_SIZE, QROCE_MAC_SIZE);
        qroce_receive_complete(e, qp, &cqe, pkt);
    }
}

void qroce_raw_receive(QroceEngine *e, QroceQp *qp, const QroceFrame *frame)
{
    struct qroce_cqe cqe = {
        .opcode = QROCE_WC_RECV,
        .length = htole32(frame->length),
    };

    if (qroce_qp_receives(qp) &&
        place(e, qp, NULL, 0, frame->data, frame->length)) {
        cqe.frame_sum = htobe16(qroce_ones_sum(frame->data + QROCE_ETH_SIZE,
                                               frame->length - QROCE_ETH_SIZE));
        qroce_receive_complete(e, qp, &cqe, NULL);
    }
}
