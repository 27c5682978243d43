/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Timers. ACK timers are stopped or put off by nearly every packet, so that
 * only changes a field: a timer is sorted again when its old place comes up.
 */
#include "engine.h"

static int compare_places(const void *a, const void *b, void *unused)
{
    int64_t left = ((const QroceTimer *)a)->placed_at;
    int64_t right = ((const QroceTimer *)b)->placed_at;

    return (left > right) - (left < right);
}

static QroceTimer *first_timer(QroceEngine *e)
{
    GSequenceIter *first = g_sequence_get_begin_iter(e->timers);

    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

static void unplace(QroceEngine *e, QroceTimer *timer)
{
    QroceTimer *first;

    if (timer->place) {
        g_sequence_remove(timer->place);
        timer->place = NULL;
        first = first_timer(e);
        e->next_timer = first ? first->placed_at : QROCE_NEVER;
    }
}

static void place(QroceEngine *e, QroceTimer *timer)
{
    timer->placed_at = timer->deadline;
    timer->place =
        g_sequence_insert_sorted(e->timers, timer, compare_places, NULL);
    e->next_timer = MIN(e->next_timer, timer->placed_at);
}

void qroce_timer_start(QroceEngine *e, QroceTimer *timer, int64_t delay)
{
    timer->deadline = e->now + MAX(delay, 1);
    if (!timer->place || timer->deadline < timer->placed_at) {
        unplace(e, timer);
        place(e, timer);
    }
}

void qroce_timer_start_now(QroceEngine *e, QroceTimer *timer)
{
    unplace(e, timer);
    timer->deadline = MAX(e->now, 1);
    place(e, timer);
}

void qroce_timer_remove(QroceEngine *e, QroceTimer *timer)
{
    qroce_timer_stop(timer);
    unplace(e, timer);
}

void qroce_timers_expire(QroceEngine *e)
{
    while (e->next_timer <= e->now && e->sched.budget-- > 0) {
        QroceTimer *timer = first_timer(e);

        unplace(e, timer);
        if (timer->deadline > e->now) {
            place(e, timer);
        } else if (timer->deadline) {
            qroce_timer_stop(timer);
            timer->expire(e, timer);
        }
    }
}
