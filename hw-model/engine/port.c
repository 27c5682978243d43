/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The port's addresses, and the way out for frames. */
#include "engine.h"

static const uint8_t zero_gid[QROCE_GID_SIZE];

static bool mac_equal(const uint8_t *a, const uint8_t *b)
{
    return !memcmp(a, b, QROCE_MAC_SIZE);
}

static void announce(QroceEngine *e, const uint8_t *mac)
{
    if (e->config.link) {
        e->config.link->ops->announce(e->config.link, mac);
    }
}

/* A VLAN interface may have a MAC of its own, and then so have its GIDs. */
static void note_macs(QroceEngine *e)
{
    QrocePort *port = &e->port;

    port->other_macs = false;
    announce(e, port->mac);
    for (unsigned i = 0; i < QROCE_NUM_GIDS; i++) {
        if (port->gids[i].valid && !mac_equal(port->gids[i].mac, port->mac)) {
            port->other_macs = true;
            announce(e, port->gids[i].mac);
        }
    }
}

void qroce_engine_announce(QroceEngine *e)
{
    note_macs(e);
    e->wakeups.run_again = true;
}

void qroce_port_update_link(QroceEngine *e)
{
    bool up = !e->port.unplugged && !e->injection.link_down_until;

    if (up != e->port.link_up) {
        e->port.link_up = up;
        qroce_count(e, up ? QROCE_COUNTER_LINK_UPS : QROCE_COUNTER_LINK_DOWNS);
        qroce_event_raise(e, &e->port.events, QROCE_EVENT_LINK);
    }
}

void qroce_engine_set_link(QroceEngine *e, bool up)
{
    e->port.unplugged = !up;
    qroce_port_update_link(e);
    e->wakeups.run_again = true;
}

void qroce_port_reset(QroceEngine *e)
{
    QrocePort *port = &e->port;

    g_free(port->loopback);
    g_free(port->unmoved);
    *port = (QrocePort){
        .mtu = QROCE_MAX_MTU_CODE,
        .unplugged = port->unplugged,
        .link_up = port->link_up,
        .loopback = qroce_loopback_new(),
    };
    memcpy(port->mac, e->config.mac, QROCE_MAC_SIZE);
}

