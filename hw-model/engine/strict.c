/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Mistakes that hardware lets pass most of the time. Only for user QPs. */
#include <libdeflate.h>

#include "engine.h"

/* So much is watched at each end of a send buffer. */
#define WATCHED_BYTES 4096
/* These bound the time that one call takes. */
#define WATCHED_AT_ONCE 32
#define SEARCHED_ENTRIES 256
#define MAX_HELD 256
/*
 * The device is so quick that a program would hardly ever manage to change a
 * buffer in time. So a request waits this long, or until the guest polls.
 */
#define HOLD (20 * QROCE_MS)

static bool is_watched(const QroceQp *qp)
{
    return !(qp->flags & QROCE_QP_PRIVILEGED) && qroce_qp_sends(qp) &&
           qp->req.queue.entries;
}

/* Whether the entry names memory of its own, through SGEs. */
static bool has_sges(const QroceSendWqe *copy)
{
    return !(copy->wqe.header.flags & QROCE_WR_INLINE) &&
           !qroce_work_info(copy->wqe.header.opcode)->no_data;
}

/* Returns 0 if there is no buffer to watch. */
static uint32_t buffer_digest(QroceEngine *e, QroceQp *qp,
                              const QroceSendWqe *copy)
{
    const QroceAccess access = { .qp = qp, .pd = qp->pd, .peek = true };
    const struct qroce_sge *sges = copy->wqe.sges;
    uint32_t head = MIN(copy->length, WATCHED_BYTES);
    uint32_t tail = MIN(copy->length - head, WATCHED_BYTES);
    uint8_t data[2 * WATCHED_BYTES];

    if (!has_sges(copy) || qroce_work_info(copy->wqe.header.opcode)->fetches) {
        return 0;
    }
    e->sched.budget--;
    if (qroce_sges_copy(e, &access, sges, 0, data, head) != QROCE_MEM_OK ||
        qroce_sges_copy(e, &access, sges, copy->length - tail, data + head,
                        tail) != QROCE_MEM_OK) {
        return 0;
    }
    return libdeflate_crc32(0, data, head + tail) | 1;
}

static uint32_t *digest_slot(QroceQp *qp, uint32_t index)
{
    return &qp->strict.digests[index & (qroce_work_slots(&qp->req) - 1)];
}

static void check_signaled(QroceEngine *e, QroceQp *qp,
                           const QroceSendWqe *copy)
{
    if (qroce_work_signaled(qp, &copy->wqe.header)) {
        qp->strict.unsignaled = 0;
    } else if (++qp->strict.unsignaled == qp->req.queue.entries) {
        qroce_set_cause(e,
                        "none of the last %u requests is signaled, so no "
                        "completion will ever free a slot",
                        qp->strict.unsignaled);
        qroce_report(e, QROCE_COUNTER_STRICT,
                     "strict: the send queue of QP %u is full for good",
                     qp->number);
    }
}

/* Returns true if the next request has a buffer, which is now watched. */
static bool watch_next(QroceEngine *e, QroceQp *qp)
{
    QroceStrictQp *strict = &qp->strict;
    uint32_t index = strict->watched++;
    uint32_t *digest = digest_slot(qp, index);
    QroceSendWqe copy = { 0 };

    *digest = 0;
    if (qroce_work_load(e, qp, &copy, index) != QROCE_WC_SUCCESS) {
        return false;
    }
    check_signaled(e, qp, &copy);
    if (copy.wqe.header.flags & QROCE_WR_FENCE) {
        strict->past_fence = strict->watched;
    }
    /* From a fence on, requests may send what a READ is still fetching. */
    if (strict->past_fence - qp->req.started - 1 >= QROCE_MAX_STARTED) {
        *digest = buffer_digest(e, qp, &copy);
    }
    return *digest;
}

static void release(QroceEngine *e, QroceTimer *timer)
{
    qroce_strict_release(e);
}

void qroce_strict_release(QroceEngine *e)
{
    QroceQp *qp;

    while ((qp = g_queue_pop_head(&e->strict.held))) {
        qp->strict.holding = false;
        qroce_sched_wake(e, qp);
    }
    qroce_timer_stop(&e->strict.timer);
}

