/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which changes to a frame are harmless, and how the others are counted. */
#include "stranger.h"

#define ACCEPTED QROCE_COUNTER_RX_WRITES
#define COUNTED(name) QROCE_COUNTER_RX_##name

static const Packet sample = { "0a 40 ffff 00 Q 80 123451 V K 00000010", 16 };

typedef struct Change {
    const char *name;
    unsigned gid;
    /* From the IP header. */
    unsigned offset;
    uint8_t flipped;
    /* The sender made the change, so the ICRC covers it. */
    bool sealed;
    enum qroce_counter outcome;
} Change;

static const Change changes[] = {
    { "tos-and-ecn", GID_IPV4, 1, 0xff, false, ACCEPTED },
    { "ttl", GID_IPV4, 8, 0x7f, false, ACCEPTED },
    { "udp-checksum", GID_IPV4, 26, 0xff, false, ACCEPTED },
    { "fecn-and-becn", GID_IPV4, 32, 0xc0, false, ACCEPTED },
    { "traffic-class", GID_IPV6, 0, 0x0f, false, ACCEPTED },
    { "ecn-and-flow-label", GID_IPV6, 1, 0xff, false, ACCEPTED },
    { "flow-label", GID_IPV6, 3, 0xff, false, ACCEPTED },
    { "hop-limit", GID_IPV6, 7, 0x7f, false, ACCEPTED },
    { "own-ip-id", GID_IPV4, 5, 0x55, true, ACCEPTED },
    { "may-fragment", GID_IPV4, 6, 0x40, true, ACCEPTED },
    { "changed-ip-id", GID_IPV4, 5, 0x55, false, COUNTED(ICRC_ERRORS) },
    { "changed-port", GID_IPV6, 41, 1, false, COUNTED(ICRC_ERRORS) },
    { "payload", GID_IPV4_VLAN, 60, 1, false, COUNTED(ICRC_ERRORS) },
    { "ip-length", GID_IPV4, 3, 4, true, COUNTED(MALFORMED) },
    { "udp-length", GID_IPV6, 44, 0x80, true, COUNTED(MALFORMED) },
    { "reserved-opcode", GID_IPV4, 28, 0x1f, true, COUNTED(MALFORMED) },
    { "reliable-datagram", GID_IPV4, 28, 0x40, true, COUNTED(MALFORMED) },
    { "read-with-payload", GID_IPV4, 28, 0x06, true, COUNTED(MALFORMED) },
    { "version", GID_IPV4, 29, 1, true, COUNTED(MALFORMED) },
    { "pkey", GID_IPV4, 31, 1, true, COUNTED(BAD_PKEY) },
    { "qp-number", GID_IPV4, 34, 0x55, true, COUNTED(NO_QP) },
    { "transport", GID_IPV4, 28, 0x20, true, COUNTED(WRONG_PEER) },
    { "source", GID_IPV4, 15, 2, true, COUNTED(WRONG_PEER) },
};

static GByteArray *start(unsigned gid)
{
    pair_create(QP(RC), false, 0);
    stranger_connect(&server, gid);
    return stranger_frame(sample);
}

static void expect_outcome(enum qroce_counter outcome, uint64_t count)
{
    bool accepted = outcome == ACCEPTED;

    expect_qp(&server, QPS(RTS), 0);
    g_assert_cmpuint(counter(server.node, outcome), ==, count);
    g_assert_cmpuint(cable.strays->len, ==, accepted);
    region_expect(server.region, 0, bytes_of(client.region, 0),
                  accepted ? sample.length : 0);
}

static void test_change(const void *row)
{
    const Change *change = row;
    g_autoptr(GByteArray) frame = start(change->gid);

    frame->data[ip_offset(frame) + change->offset] ^= change->flipped;
    frame_seal(frame, change->sealed);
    stranger_send_frame(frame);
    expect_outcome(change->outcome, 1);
}

static void test_ip_checksum(void)
{
    g_autoptr(GByteArray) frame = start(GID_IPV4);

    frame->data[ip_offset(frame) + 10] ^= 1;
    stranger_send_frame(frame);
    expect_outcome(COUNTED(MALFORMED), 1);
}

static void test_trailer(void)
{
    g_autoptr(GByteArray) frame = start(GID_IPV4);

    stranger_send_frame(g_byte_array_append(frame, noise(0), 7));
    expect_outcome(ACCEPTED, 1);
}

