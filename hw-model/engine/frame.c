/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The Ethernet, VLAN, IP and UDP headers. */
#include <arpa/inet.h>

#include "wire.h"

#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_FRAGMENT_BITS 0x3fff
#define IPV6_FLOW_LABEL 0xfffff

static const uint8_t ipv4_prefix[12] = { [10] = 0xff, [11] = 0xff };

bool qroce_gid_is_ipv4(const uint8_t *gid)
{
    return !memcmp(gid, ipv4_prefix, sizeof(ipv4_prefix));
}

QroceGidText qroce_gid_text(const uint8_t *gid)
{
    QroceGidText out;

    inet_ntop(AF_INET6, gid, out.text, sizeof(out.text));
    return out;
}

static void gid_from_ipv4(uint8_t *gid, const uint8_t *address)
{
    memcpy(gid, ipv4_prefix, sizeof(ipv4_prefix));
    memcpy(gid + sizeof(ipv4_prefix), address, 4);
}

/* Returns the size of the IP header if a transport header follows it. */
static size_t parse_ip(QroceFrame *frame)
{
    const uint8_t *ip = frame->headers + frame->ip_offset;
    size_t left = frame->length - frame->ip_offset;

    if (frame->ethertype == QROCE_ETHERTYPE_IPV4 && left >= QROCE_IPV4_SIZE &&
        ip[0] >> 4 == 4 && (ip[0] & 0xf) * 4 >= QROCE_IPV4_SIZE) {
        frame->ip_version = 4;
        frame->protocol = ip[9];
        gid_from_ipv4(frame->sgid, ip + 12);
        gid_from_ipv4(frame->dgid, ip + 16);
        if (qroce_get_be(ip + 6, 2) & IPV4_FRAGMENT_BITS) {
            return 0;
        }
        return (size_t)(ip[0] & 0xf) * 4;
    }
    if (frame->ethertype == QROCE_ETHERTYPE_IPV6 && left >= QROCE_IPV6_SIZE &&
        ip[0] >> 4 == 6) {
        frame->ip_version = 6;
        frame->protocol = ip[6];
        memcpy(frame->sgid, ip + 8, QROCE_GID_SIZE);
        memcpy(frame->dgid, ip + 24, QROCE_GID_SIZE);
        return QROCE_IPV6_SIZE;
    }
    return 0;
}

bool qroce_frame_parse(QroceFrame *frame, const uint8_t *data, size_t length)
{
    size_t ip_size;

    if (length < QROCE_ETH_SIZE || length > QROCE_MAX_FRAME) {
        return false;
    }
    frame->data = data;
    frame->length = length;
    /* A copy of constant size is several times quicker. */
    if (length >= sizeof(frame->headers)) {
        memcpy(frame->headers, data, sizeof(frame->headers));
    } else {
        memcpy(frame->headers, data, length);
    }
    frame->vlan_tci = 0;
    frame->vlan = QROCE_NO_VLAN;
    frame->ip_version = 0;
    frame->ports_offset = 0;
    frame->ip_offset = QROCE_ETH_SIZE;
    frame->ethertype = qroce_get_be(frame->headers + 12, 2);
    if (frame->ethertype == QROCE_ETHERTYPE_VLAN &&
        length >= QROCE_ETH_SIZE + 4) {
        frame->vlan_tci = qroce_get_be(frame->headers + 14, 2);
        frame->ethertype = qroce_get_be(frame->headers + 16, 2);
        frame->ip_offset += 4;
        /* ID 0 only carries a priority. */
        if (frame->vlan_tci & QROCE_VLAN_ID_MASK) {
            frame->vlan = frame->vlan_tci & QROCE_VLAN_ID_MASK;
        }
    }
    ip_size = parse_ip(frame);
    if (ip_size && frame->ip_offset + ip_size + QROCE_UDP_SIZE <= length &&
        (frame->protocol == QROCE_PROTOCOL_UDP ||
         frame->protocol == QROCE_PROTOCOL_TCP)) {
        frame->ports_offset = frame->ip_offset + ip_size;
    }
    return true;
}

bool qroce_frame_is_roce(const QroceFrame *frame)
{
    return frame->ports_offset && frame->protocol == QROCE_PROTOCOL_UDP &&
           qroce_get_be(frame->headers + frame->ports_offset + 2, 2) ==
               QROCE_UDP_PORT;
}

void qroce_frame_fields(const QroceFrame *frame,
                        struct qroce_flow_fields *fields)
{
    const uint8_t *ip = frame->headers + frame->ip_offset;

    *fields = (struct qroce_flow_fields){
        .vlan_tci = htons(frame->vlan_tci),
        .ethertype = htons(frame->ethertype),
        .ip_version = frame->ip_version,
    };
    memcpy(fields->dmac, frame->headers, QROCE_MAC_SIZE);
    memcpy(fields->smac, frame->headers + QROCE_MAC_SIZE, QROCE_MAC_SIZE);
    if (frame->ip_version == 4) {
        memcpy(fields->src_ip + 12, ip + 12, 4);
        memcpy(fields->dst_ip + 12, ip + 16, 4);
        fields->protocol = frame->protocol;
        fields->traffic_class = ip[1];
        fields->ip_flags = ip[6] >> 5;
        fields->hop_limit = ip[8];
    } else if (frame->ip_version == 6) {
        memcpy(fields->src_ip, frame->sgid, QROCE_GID_SIZE);
        memcpy(fields->dst_ip, frame->dgid, QROCE_GID_SIZE);
        fields->protocol = frame->protocol;
        fields->traffic_class = qroce_get_be(ip, 2) >> 4;
        fields->flow_label = htonl(qroce_get_be(ip, 4) & IPV6_FLOW_LABEL);
        fields->hop_limit = ip[7];
    }
    if (frame->ports_offset) {
        memcpy(&fields->src_port, frame->headers + frame->ports_offset, 2);
        memcpy(&fields->dst_port, frame->headers + frame->ports_offset + 2, 2);
    }
}

