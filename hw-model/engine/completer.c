/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A reliable requester's answers: ACKs, NAKs, responses and their absence. */
#include "engine.h"

#define TIMEOUT_UNIT 4096LL
/* How long a retry lasts when the link cannot say that the peer is silent. */
#define RETRY_FLOOR (1000 * QROCE_MS)
/* Enough doublings to take the shortest time-out to that floor. */
#define MAX_BACKOFF 20
#define FIRST_PROBE (20 * QROCE_US)
#define MAX_PROBES 8
#define MOVED_AT_ONCE 1024
/* Completing so many requests costs as much of the budget as one frame. */
#define REQUESTS_PER_FRAME 32

/* From code 2 on, the delays alternate between 2^n and 1.5 * 2^n times 10us. */
int64_t qroce_rnr_delay(unsigned code)
{
    code = code ? code : 32;
    if (code == 1) {
        return 10 * QROCE_US;
    }
    return (code & 1 ? 15 : 10) * QROCE_US << code / 2;
}

/*
 * A lost NAK or resent packet leaves both ends silent for a whole time-out. So
 * after a loss the timer first runs short, to ask the link. Returns how short,
 * or 0 for the time-out.
 */
static int64_t probe_delay(const QroceEngine *e, const QroceQp *qp)
{
    const QroceRequester *req = &qp->req;
    int64_t delay;

    if (!req->lossy || req->probes >= MAX_PROBES || e->config.exact_timeouts) {
        return 0;
    }
    delay = FIRST_PROBE << req->probes;
    return delay < TIMEOUT_UNIT << qp->attr.timeout ? delay : 0;
}

static void arm_timer(QroceEngine *e, QroceQp *qp)
{
    int64_t timeout = TIMEOUT_UNIT << qp->attr.timeout;

    if (!qp->attr.timeout) {
        return;
    }
    if (timeout < RETRY_FLOOR) {
        timeout = MIN(timeout << qp->req.backoff, RETRY_FLOOR);
    }
    qroce_timer_start(e, &qp->req.timer, probe_delay(e, qp) ?: timeout);
}

void qroce_completer_start_timer(QroceEngine *e, QroceQp *qp)
{
    if (!qp->req.backoff) {
        qp->req.silent_since = e->now;
    }
    arm_timer(e, qp);
}

static void fail_oldest(QroceEngine *e, QroceQp *qp, uint8_t status)
{
    qroce_work_fail(e, qp, qp->req.completed, status);
}

/* Sends everything again from the oldest packet that is not acknowledged. */
static void go_back(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    uint32_t half = (req->send_psn - req->unacked_psn) / 2;

    req->window =
        CLAMP(half, QROCE_MIN_WINDOW, QROCE_MAX_WINDOW) * QROCE_WINDOW_UNIT;
    req->sending = req->completed;
    req->send_psn = req->unacked_psn;
    req->recovering = true;
    /* Only the timer would end an RNR wait. */
    req->rnr_wait = false;
    qroce_timer_stop(&req->timer);
    qroce_sched_wake(e, qp);
}

/* What may be why the peer does not answer. */
static const char *link_hint(const QroceEngine *e)
{
    if (!qroce_port_connected(e)) {
        return "; the link is down";
    }
    return e->injection.rules ? "; faults are being injected" : "";
}

static void explain_retries(QroceEngine *e, const QroceQp *qp, const char *why)
{
    const QroceRequester *req = &qp->req;
    QroceGidText peer = qroce_gid_text(qp->attr.av.dgid);
    uint32_t psn = req->unacked_psn & QROCE_24_BITS;

    if (req->peer_expects && !req->progressed) {
        qroce_set_cause(e, "QP %u at %s expects PSN %u and got %u",
                        qp->attr.dest_qpn, peer.text, req->peer_expects - 1,
                        psn);
    } else {
        qroce_set_cause(e, "QP %u at %s %s PSN %u in %u tries%s",
                        qp->attr.dest_qpn, peer.text, why, psn, req->retries,
                        link_hint(e));
    }
}

static void retry(QroceEngine *e, QroceQp *qp, const char *why)
{
    if (qp->req.retries++ < qp->attr.retry) {
        go_back(e, qp);
        return;
    }
    explain_retries(e, qp, why);
    fail_oldest(e, qp, QROCE_WC_RETRY_EXC);
}

