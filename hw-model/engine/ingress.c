/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The way in: checking a frame, and finding the QP that it is for. */
#include "engine.h"

#define PKEY_BASE 0x7fff

static bool gid_equal(const uint8_t *a, const uint8_t *b)
{
    return !memcmp(a, b, QROCE_GID_SIZE);
}

static bool is_for(const QroceGid *address, const QroceFrame *frame)
{
    return address->valid && address->vlan == frame->vlan &&
           gid_equal(address->gid, frame->dgid);
}

static bool has_own_gid(QroceEngine *e, const QroceFrame *frame)
{
    for (unsigned i = 0; i < QROCE_NUM_GIDS; i++) {
        if (is_for(&e->port.gids[i], frame)) {
            return true;
        }
    }
    return false;
}

static bool has_own_vlan(QroceEngine *e, const QroceFrame *frame)
{
    for (unsigned i = 0; i < QROCE_NUM_GIDS; i++) {
        if (e->port.gids[i].valid && e->port.gids[i].vlan == frame->vlan) {
            return true;
        }
    }
    return false;
}

/* Reports the recorded cause, and returns false. */
static bool drop(QroceEngine *e, const QroceFrame *frame,
                 enum qroce_counter counter)
{
    qroce_report(e, counter, "dropped a packet from %s",
                 qroce_gid_text(frame->sgid).text);
    return false;
}

/* The same, for one whose headers have been read. */
static bool drop_packet(QroceEngine *e, const QroceFrame *frame,
                        const QrocePacket *pkt, enum qroce_counter counter)
{
    qroce_report(e, counter, "dropped a packet from %s (%s, PSN %u, for QP %u)",
                 qroce_gid_text(frame->sgid).text, qroce_packet_name(pkt),
                 pkt->psn, pkt->dest_qpn);
    return false;
}

static bool check_packet(QroceEngine *e, const QroceFrame *frame,
                         QrocePacket *pkt)
{
    const char *fault = qroce_packet_parse(pkt, frame);

    if (fault) {
        qroce_set_cause(e, "%s", fault);
        return drop(e, frame, QROCE_COUNTER_RX_MALFORMED);
    }
    if (!qroce_packet_icrc_ok(pkt, frame)) {
        qroce_set_cause(e, "its ICRC is wrong");
        return drop_packet(e, frame, pkt, QROCE_COUNTER_RX_ICRC_ERRORS);
    }
    if ((pkt->pkey & PKEY_BASE) != PKEY_BASE) {
        qroce_set_cause(e, "its P_Key 0x%x is not the default", pkt->pkey);
        return drop_packet(e, frame, pkt, QROCE_COUNTER_RX_BAD_PKEY);
    }
    e->counters[QROCE_COUNTER_RX_ROCE_PACKETS]++;
    e->counters[QROCE_COUNTER_RX_ROCE_BYTES] += frame->length;
    return true;
}

static bool check_peer(QroceEngine *e, const QroceQp *qp,
                       const QroceFrame *frame, const QrocePacket *pkt)
{
    bool response = qroce_packet_operation(pkt) >= QROCE_READ_RESPONSE;
    bool cnp = pkt->transport == QROCE_TRANSPORT_CNP;

    if (cnp ? !qp->source.valid :
              qp->transport != pkt->transport ||
                  qp->type ==
                      (response ? QROCE_QP_XRC_RECV : QROCE_QP_XRC_SEND)) {
        qroce_set_cause(e, "QP %u is of another transport", qp->number);
        return drop_packet(e, frame, pkt, QROCE_COUNTER_RX_WRONG_PEER);
    }
    if (qp->transport != QROCE_TRANSPORT_UD &&
        !(gid_equal(frame->sgid, qp->attr.av.dgid) &&
          is_for(&qp->source, frame))) {
        qroce_set_cause(e, "QP %u connects %s to %s", qp->number,
                        qroce_gid_text(qp->source.gid).text,
                        qroce_gid_text(qp->attr.av.dgid).text);
        return drop_packet(e, frame, pkt, QROCE_COUNTER_RX_WRONG_PEER);
    }
    return true;
}

/* Late packets for a QP that has gone are routine, unless they keep coming. */
static void drop_stray(QroceEngine *e, const QroceQp *qp,
                       const QroceFrame *frame, const QrocePacket *pkt)
{
    bool late = qp ? qp->state != QROCE_QPS_INIT :
                     qroce_table_has_used(&e->qps, pkt->dest_qpn);
    bool request = qroce_packet_operation(pkt) < QROCE_READ_RESPONSE &&
                   pkt->transport != QROCE_TRANSPORT_CNP;
    QroceStray *stray =
        &e->port.strays[pkt->dest_qpn % G_N_ELEMENTS(e->port.strays)];

    if (qp) {
        qroce_set_cause(e, "QP %u is in state %s", qp->number,
                        qroce_qp_state_name(qp->state));
    } else {
        qroce_table_find(e, &e->qps, pkt->dest_qpn);
    }
    if (request && (!late || qroce_stray_persists(e, stray, pkt))) {
        drop_packet(e, frame, pkt, QROCE_COUNTER_RX_NO_QP);
    } else {
        qroce_count(e, QROCE_COUNTER_RX_NO_QP);
        qroce_note(e, "dropped: %s", e->log.cause);
    }
}

