/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Loading a saved state, which is untrusted. Each object is made by the
 * command that a guest would use, and so meets the same checks and limits.
 * Guest memory is not touched: it may not have arrived yet.
 */
#include "injection.h"
#include "saved.h"

/* A peer that keeps sending must not keep a load from ending. */
#define MAX_WAITING_FRAMES (1 << 22)

static struct qroce_pages describe_pages(const QrocePages *pages)
{
    return (struct qroce_pages){
        .root = htole64(pages->root),
        .offset = htole32(pages->offset),
        .levels = pages->levels,
        .page_shift = pages->page_shift,
    };
}

static struct qroce_queue_desc describe_queue(const QroceQueue *queue)
{
    return (struct qroce_queue_desc){
        .pages = describe_pages(&queue->pages),
        .entries = htole32(queue->entries),
        .stride = htole32(queue->stride),
    };
}

#define NUMBER_OF(object) htole32((object) ? (object)->number : 0)

/* Has the command give its object the @number that it had. */
static void *create(QroceEngine *e, QroceTable *table, uint32_t number,
                    QroceCommand *command, struct qroce_cmd *cmd)
{
    void *object;

    if (qroce_table_get(table, number)) {
        return qroce_because(e, NULL, "there are two of %s %u", table->kind,
                             number);
    }
    table->first = number;
    table->passed = 0;
    if (command(e, cmd) != QROCE_CMD_OK) {
        return NULL;
    }
    object = qroce_table_get(table, number);
    if (!object) {
        qroce_set_cause(e, "this %s cannot have the number %u", table->kind,
                        number);
    }
    return object;
}

bool qroce_restore_events(QroceEngine *e, QroceEventSource *source,
                          uint32_t allowed)
{
    uint32_t pending = source->pending;

    source->pending = 0;
    if (pending & ~allowed) {
        return qroce_because(e, false, "it cannot have the events 0x%x",
                             pending & ~allowed);
    }
    for (; pending; pending &= pending - 1) {
        qroce_event_raise(e, source, __builtin_ctz(pending));
    }
    return true;
}

void *qroce_add_eq(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceEq *eq = draft;
    struct qroce_cmd cmd = {
        .handle = htole32(n),
        .eq = describe_queue(&eq->queue),
    };

    if (!qroce_below_limit(e, n, QROCE_NUM_EQS) ||
        (eq->queue.entries && qroce_create_eq(e, &cmd) != QROCE_CMD_OK)) {
        return NULL;
    }
    return &e->eqs[n];
}

bool qroce_restore_eq(QroceEngine *e, void *object)
{
    const QroceEq *eq = object;

    return eq->producer - eq->consumer <= eq->queue.entries ||
           qroce_because(e, false, "it holds more events than it has room for");
}

void *qroce_add_cq(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceCq *cq = draft;
    struct qroce_cmd cmd = { .cq = {
                                 .queue = describe_queue(&cq->queue),
                                 .context = htole32(cq->context),
                                 .eq = htole32(cq->completion_events.eq),
                             } };

    return create(e, &e->cqs, cq->number, qroce_create_cq, &cmd);
}

bool qroce_restore_cq(QroceEngine *e, void *object)
{
    QroceCq *cq = object;

    if (cq->held) {
        qroce_timer_start(e, &cq->hold_timer, cq->hold_usecs * QROCE_US);
    }
    return qroce_restore_events(e, &cq->completion_events,
                                QROCE_EVENT_BIT(COMPLETION)) &&
           qroce_restore_events(e, &cq->error_events,
                                QROCE_EVENT_BIT(CQ_ERROR));
}

bool qroce_restore_receive_queue(QroceEngine *e, void *object)
{
    QroceRecvQueue *rq = object;

    rq->producer = rq->consumer;
    return true;
}

