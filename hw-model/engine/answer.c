/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Sending what a responder owes: read data and atomic results in the order of
 * their requests, then one ACK or NAK for all that came since.
 */
#include "engine.h"

static QroceAnswer *answer_at(const QroceResponder *resp, uint32_t index)
{
    return &resp->answers[index % QROCE_MAX_RD_ATOMIC];
}

static void owe(QroceResponder *resp, uint32_t index)
{
    QroceAnswer *answer = answer_at(resp, index);

    if (!resp->answers_owed || (int32_t)(index - resp->owed_from) < 0) {
        resp->owed_from = index;
    }
    resp->answers_owed += !answer->owed;
    answer->owed = true;
}

static void settle(QroceResponder *resp, QroceAnswer *answer)
{
    resp->answers_owed -= answer->owed;
    answer->owed = false;
}

bool qroce_answer_has_room(QroceEngine *e, const QroceQp *qp)
{
    const QroceResponder *resp = &qp->resp;
    unsigned limit = qp->attr.max_dest_rd_atomic;

    /* Answers go in order, so the peer must have had the one this far back. */
    return (limit && !(resp->answers_owed &&
                       answer_at(resp, resp->answered - limit)->unsent)) ||
           qroce_because(e, false, "it exceeds max_dest_rd_atomic, which is %u",
                         limit);
}

uint32_t qroce_answer_add(QroceQp *qp, const QrocePacket *pkt, uint32_t pd,
                          uint64_t original)
{
    QroceResponder *resp = &qp->resp;
    uint32_t index = resp->answered++;
    uint32_t length = pkt->opcode == QROCE_OP_READ ? pkt->dma_length : 0;
    QroceAnswer *answer;

    if (!resp->answers) {
        resp->answers = g_new0(QroceAnswer, QROCE_MAX_RD_ATOMIC);
    }
    answer = answer_at(resp, index);
    /* If the old one is still owed, that is to a stale duplicate. */
    settle(resp, answer);
    resp->owed_from += index - resp->owed_from == QROCE_MAX_RD_ATOMIC;
    *answer = (QroceAnswer){
        .operation = qroce_packet_operation(pkt),
        .unsent = true,
        .psn = pkt->psn,
        .packets = qroce_packet_count(length, qroce_mtu_shift(qp->attr.mtu)),
        .msn = resp->msn + 1,
        .pd = pd,
        .rkey = pkt->rkey,
        .length = length,
        .va = pkt->va,
        .original = original,
    };
    owe(resp, index);
    return answer->packets;
}

void qroce_answer_again(QroceQp *qp, const QrocePacket *pkt)
{
    QroceResponder *resp = &qp->resp;

    /* Newest first, as PSNs wrap. One that is not here has been answered. */
    for (unsigned age = 1; resp->answers && age <= QROCE_MAX_RD_ATOMIC; age++) {
        QroceAnswer *answer = answer_at(resp, resp->answered - age);
        uint32_t skipped = (pkt->psn - answer->psn) & QROCE_24_BITS;

        if (skipped < answer->packets &&
            answer->operation == qroce_packet_operation(pkt)) {
            answer->first = answer->next = skipped;
            owe(resp, resp->answered - age);
            return;
        }
    }
}

static bool send_ack(QroceEngine *e, QroceQp *qp, uint8_t syndrome,
                     uint32_t psn)
{
    const QrocePacket pkt = {
        .transport = qp->transport,
        .opcode = QROCE_OP_ACK,
        .dest_qpn = qp->attr.dest_qpn,
        .psn = psn,
        .syndrome = syndrome,
        .msn = qp->resp.msn,
    };
    QroceOutgoing out;

    if (!qroce_port_reserve_packet(e, &out, &pkt, &qp->path)) {
        return false;
    }
    qroce_port_send_packet(e, &out, &pkt, &qp->path);
    return true;
}

static void fail(QroceEngine *e, QroceQp *qp, uint8_t event)
{
    if (event) {
        qroce_event_raise(e, &qp->events, event);
    }
    qroce_qp_fail(e, qp);
}

