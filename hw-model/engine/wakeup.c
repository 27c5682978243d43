/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who runs the engine next. Waking a host thread costs more than a whole round
 * trip, so the link wakes nobody while something else is sure to look: a guest
 * that polls, under a lease, or a host with a core to spare, which lingers.
 */
#include "engine.h"

#define LEASE (1 * QROCE_MS)
#define LINGER (50 * QROCE_US)

static void run(QroceEngine *e)
{
    e->wakeups.run_again = qroce_sched_run(e);
}

static void ask_for_wakeups(QroceEngine *e)
{
    QroceWakeups *wakeups = &e->wakeups;
    QroceLink *link = e->config.link;

    if (wakeups->lease_until <= e->now) {
        qroce_lease_end(e);
    }
    if (link) {
        wakeups->run_again |= link->ops->want_wakeups(
            link, !wakeups->lease_until && !wakeups->run_again);
    }
}

void qroce_run_for_poll(QroceEngine *e)
{
    /* A completion ends the lease again. */
    if (e->config.poll) {
        e->wakeups.lease_until = e->now + LEASE;
    }
    qroce_run_for_guest(e);
}

void qroce_run_for_guest(QroceEngine *e)
{
    run(e);
    ask_for_wakeups(e);
}

void qroce_engine_run(QroceEngine *e, int64_t now)
{
    QroceWakeups *wakeups = &e->wakeups;
    uint64_t received = e->counters[QROCE_COUNTER_RX_ROCE_PACKETS];

    e->now = now;
    run(e);
    if (received != e->counters[QROCE_COUNTER_RX_ROCE_PACKETS]) {
        wakeups->linger_until = now + LINGER;
    }
    if (now < wakeups->linger_until && e->ops.guest_idle(e->opaque)) {
        wakeups->run_again = true;
    }
    ask_for_wakeups(e);
}

int64_t qroce_engine_deadline(const QroceEngine *e)
{
    /* A guest that polls expires the timers too. */
    if (e->wakeups.lease_until) {
        return e->wakeups.lease_until;
    }
    if (e->wakeups.run_again) {
        return 0;
    }
    return e->fatal ? QROCE_NEVER : e->next_timer;
}
