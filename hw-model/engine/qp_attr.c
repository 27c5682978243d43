/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A queue pair's state machine and attributes. */
#include "engine.h"

#define STATE(name) (1U << QROCE_QPS_##name)
#define ANY_STATE ((1U << QROCE_QP_STATES) - 1)

/* What only a requester at rest can change. */
#define SEND_ATTRS (QROCE_ATTR_SQ_PSN | QROCE_ATTR_MTU)
#define RECEIVE_ATTRS (QROCE_ATTR_RQ_PSN | QROCE_ATTR_MTU | QROCE_ATTR_DEST_QPN)
#define PATH_ATTRS (QROCE_ATTR_AV | QROCE_ATTR_MTU | QROCE_ATTR_DEST_QPN)

static const struct {
    const char *name;
    uint8_t reached_from;
} states[QROCE_QP_STATES] = {
    [QROCE_QPS_RESET] = { "RESET", ANY_STATE },
    [QROCE_QPS_INIT] = { "INIT", STATE(RESET) | STATE(INIT) },
    [QROCE_QPS_RTR] = { "RTR", STATE(INIT) },
    [QROCE_QPS_RTS] = { "RTS",
                        STATE(RTR) | STATE(RTS) | STATE(SQD) | STATE(SQE) },
    [QROCE_QPS_SQD] = { "SQD", STATE(RTS) | STATE(SQD) },
    [QROCE_QPS_SQE] = { "SQE", 0 },
    [QROCE_QPS_ERR] = { "ERR", ANY_STATE },
};

/* The attributes of one byte: their bit, their member and their range. */
#define BYTE_ATTRS(X)                                       \
    X(MTU, mtu, 1, QROCE_MAX_MTU_CODE)                      \
    X(TIMEOUT, timeout, 0, 31)                              \
    X(RETRY, retry, 0, 7)                                   \
    X(RNR_RETRY, rnr_retry, 0, 7)                           \
    X(MIN_RNR_TIMER, min_rnr_timer, 0, 31)                  \
    X(MAX_RD_ATOMIC, max_rd_atomic, 0, QROCE_MAX_RD_ATOMIC) \
    X(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, QROCE_MAX_RD_ATOMIC)

const char *qroce_qp_state_name(uint8_t state)
{
    return states[state].name;
}

static bool is_connected(const QroceQp *qp)
{
    return qroce_qp_reliable(qp) || qp->transport == QROCE_TRANSPORT_UC;
}

static bool check_transition(QroceEngine *e, const QroceQp *qp, uint8_t state,
                             uint32_t mask)
{
    if (state >= QROCE_QP_STATES) {
        return qroce_because(e, false, "QP state %u is unknown", state);
    }
    if (!(states[state].reached_from & 1U << qp->state)) {
        return qroce_because(e, false, "QP %u cannot go from %s to %s",
                             qp->number, states[qp->state].name,
                             states[state].name);
    }
    if (state == QROCE_QPS_RTR && is_connected(qp) && ~mask & PATH_ATTRS) {
        return qroce_because(e, false, "RTR needs a path, an MTU and a peer");
    }
    if ((mask & RECEIVE_ATTRS && qp->state > QROCE_QPS_INIT) ||
        (mask & SEND_ATTRS && qp->state > QROCE_QPS_RTR)) {
        return qroce_because(e, false, "PSNs, MTU and peer are fixed in %s",
                             states[qp->state].name);
    }
    return true;
}

static bool check_range(QroceEngine *e, const char *name, unsigned value,
                        unsigned min, unsigned max)
{
    return (value >= min && value <= max) ||
           qroce_because(e, false, "%s %u is not from %u to %u", name, value,
                         min, max);
}