void qroce_frame_grh(const QroceFrame *frame, uint8_t grh[QROCE_GRH_SIZE])
{
    size_t size = frame->ip_version == 4 ? QROCE_IPV4_SIZE : QROCE_IPV6_SIZE;

    memset(grh, 0, QROCE_GRH_SIZE - size);
    memcpy(grh + QROCE_GRH_SIZE - size, frame->headers + frame->ip_offset,
           size);
}

/* Both ECN bits are in the IP header's second byte. */
static uint8_t ecn_bits(const QroceFrame *frame)
{
    return frame->ip_version == 4 ? 0x03 : 0x30;
}

bool qroce_frame_is_marked(const QroceFrame *frame)
{
    return !(~frame->headers[frame->ip_offset + 1] & ecn_bits(frame));
}

void qroce_frame_mark(const QroceFrame *frame, uint8_t *data)
{
    uint8_t *ip = data + frame->ip_offset;

    ip[1] |= ecn_bits(frame);
    if (frame->ip_version == 4) {
        qroce_put_be(ip + 10, 2, 0);
        qroce_put_be(ip + 10, 2, qroce_ipv4_checksum(ip));
    }
}

uint16_t qroce_ones_sum(const uint8_t *data, size_t size)
{
    uint32_t word = 0;
    uint64_t sum;

    memcpy(&word, data + (size & ~3UL), size & 3);
    sum = word;
    for (size_t i = 0; i < size / 4; i++) {
        memcpy(&word, data + i * 4, 4);
        sum += word;
    }
    return sum ? ntohs((sum - 1) % UINT16_MAX + 1) : 0;
}

uint16_t qroce_ipv4_checksum(const uint8_t *header)
{
    return ~qroce_ones_sum(header, QROCE_IPV4_SIZE);
}

void qroce_path_init(QrocePath *path, const QroceGid *source,
                     const struct qroce_av *av)
{
    uint8_t *p = path->headers;

    *path = (QrocePath){ .ipv4 = qroce_gid_is_ipv4(av->dgid) };
    memcpy(p, av->dmac, QROCE_MAC_SIZE);
    memcpy(p + QROCE_MAC_SIZE, source->mac, QROCE_MAC_SIZE);
    p += 12;
    if (source->vlan != QROCE_NO_VLAN) {
        qroce_put_be(p, 2, QROCE_ETHERTYPE_VLAN);
        qroce_put_be(p + 2, 2,
                     av->sl << QROCE_VLAN_PRIORITY_SHIFT | source->vlan);
        p += 4;
    }
    qroce_put_be(p, 2,
                 path->ipv4 ? QROCE_ETHERTYPE_IPV4 : QROCE_ETHERTYPE_IPV6);
    p += 2;
    path->ip_offset = p - path->headers;
    if (path->ipv4) {
        p[0] = 4 << 4 | QROCE_IPV4_SIZE / 4;
        p[1] = av->traffic_class;
        qroce_put_be(p + 6, 2, IPV4_DONT_FRAGMENT);
        p[8] = av->hop_limit;
        p[9] = QROCE_PROTOCOL_UDP;
        memcpy(p + 12, source->gid + sizeof(ipv4_prefix), 4);
        memcpy(p + 16, av->dgid + sizeof(ipv4_prefix), 4);
        p += QROCE_IPV4_SIZE;
    } else {
        qroce_put_be(p, 4,
                     6U << 28 | av->traffic_class << 20 |
                         (GUINT32_FROM_LE(av->flow_label) & IPV6_FLOW_LABEL));
        p[6] = QROCE_PROTOCOL_UDP;
        p[7] = av->hop_limit;
        memcpy(p + 8, source->gid, QROCE_GID_SIZE);
        memcpy(p + 24, av->dgid, QROCE_GID_SIZE);
        p += QROCE_IPV6_SIZE;
    }
    qroce_put_be(p, 2, GUINT16_FROM_LE(av->udp_sport));
    qroce_put_be(p + 2, 2, QROCE_UDP_PORT);
    path->size = p + QROCE_UDP_SIZE - path->headers;
}

void qroce_path_write(const QrocePath *path, uint8_t *headers, size_t length)
{
    uint8_t *ip = headers + path->ip_offset;

    length += QROCE_UDP_SIZE;
    memcpy(headers, path->headers, sizeof(path->headers));
    qroce_put_be(headers + path->size - 4, 2, length);
    if (path->ipv4) {
        qroce_put_be(ip + 2, 2, QROCE_IPV4_SIZE + length);
        qroce_put_be(ip + 10, 2, qroce_ipv4_checksum(ip));
    } else {
        qroce_put_be(ip + 4, 2, length);
    }
}
