/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Shared receive queues. */
#include "engine.h"

static bool check_limit(QroceEngine *e, const QroceQueue *queue, uint32_t limit)
{
    return limit <= queue->entries ||
           qroce_because(e, false, "limit %u is above the queue's %u entries",
                         limit, queue->entries);
}

static QroceSrq *find_srq(QroceEngine *e, const struct qroce_cmd *cmd)
{
    return qroce_table_find(e, &e->srqs, le32toh(cmd->handle));
}

QroceCmdStatus qroce_create_srq(QroceEngine *e, struct qroce_cmd *cmd)
{
    uint32_t cqn = le32toh(cmd->srq.cq);
    QroceCq *cq = cqn ? qroce_table_find(e, &e->cqs, cqn) : NULL;
    QroceQueue queue;
    QroceSrq *srq;

    if ((cqn && !cq) || !qroce_recv_queue_init(e, &queue, &cmd->srq.queue) ||
        !check_limit(e, &queue, le32toh(cmd->srq.limit))) {
        return QROCE_CMD_INVALID;
    }
    if (!qroce_below_limit(e, qroce_table_size(&e->srqs), QROCE_MAX_SRQ)) {
        return QROCE_CMD_LIMIT;
    }
    srq = g_new0(QroceSrq, 1);
    srq->number = qroce_table_add(&e->srqs, srq);
    srq->events.handle = srq->number;
    srq->rq.queue = queue;
    srq->pd = le32toh(cmd->srq.pd);
    srq->limit = le32toh(cmd->srq.limit);
    srq->xrcd = le32toh(cmd->srq.xrcd);
    srq->cookie = le64toh(cmd->srq.cookie);
    srq->cq = cq;
    if (cq) {
        cq->users++;
    }
    cmd->handle = htole32(srq->number);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_resize_srq(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceSrq *srq = find_srq(e, cmd);
    uint32_t producer;
    QroceQueue queue;

    if (!srq || !qroce_recv_queue_init(e, &queue, &cmd->srq.queue) ||
        !check_limit(e, &queue, srq->limit) ||
        !qroce_queue_producer(e, &queue, srq->rq.consumer, srq->rq.producer,
                              &producer) ||
        !qroce_queue_store(e, &queue, QROCE_CONTROL(consumer),
                           srq->rq.consumer)) {
        return QROCE_CMD_INVALID;
    }
    srq->rq.queue = queue;
    srq->rq.producer = producer;
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_arm_srq(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceSrq *srq = find_srq(e, cmd);

    if (!srq || !check_limit(e, &srq->rq.queue, le32toh(cmd->srq.limit))) {
        return QROCE_CMD_INVALID;
    }
    srq->limit = le32toh(cmd->srq.limit);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_query_srq(QroceEngine *e, struct qroce_cmd *cmd)
{
    const QroceSrq *srq = find_srq(e, cmd);

    if (!srq) {
        return QROCE_CMD_INVALID;
    }
    cmd->srq.limit = htole32(srq->limit);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_destroy_srq(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceSrq *srq = find_srq(e, cmd);

    if (!srq) {
        return QROCE_CMD_INVALID;
    }
    if (srq->users) {
        return qroce_because(e, QROCE_CMD_BUSY, "%u QPs use SRQ %u", srq->users,
                             srq->number);
    }
    if (srq->cq) {
        srq->cq->users--;
    }
    qroce_event_forget(e, &srq->events);
    qroce_table_remove(&e->srqs, srq->number);
    return QROCE_CMD_OK;
}

void qroce_srq_check_limit(QroceEngine *e, QroceSrq *srq)
{
    QroceRecvQueue *rq = &srq->rq;

    /* The producer index as last read may be behind. */
    if (rq->producer - rq->consumer < srq->limit &&
        qroce_queue_producer(e, &rq->queue, rq->consumer, rq->producer,
                             &rq->producer) &&
        rq->producer - rq->consumer < srq->limit) {
        srq->limit = 0;
        qroce_event_raise(e, &srq->events, QROCE_EVENT_SRQ_LIMIT);
    }
}

void qroce_srq_fail(QroceEngine *e, QroceSrq *srq)
{
    qroce_report(e, QROCE_COUNTER_QUEUE_ERRORS, "SRQ %u is broken",
                 srq->number);
    qroce_event_raise(e, &srq->events, QROCE_EVENT_SRQ_ERROR);
    srq->broken = true;
}