static void test_truncated(void)
{
    g_autoptr(GByteArray) frame = start(GID_IPV6_VLAN);
    /* A frame that ends within these is Ethernet's to judge. */
    unsigned not_roce = 4 + 40 + 8;
    unsigned cuts = frame->len;

    while (frame->len) {
        stranger_send_frame(g_byte_array_set_size(frame, frame->len - 1));
    }
    expect_outcome(COUNTED(MALFORMED), cuts - not_roce);
}

static void test_short_headers(void)
{
    g_autoptr(GByteArray) frame = start(GID_IPV4);

    stranger_send((Packet){ "0a 40 ffff 00 Q" });
    stranger_send((Packet){ "0a 40 ffff 00 Q 80 123451 V K" });
    stranger_send((Packet){ "04 70 ffff 00 Q 80 123451" });
    stranger_send((Packet){ "04 40 ffff 00 Q 80 123451 00" });
    g_byte_array_append(frame, noise(0), QROCE_MAX_FRAME + 1 - frame->len);
    stranger_send_frame(frame);
    expect_outcome(COUNTED(MALFORMED), 5);
}

static void test_other_vlan(void)
{
    g_autoptr(GByteArray) frame = start(GID_IPV4_VLAN);

    frame->data[15] ^= 1;
    stranger_send_frame(frame);
    expect_outcome(COUNTED(PACKETS), 1);
}

/* Behind a right ICRC, any headers: only what the key grants may change. */
static void test_garbage(void)
{
    static const uint8_t types[] = { QP(RC), QP(UC), QP(UD), QP(XRC_SEND) };
    static const char *const rests[] = {
        "",          "V K 00000100", "V K 00000400",      "00 S V K 00000008",
        "1f 000001", "V K V V",      "11223344 00000abc",
    };

    for (unsigned round = 0; round < 100; round++) {
        Side *side = chance(0.5) ? &client : &server;

        pair_create(types[round % G_N_ELEMENTS(types)], false, 0);
        for (unsigned i = 0; i < 200; i++) {
            static const uint8_t transports[] = { 0x00, 0x20, 0x60, 0xa0 };
            g_autofree char *headers = g_strdup_printf(
                "%02x 40 ffff 00 Q 80 12345%u %s",
                transports[round % G_N_ELEMENTS(types)] + pick(0, 31),
                pick(1, 2), rests[pick(0, G_N_ELEMENTS(rests) - 1)]);

            if (i % 4 == 0) {
                side_reset(side);
                stranger_connect(side, round % NUM_GIDS);
            }
            if (i % 4 == 0 && side == &client) {
                post(pick(0, WR(FETCH_ADD)), chance(0.5) ? 8 : 512);
            }
            if (i % 8 == 0 && (side->srq || side->qp->rq.entries)) {
                post_receive(side, 300);
            }
            stranger_send(
                (Packet){ headers, chance(0.5) ? 256 : 8 * pick(0, 1) });
            run_for(US);
        }
        region_expect(side->region, 0, bytes_of(side->region, 0), 1024);
        side_reset(side);
    }
}

static void test_ip_options(void)
{
    static const uint8_t no_operations[] = { 1, 1, 1, 1 };
    g_autoptr(GByteArray) frame = start(GID_IPV4);
    g_autoptr(GByteArray) longer = g_byte_array_new();
    size_t end = ip_offset(frame) + 20;

    frame->data[ip_offset(frame)]++;
    g_byte_array_append(longer, frame->data, end);
    g_byte_array_append(longer, no_operations, sizeof(no_operations));
    g_byte_array_append(longer, frame->data + end, frame->len - end);
    stranger_send_frame(longer);
    expect_outcome(COUNTED(MALFORMED), 1);
    expect_log(server.node, "IP options");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/frames/change", test_change, changes);
    add_test("/frames/ip-checksum", test_ip_checksum);
    add_test("/frames/trailer", test_trailer);
    add_test("/frames/truncated", test_truncated);
    add_test("/frames/short-headers", test_short_headers);
    add_test("/frames/other-vlan", test_other_vlan);
    add_test("/frames/garbage", test_garbage);
    add_test("/frames/ip-options", test_ip_options);
    return g_test_run();
}
