/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who runs the engine next. Waking a host thread costs more than a whole round
 * trip, so the link wakes nobody while something else is sure to look: a guest
 * that polls or posts, under a lease, or a host with a core to spare, which
 * lingers.
 *
 * A guest that has had its completion may turn to something else, so that ends
 * the lease, unless the guest has been posting without a pause. If it then
 * leaves a peer's WRITE waiting, as one that spins on memory does, it loses
 * that benefit for a while.
 */
#include "engine.h"

#define LEASE (1 * QROCE_MS)
#define LINGER (50 * QROCE_US)
#define BUSY_DOORBELLS 32
#define DISTRUST (250 * QROCE_MS)

void qroce_lease_end(QroceEngine *e)
{
    e->wakeups.lease_until = 0;
    e->wakeups.doorbells = 0;
}

static void run(QroceEngine *e)
{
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

void qroce_run_for_poll(QroceEngine *e)
{
    if (e->config.poll) {
        e->wakeups.lease_until = e->now + LEASE;
    }
    qroce_run_for_guest(e);
}

static bool is_polled(const QroceQp *qp)
{
    return !(qp->flags & QROCE_QP_PRIVILEGED) && qp->req.cq &&
           !qp->req.cq->arm && !(qp->recv_cq && qp->recv_cq->arm);
}

void qroce_note_doorbell(QroceEngine *e, const QroceQp *qp)
{
    QroceWakeups *wakeups = &e->wakeups;

    if (!e->config.poll || !is_polled(qp) || e->now < wakeups->distrust_until) {
        return;
    }
    if (e->now - wakeups->last_doorbell > LEASE) {
        wakeups->doorbells = 0;
    }
    wakeups->last_doorbell = e->now;
    if (wakeups->doorbells < BUSY_DOORBELLS) {
        wakeups->doorbells++;
    } else {
        wakeups->lease_until = e->now + LEASE;
    }
}

void qroce_engine_run(QroceEngine *e, int64_t now)
{
    QroceWakeups *wakeups = &e->wakeups;
    uint64_t packets = e->counters[QROCE_COUNTER_RX_ROCE_PACKETS];
    uint64_t writes = e->counters[QROCE_COUNTER_RX_WRITES];
    bool lapsed = wakeups->lease_until && wakeups->lease_until <= now;

    e->now = now;
    run(e);
    if (lapsed) {
        if (writes != e->counters[QROCE_COUNTER_RX_WRITES]) {
            wakeups->distrust_until = now + DISTRUST;
        }
        qroce_lease_end(e);
    }
    if (packets != e->counters[QROCE_COUNTER_RX_ROCE_PACKETS]) {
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
