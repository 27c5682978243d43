/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who runs the engine next. Waking a host thread costs more than a whole round
 * trip, so the link wakes nobody while something else is sure to look: a guest
 * that polls or posts, under a lease, or a host with a core to spare, which
 * lingers.
 *
 * A guest that has had its completion may turn to something else, so that ends
 * the lease, unless the guest has been posting without a pause. If it streams
 * small requests to one QP, it may also ring for only some of them. A guest
 * that leaves work waiting until the lease lapses, as one that spins on memory
 * does, loses both benefits for a while. If it spins for the WRITE that answers
 * its own, it is kept polling until that has come.
 *
 * A guest whose polls find nothing gives way to the host's other threads.
 */
#include "engine.h"

#define LEASE (1 * QROCE_MS)
#define LINGER (50 * QROCE_US)
#define SPIN (10 * QROCE_US)
#define ANSWER_TIME (50 * QROCE_US)
#define BULK_BYTES 1024
#define BUSY_DOORBELLS 32
#define STREAM_DOORBELLS 4
#define BATCH_MASK 15
#define MIN_DISTRUST (2 * QROCE_MS)
#define MAX_DISTRUST (250 * QROCE_MS)

void qroce_lease_end(QroceEngine *e)
{
    e->wakeups.lease_until = 0;
    e->wakeups.doorbells = 0;
}

static void set_batch_mask(QroceEngine *e, QroceQp *qp, uint32_t mask)
{
    qroce_queue_store(e, &qp->req.queue, QROCE_CONTROL(batch_mask), mask);
}

/* Returns true if something was posted with no doorbell. */
static bool end_batch(QroceEngine *e)
{
    QroceQp *qp = qroce_table_get(&e->qps, e->wakeups.stream_qpn);
    uint32_t producer;

    e->wakeups.batching = false;
    if (!qp) {
        return false;
    }
    set_batch_mask(e, qp, 0);
    /* Pairs with software's barrier between producer and batch_mask. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    qroce_sched_wake(e, qp);
    return qroce_queue_load(e, &qp->req.queue, QROCE_CONTROL(producer),
                            &producer) &&
           producer != qp->req.producer;
}

static void run(QroceEngine *e)
{
    if (e->wakeups.batching) {
        end_batch(e);
    }
    e->wakeups.completed = false;
    e->wakeups.run_again = qroce_sched_run(e);
}

static void ask_for_wakeups(QroceEngine *e)
{
    QroceWakeups *wakeups = &e->wakeups;
    QroceLink *link = e->config.link;

    if (wakeups->lease_until <= e->now ||
        (wakeups->completed && wakeups->doorbells < BUSY_DOORBELLS)) {
        wakeups->lease_until = 0;
    }
    if (link) {
        wakeups->run_again |= link->ops->want_wakeups(
            link, !wakeups->lease_until && !wakeups->run_again);
    }
}

void qroce_run_for_guest(QroceEngine *e)
{
    run(e);
    ask_for_wakeups(e);
}

static bool link_pushes(const QroceEngine *e)
{
    return e->config.link && e->config.link->pushes;
}

static void give_way(QroceEngine *e, bool found_work)
{
    QroceWakeups *wakeups = &e->wakeups;

    /* A guest that computes between its polls needs its core. */
    if (found_work || e->now - wakeups->last_poll > SPIN) {
        wakeups->spinning_since = e->now;
    } else if (e->now - wakeups->spinning_since >= SPIN || link_pushes(e)) {
        wakeups->spinning_since = e->now;
        e->ops.yield(e->opaque);
    }
    wakeups->last_poll = e->now;
}

/* Returns true while the guest is to be kept polling for a WRITE. */
static bool await_write(QroceEngine *e, bool arrived)
{
    QroceWakeups *wakeups = &e->wakeups;
    bool kept = wakeups->watches_memory && wakeups->write_due;

    if (arrived || (wakeups->write_due && wakeups->write_due <= e->now)) {
        wakeups->watches_memory &= arrived || !kept;
        wakeups->completed |= kept;
        wakeups->wrote = false;
        wakeups->write_due = 0;
    } else if (wakeups->wrote && wakeups->completed) {
        wakeups->wrote = false;
        wakeups->write_due = e->now + ANSWER_TIME;
    }
    kept = wakeups->watches_memory && wakeups->write_due;
    wakeups->completed &= !kept;
    return kept;
}

static uint64_t frames_moved(const QroceEngine *e)
{
    return e->counters[QROCE_COUNTER_RX_PACKETS] +
           e->counters[QROCE_COUNTER_TX_PACKETS];
}

