/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Congestion control for connected QPs. A packet that arrives with an ECN mark
 * is answered with a CNP. Each CNP doubles the gap between the QP's packets,
 * and the gap halves again for each quiet period.
 */
#include "engine.h"

#define CNP_INTERVAL (50 * QROCE_US)
#define CNP_PAYLOAD 16
#define MIN_GAP (1 * QROCE_US)
#define MAX_GAP (128 * QROCE_US)
#define QUIET_PERIOD (2 * QROCE_MS)
/* Timers are late, so a QP may catch up by this much. */
#define BURST (200 * QROCE_US)

void qroce_congestion_marked(QroceEngine *e, QroceQp *qp)
{
    QroceCongestion *c = &qp->congestion;

    qroce_count(e, QROCE_COUNTER_ECN_MARKS);
    if (qp->transport != QROCE_TRANSPORT_UD && e->now >= c->next_cnp) {
        c->next_cnp = e->now + CNP_INTERVAL;
        c->cnp_owed = true;
        qroce_sched_wake(e, qp);
    }
}

QroceStep qroce_congestion_send_cnp(QroceEngine *e, QroceQp *qp)
{
    const QrocePacket pkt = {
        .transport = QROCE_TRANSPORT_CNP,
        .opcode = QROCE_OP_CNP,
        .dest_qpn = qp->attr.dest_qpn,
        .length = CNP_PAYLOAD,
    };
    QroceOutgoing out;

    if (!qroce_port_reserve_packet(e, &out, &pkt, &qp->path)) {
        return QROCE_STEP_STALLED;
    }
    memset(out.payload, 0, CNP_PAYLOAD);
    qroce_port_send_packet(e, &out, &pkt, &qp->path);
    qroce_count(e, QROCE_COUNTER_CNPS_SENT);
    qp->congestion.cnp_owed = false;
    return QROCE_STEP_DONE;
}

static void recover(QroceEngine *e, QroceCongestion *c)
{
    while (c->gap && e->now - c->quiet_since >= QUIET_PERIOD) {
        c->gap = c->gap > MIN_GAP ? c->gap / 2 : 0;
        c->quiet_since += QUIET_PERIOD;
    }
}

void qroce_congestion_notified(QroceEngine *e, QroceQp *qp)
{
    QroceCongestion *c = &qp->congestion;

    qroce_count(e, QROCE_COUNTER_CNPS_HANDLED);
    recover(e, c);
    c->gap = CLAMP(2 * c->gap, MIN_GAP, MAX_GAP);
    c->quiet_since = e->now;
}

void qroce_congestion_expire(QroceEngine *e, QroceTimer *timer)
{
    qroce_sched_wake(e, QROCE_OWNER(timer, QroceQp, congestion.timer));
}

bool qroce_congestion_pace(QroceEngine *e, QroceQp *qp)
{
    QroceCongestion *c = &qp->congestion;

    recover(e, c);
    if (e->now < c->next_packet) {
        qroce_timer_start(e, &c->timer, c->next_packet - e->now);
        return false;
    }
    c->next_packet = MAX(c->next_packet, e->now - BURST) + c->gap;
    return true;
}