/* The peer has shown that a packet was lost. */
static void recover(QroceEngine *e, QroceQp *qp, enum qroce_counter sign)
{
    if (!qp->req.recovering) {
        qroce_count(e, sign);
        qp->req.lossy = true;
        retry(e, qp, "lost");
    }
}

/* Whether some packet in flight ends a request or asks for an ACK otherwise. */
static bool ack_requested(const QroceRequester *req)
{
    return req->sending != req->completed ||
           (req->unacked_psn - 1) / QROCE_MIN_WINDOW !=
               (req->send_psn - 1) / QROCE_MIN_WINDOW;
}

static void time_out(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;
    QrocePeerState peer = QROCE_PEER_SILENT;

    if (req->rnr_wait) {
        req->rnr_wait = false;
        qroce_sched_wake(e, qp);
        return;
    }
    /* The next packet waits for room or a page, and will start the timer. */
    if (!ack_requested(req)) {
        return;
    }
    if (!e->config.exact_timeouts) {
        peer = qroce_port_peer_state(e, qp->attr.av.dmac, req->link_mark);
    }
    if (probe_delay(e, qp)) {
        req->probes++;
        if (peer == QROCE_PEER_SILENT) {
            go_back(e, qp);
        } else {
            arm_timer(e, qp);
        }
        return;
    }
    if (peer == QROCE_PEER_BEHIND) {
        req->backoff = MIN(req->backoff + 1, MAX_BACKOFF);
        req->silent_since = e->now;
        arm_timer(e, qp);
        return;
    }
    qroce_count(e, QROCE_COUNTER_ACK_TIMEOUTS);
    if (peer == QROCE_PEER_SILENT) {
        req->backoff = 0;
    } else {
        req->backoff = MIN(req->backoff + 1, MAX_BACKOFF);
        if (e->now - req->silent_since < RETRY_FLOOR) {
            go_back(e, qp);
            return;
        }
        req->silent_since = e->now;
    }
    retry(e, qp, "did not answer");
}

void qroce_completer_expire(QroceEngine *e, QroceTimer *timer)
{
    e->qp_in_hand = QROCE_OWNER(timer, QroceQp, req.timer);
    time_out(e, e->qp_in_hand);
    e->qp_in_hand = NULL;
}

/* What a VM left behind when it migrated is sent again, and costs no retry. */
static void follow_moves(QroceEngine *e, QroceTimer *timer)
{
    QrocePort *port = &e->port;

    if (!port->unmoved) {
        port->unmoved =
            g_hash_table_get_keys_as_array(e->qps.objects, &port->num_unmoved);
    }
    for (unsigned i = 0; i < MOVED_AT_ONCE && port->num_unmoved; i++) {
        void *number = port->unmoved[--port->num_unmoved];
        QroceQp *qp = qroce_table_get(&e->qps, GPOINTER_TO_UINT(number));

        if (qp && qroce_qp_sends(qp) &&
            qp->req.unacked_psn != qp->req.send_psn &&
            qroce_port_peer_state(e, qp->attr.av.dmac, qp->req.link_mark) ==
                QROCE_PEER_MOVED) {
            go_back(e, qp);
        }
    }
    if (port->num_unmoved) {
        qroce_timer_start(e, timer, 1);
    }
}

void qroce_completer_mac_moved(void *engine)
{
    QroceEngine *e = engine;

    g_clear_pointer(&e->port.unmoved, g_free);
    e->port.moves.expire = follow_moves;
    qroce_timer_start_now(e, &e->port.moves);
}

/* The oldest request's next @psns packets have arrived or been answered. */
static void progress(QroceEngine *e, QroceQp *qp, uint32_t psns)
{
    QroceRequester *req = &qp->req;

    /* Packets that were about to be resent need not be. */
    if (req->send_psn - req->unacked_psn < psns) {
        req->send_psn = req->unacked_psn + psns;
    }
    req->unacked_psn += psns;
    req->window = MIN(req->window + psns, QROCE_MAX_WINDOW * QROCE_WINDOW_UNIT);
    req->retries = 0;
    req->rnr_retries = 0;
    req->backoff = 0;
    req->recovering = false;
    req->lossy &= req->window < QROCE_MAX_WINDOW * QROCE_WINDOW_UNIT;
    req->probes = 0;
    req->progressed = true;
    req->rnr_seen = false;
    req->rnr_wait = false;
    if (req->unacked_psn == req->send_psn) {
        qroce_timer_stop(&req->timer);
    } else {
        qroce_completer_start_timer(e, qp);
    }
    qroce_work_retire(e, qp);
    qroce_sched_wake(e, qp);
}

