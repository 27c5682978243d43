/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a loaded QP must satisfy, beyond the range of each of its fields. */
#include "saved.h"

#define FAILURE_EVENTS \
    (QROCE_EVENT_BIT(QP_REQUEST_ERROR) | QROCE_EVENT_BIT(QP_ACCESS_ERROR))
#define QP_EVENTS                                                   \
    (FAILURE_EVENTS | QROCE_EVENT_BIT(COMM_ESTABLISHED) |           \
     QROCE_EVENT_BIT(SQ_DRAINED) | QROCE_EVENT_BIT(QP_FATAL) |      \
     QROCE_EVENT_BIT(LAST_WQE) | QROCE_EVENT_BIT(REQUESTER_FAULT) | \
     QROCE_EVENT_BIT(RESPONDER_FAULT))

/* Until the QP is restored, req->started counts from zero. */
void *qroce_add_work(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    QroceRequester *req = owner;

    if (!qroce_below_limit(e, n, qroce_work_slots(req))) {
        return NULL;
    }
    if (!req->work) {
        req->work = g_new(QroceWork, qroce_work_slots(req));
    }
    req->started++;
    return qroce_work_at(req, req->completed + n);
}

void *qroce_add_answer(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    QroceResponder *resp = owner;

    if (!qroce_below_limit(e, n, QROCE_MAX_RD_ATOMIC)) {
        return NULL;
    }
    if (!resp->answers) {
        resp->answers = g_new0(QroceAnswer, QROCE_MAX_RD_ATOMIC);
    }
    return &resp->answers[resp->answered++];
}

static bool restore_path(QroceEngine *e, QroceQp *qp)
{
    bool connected =
        qroce_qp_reliable(qp) || qp->transport == QROCE_TRANSPORT_UC;

    if (qp->source.valid) {
        qroce_path_init(&qp->path, &qp->source, &qp->attr.av);
    }
    return !connected || !qroce_qp_receives(qp) ||
           (qp->source.valid && qp->attr.mtu) ||
           qroce_because(e, false, "it is connected, but has no path or MTU");
}

/* The started requests take all PSNs up to the next one, without a gap. */
static bool restore_works(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    const QroceWork *oldest = qroce_work_at(req, req->completed);
    uint32_t done = req->unacked_psn - oldest->first_psn;
    uint64_t psns = 0;

    if (oldest->status != QROCE_WC_SUCCESS || done >= oldest->packets) {
        return qroce_because(e, false, "its oldest request is already over");
    }
    for (uint32_t i = req->completed; i != req->started; i++) {
        const QroceWork *work = qroce_work_at(req, i);
        const QroceWorkInfo *info = qroce_work_info(work->opcode);

        if (work->first_psn != (uint32_t)(oldest->first_psn + psns) ||
            !qroce_status_name(work->status) ||
            (work->status == QROCE_WC_SUCCESS &&
             (!(info->qp_types & 1U << qp->type) ||
              work->length > QROCE_MAX_MESSAGE ||
              work->packets != qroce_work_packets(qp, info, work->length)))) {
            return qroce_because(e, false, "request %u is malformed", i);
        }
        psns += work->packets;
        req->awaiting_answers += info->answer != QROCE_NO_OPERATION;
    }
    return (psns - done <= QROCE_PSN_HALF &&
            psns - done == req->next_psn - req->unacked_psn) ||
           qroce_because(e, false, "its requests do not end at its next PSN");
}

static bool restore_requester(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    uint32_t in_flight = req->unsent_psn - req->unacked_psn;
    uint32_t numbered = req->next_psn - req->unacked_psn;
    bool reliable = qroce_qp_reliable(qp);
    uint32_t started = req->started;

    req->producer = req->started = req->completed + started;
    req->sending = req->completed;
    req->send_psn = req->unacked_psn;
    req->recovering = in_flight;
    /* All that is left to do with the requests is to flush them. */
    if (qp->state == QROCE_QPS_ERR) {
        return true;
    }
    if (in_flight > numbered || (!started && numbered) ||
        (!reliable && in_flight)) {
        return qroce_because(e, false, "its PSNs are out of order");
    }
    if ((started && !qroce_qp_sends(qp)) || (started > 1 && !reliable) ||
        (reliable && qp->state == QROCE_QPS_SQE)) {
        return qroce_because(e, false, "it cannot be in %s with %u requests",
                             qroce_qp_state_name(qp->state), started);
    }
    return !started || restore_works(e, qp);
}

static bool restore_answer(QroceEngine *e, QroceQp *qp, QroceAnswer *answer)
{
    answer->packets =
        qroce_packet_count(answer->length, qroce_mtu_shift(qp->attr.mtu));
    qp->resp.answers_owed += answer->owed;
    if (answer->operation < QROCE_READ ||
        (answer->length && answer->operation != QROCE_READ) ||
        answer->first > answer->next ||
        answer->next > answer->packets - answer->owed) {
        return qroce_because(e, false, "the answer to PSN %u is malformed",
                             answer->psn);
    }
    return true;
}

static bool restore_responder(QroceEngine *e, QroceQp *qp)
{
    QroceResponder *resp = &qp->resp;

    if ((resp->reply || resp->answers) &&
        (!qroce_qp_reliable(qp) || qp->state < QROCE_QPS_RTR)) {
        return qroce_because(e, false, "it cannot owe its peer anything");
    }
    if (resp->failure_event &&
        resp->failure_event != QROCE_EVENT_QP_REQUEST_ERROR &&
        resp->failure_event != QROCE_EVENT_QP_ACCESS_ERROR) {
        return qroce_because(e, false, "event %u is not a responder's failure",
                             resp->failure_event);
    }
    if ((!resp->operation && resp->received) ||
        (resp->operation == QROCE_WRITE && resp->received > resp->length)) {
        return qroce_because(e, false, "it has received more than was sent");
    }
    for (uint32_t i = 0; resp->answers && i < resp->answered; i++) {
        if (!restore_answer(e, qp, &resp->answers[i])) {
            return false;
        }
    }
    return true;
}

static bool restore_receive(QroceEngine *e, QroceQp *qp)
{
    QroceReceive *receive = &qp->receive;
    unsigned count = receive->wqe.header.num_sge;

    if (!receive->held) {
        return true;
    }
    if (count > QROCE_MAX_SGE ||
        (!qp->recv_cq && qp->type != QROCE_QP_XRC_RECV)) {
        return qroce_because(e, false, "it cannot hold a receive of %u SGEs",
                             count);
    }
    receive->capacity = qroce_sges_length(receive->wqe.sges, count);
    return true;
}

bool qroce_restore_qp(QroceEngine *e, void *object)
{
    QroceQp *qp = object;

    e->responder_faults += qp->faults[QROCE_RESPONDER].pending;
    qroce_sched_wake(e, qp);
    return restore_path(e, qp) && restore_requester(e, qp) &&
           restore_responder(e, qp) && restore_receive(e, qp) &&
           qroce_restore_events(e, &qp->events, QP_EVENTS);
}