static QroceStep send_reply(QroceEngine *e, QroceQp *qp)
{
    QroceResponder *resp = &qp->resp;
    /* An ACK names the last PSN taken, a NAK the first that was not. */
    uint32_t psn = resp->psn - (resp->reply == QROCE_ACK_UNLIMITED);

    if (!send_ack(e, qp, resp->reply, psn)) {
        return QROCE_STEP_STALLED;
    }
    resp->reply = 0;
    if (resp->failing) {
        fail(e, qp, resp->failure_event);
    }
    return QROCE_STEP_DONE;
}

/* The region went away between the READ and its answer. */
static QroceStep refuse_answer(QroceEngine *e, QroceQp *qp, QroceAnswer *answer)
{
    if (!send_ack(e, qp, QROCE_NAK_ACCESS, answer->psn + answer->next)) {
        return QROCE_STEP_STALLED;
    }
    settle(&qp->resp, answer);
    /* A stale duplicate of a READ that has long completed is no error. */
    if (answer->unsent) {
        qroce_count(e, QROCE_COUNTER_RESP_ACCESS);
        qroce_report(e, QROCE_COUNTER_RESP_REFUSALS,
                     "QP %u could not answer the READ with PSN %u", qp->number,
                     answer->psn);
        fail(e, qp, QROCE_EVENT_QP_ACCESS_ERROR);
    }
    return QROCE_STEP_DONE;
}

static uint8_t pick_opcode(const QroceAnswer *answer)
{
    bool last = answer->next + 1 == answer->packets;

    if (answer->operation == QROCE_ATOMIC) {
        return QROCE_OP_ATOMIC_ACK;
    }
    if (answer->next == answer->first) {
        return last ? QROCE_OP_RESPONSE_ONLY : QROCE_OP_RESPONSE_FIRST;
    }
    return last ? QROCE_OP_RESPONSE_LAST : QROCE_OP_RESPONSE_MIDDLE;
}

static QroceStep send_answer(QroceEngine *e, QroceQp *qp, QroceAnswer *answer)
{
    unsigned mtu_shift = qroce_mtu_shift(qp->attr.mtu);
    uint32_t offset = answer->next << mtu_shift;
    const QroceAccess access = {
        .qp = qp,
        .role = QROCE_RESPONDER,
        .pd = answer->pd,
        .rights = QROCE_ACCESS_REMOTE_READ,
    };
    const QrocePacket pkt = {
        .transport = qp->transport,
        .opcode = pick_opcode(answer),
        .dest_qpn = qp->attr.dest_qpn,
        .psn = answer->psn + answer->next,
        .syndrome = QROCE_ACK_UNLIMITED,
        .msn = answer->msn,
        .swap_add = answer->original,
        .length = MIN(answer->length - offset, 1U << mtu_shift),
    };
    QroceMemResult result;
    QroceOutgoing out;

    if (!qroce_port_reserve_packet(e, &out, &pkt, &qp->path)) {
        return QROCE_STEP_STALLED;
    }
    result =
        qroce_access_copy(e, &access, answer->rkey, answer->va + offset,
                          answer->length - offset, out.payload, pkt.length);
    if (result != QROCE_MEM_OK) {
        return result == QROCE_MEM_ABSENT ? QROCE_STEP_IDLE :
                                            refuse_answer(e, qp, answer);
    }
    qroce_port_send_packet(e, &out, &pkt, &qp->path);
    if (++answer->next == answer->packets) {
        answer->unsent = false;
        settle(&qp->resp, answer);
    }
    return QROCE_STEP_DONE;
}

QroceStep qroce_answer_step(QroceEngine *e, QroceQp *qp)
{
    QroceResponder *resp = &qp->resp;

    if (!resp->answers_owed) {
        return send_reply(e, qp);
    }
    if (!qroce_may_send(e, qp)) {
        return QROCE_STEP_IDLE;
    }
    while (!answer_at(resp, resp->owed_from)->owed) {
        resp->owed_from++;
    }
    return send_answer(e, qp, answer_at(resp, resp->owed_from));
}