bool qroce_run_for_poll(QroceEngine *e)
{
    uint64_t writes = e->counters[QROCE_COUNTER_RX_WRITES];
    uint64_t frames = frames_moved(e);
    bool again;

    if (e->config.poll) {
        e->wakeups.lease_until = e->now + LEASE;
    }
    e->wakeups.stream_doorbells = 0;
    if (e->config.strict) {
        qroce_strict_release(e);
    }
    run(e);
    give_way(e, e->wakeups.completed || frames != frames_moved(e));
    again = await_write(e, writes != e->counters[QROCE_COUNTER_RX_WRITES]);
    ask_for_wakeups(e);
    return again;
}

/* Returns true if the guest posts without a pause, and so has the lease. */
static bool note_doorbell(QroceEngine *e, const QroceQp *qp)
{
    QroceWakeups *wakeups = &e->wakeups;

    if (!qroce_qp_is_polled(e, qp) || e->now < wakeups->distrust_until) {
        return false;
    }
    if (e->now - wakeups->last_doorbell > LEASE) {
        wakeups->doorbells = 0;
    }
    wakeups->last_doorbell = e->now;
    if (wakeups->doorbells < BUSY_DOORBELLS) {
        wakeups->doorbells++;
        return false;
    }
    wakeups->lease_until = e->now + LEASE;
    return true;
}

void qroce_run_for_doorbell(QroceEngine *e, QroceQp *qp)
{
    QroceWakeups *wakeups = &e->wakeups;
    uint32_t started = qp->req.started;
    uint32_t psn = qp->req.next_psn;
    bool busy = note_doorbell(e, qp);

    QROCE_OBSERVE(doorbell, e, qp);
    if (e->config.strict) {
        qroce_strict_doorbell(e, qp);
    }
    qroce_sched_wake(e, qp);
    qroce_run_for_guest(e);
    wakeups->write_due = 0;
    wakeups->wrote = qp->req.started != started &&
                     qp->req.source.wqe.header.opcode == QROCE_WR_WRITE;
    if (!busy || wakeups->stream_qpn != qp->number ||
        qp->req.next_psn - psn > qp->req.started - started) {
        wakeups->stream_qpn = qp->number;
        wakeups->stream_doorbells = 0;
    } else if (wakeups->stream_doorbells < STREAM_DOORBELLS) {
        wakeups->stream_doorbells++;
    } else if (qp->state == QROCE_QPS_RTS && !e->config.strict &&
               !e->observed) {
        wakeups->batching = true;
        set_batch_mask(e, qp, BATCH_MASK);
    }
}

/* One lapse may be the host's scheduling, so the penalty starts small. */
static void distrust(QroceWakeups *wakeups, int64_t now)
{
    bool again = now - wakeups->distrust_until < 4 * LEASE;

    wakeups->distrust =
        CLAMP(again ? 4 * wakeups->distrust : 0, MIN_DISTRUST, MAX_DISTRUST);
    wakeups->distrust_until = now + wakeups->distrust;
}

void qroce_engine_run(QroceEngine *e, int64_t now)
{
    QroceWakeups *wakeups = &e->wakeups;
    uint64_t bytes = e->counters[QROCE_COUNTER_RX_ROCE_BYTES];
    uint64_t writes = e->counters[QROCE_COUNTER_RX_WRITES];
    bool lapsed = wakeups->lease_until && wakeups->lease_until <= now;
    bool left_posts, written;

    e->now = now;
    left_posts = wakeups->batching && end_batch(e);
    run(e);
    written = writes != e->counters[QROCE_COUNTER_RX_WRITES];
    if (written && wakeups->write_due) {
        /* The wake-up has had its own share of the time. */
        wakeups->watches_memory = now < wakeups->write_due + ANSWER_TIME;
        wakeups->write_due = 0;
    }
    if (lapsed) {
        if (left_posts || written) {
            distrust(wakeups, now);
        }
        qroce_lease_end(e);
    }
    bytes = e->counters[QROCE_COUNTER_RX_ROCE_BYTES] - bytes;
    /* Where each frame has a call of its own, lingering only slows a stream. */
    if (bytes && (bytes <= BULK_BYTES || !link_pushes(e))) {
        wakeups->linger_until = now + LINGER;
    }
    if (now < wakeups->linger_until && e->ops.guest_idle(e->opaque)) {
        wakeups->run_again = true;
    }
    ask_for_wakeups(e);
}

int64_t qroce_engine_deadline(const QroceEngine *e)
{
    /* The guest's own calls expire the timers too. */
    if (e->wakeups.lease_until) {
        return e->wakeups.lease_until;
    }
    if (e->wakeups.run_again) {
        return 0;
    }
    return e->fatal ? QROCE_NEVER : e->next_timer;
}
