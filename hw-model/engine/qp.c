/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The life of a queue pair: creation, reset, failure and destruction. */
#include "engine.h"

#define MAX_SEND_STRIDE 1024
#define GSI_QKEY 0x80010000

static const uint8_t transports[QROCE_QP_TYPES] = {
    [QROCE_QP_RC] = QROCE_TRANSPORT_RC,
    [QROCE_QP_UC] = QROCE_TRANSPORT_UC,
    [QROCE_QP_UD] = QROCE_TRANSPORT_UD,
    [QROCE_QP_GSI] = QROCE_TRANSPORT_UD,
    [QROCE_QP_XRC_SEND] = QROCE_TRANSPORT_XRC,
    [QROCE_QP_XRC_RECV] = QROCE_TRANSPORT_XRC,
    [QROCE_QP_RAW] = QROCE_TRANSPORT_NONE,
};

static bool describe_send_side(QroceEngine *e, QroceQp *qp,
                               const struct qroce_cmd_qp *desc)
{
    if (!desc->sq.stride) {
        return true;
    }
    if (qp->type == QROCE_QP_XRC_RECV) {
        return qroce_because(e, false, "an XRC target has no send queue");
    }
    qp->req.cq = qroce_table_find(e, &e->cqs, le32toh(desc->send_cq));
    return qp->req.cq &&
           qroce_queue_init(e, &qp->req.queue, &desc->sq, QROCE_MAX_WQES,
                            sizeof(struct qroce_send_wqe), MAX_SEND_STRIDE);
}

static bool describe_receive_side(QroceEngine *e, QroceQp *qp,
                                  const struct qroce_cmd_qp *desc)
{
    if (!desc->rq.stride && !desc->srq) {
        return true;
    }
    if (qp->transport == QROCE_TRANSPORT_XRC ||
        (desc->rq.stride && desc->srq)) {
        return qroce_because(e, false, "it has one receive queue too many");
    }
    qp->recv_cq = qroce_table_find(e, &e->cqs, le32toh(desc->recv_cq));
    if (!qp->recv_cq) {
        return false;
    }
    if (!desc->srq) {
        return qroce_recv_queue_init(e, &qp->rq.queue, &desc->rq);
    }
    qp->srq = qroce_table_find(e, &e->srqs, le32toh(desc->srq));
    if (qp->srq && qp->srq->cq) {
        return qroce_because(e, false, "SRQ %u is for XRC", qp->srq->number);
    }
    return qp->srq;
}

static bool describe(QroceEngine *e, QroceQp *qp,
                     const struct qroce_cmd_qp *desc)
{
    qp->type = desc->type;
    qp->flags = desc->flags;
    qp->pd = le32toh(desc->pd);
    qp->cookie = le64toh(desc->cookie);
    qp->context = le32toh(desc->context);
    if (qp->type >= QROCE_QP_TYPES) {
        return qroce_because(e, false, "QP type %u is unknown", qp->type);
    }
    if (qp->context >= QROCE_NUM_CONTEXTS) {
        return qroce_because(e, false, "there is no context %u", qp->context);
    }
    qp->transport = transports[qp->type];
    return describe_send_side(e, qp, desc) &&
           describe_receive_side(e, qp, desc);
}

static void count_use(QroceQp *qp, int change)
{
    if (qp->req.cq) {
        qp->req.cq->users += change;
    }
    if (qp->recv_cq) {
        qp->recv_cq->users += change;
    }
    if (qp->srq) {
        qp->srq->users += change;
    }
}

static void clear(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;

    qroce_sched_remove(qp);
    qroce_timer_remove(e, &req->timer);
    qroce_event_forget(e, &qp->events);
    qroce_faults_forget(e, qp);
    qroce_strict_forget(e, qp);
    qroce_turn_away_end(e, qp);
    qroce_timer_remove(e, &qp->congestion.timer);
    qp->congestion =
        (QroceCongestion){ .timer.expire = qroce_congestion_expire };
    g_clear_pointer(&req->work, g_free);
    *req = (QroceRequester){
        .queue = req->queue,
        .cq = req->cq,
        .window = QROCE_MAX_WINDOW * QROCE_WINDOW_UNIT,
        .timer.expire = qroce_completer_expire,
    };
    qp->rq = (QroceRecvQueue){ .queue = qp->rq.queue };
    g_free(qp->resp.answers);
    qp->resp = (QroceResponder){ 0 };
    qp->attr = (QroceQpAttr){ .qkey = qp->type == QROCE_QP_GSI ? GSI_QKEY : 0 };
    qp->receive.held = false;
    qp->state = QROCE_QPS_RESET;
}

