/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Carrying out the requests of a connected peer. answer.c sends the results. */
#include "engine.h"

/* What a step decides: to go on, or the NAK's syndrome. */
typedef enum Verdict {
    ACCEPT = 0,
    NOT_READY = QROCE_AETH_RNR,
    INVALID = QROCE_NAK_INVALID,
    FORBIDDEN = QROCE_NAK_ACCESS,
    OWN_FAULT = QROCE_NAK_OPERATION,
} Verdict;

typedef struct Request {
    QroceEngine *e;
    QroceQp *qp;
    const QrocePacket *pkt;
    bool first;
    bool last;
    QroceSrq *srq;
    QroceAccess access;
    /* The held receive fails with this status, if any. */
    uint8_t receive_status;
    uint32_t psns;
} Request;

static Verdict memory_verdict(QroceMemResult result)
{
    if (result == QROCE_MEM_OK) {
        return ACCEPT;
    }
    return result == QROCE_MEM_ABSENT ? NOT_READY : FORBIDDEN;
}

static Verdict check_sequence(Request *r)
{
    uint8_t current = r->qp->resp.operation;

    if (current !=
        (r->first ? QROCE_NO_OPERATION : qroce_packet_operation(r->pkt))) {
        return qroce_because(r->e, INVALID, "it is out of place in a message");
    }
    return ACCEPT;
}

static Verdict check_size(Request *r)
{
    uint32_t mtu = 1U << qroce_mtu_shift(r->qp->attr.mtu);

    if (r->last ? r->pkt->length > mtu : r->pkt->length != mtu) {
        return qroce_because(r->e, INVALID,
                             "it has %u bytes, but the path MTU here is %u; "
                             "do the path MTUs differ?",
                             r->pkt->length, mtu);
    }
    return ACCEPT;
}

/* An XRC request names the SRQ that gives it receives and a PD. */
static Verdict find_xrc_srq(Request *r)
{
    const QroceReceive *receive = &r->qp->receive;

    r->srq = qroce_table_get(&r->e->srqs, r->pkt->srqn);
    if (!r->srq || !r->srq->cq || r->srq->xrcd != r->qp->pd) {
        return qroce_because(r->e, INVALID, "its XRC domain has no SRQ %u",
                             r->pkt->srqn);
    }
    if (receive->held && receive->srqn != r->srq->number) {
        return qroce_because(r->e, INVALID, "its message began on SRQ %u",
                             receive->srqn);
    }
    r->access.pd = r->srq->pd;
    return ACCEPT;
}

static Verdict take_receive(Request *r)
{
    return qroce_receive_take(r->e, r->qp, r->srq) ? ACCEPT : NOT_READY;
}

static void complete_receive(Request *r, uint8_t opcode, uint32_t length)
{
    struct qroce_cqe cqe = {
        .opcode = opcode,
        .length = htole32(length),
        .src_qpn = htole32(r->qp->attr.dest_qpn),
    };

    qroce_receive_complete(r->e, r->qp, &cqe, r->pkt);
}

static Verdict execute_send(Request *r)
{
    QroceResponder *resp = &r->qp->resp;
    const QrocePacket *pkt = r->pkt;
    int status;

    if (take_receive(r) != ACCEPT) {
        return NOT_READY;
    }
    status = qroce_receive_place(r->e, r->qp, resp->received, pkt->payload,
                                 pkt->length);
    if (status == QROCE_WC_ABSENT) {
        return NOT_READY;
    }
    if (status == QROCE_WC_SUCCESS && qroce_packet_has(pkt, QROCE_HAS_IETH) &&
        !qroce_key_invalidate(r->e, r->qp, r->access.pd, pkt->imm,
                              QROCE_RESPONDER)) {
        status = QROCE_WC_REM_INV_REQ;
    }
    if (status != QROCE_WC_SUCCESS) {
        r->receive_status = status;
        return status == QROCE_WC_LOC_PROT ? OWN_FAULT : INVALID;
    }
    if (r->last) {
        complete_receive(r, QROCE_WC_RECV, resp->received + pkt->length);
    }
    return ACCEPT;
}

static Verdict check_range(Request *r)
{
    const QrocePacket *pkt = r->pkt;
    QroceGrant grant;

    if (pkt->dma_length > QROCE_MAX_MESSAGE) {
        return qroce_because(r->e, INVALID, "%u bytes are too many",
                             pkt->dma_length);
    }
    /* With no bytes to move, neither key nor address is looked at. */
    if (pkt->dma_length &&
        !qroce_access_grant(r->e, &r->access, pkt->rkey, pkt->va,
                            pkt->dma_length, &grant)) {
        return FORBIDDEN;
    }
    return ACCEPT;
}