QroceCmdStatus qroce_set_port(QroceEngine *e, struct qroce_cmd *cmd)
{
    uint32_t qpn = le32toh(cmd->port.ethernet_qpn);
    const QroceQp *qp = qroce_table_get(&e->qps, qpn);

    if (qroce_mac_is_group(cmd->port.mac)) {
        return qroce_invalid(e, "the MAC is a multicast address");
    }
    if (!cmd->port.mtu || cmd->port.mtu > QROCE_MAX_MTU_CODE) {
        return qroce_invalid(e, "%u is not an MTU", cmd->port.mtu);
    }
    if (qpn && (!qp || qp->type != QROCE_QP_RAW)) {
        return qroce_invalid(e, "%u is not a raw QP", qpn);
    }
    memcpy(e->port.mac, cmd->port.mac, QROCE_MAC_SIZE);
    e->port.mtu = cmd->port.mtu;
    e->port.promiscuous = cmd->port.flags & QROCE_PORT_PROMISCUOUS;
    e->port.disabled = cmd->port.flags & QROCE_PORT_DISABLED;
    e->port.ethernet_qpn = qpn;
    note_macs(e);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_set_gid(QroceEngine *e, struct qroce_cmd *cmd)
{
    uint32_t index = le32toh(cmd->handle);
    QroceGid entry = {
        .vlan = le16toh(cmd->gid.vlan),
        .valid = memcmp(cmd->gid.gid, zero_gid, QROCE_GID_SIZE) != 0,
    };

    if (index >= QROCE_NUM_GIDS) {
        return qroce_invalid(e, "there is no GID %u", index);
    }
    if (entry.valid && qroce_mac_is_group(cmd->gid.mac)) {
        return qroce_invalid(e, "the MAC is a multicast address");
    }
    if (entry.vlan > QROCE_VLAN_ID_MASK && entry.vlan != QROCE_NO_VLAN) {
        return qroce_invalid(e, "%u is not a VLAN ID", entry.vlan);
    }
    if (!entry.vlan) {
        entry.vlan = QROCE_NO_VLAN;
    }
    memcpy(entry.gid, cmd->gid.gid, QROCE_GID_SIZE);
    memcpy(entry.mac, cmd->gid.mac, QROCE_MAC_SIZE);
    e->port.gids[index] = entry;
    note_macs(e);
    return QROCE_CMD_OK;
}

const QroceGid *qroce_port_source(QroceEngine *e, const struct qroce_av *av)
{
    const QroceGid *source;

    if (av->gid_index >= QROCE_NUM_GIDS || !e->port.gids[av->gid_index].valid) {
        return qroce_because(e, NULL, "there is no GID %u", av->gid_index);
    }
    source = &e->port.gids[av->gid_index];
    if (qroce_gid_is_ipv4(source->gid) != qroce_gid_is_ipv4(av->dgid)) {
        return qroce_because(e, NULL, "%s and %s differ in IP version",
                             qroce_gid_text(source->gid).text,
                             qroce_gid_text(av->dgid).text);
    }
    return source;
}

bool qroce_port_owns_mac(QroceEngine *e, const uint8_t *mac)
{
    const QrocePort *port = &e->port;

    for (unsigned i = 0; port->other_macs && i < QROCE_NUM_GIDS; i++) {
        if (port->gids[i].valid && mac_equal(mac, port->gids[i].mac)) {
            return true;
        }
    }
    return mac_equal(mac, port->mac);
}

static QroceLink *route(QroceEngine *e, const uint8_t *dmac)
{
    if (qroce_port_owns_mac(e, dmac)) {
        return e->port.loopback;
    }
    return qroce_port_connected(e) ? e->config.link : NULL;
}

static bool reserve(QroceEngine *e, QroceOutgoing *out, const uint8_t *dmac,
                    size_t size, bool datagram)
{
    QroceLink *link = route(e, dmac);
    QroceLinkStall stall;

    out->link = link;
    out->size = size;
    out->data =
        link ? link->ops->reserve(link, dmac, size, &stall) : e->port.discard;
    if (!out->data &&
        !qroce_sched_stall(e, &stall, datagram && link != e->port.loopback)) {
        out->data = link->ops->reserve(link, dmac, size, NULL);
    }
    return out->data;
}

bool qroce_port_reserve(QroceEngine *e, QroceOutgoing *out, const uint8_t *dmac,
                        size_t size, bool datagram)
{
    if (!reserve(e, out, dmac, size, datagram)) {
        return false;
    }
    if (G_UNLIKELY(e->injection.rules) && !qroce_inject_rate(e, size)) {
        qroce_sched_stall(e, &(QroceLinkStall){ .lane = QROCE_RATE_LANE },
                          false);
        return false;
    }
    return true;
}

bool qroce_port_reserve_packet(QroceEngine *e, QroceOutgoing *out,
                               const QrocePacket *pkt, const QrocePath *path)
{
    size_t offset = qroce_packet_offset(pkt, path);

    if (!qroce_port_reserve(e, out, path->headers,
                            qroce_packet_frame_size(pkt, offset),
                            pkt->transport == QROCE_TRANSPORT_UD)) {
        return false;
    }
    out->payload = out->data + offset;
    return true;
}

static uint64_t commit(QroceEngine *e, const QroceOutgoing *out)
{
    uint64_t mark = 0;

    if (!out->link) {
        qroce_count(e, QROCE_COUNTER_TX_DISCARDS);
        qroce_note(e, "dropped: there is no link, or it is down");
    } else if (out->link->ops->commit(out->link, &mark)) {
        qroce_count(e, QROCE_COUNTER_TX_PACKETS);
        qroce_add(e, QROCE_COUNTER_TX_BYTES, out->size);
    } else {
        qroce_set_cause(e, "a peer has stopped taking frames");
        qroce_report(e, QROCE_COUNTER_TX_DISCARDS, "dropped a frame to send");
    }
    QROCE_OBSERVE(frame, e, out->data, out->size, QROCE_TX);
    return mark;
}

bool qroce_port_send_copy(QroceEngine *e, const uint8_t *data, size_t size)
{
    QroceOutgoing out;

    if (!reserve(e, &out, data, size, true)) {
        return false;
    }
    memcpy(out.data, data, size);
    commit(e, &out);
    return true;
}

uint64_t qroce_port_send(QroceEngine *e, const QroceOutgoing *out)
{
    if (e->num_sniffers && out->link != e->port.loopback) {
        qroce_flows_sniff(e, out->data, out->size);
    }
    e->log.note[0] = '\0';
    if (G_UNLIKELY(e->injection.rules) &&
        !qroce_inject_frame(e, QROCE_TX, out->data, out->size)) {
        return 0;
    }
    return commit(e, out);
}

uint64_t qroce_port_send_packet(QroceEngine *e, const QroceOutgoing *out,
                                const QrocePacket *pkt, const QrocePath *path)
{
    qroce_packet_seal(pkt, path, out->data, out->payload - out->data);
    qroce_count(e, QROCE_COUNTER_TX_ROCE_PACKETS);
    qroce_add(e, QROCE_COUNTER_TX_ROCE_BYTES, out->size);
    QROCE_OBSERVE(packet, e, e->qp_in_hand, pkt, QROCE_TX);
    if (qroce_mac_is_group(path->headers)) {
        qroce_ingress_echo(e, out);
    }
    return qroce_port_send(e, out);
}

QrocePeerState qroce_port_peer_state(QroceEngine *e, const uint8_t *dmac,
                                     uint64_t mark)
{
    QroceLink *link = route(e, dmac);
    QrocePeerState state =
        link ? link->ops->peer_state(link, dmac, mark) : QROCE_PEER_SILENT;

    /* This device is its own peer, and may not have answered itself yet. */
    if (state == QROCE_PEER_SILENT && link == e->port.loopback &&
        (e->sched.input_left || e->sched.ready.head || e->responder_faults ||
         e->sched.lanes[QROCE_LOOPBACK_LANE].listed)) {
        return QROCE_PEER_UNSURE;
    }
    return state;
}