void *qroce_add_srq(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceSrq *srq = draft;
    struct qroce_cmd cmd = { .srq = {
                                 .queue = describe_queue(&srq->rq.queue),
                                 .cookie = htole64(srq->cookie),
                                 .pd = htole32(srq->pd),
                                 .limit = htole32(srq->limit),
                                 .xrcd = htole32(srq->xrcd),
                                 .cq = NUMBER_OF(srq->cq),
                             } };

    return create(e, &e->srqs, srq->number, qroce_create_srq, &cmd);
}

bool qroce_restore_srq(QroceEngine *e, void *object)
{
    return qroce_restore_events(e, &((QroceSrq *)object)->events,
                                QROCE_EVENT_BIT(SRQ_LIMIT) |
                                    QROCE_EVENT_BIT(SRQ_ERROR));
}

static bool bind_window(QroceEngine *e, QroceKey *window, const QroceKey *saved)
{
    QroceKey *region = saved->region;

    if (saved->valid != !!region) {
        return qroce_because(e, false, "only a bound window is valid");
    }
    if (region &&
        (region->region || !region->valid || saved->length > region->length ||
         saved->region_offset > region->length - saved->length)) {
        return qroce_because(e, false, "key 0x%x has no such bytes to bind",
                             region->key);
    }
    window->region = region;
    window->region_offset = saved->region_offset;
    window->iova = saved->iova;
    window->length = saved->length;
    window->access = saved->access;
    window->valid = saved->valid;
    if (region) {
        region->windows++;
    }
    return true;
}

void *qroce_add_key(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceKey *saved = draft;
    /* A fast registration describes its memory as a region does. */
    bool fast = saved->type == QROCE_KEY_FAST;
    struct qroce_cmd cmd = { .key = {
                                 .pages = describe_pages(&saved->pages),
                                 .iova = htole64(saved->iova),
                                 .length = htole64(saved->length),
                                 .pd = htole32(saved->pd),
                                 .access = htole32(saved->access),
                                 .type = fast ? QROCE_KEY_REGION : saved->type,
                             } };
    QroceKey *key =
        create(e, &e->keys, saved->key >> 8, qroce_create_key, &cmd);

    if (!key) {
        return NULL;
    }
    key->key = saved->key;
    if (fast) {
        key->type = saved->type;
        key->valid = saved->valid;
    }
    return key->type < QROCE_KEY_WINDOW_1 || bind_window(e, key, saved) ? key :
                                                                          NULL;
}

void *qroce_add_qp(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceQp *qp = draft;
    struct qroce_cmd cmd = { .qp = {
                                 .sq = describe_queue(&qp->req.queue),
                                 .rq = describe_queue(&qp->rq.queue),
                                 .cookie = htole64(qp->cookie),
                                 .context = htole32(qp->context),
                                 .pd = htole32(qp->pd),
                                 .send_cq = NUMBER_OF(qp->req.cq),
                                 .recv_cq = NUMBER_OF(qp->recv_cq),
                                 .srq = NUMBER_OF(qp->srq),
                                 .type = qp->type,
                                 .flags = qp->flags,
                             } };

    return create(e, &e->qps, qp->number, qroce_create_qp, &cmd);
}

void *qroce_add_membership(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceMembership *membership = draft;
    struct qroce_cmd cmd = { .handle = NUMBER_OF(membership->qp) };

    memcpy(cmd.gid.gid, membership->gid, QROCE_GID_SIZE);
    return qroce_attach_group(e, &cmd) == QROCE_CMD_OK ? draft : NULL;
}

void *qroce_add_flow(QroceEngine *e, void *owner, void *draft, unsigned n)
{
    const QroceFlow *flow = draft;
    struct qroce_cmd cmd = { .flow = flow->rule };

    return create(e, &e->flows, flow->number, qroce_create_flow, &cmd);
}