static Verdict execute_write(Request *r)
{
    QroceResponder *resp = &r->qp->resp;
    const QrocePacket *pkt = r->pkt;
    bool imm = qroce_packet_has(pkt, QROCE_HAS_IMM);
    Verdict verdict = ACCEPT;
    uint32_t left;

    if (r->first) {
        resp->va = pkt->va;
        resp->rkey = pkt->rkey;
        resp->length = pkt->dma_length;
    }
    left = resp->length - resp->received;
    if (r->last ? pkt->length != left : pkt->length >= left) {
        return qroce_because(r->e, INVALID, "it has %u bytes where %u are left",
                             pkt->length, left);
    }
    /* A lone packet's range is checked as it is copied. */
    if (r->first && (imm || !r->last)) {
        verdict = check_range(r);
    }
    if (verdict == ACCEPT && imm) {
        verdict = take_receive(r);
    }
    if (verdict == ACCEPT) {
        verdict = memory_verdict(qroce_access_copy(
            r->e, &r->access, resp->rkey, resp->va + resp->received, left,
            pkt->payload, pkt->length));
    }
    if (verdict == ACCEPT && imm) {
        complete_receive(r, QROCE_WC_RECV_WRITE_IMM, resp->length);
    }
    return verdict;
}

static Verdict answer(Request *r, uint64_t original)
{
    r->psns = qroce_answer_add(r->qp, r->pkt, r->access.pd, original);
    return ACCEPT;
}

static Verdict execute_read(Request *r)
{
    Verdict verdict = check_range(r);

    return verdict == ACCEPT ? answer(r, 0) : verdict;
}