#define CHECK_BYTE(bit, member, min, max)                   \
    if (mask & QROCE_ATTR_##bit &&                          \
        !check_range(e, #member, attr->member, min, max)) { \
        return false;                                       \
    }

static bool check_values(QroceEngine *e, const struct qroce_cmd_qp_attr *attr,
                         uint32_t mask)
{
    BYTE_ATTRS(CHECK_BYTE)
    if (mask & QROCE_ATTR_DEST_QPN &&
        !check_range(e, "dest_qpn", le32toh(attr->dest_qpn), 0,
                     QROCE_24_BITS)) {
        return false;
    }
    return !(mask & QROCE_ATTR_AV) || qroce_port_source(e, &attr->av);
}

#define SET_BYTE(bit, member, min, max) \
    if (mask & QROCE_ATTR_##bit) {      \
        qp->attr.member = attr->member; \
    }

static void set_values(QroceEngine *e, QroceQp *qp,
                       const struct qroce_cmd_qp_attr *attr, uint32_t mask)
{
    QroceRequester *req = &qp->req;

    BYTE_ATTRS(SET_BYTE)
    if (mask & QROCE_ATTR_ACCESS) {
        qp->attr.access = le32toh(attr->access);
    }
    if (mask & QROCE_ATTR_QKEY) {
        qp->attr.qkey = le32toh(attr->qkey);
    }
    if (mask & QROCE_ATTR_DEST_QPN) {
        qp->attr.dest_qpn = le32toh(attr->dest_qpn);
    }
    if (mask & QROCE_ATTR_AV) {
        qp->attr.av = attr->av;
        qp->source = *qroce_port_source(e, &attr->av);
        qroce_path_init(&qp->path, &qp->source, &attr->av);
    }
    if (mask & QROCE_ATTR_RQ_PSN) {
        qp->resp.psn = le32toh(attr->rq_psn) & QROCE_24_BITS;
    }
    if (mask & QROCE_ATTR_SQ_PSN) {
        req->send_psn = le32toh(attr->sq_psn) & QROCE_24_BITS;
        req->unacked_psn = req->unsent_psn = req->next_psn = req->send_psn;
    }
}

static void enter_state(QroceEngine *e, QroceQp *qp, uint8_t state,
                        uint32_t mask)
{
    if (state == QROCE_QPS_RESET) {
        qroce_qp_reset(e, qp);
    } else if (state == QROCE_QPS_ERR) {
        qroce_qp_fail(e, qp);
    } else if (state == QROCE_QPS_SQD && qp->state == QROCE_QPS_RTS) {
        qp->state = state;
        qp->req.draining = true;
        qp->req.notify_drained = mask & QROCE_ATTR_NOTIFY_DRAINED;
        qroce_work_retire(e, qp);
    } else if (state != qp->state) {
        qp->state = state;
        qp->req.draining = false;
        qroce_sched_wake(e, qp);
    }
}

QroceCmdStatus qroce_modify_qp(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));
    const struct qroce_cmd_qp_attr *attr = &cmd->qp_attr;
    uint32_t mask = le32toh(attr->mask);
    uint8_t state;

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    state = mask & QROCE_ATTR_STATE ? attr->state : qp->state;
    if (!check_transition(e, qp, state, mask) || !check_values(e, attr, mask)) {
        return QROCE_CMD_INVALID;
    }
    set_values(e, qp, attr, mask);
    enter_state(e, qp, state, mask);
    return QROCE_CMD_OK;
}

#define GET_BYTE(bit, member, min, max) cmd->qp_attr.member = qp->attr.member;

QroceCmdStatus qroce_query_qp(QroceEngine *e, struct qroce_cmd *cmd)
{
    const QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    cmd->qp_attr = (struct qroce_cmd_qp_attr){
        .av = qp->attr.av,
        .access = htole32(qp->attr.access),
        .qkey = htole32(qp->attr.qkey),
        .rq_psn = htole32(qp->resp.psn),
        .sq_psn = htole32(qp->req.next_psn & QROCE_24_BITS),
        .dest_qpn = htole32(qp->attr.dest_qpn),
        .state = qp->state,
        .draining = qp->req.draining,
        .waits_for = qroce_qp_waits_for(e, qp),
        .unacked_psn = htole32(qp->req.unacked_psn & QROCE_24_BITS),
        .sq_completed = htole32(qp->req.completed),
    };
    BYTE_ATTRS(GET_BYTE)
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_query_qp_counters(QroceEngine *e, struct qroce_cmd *cmd)
{
    const QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    for (unsigned i = 0; i < QROCE_NUM_COUNTERS; i++) {
        cmd->counters[i] = htole64(qp->counters[i]);
    }
    return QROCE_CMD_OK;
}
