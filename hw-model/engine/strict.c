/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Mistakes that hardware lets pass most of the time. Only for user QPs. */
#include <isa-l/crc.h>

#include "engine.h"

/* How much of a send buffer is watched, and of how many requests. */
#define WATCHED_BYTES 16384
#define WATCHED_PER_DOORBELL 64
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
    const struct qroce_send_wqe *header = &copy->wqe.header;
    size_t size = MIN(copy->length, WATCHED_BYTES);
    g_autofree uint8_t *data = NULL;

    /* A fenced request may send what an earlier READ is still fetching. */
    if (!has_sges(copy) || qroce_work_info(header->opcode)->fetches ||
        header->flags & QROCE_WR_FENCE) {
        return 0;
    }
    data = g_malloc(size);
    if (qroce_sges_copy(e, &access, copy->wqe.sges, 0, data, size) !=
        QROCE_MEM_OK) {
        return 0;
    }
    return crc32_gzip_refl(0, data, size) | 1;
}

static uint32_t *digest_slot(QroceQp *qp, uint32_t index)
{
    return &qp->strict.digests[index & (qp->req.queue.entries - 1)];
}

static void watch(QroceEngine *e, QroceQp *qp, uint32_t index, bool digest)
{
    QroceSendWqe copy = { 0 };

    *digest_slot(qp, index) = 0;
    if (qroce_work_load(e, qp, &copy, index) != QROCE_WC_SUCCESS) {
        return;
    }
    if (digest) {
        *digest_slot(qp, index) = buffer_digest(e, qp, &copy);
        qp->strict.holding |= *digest_slot(qp, index) != 0;
    }
    if (qroce_work_signaled(qp, &copy.wqe.header)) {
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

static bool read_producer(QroceEngine *e, QroceQp *qp, uint32_t *producer)
{
    return qroce_queue_producer(e, &qp->req.queue, qp->req.completed,
                                qp->req.started, producer);
}

void qroce_strict_doorbell(QroceEngine *e, QroceQp *qp)
{
    QroceStrictQp *strict = &qp->strict;
    bool was_holding = strict->holding;
    uint32_t producer;

    if (!is_watched(qp) || !read_producer(e, qp, &producer)) {
        return;
    }
    if (!strict->digests) {
        strict->digests = g_new0(uint32_t, qp->req.queue.entries);
    }
    /* A flush, or a look at the queue between doorbells, can run ahead. */
    if (strict->watched - qp->req.completed > producer - qp->req.completed) {
        strict->watched = qp->req.completed;
        strict->unsignaled = 0;
    }
    for (unsigned n = 0; strict->watched != producer; n++) {
        watch(e, qp, strict->watched++, n < WATCHED_PER_DOORBELL);
    }
    /* A guest that sleeps on a CQ will not poll. */
    strict->holding &= was_holding || qroce_qp_is_polled(e, qp);
    if (strict->holding && !was_holding) {
        g_queue_push_tail(&e->strict.held, qp);
        if (!e->strict.timer.deadline) {
            e->strict.timer.expire = release;
            qroce_timer_start(e, &e->strict.timer, HOLD);
        }
    }
}

bool qroce_strict_may_start(const QroceQp *qp)
{
    /* Its doorbell is on the way, and must see it before it is sent. */
    return !is_watched(qp) ||
           (!qp->strict.holding && qp->req.started != qp->strict.watched);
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

static void check_posted(QroceEngine *e, QroceQp *qp, const QroceKey *key)
{
    QroceSendWqe copy = { 0 };
    uint32_t producer;

    if (!read_producer(e, qp, &producer)) {
        return;
    }
    for (uint32_t i = qp->req.completed; i != producer; i++) {
        if (qroce_work_load(e, qp, &copy, i) == QROCE_WC_SUCCESS &&
            uses_key(&copy, key)) {
            qroce_set_cause(e, "%s 0x%" PRIx64 " on QP %u has not completed",
                            qroce_work_info(copy.wqe.header.opcode)->name,
                            (uint64_t)le64toh(copy.wqe.header.wr_id),
                            qp->number);
            qroce_report(e, QROCE_COUNTER_STRICT,
                         "strict: key 0x%x was deregistered under posted work",
                         key->key);
            return;
        }
    }
}

void qroce_strict_deregistering(QroceEngine *e, const QroceKey *key)
{
    GHashTableIter iter;
    void *object;

    g_hash_table_iter_init(&iter, e->qps.objects);
    while (g_hash_table_iter_next(&iter, NULL, &object)) {
        QroceQp *qp = object;

        if (qp->pd == key->pd && is_watched(qp)) {
            check_posted(e, qp, key);
        }
    }
}

void qroce_strict_forget(QroceEngine *e, QroceQp *qp)
{
    if (qp->strict.holding) {
        g_queue_remove(&e->strict.held, qp);
    }
    g_free(qp->strict.digests);
    qp->strict = (QroceStrictQp){ 0 };
}
