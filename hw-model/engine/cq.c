/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Completion queues. */
#include "engine.h"

static bool init_queue(QroceEngine *e, QroceQueue *queue,
                       const struct qroce_queue_desc *desc)
{
    return qroce_queue_init(e, queue, desc, QROCE_MAX_CQES,
                            sizeof(struct qroce_cqe), sizeof(struct qroce_cqe));
}

static void notify(QroceEngine *e, QroceCq *cq)
{
    cq->arm = QROCE_UNARMED;
    cq->held = 0;
    qroce_timer_stop(&cq->hold_timer);
    qroce_event_raise(e, &cq->completion_events, QROCE_EVENT_COMPLETION);
}

static void hold_expired(QroceEngine *e, QroceTimer *timer)
{
    notify(e, QROCE_OWNER(timer, QroceCq, hold_timer));
}

QroceCmdStatus qroce_create_cq(QroceEngine *e, struct qroce_cmd *cmd)
{
    uint32_t context = le32toh(cmd->cq.context);
    uint32_t eq = le32toh(cmd->cq.eq);
    QroceQueue queue;
    QroceCq *cq;

    if (context >= QROCE_NUM_CONTEXTS) {
        return qroce_invalid(e, "there is no context %u", context);
    }
    if (eq >= QROCE_NUM_EQS || !e->eqs[eq].queue.entries) {
        return qroce_invalid(e, "there is no event queue %u", eq);
    }
    if (!init_queue(e, &queue, &cmd->cq.queue)) {
        return QROCE_CMD_INVALID;
    }
    if (!qroce_below_limit(e, qroce_table_size(&e->cqs), QROCE_MAX_CQ)) {
        return QROCE_CMD_LIMIT;
    }
    cq = g_new0(QroceCq, 1);
    cq->number = qroce_table_add(&e->cqs, cq);
    cq->context = context;
    cq->queue = queue;
    cq->hold_timer.expire = hold_expired;
    cq->completion_events.handle = cq->number;
    cq->completion_events.eq = eq;
    cq->error_events.handle = cq->number;
    cmd->handle = htole32(cq->number);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_resize_cq(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceCq *cq = qroce_table_find(e, &e->cqs, le32toh(cmd->handle));
    QroceQueue queue;
    uint32_t consumer;

    if (!cq || !init_queue(e, &queue, &cmd->cq.queue) ||
        !qroce_queue_load(e, &queue, QROCE_CONTROL(consumer), &consumer)) {
        return QROCE_CMD_INVALID;
    }
    if (cq->producer - consumer > queue.entries) {
        return qroce_invalid(e, "%u unpolled completions do not fit in %u",
                             cq->producer - consumer, queue.entries);
    }
    cq->queue = queue;
    cq->consumer = consumer;
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_moderate_cq(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceCq *cq = qroce_table_find(e, &e->cqs, le32toh(cmd->handle));

    if (!cq) {
        return QROCE_CMD_INVALID;
    }
    cq->hold_count = le16toh(cmd->moderation.count);
    cq->hold_usecs = le16toh(cmd->moderation.usecs);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_destroy_cq(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceCq *cq = qroce_table_find(e, &e->cqs, le32toh(cmd->handle));

    if (!cq) {
        return QROCE_CMD_INVALID;
    }
    if (cq->users) {
        return qroce_because(e, QROCE_CMD_BUSY, "%u queues complete to CQ %u",
                             cq->users, cq->number);
    }
    qroce_timer_remove(e, &cq->hold_timer);
    qroce_event_forget(e, &cq->completion_events);
    qroce_event_forget(e, &cq->error_events);
    qroce_table_remove(&e->cqs, cq->number);
    return QROCE_CMD_OK;
}

void qroce_cq_arm(QroceEngine *e, QroceCq *cq, QroceArm arm)
{
    cq->arm = MAX(cq->arm, arm);
    qroce_lease_end(e);
    if (e->config.strict) {
        qroce_strict_release(e);
    }
}

static bool has_room(QroceEngine *e, QroceCq *cq)
{
    if (cq->producer - cq->consumer < cq->queue.entries) {
        return true;
    }
    if (!qroce_queue_load(e, &cq->queue, QROCE_CONTROL(consumer),
                          &cq->consumer)) {
        return false;
    }
    return cq->producer - cq->consumer < cq->queue.entries ||
           qroce_because(e, false, "none of its %u entries has been polled",
                         cq->queue.entries);
}

static void note_completion(QroceEngine *e, QroceCq *cq)
{
    if (++cq->held >= cq->hold_count || !cq->hold_usecs) {
        notify(e, cq);
    } else if (cq->held == 1) {
        qroce_timer_start(e, &cq->hold_timer, cq->hold_usecs * QROCE_US);
    }
}

void qroce_cq_break(QroceEngine *e, QroceCq *cq)
{
    if (!cq->broken) {
        qroce_report(e, QROCE_COUNTER_CQ_OVERRUNS, "CQ %u lost a completion",
                     cq->number);
        qroce_event_raise(e, &cq->error_events, QROCE_EVENT_CQ_ERROR);
        cq->broken = true;
    }
}

bool qroce_cq_push(QroceEngine *e, QroceCq *cq, struct qroce_cqe *cqe,
                   bool solicited)
{
    cqe->timestamp = htole64(e->now);
    if (!cq->broken && !(has_room(e, cq) &&
                         qroce_queue_post(e, &cq->queue, cq->producer, cqe))) {
        qroce_cq_break(e, cq);
    }
    if (cq->broken) {
        return qroce_because(e, false, "its CQ %u is in error", cq->number);
    }
    cq->producer++;
    e->wakeups.completed = true;
    if (cq->arm == QROCE_ARMED ||
        (cq->arm == QROCE_ARMED_SOLICITED &&
         (solicited || cqe->status != QROCE_WC_SUCCESS))) {
        note_completion(e, cq);
    }
    return true;
}