/* A program may post and end at once, and hardware would have sent by then. */
void qroce_strict_command(QroceEngine *e, const struct qroce_cmd *cmd)
{
    bool may_be_mistake = le16toh(cmd->opcode) == QROCE_CMD_DESTROY_KEY &&
                          !cmd->destroy.abandoned;

    if (e->strict.held.length && !may_be_mistake) {
        qroce_strict_release(e);
        qroce_sched_run(e);
    }
}

static void hold(QroceEngine *e, QroceQp *qp)
{
    /* A guest that sleeps on a CQ will not poll. */
    if (qp->strict.holding || !qroce_qp_is_polled(e, qp) ||
        e->strict.held.length == MAX_HELD) {
        return;
    }
    qp->strict.holding = true;
    g_queue_push_tail(&e->strict.held, qp);
    if (!e->strict.timer.deadline) {
        e->strict.timer.expire = release;
        qroce_timer_start(e, &e->strict.timer, HOLD);
    }
}

static void set_busy(QroceEngine *e, QroceQp *qp, bool busy)
{
    GList *link = &qp->strict.busy;

    if (link->data) {
        g_queue_unlink(&e->strict.busy, link);
    }
    link->data = busy ? qp : NULL;
    if (busy) {
        g_queue_push_head_link(&e->strict.busy, link);
    }
}

/* Sees some more requests before they are sent. */
static void watch(QroceEngine *e, QroceQp *qp)
{
    const QroceRequester *req = &qp->req;
    QroceStrictQp *strict = &qp->strict;
    uint32_t before = strict->producer;
    bool buffers = false;

    if (!qroce_queue_producer(e, &req->queue, req->completed, req->started,
                              &strict->producer)) {
        qroce_qp_fatal(e, qp);
        return;
    }
    /* A flush runs ahead of the watch. */
    if (!strict->digests ||
        strict->watched - req->started > strict->producer - req->started) {
        strict->watched = strict->past_fence = req->started;
        strict->unsignaled = 0;
    }
    if (!strict->digests) {
        strict->digests = g_new0(uint32_t, qroce_work_slots(req));
    }
    for (unsigned n = 0;
         n < WATCHED_AT_ONCE && strict->watched != strict->producer &&
         strict->watched - req->completed < qroce_work_slots(req);
         n++) {
        buffers |= watch_next(e, qp);
    }
    if (strict->producer != before) {
        set_busy(e, qp, true);
        if (buffers) {
            hold(e, qp);
        }
    }
}

bool qroce_strict_may_start(QroceEngine *e, QroceQp *qp)
{
    const QroceStrictQp *strict = &qp->strict;

    if (!is_watched(qp)) {
        return true;
    }
    if (!strict->digests ||
        strict->watched - qp->req.started - 1 >= QROCE_MAX_STARTED) {
        watch(e, qp);
    }
    return qroce_qp_sends(qp) && !strict->holding &&
           strict->watched != qp->req.started;
}

/* Returns the key of a region that is gone, or 0. */
static uint32_t lost_key(QroceEngine *e, const struct qroce_sge *sges,
                         unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        uint32_t key = le32toh(sges[i].key);

        if (sges[i].length && !qroce_key_get(e, key) &&
            qroce_table_has_used(&e->keys, key >> 8)) {
            return key;
        }
    }
    return 0;
}

static void report_lost_key(QroceEngine *e, const QroceQp *qp, uint32_t key,
                            const char *opcode, uint64_t wr_id)
{
    qroce_set_cause(e, "%s 0x%" PRIx64 " on QP %u has not completed", opcode,
                    wr_id, qp->number);
    qroce_report(e, QROCE_COUNTER_STRICT,
                 "strict: key 0x%x was deregistered under posted work", key);
}

/*
 * Most programs end with receives posted, and free things in any order. So it
 * is a mistake only if the QP is used afterwards.
 */