static void dispatch(QroceEngine *e, QroceQp *qp, const QroceFrame *frame,
                     const QrocePacket *pkt)
{
    qp->counters[QROCE_COUNTER_RX_ROCE_PACKETS]++;
    qp->counters[QROCE_COUNTER_RX_ROCE_BYTES] += frame->length;
    QROCE_OBSERVE(packet, e, qp, pkt, QROCE_RX);
    if (pkt->transport == QROCE_TRANSPORT_CNP) {
        qroce_congestion_notified(e, qp);
        return;
    }
    if (G_UNLIKELY(qroce_frame_is_marked(frame)) &&
        pkt->opcode != QROCE_OP_ACK) {
        qroce_congestion_marked(e, qp);
    }
    if (qp->transport == QROCE_TRANSPORT_UD) {
        qroce_datagram_receive(e, qp, frame, pkt);
    } else if (qroce_packet_operation(pkt) >= QROCE_READ_RESPONSE) {
        qroce_completer_receive(e, qp, pkt);
    } else {
        qroce_responder_receive(e, qp, pkt);
    }
}

static void deliver(QroceEngine *e, QroceQp *qp, const QroceFrame *frame,
                    const QrocePacket *pkt)
{
    /* A multicast comes here while its sender is in hand. */
    QroceQp *sender = e->qp_in_hand;

    e->qp_in_hand = qp;
    if (!qp || !qroce_qp_receives(qp)) {
        drop_stray(e, qp, frame, pkt);
    } else if (check_peer(e, qp, frame, pkt)) {
        dispatch(e, qp, frame, pkt);
    }
    e->qp_in_hand = sender;
}

/* Returns true if the frame is RoCE for a group that some QP has joined. */
static bool receive_multicast(QroceEngine *e, const QroceFrame *frame)
{
    GPtrArray *members;
    QrocePacket pkt;

    if (!qroce_mac_is_group(frame->headers) || !qroce_frame_is_roce(frame)) {
        return false;
    }
    members = qroce_group_members(e, frame->dgid);
    if (!members || !has_own_vlan(e, frame)) {
        return false;
    }
    if (!check_packet(e, frame, &pkt)) {
        return true;
    }
    if (pkt.dest_qpn != QROCE_MULTICAST_QPN) {
        qroce_set_cause(e, "it is multicast, but for QP %u", pkt.dest_qpn);
        drop(e, frame, QROCE_COUNTER_RX_MALFORMED);
        return true;
    }
    for (unsigned i = 0; i < members->len; i++) {
        deliver(e, members->pdata[i], frame, &pkt);
    }
    e->sched.budget -= (int)members->len;
    return true;
}

static void receive_ethernet(QroceEngine *e, const QroceFrame *frame, bool own)
{
    QroceQp *qp = qroce_table_get(&e->qps, e->port.ethernet_qpn);

    if (own && qroce_frame_is_roce(frame)) {
        qroce_note(e, "left to Ethernet: %s is no GID on its VLAN",
                   qroce_gid_text(frame->dgid).text);
    }
    if (qroce_flows_steer(e, frame, false)) {
        return;
    }
    if (!own) {
        qroce_flows_steer(e, frame, true);
    }
    if (qp &&
        (own || e->port.promiscuous || qroce_mac_is_group(frame->headers))) {
        qroce_raw_receive(e, qp, frame);
    }
}

static void receive(QroceEngine *e, const uint8_t *data, size_t length)
{
    QROCE_UNINITIALIZED QroceFrame frame;
    QrocePacket pkt;
    bool own;

    qroce_count(e, QROCE_COUNTER_RX_PACKETS);
    e->counters[QROCE_COUNTER_RX_BYTES] += length;
    if (!qroce_frame_parse(&frame, data, length)) {
        qroce_set_cause(e, "its length of %zu is not from %u to %u", length,
                        QROCE_ETH_SIZE, QROCE_MAX_FRAME);
        qroce_count(e, length < QROCE_ETH_SIZE ? QROCE_COUNTER_RX_UNDERSIZE :
                                                 QROCE_COUNTER_RX_OVERSIZE);
        qroce_report(e, QROCE_COUNTER_RX_MALFORMED, "dropped a frame");
        return;
    }
    if (e->num_sniffers) {
        qroce_flows_sniff(e, data, length);
    }
    own = qroce_port_owns_mac(e, frame.headers);
    if (own && qroce_frame_is_roce(&frame) && has_own_gid(e, &frame)) {
        if (check_packet(e, &frame, &pkt)) {
            deliver(e, qroce_table_get(&e->qps, pkt.dest_qpn), &frame, &pkt);
        }
    } else if (!receive_multicast(e, &frame)) {
        receive_ethernet(e, &frame, own);
    }
}

void qroce_ingress_frame(QroceEngine *e, const uint8_t *data, size_t length)
{
    receive(e, data, length);
    QROCE_OBSERVE(frame, e, data, length, QROCE_RX);
}

void qroce_ingress(QroceEngine *e, const uint8_t *data, size_t length)
{
    e->log.note[0] = '\0';
    if (G_UNLIKELY(e->injection.rules)) {
        g_autofree uint8_t *copy = g_memdup2(data, length);

        if (qroce_inject_frame(e, QROCE_RX, copy, length)) {
            qroce_ingress_frame(e, copy, length);
        }
    } else {
        qroce_ingress_frame(e, data, length);
    }
}

void qroce_ingress_discard(QroceEngine *e, const uint8_t *data, size_t length)
{
    qroce_count(e, QROCE_COUNTER_RX_DISCARDS);
    qroce_note(e, "dropped: %s",
               qroce_port_connected(e) ? "the device is not running" :
                                         "the link is down");
    QROCE_OBSERVE(frame, e, data, length, QROCE_RX);
}

void qroce_ingress_echo(QroceEngine *e, const QroceOutgoing *out)
{
    QroceFrame frame;

    if (out->link != e->port.loopback &&
        qroce_frame_parse(&frame, out->data, out->size) &&
        !receive_multicast(e, &frame) && !qroce_flows_steer(e, &frame, false)) {
        qroce_flows_steer(e, &frame, true);
    }
}
