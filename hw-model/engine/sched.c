/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Sharing the engine's time. QPs with work take turns; one that finds its
 * lane of the link full waits in that lane's line, and holds up nobody else.
 */
#include "engine.h"

/* Packets that one QP sends before the next has its turn. */
#define QUANTUM 16
/* Frames taken, and packets sent, before the peers are told. */
#define RECEIVE_BUDGET 32
#define SEND_BUDGET 64
/* So a call moves at most 1.5 MiB. */
#define MAX_ROUNDS 4
/* How long datagrams wait for a lane that makes no progress. */
#define DATAGRAM_PATIENCE (200 * QROCE_MS)

static void join(GQueue *line, QroceQp *qp)
{
    qp->line = line;
    qp->link.data = qp;
    g_queue_push_tail_link(line, &qp->link);
}

void qroce_sched_remove(QroceQp *qp)
{
    if (qp->line) {
        g_queue_unlink(qp->line, &qp->link);
        qp->line = NULL;
    }
}

void qroce_sched_wake(QroceEngine *e, QroceQp *qp)
{
    if (!qp->line) {
        join(&e->sched.ready, qp);
    }
}

/* Lets the datagram senders in the line see that they have waited enough. */
static void patience_expired(QroceEngine *e, QroceTimer *timer)
{
    QroceLane *lane = QROCE_OWNER(timer, QroceLane, patience);

    while (lane->line.head) {
        QroceQp *qp = lane->line.head->data;

        qroce_sched_remove(qp);
        qroce_sched_wake(e, qp);
    }
}

void qroce_sched_reset(QroceEngine *e)
{
    memset(&e->sched, 0, sizeof(e->sched));
    for (unsigned i = 0; i < QROCE_LANES; i++) {
        e->sched.lanes[i].patience.expire = patience_expired;
        e->sched.lanes[i].stalled_since = QROCE_NEVER;
    }
}

bool qroce_sched_stall(QroceEngine *e, const QroceLinkStall *stall,
                       bool datagram)
{
    QroceLane *lane = &e->sched.lanes[stall->lane];

    if (lane->progress != stall->progress ||
        lane->stalled_since == QROCE_NEVER) {
        lane->progress = stall->progress;
        lane->stalled_since = e->now;
    }
    if (datagram) {
        int64_t left = lane->stalled_since + DATAGRAM_PATIENCE - e->now;

        if (left <= 0) {
            return false;
        }
        qroce_timer_start(e, &lane->patience, left);
    }
    e->sched.full_lane = lane;
    return true;
}

static void wait_for_room(QroceEngine *e, QroceQp *qp, QroceLane *lane)
{
    QroceScheduler *sched = &e->sched;

    qroce_count(e, QROCE_COUNTER_TX_WAITS);
    qp->counters[QROCE_COUNTER_TX_WAITS]++;
    qroce_sched_remove(qp);
    join(&lane->line, qp);
    if (!lane->listed) {
        lane->listed = true;
        sched->stalled[sched->num_stalled++] = lane - sched->lanes;
    }
}

/* Each copy for a flow or a group costs one, so a frame can cost hundreds. */
static bool note_overspending(QroceScheduler *sched, int from)
{
    if (G_UNLIKELY(from - sched->budget > 2 * QUANTUM)) {
        sched->overspent = true;
        return true;
    }
    return false;
}

/* Gives a turn to the first QP in @line. Returns false if it still waits. */
static bool serve_first(QroceEngine *e, GQueue *line)
{
    QroceQp *qp = line->head->data;
    QroceStep step = QROCE_STEP_DONE;
    int budget = e->sched.budget;
    int steps = 0;

    e->qp_in_hand = qp;
    while (steps < QUANTUM && step == QROCE_STEP_DONE) {
        step = qroce_qp_step(e, qp);
        steps++;
        if (note_overspending(&e->sched, budget)) {
            break;
        }
    }
    e->qp_in_hand = NULL;
    if (step == QROCE_STEP_STALLED && steps == 1 &&
        line == &e->sched.full_lane->line) {
        return false;
    }
    e->sched.budget -= steps;
    if (step == QROCE_STEP_STALLED) {
        wait_for_room(e, qp, e->sched.full_lane);
        return true;
    }
    qroce_sched_remove(qp);
    if (step == QROCE_STEP_DONE) {
        qroce_sched_wake(e, qp);
    }
    return true;
}

/* Returns true if the budget ran out before every lane proved full. */
static bool serve_lanes(QroceEngine *e)
{
    QroceScheduler *sched = &e->sched;
    bool more = false;

    for (unsigned i = sched->num_stalled; i--;) {
        QroceLane *lane = &sched->lanes[sched->stalled[i]];

        /* Each lane gets a turn, whatever the ones before it have spent. */
        while (lane->line.head && serve_first(e, &lane->line)) {
            if (sched->budget <= 0) {
                more = true;
                break;
            }
        }
        if (!lane->line.head) {
            lane->listed = false;
            sched->stalled[i] = sched->stalled[--sched->num_stalled];
        }
    }
    return more;
}

/* Returns true if there may be more to send. */
static bool send_some(QroceEngine *e)
{
    QroceScheduler *sched = &e->sched;
    bool more;

    sched->budget = SEND_BUDGET;
    more = serve_lanes(e);
    sched->budget = MAX(sched->budget, QUANTUM);
    while (sched->ready.head && sched->budget > 0) {
        serve_first(e, &sched->ready);
    }
    return more || sched->ready.head;
}

/* Returns true if there may be more to take. */
static bool receive_some(QroceEngine *e, QroceLink *link)
{
    for (e->sched.budget = RECEIVE_BUDGET; e->sched.budget > 0;
         e->sched.budget--) {
        size_t length;
        const uint8_t *frame = link->ops->receive(link, &length);

        if (!frame) {
            return false;
        }
        if (e->enabled && !e->fatal &&
            (qroce_port_connected(e) || link == e->port.loopback)) {
            qroce_ingress(e, frame, length);
        } else {
            qroce_ingress_discard(e, frame, length);
        }
    }
    note_overspending(&e->sched, 0);
    return true;
}

/* Returns true if another round has work. */
static bool run_round(QroceEngine *e)
{
    QroceScheduler *sched = &e->sched;
    QroceLink *loopback = e->port.loopback;
    QroceLink *link = e->config.link;

    /* Input comes first, as it may hold the ACK that a timer waits for. */
    sched->input_left = link && receive_some(e, link);
    sched->input_left |= receive_some(e, loopback);
    sched->output_left = false;
    if (!e->fatal) {
        sched->budget = SEND_BUDGET;
        qroce_timers_expire(e);
    }
    if (!e->fatal) {
        sched->output_left = send_some(e) || e->next_timer <= e->now;
    }
    if (link) {
        link->ops->flush(link, sched->output_left || sched->num_stalled ||
                                   e->responder_faults);
    }
    return sched->input_left || sched->output_left ||
           loopback->ops->want_wakeups(loopback, true);
}

bool qroce_sched_run(QroceEngine *e)
{
    bool more = true;

    e->sched.overspent = false;
    for (unsigned round = 0; round < MAX_ROUNDS && more && !e->sched.overspent;
         round++) {
        more = run_round(e);
    }
    qroce_events_deliver(e);
    return more;
}