/* A host atomic, so that it is one against the guest's CPUs too. */
static uint64_t modify_word(uint64_t *word, const QrocePacket *pkt)
{
    uint64_t seen = __atomic_load_n(word, __ATOMIC_SEQ_CST);
    uint64_t wanted;

    do {
        if (pkt->opcode == QROCE_OP_FETCH_ADD) {
            wanted = le64toh(seen) + pkt->swap_add;
        } else if (le64toh(seen) == pkt->compare) {
            wanted = pkt->swap_add;
        } else {
            break;
        }
    } while (!__atomic_compare_exchange_n(word, &seen, htole64(wanted), false,
                                          __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    return le64toh(seen);
}

static Verdict execute_atomic(Request *r)
{
    const QrocePacket *pkt = r->pkt;
    bool plain_write = pkt->opcode == QROCE_OP_ATOMIC_WRITE;
    uint64_t value = 0;
    QroceMapping map;
    Verdict verdict;

    if (pkt->va % QROCE_ATOMIC_SIZE) {
        return qroce_because(r->e, INVALID,
                             "address 0x%" PRIx64 " is not aligned to 8 bytes",
                             pkt->va);
    }
    if (plain_write && (pkt->length != QROCE_ATOMIC_SIZE ||
                        pkt->dma_length != QROCE_ATOMIC_SIZE)) {
        return qroce_because(r->e, INVALID, "it is not 8 bytes long");
    }
    verdict = memory_verdict(
        qroce_access_word(r->e, &r->access, pkt->rkey, pkt->va, &map));
    if (verdict != ACCEPT) {
        return verdict;
    }
    if (plain_write) {
        memcpy(&value, pkt->payload, sizeof(value));
        __atomic_store_n((uint64_t *)map.host, value, __ATOMIC_RELEASE);
    } else {
        value = modify_word((uint64_t *)map.host, pkt);
    }
    qroce_mapping_written(r->e, &map);
    return answer(r, value);
}

static Verdict execute_flush(Request *r)
{
    const QrocePacket *pkt = r->pkt;
    unsigned type = pkt->flush & QROCE_FLUSH_TYPE_MASK;
    unsigned level =
        pkt->flush >> QROCE_FLUSH_LEVEL_SHIFT & QROCE_FLUSH_LEVEL_MASK;
    Verdict verdict;

    if (!type || level > QROCE_FLUSH_REGION) {
        return qroce_because(r->e, INVALID, "type %u or level %u is unknown",
                             type, level);
    }
    if (type != QROCE_FLUSH_GLOBAL) {
        return qroce_because(r->e, FORBIDDEN, "no region is persistent");
    }
    r->access.rights = QROCE_ACCESS_FLUSH_GLOBAL;
    if (level == QROCE_FLUSH_RANGE) {
        verdict = check_range(r);
    } else {
        verdict =
            qroce_access_key(r->e, &r->access, pkt->rkey) ? ACCEPT : FORBIDDEN;
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return verdict == ACCEPT ? answer(r, 0) : verdict;
}

static const struct {
    Verdict (*execute)(Request *r);
    /* What the QP and the key must allow. */
    uint32_t rights;
    bool answered;
    /* RX_PACKETS, the first, stands for none. */
    enum qroce_counter counter;
} operations[QROCE_READ_RESPONSE] = {
    [QROCE_SEND] = { execute_send, 0, false, 0 },
    [QROCE_WRITE] = { execute_write, QROCE_ACCESS_REMOTE_WRITE, false,
                      QROCE_COUNTER_RX_WRITES },
    [QROCE_READ] = { execute_read, QROCE_ACCESS_REMOTE_READ, true,
                     QROCE_COUNTER_RX_READS },
    [QROCE_ATOMIC] = { execute_atomic, QROCE_ACCESS_REMOTE_ATOMIC, true,
                       QROCE_COUNTER_RX_ATOMICS },
    [QROCE_ATOMIC_WRITE] = { execute_atomic, QROCE_ACCESS_REMOTE_WRITE, true,
                             QROCE_COUNTER_RX_WRITES },
    [QROCE_FLUSH] = { execute_flush, 0, true, 0 },
};

static Verdict execute(Request *r)
{
    QroceOperation operation = qroce_packet_operation(r->pkt);
    Verdict verdict = check_sequence(r);

    if (verdict == ACCEPT) {
        verdict = check_size(r);
    }
    if (verdict == ACCEPT && r->qp->type == QROCE_QP_XRC_RECV) {
        verdict = find_xrc_srq(r);
    }
    if (verdict != ACCEPT) {
        return verdict;
    }
    r->access.rights = operations[operation].rights;
    if (r->access.rights & ~r->qp->attr.access) {
        return qroce_because(r->e, INVALID,
                             "the QP's access flags 0x%x do not allow it",
                             r->qp->attr.access);
    }
    if (operations[operation].answered && !qroce_answer_has_room(r->e, r->qp)) {
        return INVALID;
    }
    return operations[operation].execute(r);
}

static void owe(QroceEngine *e, QroceQp *qp, uint8_t syndrome)
{
    qp->resp.reply = syndrome;
    qp->resp.nak_pending |= syndrome != QROCE_ACK_UNLIMITED;
    qroce_sched_wake(e, qp);
}

static void end_message(QroceResponder *resp)
{
    resp->operation = QROCE_NO_OPERATION;
    resp->received = 0;
}

static void accept_request(Request *r)
{
    QroceOperation operation = qroce_packet_operation(r->pkt);
    QroceResponder *resp = &r->qp->resp;

    resp->psn = (r->pkt->psn + r->psns) & QROCE_24_BITS;
    resp->nak_pending = false;
    resp->operation = operation;
    resp->received += r->pkt->length;
    if (r->last) {
        end_message(resp);
        resp->msn++;
        if (operations[operation].counter) {
            qroce_count(r->e, operations[operation].counter);
        }
    }
    if (operations[operation].answered) {
        /* The answer acknowledges all before it. */
        resp->reply = 0;
        qroce_sched_wake(r->e, r->qp);
    } else if (qroce_qp_reliable(r->qp) &&
               (r->pkt->ack_request || resp->reply)) {
        owe(r->e, r->qp, QROCE_ACK_UNLIMITED);
    }
}

static void refuse(Request *r, Verdict verdict)
{
    QroceResponder *resp = &r->qp->resp;

    if (r->receive_status) {
        qroce_receive_fail(r->e, r->qp, r->receive_status);
    } else if (verdict != NOT_READY) {
        qroce_add(r->e, QROCE_COUNTER_RESP_ACCESS, verdict == FORBIDDEN);
        qroce_report(r->e, QROCE_COUNTER_RESP_REFUSALS,
                     "QP %u refused a %s with PSN %u", r->qp->number,
                     qroce_opcodes[r->pkt->opcode].name, r->pkt->psn);
    } else if (r->qp->faults[QROCE_RESPONDER].pending &&
               !qroce_qp_reliable(r->qp)) {
        qroce_report_absent(r->e, r->qp);
    } else if (resp->lacks_receive && qroce_qp_reliable(r->qp)) {
        qroce_turn_away(r->e, r->qp);
    }
    if (!qroce_qp_reliable(r->qp)) {
        /* The message is lost, and the peer is not told. */
        end_message(resp);
        resp->nak_pending = true;
        if (verdict == OWN_FAULT) {
            qroce_qp_fail(r->e, r->qp);
        }
    } else if (verdict == NOT_READY) {
        owe(r->e, r->qp, QROCE_AETH_RNR | r->qp->attr.min_rnr_timer);
    } else {
        owe(r->e, r->qp, verdict);
        resp->failing = true;
        /* A failed receive tells the application; otherwise an event does. */
        if (!r->receive_status) {
            resp->failure_event = verdict == INVALID ?
                                      QROCE_EVENT_QP_REQUEST_ERROR :
                                      QROCE_EVENT_QP_ACCESS_ERROR;
        }
    }
}

static void expected(QroceEngine *e, const QroceQp *qp, const QrocePacket *pkt)
{
    qroce_set_cause(e, "it expects PSN %u and got %u", qp->resp.psn, pkt->psn);
}

/* Returns true if the packet is the one to carry out next. */
static bool check_psn(QroceEngine *e, QroceQp *qp, const QrocePacket *pkt)
{
    QroceResponder *resp = &qp->resp;
    uint32_t ahead = (pkt->psn - resp->psn) & QROCE_24_BITS;

    if (!qroce_qp_reliable(qp)) {
        /* After a gap, UC starts afresh with the next message. */
        if (ahead && !resp->nak_pending) {
            expected(e, qp, pkt);
            qroce_report(e, QROCE_COUNTER_OUT_OF_SEQUENCE,
                         "QP %u lost a message", qp->number);
            end_message(resp);
            resp->nak_pending = true;
        }
        if (ahead && !qroce_packet_has(pkt, QROCE_IS_FIRST)) {
            qroce_note(e, "dropped: the start of its message was lost");
            return false;
        }
        return true;
    }
    if (!ahead) {
        return true;
    }
    qroce_note(e, "dropped: QP %u expects PSN %u", qp->number, resp->psn);
    if (!resp->msn && !resp->operation && !resp->lacks_receive &&
        !qp->faults[QROCE_RESPONDER].key &&
        qroce_stray_persists(e, &resp->stray, pkt)) {
        expected(e, qp, pkt);
        qroce_report(e, QROCE_COUNTER_RESP_REFUSALS,
                     "QP %u has taken no packet so far", qp->number);
    }
    if (ahead >= QROCE_PSN_HALF) {
        qroce_count(e, QROCE_COUNTER_DUPLICATES);
        if (operations[qroce_packet_operation(pkt)].answered) {
            qroce_answer_again(qp, pkt);
            qroce_sched_wake(e, qp);
        } else if (!resp->reply) {
            owe(e, qp, QROCE_ACK_UNLIMITED);
        }
    } else if (!resp->nak_pending) {
        qroce_count(e, QROCE_COUNTER_OUT_OF_SEQUENCE);
        owe(e, qp, QROCE_NAK_SEQUENCE);
    }
    return false;
}

void qroce_responder_receive(QroceEngine *e, QroceQp *qp,
                             const QrocePacket *pkt)
{
    Request request = {
        .e = e,
        .qp = qp,
        .pkt = pkt,
        .first = qroce_packet_has(pkt, QROCE_IS_FIRST),
        .last = qroce_packet_has(pkt, QROCE_IS_LAST),
        .srq = qp->srq,
        .access = { .qp = qp, .role = QROCE_RESPONDER, .pd = qp->pd },
        .psns = 1,
    };
    Verdict verdict;

    if (qp->resp.failing) {
        qroce_note(e, "dropped: QP %u has refused an earlier request",
                   qp->number);
        return;
    }
    if (!check_psn(e, qp, pkt)) {
        return;
    }
    if (qp->state == QROCE_QPS_RTR && !qp->resp.established) {
        qp->resp.established = true;
        qroce_event_raise(e, &qp->events, QROCE_EVENT_COMM_ESTABLISHED);
    }
    verdict = execute(&request);
    if (verdict == ACCEPT) {
        accept_request(&request);
    } else {
        refuse(&request, verdict);
    }
}