/* Everything before @end has arrived. Returns false if an answer is missing. */
static bool acknowledge(QroceEngine *e, QroceQp *qp, uint32_t end)
{
    QroceRequester *req = &qp->req;
    unsigned requests = 0;

    while (req->unacked_psn != end && qroce_qp_sends(qp)) {
        const QroceWork *work = qroce_work_at(req, req->completed);

        e->sched.budget -= ++requests % REQUESTS_PER_FRAME == 0;
        if (qroce_work_info(work->opcode)->answer) {
            recover(e, qp, QROCE_COUNTER_IMPLIED_NAKS);
            return false;
        }
        progress(e, qp,
                 MIN(end - req->unacked_psn,
                     work->first_psn + work->packets - req->unacked_psn));
    }
    return qroce_qp_sends(qp);
}

static void receive_rnr(QroceEngine *e, QroceQp *qp, unsigned code)
{
    QroceRequester *req = &qp->req;

    if (req->rnr_wait) {
        return;
    }
    qroce_count(e, QROCE_COUNTER_RNR_NAKS);
    if (qp->attr.rnr_retry != QROCE_UNLIMITED_RNR_RETRIES &&
        req->rnr_retries++ >= qp->attr.rnr_retry) {
        qroce_set_cause(e, "QP %u at %s had no receive posted in %u tries",
                        qp->attr.dest_qpn,
                        qroce_gid_text(qp->attr.av.dgid).text,
                        req->rnr_retries);
        fail_oldest(e, qp, QROCE_WC_RNR_RETRY_EXC);
        return;
    }
    go_back(e, qp);
    req->retries = 0;
    req->backoff = 0;
    req->rnr_wait = true;
    req->rnr_seen = true;
    qroce_timer_start(e, &req->timer, qroce_rnr_delay(code));
}

/* A NAK has only a code, so this tells what the peer was asked for. */
static void explain_nak(QroceEngine *e, QroceQp *qp, const char *meaning,
                        bool with_mtu)
{
    QroceRequester *req = &qp->req;
    const QroceWork *work = qroce_work_at(req, req->completed);
    const struct qroce_send_wqe *wqe = &req->sink.wqe.header;
    g_autoptr(GString) asked = g_string_new(NULL);

    if (qroce_work_info(work->opcode)->wc_opcode != QROCE_WC_SEND &&
        qroce_work_load(e, qp, &req->sink, req->completed) ==
            QROCE_WC_SUCCESS) {
        g_string_printf(asked, " at 0x%" PRIx64 " with key 0x%x",
                        (uint64_t)le64toh(wqe->rdma.addr),
                        le32toh(wqe->rdma.key));
    }
    if (with_mtu) {
        g_string_append_printf(asked, ", sent with a path MTU of %u",
                               1U << qroce_mtu_shift(qp->attr.mtu));
    }
    qroce_set_cause(e, "QP %u at %s reports %s for its %u bytes%s",
                    qp->attr.dest_qpn, qroce_gid_text(qp->attr.av.dgid).text,
                    meaning, work->length, asked->str);
}

static void receive_nak(QroceEngine *e, QroceQp *qp, uint8_t syndrome)
{
    static const struct {
        uint8_t status;
        const char *meaning;
    } naks[] = {
        [1] = { QROCE_WC_REM_INV_REQ, "an invalid request" },
        [2] = { QROCE_WC_REM_ACCESS, "an access error" },
        [3] = { QROCE_WC_REM_OP, "a failure of its own" },
    };
    unsigned code = syndrome & QROCE_AETH_VALUE;

    if ((syndrome & QROCE_AETH_KIND) == QROCE_AETH_RNR) {
        receive_rnr(e, qp, code);
    } else if (syndrome == QROCE_NAK_SEQUENCE) {
        recover(e, qp, QROCE_COUNTER_SEQUENCE_NAKS);
    } else if ((syndrome & QROCE_AETH_KIND) == QROCE_AETH_NAK &&
               code < G_N_ELEMENTS(naks)) {
        explain_nak(e, qp, naks[code].meaning, syndrome == QROCE_NAK_INVALID);
        fail_oldest(e, qp, naks[code].status);
    } else {
        qroce_set_cause(e, "the peer sent the unknown syndrome 0x%x", syndrome);
        fail_oldest(e, qp, QROCE_WC_BAD_RESP);
    }
}

