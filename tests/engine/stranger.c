/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "stranger.h"

#define ICRC_SIZE 4

static Side *device;
static unsigned gid;

void stranger_connect(Side *side, unsigned gid_index)
{
    device = side;
    gid = gid_index;
    side->attr.av = av_to(STRANGER, gid);
    side->attr.av.traffic_class = 0x6a;
    side->attr.av.flow_label = 0xbcdef;
    side->attr.av.sl = 3;
    side->attr.dest_qpn = 0xabc;
    side->attr.mtu = IBV_MTU_256;
    side->attr.sq_psn = side->attr.rq_psn = 0x123451;
    qp_connect(side->qp, side->attr, QPS(RTS));
}

static void add_number(GByteArray *bytes, uint64_t value, unsigned size)
{
    while (size--) {
        g_byte_array_append(bytes, &(uint8_t){ value >> 8 * size }, 1);
    }
}

static void add_text(GByteArray *bytes, const char *text)
{
    for (; *text; text++) {
        if (*text == 'Q') {
            add_number(bytes, device->qp->number, 3);
        } else if (*text == 'S') {
            add_number(bytes, device->srq ? device->srq->number : 0, 3);
        } else if (*text == 'V') {
            add_number(bytes, device->region->iova, 8);
        } else if (*text == 'K') {
            add_number(bytes, device->region->key, 4);
        } else if (*text != ' ') {
            add_number(bytes,
                       g_ascii_xdigit_value(text[0]) * 16 +
                           g_ascii_xdigit_value(text[1]),
                       1);
            text++;
        }
    }
}

static GByteArray *build(uint8_t from, uint8_t to, Packet packet)
{
    struct qroce_cmd_gid source = gid_of(from, gid);
    struct qroce_cmd_gid target = gid_of(to, gid);
    bool ipv6 = source.gid[0];
    size_t skipped = ipv6 ? 0 : 12;
    g_autoptr(GByteArray) body = g_byte_array_new();
    GByteArray *frame = g_byte_array_new();

    add_text(body, packet.headers);
    g_byte_array_append(body, bytes_of(client.region, packet.offset),
                        packet.length);
    add_number(body, 0, -packet.length % 4 + ICRC_SIZE);

    g_byte_array_append(frame, target.mac, 6);
    g_byte_array_append(frame, source.mac, 6);
    add_text(frame, source.vlan == VLAN ? "8100 6064" : "");
    add_text(frame, ipv6 ? "86dd 66abcdef" : "0800 45 6a");
    add_number(frame, (ipv6 ? 0 : 20) + 8 + body->len, 2);
    add_text(frame, ipv6 ? "11 40" : "0000 4000 40 11 0000");
    g_byte_array_append(frame, source.gid + skipped, 16 - skipped);
    g_byte_array_append(frame, target.gid + skipped, 16 - skipped);
    add_text(frame, "c123 12b7");
    add_number(frame, 8 + body->len, 2);
    add_text(frame, "0000");
    g_byte_array_append(frame, body->data, body->len);
    frame_seal(frame, true);
    return frame;
}

size_t ip_offset(const GByteArray *frame)
{
    return frame->data[12] == 0x81 ? 18 : 14;
}

static uint32_t icrc_of(const uint8_t *ip, size_t size, bool ipv6)
{
    /* The fields that count as ones: through IP, UDP and the BTH. */
    g_autoptr(GByteArray) mask = g_byte_array_new();
    uint32_t crc = UINT32_MAX;

    add_text(mask, "ffffffffffffffff");
    add_text(mask, ipv6 ? "0fffffff 0000 00 ff" : "00ff0000 00000000 ff00ffff");
    for (unsigned words = ipv6 ? 8 : 2; words; words--) {
        add_text(mask, "00000000");
    }
    add_text(mask, "0000 0000 0000 ffff  00 00 0000 ff");
    for (size_t i = 0; i < 8 + size; i++) {
        crc ^= (i < 8 ? 0 : ip[i - 8]) | (i < mask->len ? mask->data[i] : 0);
        for (unsigned bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        }
    }
    return ~crc;
}

void frame_seal(GByteArray *frame, bool icrc)
{
    uint8_t *ip = frame->data + ip_offset(frame);
    size_t size = frame->len - ip_offset(frame) - ICRC_SIZE;
    bool ipv6 = ip[0] >> 4 == 6;

    if (!ipv6) {
        uint32_t sum = 0;

        ip[10] = ip[11] = 0;
        for (unsigned i = 0; i < 20; i += 2) {
            sum = (sum + (ip[i] << 8 | ip[i + 1])) % 0xffff;
        }
        ip[10] = ~sum >> 8;
        ip[11] = ~sum;
    }
    if (icrc) {
        uint32_t crc = icrc_of(ip, size, ipv6);

        memcpy(ip + size, &crc, ICRC_SIZE);
    }
}

GByteArray *stranger_frame(Packet packet)
{
    return build(STRANGER, device->node->host, packet);
}

void stranger_send_frame(const GByteArray *frame)
{
    plug_inject(device->node->plug, frame->data, frame->len);
}

void stranger_send(Packet packet)
{
    g_autoptr(GByteArray) frame = stranger_frame(packet);

    stranger_send_frame(frame);
}

void stranger_expect(Packet packet)
{
    g_autoptr(GByteArray) expected =
        build(device->node->host, STRANGER, packet);
    const Frame *frame;

    run_for(0);
    g_assert_cmpuint(cable.strays->len, >, 0);
    frame = cable.strays->pdata[0];
    for (size_t i = 0; i < MIN(frame->length, expected->len); i++) {
        if (frame->bytes[i] != expected->data[i]) {
            g_error("byte %zu is %02x, not %02x, where \"%s\" was due", i,
                    frame->bytes[i], expected->data[i], packet.headers);
        }
    }
    g_assert_cmpuint(frame->length, ==, expected->len);
    g_ptr_array_remove_index(cable.strays, 0);
}

void stranger_expect_nothing(void)
{
    run_for(0);
    g_assert_cmpuint(cable.strays->len, ==, 0);
}