static void check_receives(QroceEngine *e, QroceQp *qp)
{
    const QroceRecvQueue *rq = qp->srq ? &qp->srq->rq : &qp->rq;
    QroceReceive receive;
    uint32_t producer;

    if (!rq->queue.entries || !qroce_queue_producer(e, &rq->queue, rq->consumer,
                                                    rq->consumer, &producer)) {
        return;
    }
    for (uint32_t i = 0;
         i < MIN(producer - rq->consumer, SEARCHED_ENTRIES) &&
         qroce_receive_read(e, &rq->queue, rq->consumer + i, &receive);
         i++) {
        uint32_t key =
            lost_key(e, receive.wqe.sges, receive.wqe.header.num_sge);

        if (key) {
            report_lost_key(e, qp, key, "RECV",
                            le64toh(receive.wqe.header.wr_id));
            return;
        }
    }
}

void qroce_strict_doorbell(QroceEngine *e, QroceQp *qp)
{
    if (!is_watched(qp)) {
        return;
    }
    if (qp->strict.keys_lost != e->strict.keys_lost) {
        qp->strict.keys_lost = e->strict.keys_lost;
        check_receives(e, qp);
    }
    watch(e, qp);
}

void qroce_strict_completing(QroceEngine *e, QroceQp *qp)
{
    uint32_t index = qp->req.completed;
    const QroceWork *work = qroce_work_at(&qp->req, index);
    QroceSendWqe copy = { 0 };
    uint32_t before;
    uint32_t after;

    if (!qp->strict.digests) {
        return;
    }
    before = *digest_slot(qp, index);
    *digest_slot(qp, index) = 0;
    if (!before || qroce_work_load(e, qp, &copy, index) != QROCE_WC_SUCCESS) {
        return;
    }
    after = buffer_digest(e, qp, &copy);
    if (after && after != before) {
        qroce_set_cause(e,
                        "its %u bytes at 0x%" PRIx64 " are not what was posted",
                        work->length, (uint64_t)le64toh(copy.wqe.sges[0].addr));
        qroce_report(e, QROCE_COUNTER_STRICT,
                     "strict: QP %u: the buffer of %s 0x%" PRIx64
                     " changed before its completion",
                     qp->number, qroce_work_info(work->opcode)->name,
                     work->wr_id);
    }
}

static bool uses_key(const QroceSendWqe *copy, const QroceKey *key)
{
    for (unsigned i = 0; has_sges(copy) && i < copy->wqe.header.num_sge; i++) {
        if (copy->wqe.sges[i].length &&
            le32toh(copy->wqe.sges[i].key) == key->key) {
            return true;
        }
    }
    return false;
}

/* Returns how many entries it has looked at, which are at most @limit. */
static uint32_t check_sends(QroceEngine *e, QroceQp *qp, const QroceKey *key,
                            uint32_t limit)
{
    uint32_t count = MIN(qp->strict.producer - qp->req.completed, limit);
    QroceSendWqe copy = { 0 };

    for (uint32_t i = 0; i < count; i++) {
        if (qroce_work_load(e, qp, &copy, qp->req.completed + i) ==
                QROCE_WC_SUCCESS &&
            uses_key(&copy, key)) {
            report_lost_key(e, qp, key->key,
                            qroce_work_info(copy.wqe.header.opcode)->name,
                            le64toh(copy.wqe.header.wr_id));
            break;
        }
    }
    return count;
}

void qroce_strict_deregistering(QroceEngine *e, const QroceKey *key)
{
    GList *link = e->strict.busy.head;

    e->strict.keys_lost++;
    for (int left = SEARCHED_ENTRIES; link && left > 0; left--) {
        QroceQp *qp = link->data;

        link = link->next;
        if (!is_watched(qp) || qp->strict.producer - qp->req.completed - 1 >=
                                   qp->req.queue.entries) {
            set_busy(e, qp, false);
        } else if (qp->pd == key->pd) {
            left -= (int)check_sends(e, qp, key, left);
        }
    }
}

void qroce_strict_forget(QroceEngine *e, QroceQp *qp)
{
    if (qp->strict.holding) {
        g_queue_remove(&e->strict.held, qp);
    }
    set_busy(e, qp, false);
    g_free(qp->strict.digests);
    qp->strict = (QroceStrictQp){ 0 };
}