static bool restore_gid(QroceEngine *e, unsigned index)
{
    const QroceGid *gid = &e->port.gids[index];
    struct qroce_cmd cmd = {
        .handle = htole32(index),
        .gid.vlan = htole16(gid->vlan),
    };

    memcpy(cmd.gid.gid, gid->gid, QROCE_GID_SIZE);
    memcpy(cmd.gid.mac, gid->mac, QROCE_MAC_SIZE);
    return !gid->valid || qroce_set_gid(e, &cmd) == QROCE_CMD_OK;
}

bool qroce_restore_port(QroceEngine *e, void *object)
{
    QrocePort *port = object;
    struct qroce_cmd cmd = {
        .port = {
            .mtu = port->mtu,
            .flags = (port->promiscuous ? QROCE_PORT_PROMISCUOUS : 0) |
                     (port->disabled ? QROCE_PORT_DISABLED : 0),
            .ethernet_qpn = htole32(port->ethernet_qpn),
        },
    };

    for (unsigned i = 0; i < QROCE_NUM_GIDS; i++) {
        if (!restore_gid(e, i)) {
            return false;
        }
    }
    memcpy(cmd.port.mac, port->mac, QROCE_MAC_SIZE);
    return qroce_set_port(e, &cmd) == QROCE_CMD_OK &&
           qroce_restore_events(e, &port->events, QROCE_EVENT_BIT(LINK));
}

bool qroce_restore_device(QroceEngine *e, void *object)
{
    const QroceQueue *commands = &e->cmd_queue;

    if (qroce_mac_is_group(e->config.mac)) {
        return qroce_because(e, false, "its MAC is a multicast address");
    }
    if (e->enabled &&
        (commands->entries != QROCE_CMD_SLOTS || commands->pages.levels ||
         commands->stride != sizeof(struct qroce_cmd))) {
        return qroce_because(e, false, "its command queue is malformed");
    }
    return true;
}

static bool check_mac(const QroceConfig *own, const uint8_t *saved,
                      GError **error)
{
    if (own->mac_generated || !memcmp(saved, own->mac, QROCE_MAC_SIZE)) {
        return true;
    }
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                "properties.mac: it was 'mac=%02x:%02x:%02x:%02x:%02x:%02x', "
                "and is another here",
                saved[0], saved[1], saved[2], saved[3], saved[4], saved[5]);
    return false;
}

/* They were timed by a clock that has just been set. */
static void restart_faults(QroceEngine *e)
{
    const GPtrArray *rules = e->injection.rules;

    e->injection.link_down_until = 0;
    for (unsigned i = 0; rules && i < rules->len; i++) {
        QroceRule *rule = rules->pdata[i];

        rule->starts = e->now + (int64_t)rule->after;
    }
}

/* What was flooded while it waited, the VM has had where it was before. */
static void drop_waiting_frames(QroceLink *link)
{
    size_t length;

    for (unsigned i = 0; i < MAX_WAITING_FRAMES; i++) {
        if (!link->ops->receive(link, &length)) {
            break;
        }
    }
    link->ops->flush(link, false);
}

bool qroce_engine_load(QroceEngine *e, const uint8_t *data, size_t size,
                       int64_t now, GError **error)
{
    const QroceConfig own = e->config;
    bool unplugged = e->port.unplugged;
    bool link_up = e->port.link_up;

    e->now = now;
    restart_faults(e);
    qroce_engine_reset(e);
    /* A state that is refused must not have claimed its MACs. */
    e->config.link = NULL;
    if (!qroce_saved_read(e, data, size, error) ||
        !check_mac(&own, e->config.mac, error)) {
        e->config = own;
        e->port.unplugged = unplugged;
        e->port.link_up = link_up;
        qroce_engine_reset(e);
        return false;
    }
    e->config.link = own.link;
    if (own.link) {
        drop_waiting_frames(own.link);
    }
    qroce_port_update_link(e);
    /* Peers then wait for it, however long its VM takes to start. */
    qroce_engine_announce(e);
    return true;
}

const uint8_t *qroce_engine_mac(const QroceEngine *e)
{
    return e->config.mac;
}