QroceCmdStatus qroce_create_qp(QroceEngine *e, struct qroce_cmd *cmd)
{
    bool have_gsi = qroce_table_get(&e->qps, QROCE_GSI_QPN);
    g_autofree QroceQp *created = g_new0(QroceQp, 1);
    QroceQp *qp = created;

    if (!describe(e, qp, &cmd->qp)) {
        return QROCE_CMD_INVALID;
    }
    if (qp->type == QROCE_QP_GSI) {
        if (!qroce_below_limit(e, have_gsi, 1)) {
            return QROCE_CMD_LIMIT;
        }
        qp->number = QROCE_GSI_QPN;
        qroce_table_put(&e->qps, qp->number, g_steal_pointer(&created));
    } else {
        if (!qroce_below_limit(e, qroce_table_size(&e->qps) - have_gsi,
                               QROCE_MAX_QP)) {
            return QROCE_CMD_LIMIT;
        }
        qp->number = qroce_table_add(&e->qps, g_steal_pointer(&created));
    }
    qp->events.handle = qp->number;
    count_use(qp, 1);
    clear(e, qp);
    cmd->handle = htole32(qp->number);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_destroy_qp(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    if (qp->users) {
        return qroce_because(e, QROCE_CMD_BUSY, "%u groups or flows name QP %u",
                             qp->users, qp->number);
    }
    if (e->port.ethernet_qpn == qp->number) {
        e->port.ethernet_qpn = 0;
    }
    clear(e, qp);
    count_use(qp, -1);
    qroce_table_remove(&e->qps, qp->number);
    return QROCE_CMD_OK;
}

/* If this fails the queue is broken, which its next use reports. */
static void tell_receive_queue(QroceEngine *e, QroceQp *qp, size_t field,
                               uint32_t value)
{
    if (qp->rq.queue.entries) {
        qroce_queue_store(e, &qp->rq.queue, field, value);
    }
}

void qroce_qp_reset(QroceEngine *e, QroceQp *qp)
{
    clear(e, qp);
    tell_receive_queue(e, qp, QROCE_CONTROL(consumer), 0);
    tell_receive_queue(e, qp, QROCE_CONTROL(wants_doorbell), 0);
}

void qroce_qp_fail(QroceEngine *e, QroceQp *qp)
{
    if (qp->state == QROCE_QPS_ERR) {
        return;
    }
    qp->state = QROCE_QPS_ERR;
    qp->req.draining = false;
    qroce_timer_stop(&qp->req.timer);
    tell_receive_queue(e, qp, QROCE_CONTROL(wants_doorbell), 1);
    /* Pairs with software's barrier between producer and wants_doorbell. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (qp->receive.held) {
        qroce_receive_fail(e, qp, QROCE_WC_FLUSHED);
    }
    if (qp->srq || qp->type == QROCE_QP_XRC_RECV) {
        qroce_event_raise(e, &qp->events, QROCE_EVENT_LAST_WQE);
    }
    /* Flushing needs no room on the link, so it does not wait for any. */
    if (qp->line != &e->sched.ready) {
        qroce_sched_remove(qp);
    }
    qroce_sched_wake(e, qp);
}

void qroce_qp_fatal(QroceEngine *e, QroceQp *qp)
{
    if (qp->state != QROCE_QPS_ERR) {
        qroce_report(e, QROCE_COUNTER_QUEUE_ERRORS, "QP %u has failed",
                     qp->number);
        qroce_event_raise(e, &qp->events, QROCE_EVENT_QP_FATAL);
        qroce_qp_fail(e, qp);
    }
}

void qroce_qp_complete(QroceEngine *e, QroceQp *qp, QroceCq *cq,
                       struct qroce_cqe *cqe, bool solicited)
{
    uint8_t status = cqe->status;

    if (G_UNLIKELY(e->injection.rules) && status == QROCE_WC_SUCCESS) {
        qroce_inject_completion(e, qp, cq, cqe);
    }
    QROCE_OBSERVE(completion, e, cqe);
    if (!qroce_cq_push(e, cq, cqe, solicited)) {
        qroce_qp_fatal(e, qp);
    } else if (cqe->status != status) {
        qroce_qp_fail(e, qp);
    }
}

QroceStep qroce_qp_step(QroceEngine *e, QroceQp *qp)
{
    QroceStep step = QROCE_STEP_IDLE;

    if (qp->state >= QROCE_QPS_SQE) {
        /* This takes it from SQE to ERR if the send queue is broken. */
        step = qroce_work_flush(e, qp);
        if (step == QROCE_STEP_IDLE && qp->state == QROCE_QPS_ERR) {
            step = qroce_receive_flush(e, qp);
        }
        return step;
    }
    if (G_UNLIKELY(qp->congestion.cnp_owed)) {
        return qroce_congestion_send_cnp(e, qp);
    }
    /* The peer's reads take turns with its own requests. */
    qp->requester_first = qp->resp.answers_owed && !qp->requester_first;
    if (qp->requester_first) {
        step = qroce_requester_step(e, qp);
    }
    if (step == QROCE_STEP_IDLE && (qp->resp.answers_owed || qp->resp.reply)) {
        step = qroce_answer_step(e, qp);
    }
    if (step == QROCE_STEP_IDLE && !qp->requester_first) {
        step = qroce_requester_step(e, qp);
    }
    return step;
}
