/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Event queues and their interrupts. */
#include "engine.h"

/* The rest follow when the driver says that it has taken some. */
#define EVENTS_AT_ONCE 512

QroceCmdStatus qroce_create_eq(QroceEngine *e, struct qroce_cmd *cmd)
{
    uint32_t number = le32toh(cmd->handle);
    QroceQueue queue;

    if (number >= QROCE_NUM_EQS || e->eqs[number].queue.entries) {
        return qroce_invalid(e, "event queue %u is not free", number);
    }
    if (!qroce_queue_init(e, &queue, &cmd->eq, QROCE_MAX_EVENTS,
                          sizeof(struct qroce_event),
                          sizeof(struct qroce_event))) {
        return QROCE_CMD_INVALID;
    }
    e->eqs[number].queue = queue;
    e->eqs_to_serve |= 1U << number;
    return QROCE_CMD_OK;
}

void qroce_event_raise(QroceEngine *e, QroceEventSource *source,
                       enum qroce_event_type type)
{
    if (!source->pending) {
        source->link.data = source;
        g_queue_push_tail_link(&e->eqs[source->eq].backlog, &source->link);
    }
    source->pending |= 1U << type;
    e->eqs_to_serve |= 1U << source->eq;
}

void qroce_event_forget(QroceEngine *e, QroceEventSource *source)
{
    if (source->pending) {
        g_queue_unlink(&e->eqs[source->eq].backlog, &source->link);
        source->pending = 0;
    }
}

void qroce_events_consumed(QroceEngine *e, unsigned eq, uint32_t consumer)
{
    QroceEq *queue = &e->eqs[eq];

    if (consumer - queue->consumer > queue->producer - queue->consumer) {
        qroce_set_cause(e, "%u is outside %u to %u", consumer, queue->consumer,
                        queue->producer);
        qroce_report(e, QROCE_COUNTER_BAD_DOORBELLS,
                     "ignored a consumer index for event queue %u", eq);
        return;
    }
    queue->consumer = consumer;
    e->eqs_to_serve |= 1U << eq;
}

static struct qroce_event take_event(QroceEngine *e, QroceEventSource *source)
{
    struct qroce_event event = {
        .type = __builtin_ctz(source->pending),
        .handle = htole32(source->handle),
    };

    if (event.type == QROCE_EVENT_REQUESTER_FAULT ||
        event.type == QROCE_EVENT_RESPONDER_FAULT) {
        const QroceQp *qp = QROCE_OWNER(source, QroceQp, events);
        const QroceFault *fault =
            &qp->faults[event.type - QROCE_EVENT_REQUESTER_FAULT];

        event.fault_flags = fault->write ? QROCE_FAULT_WRITE : 0;
        event.fault_iova = htole64(fault->iova);
        event.fault_length = htole32(fault->length);
        event.fault_key = htole32(fault->key);
    }
    if (source->pending == 1U << event.type) {
        qroce_event_forget(e, source);
    } else {
        source->pending &= ~(1U << event.type);
    }
    return event;
}

static void deliver(QroceEngine *e, unsigned number)
{
    QroceEq *eq = &e->eqs[number];
    uint32_t before = eq->producer;

    while (eq->backlog.head && eq->producer - before < EVENTS_AT_ONCE &&
           eq->producer - eq->consumer < eq->queue.entries) {
        struct qroce_event event = take_event(e, eq->backlog.head->data);

        if (!qroce_queue_post(e, &eq->queue, eq->producer++, &event)) {
            qroce_fatal(e);
            return;
        }
    }
    if (eq->producer != before && !qroce_inject_interrupt(e)) {
        e->ops.interrupt(e->opaque, number);
    }
}

void qroce_events_deliver(QroceEngine *e)
{
    while (e->eqs_to_serve && !e->fatal) {
        unsigned number = __builtin_ctz(e->eqs_to_serve);

        e->eqs_to_serve &= ~(1U << number);
        deliver(e, number);
    }
}