/* Puts fetched data in the oldest request's buffers. */
static bool scatter(QroceEngine *e, QroceQp *qp, uint32_t offset,
                    const uint8_t *data, size_t size)
{
    QroceRequester *req = &qp->req;
    const QroceAccess access = {
        .qp = qp,
        .pd = qp->pd,
        .rights = QROCE_ACCESS_LOCAL_WRITE,
    };
    QroceMemResult result;

    if (!qroce_work_reload(e, qp, &req->sink, req->completed)) {
        return false;
    }
    result =
        qroce_sges_copy(e, &access, req->sink.wqe.sges, offset, data, size);
    if (result == QROCE_MEM_DENIED) {
        fail_oldest(e, qp, QROCE_WC_LOC_PROT);
    } else if (result == QROCE_MEM_ABSENT) {
        /* It asks again once the page is there. */
        go_back(e, qp);
    }
    return result == QROCE_MEM_OK;
}

static void receive_answer(QroceEngine *e, QroceQp *qp, const QrocePacket *pkt)
{
    const QroceWork *work = qroce_work_at(&qp->req, qp->req.completed);
    const QroceWorkInfo *info = qroce_work_info(work->opcode);
    uint32_t done = qp->req.unacked_psn - work->first_psn;
    unsigned mtu_shift = qroce_mtu_shift(qp->attr.mtu);
    uint32_t offset = done << mtu_shift;
    uint64_t original = htole64(pkt->swap_add);
    const uint8_t *data = pkt->payload;
    uint32_t size = pkt->length;
    uint32_t expected =
        info->fetches ? MIN(work->length - offset, 1U << mtu_shift) : 0;

    if (pkt->opcode == QROCE_OP_ATOMIC_ACK) {
        data = (const uint8_t *)&original;
        size = sizeof(original);
    }
    if (qroce_packet_operation(pkt) != info->answer || size != expected ||
        qroce_packet_has(pkt, QROCE_IS_LAST) != (done + 1 == work->packets)) {
        qroce_set_cause(e,
                        "the peer answered with a %s of %u bytes where %u "
                        "were due; do the path MTUs differ?",
                        qroce_opcodes[pkt->opcode].name, size, expected);
        fail_oldest(e, qp, QROCE_WC_BAD_RESP);
    } else if (!size || scatter(e, qp, offset, data, size)) {
        /* Indexes wrap, so the copy must not outlive its request. */
        qp->req.sink.valid &= done + 1 != work->packets;
        progress(e, qp, 1);
    }
}

/*
 * A slow peer that acknowledges the same packet again is working through what
 * was resent in vain. What is new lies behind that, and is not lost.
 */
static void await_backlog(QroceEngine *e, QroceQp *qp)
{
    QroceRequester *req = &qp->req;

    if (req->progressed && req->timer.deadline && !req->rnr_wait &&
        !e->config.exact_timeouts) {
        req->silent_since = e->now;
        arm_timer(e, qp);
    }
}

void qroce_completer_receive(QroceEngine *e, QroceQp *qp,
                             const QrocePacket *pkt)
{
    QroceRequester *req = &qp->req;
    uint32_t ahead = (pkt->psn - req->unacked_psn) & QROCE_24_BITS;
    uint32_t psn = req->unacked_psn + ahead;

    /* It is a duplicate, or for something that was never sent. */
    if (!qroce_qp_sends(qp) || ahead >= req->unsent_psn - req->unacked_psn) {
        bool nak = pkt->syndrome & QROCE_AETH_KIND;

        if (!nak && ahead == QROCE_24_BITS && qroce_qp_sends(qp)) {
            await_backlog(e, qp);
        }
        req->peer_expects = ((pkt->psn + !nak) & QROCE_24_BITS) + 1;
        qroce_note(e, "dropped: no request with this PSN is outstanding");
        return;
    }
    if (pkt->opcode != QROCE_OP_ACK) {
        if (acknowledge(e, qp, psn)) {
            receive_answer(e, qp, pkt);
        }
    } else if ((pkt->syndrome & QROCE_AETH_KIND) == QROCE_AETH_ACK) {
        acknowledge(e, qp, psn + 1);
    } else if (acknowledge(e, qp, psn)) {
        receive_nak(e, qp, pkt->syndrome);
    }
}
