/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Who gets a frame: the Ethernet function, flows and multicast groups. */
#include <arpa/inet.h>

#include "pair.h"

#define FRAME_SIZE 80
#define NUM_TAPS 4

/* More QPs on the server's node. */
static Side taps[NUM_TAPS];

static void add_tap(Side *tap, const Side *like)
{
    *tap = *like;
    tap->cq = cq_new(tap->node, DEPTH);
    tap->qp = qp_new(tap->cq, like->qp->type, NULL, 0);
    qp_connect(tap->qp, tap->attr, QPS(RTS));
    for (unsigned i = 0; i < DEPTH; i++) {
        post_receive(tap, 200);
    }
}

static void set_port(const Side *ethernet, uint8_t flags)
{
    MUST(ethernet->node, SET_PORT, 0,
         .port = { { 2, 0, 0, 0, 0, ethernet->node->host },
                   IBV_MTU_4096,
                   flags,
                   ethernet->qp->number });
}

/* The first tap is the Ethernet function. */
static void start(void)
{
    pair_init(QP(RAW));
    for (unsigned i = 0; i < NUM_TAPS; i++) {
        add_tap(&taps[i], &server);
    }
    set_port(&taps[0], 0);
}

/* Each tap has had as many frames as its digit says. */
static void expect_taps(const char *counts)
{
    settle();
    for (unsigned i = 0; counts[i]; i++) {
        struct qroce_cqe cqe;
        int count = 0;

        while (cq_poll(taps[i].cq, &cqe)) {
            g_assert_cmpuint(cqe.status, ==, WC(SUCCESS));
            count++;
        }
        g_assert_cmpint(count, ==, counts[i] - '0');
    }
}

enum {
    OWN = 2,
    BROADCAST = 0xff,
    FOREIGN = 4
};

/* The first byte of the destination MAC is @kind. */
static void send_frame(Side *from, uint8_t kind, uint8_t ethertype)
{
    const uint8_t frame[FRAME_SIZE] = { kind, [5] = 2, [12] = 0x88, ethertype };

    post_send(from->qp, &(Wr){ { .opcode = WR(SEND),
                                 .flags = WR(INLINE),
                                 .inline_length = sizeof(frame) },
                               .data = frame });
}

/* An @ethertype of 0 matches any frame. */
static uint32_t add_flow(const Side *tap, uint8_t ethertype, uint16_t priority,
                         uint8_t flags)
{
    return MUST(server.node, CREATE_FLOW, 0,
                .flow = { .value.ethertype = htons(0x8800 | ethertype),
                          .mask.ethertype = ethertype ? 0xffff : 0,
                          .priority = priority,
                          .flags = flags,
                          .num_qps = tap != NULL,
                          .qpns = { tap ? tap->qp->number : 0 } });
}

static void test_port(void)
{
    start();
    memory_write(client.region->memory, client.region->start,
                 server.node->config.mac, 6);
    post(WR(SEND), 200);
    g_assert_cmpuint(expect_completion(&taps[0], WC(SUCCESS)).length, ==, 200);
    region_expect(server.region, 0, bytes_of(client.region, 0), 200);
    send_frame(&client, BROADCAST, 1);
    send_frame(&client, FOREIGN, 1);
    expect_taps("1000");
    set_port(&taps[0], QROCE_PORT_PROMISCUOUS);
    send_frame(&client, FOREIGN, 1);
    expect_taps("1000");
    MUST(server.node, DESTROY_QP, taps[0].qp->number);
    send_frame(&client, OWN, 1);
    expect_taps("0000");
}

static void test_priorities(void)
{
    uint32_t first;

    start();
    add_flow(&taps[1], 1, 9, 0);
    first = add_flow(&taps[2], 1, 5, 0);
    add_flow(&taps[3], 0, 1, QROCE_FLOW_COPY);
    add_flow(NULL, 3, 5, 0);
    send_frame(&client, OWN, 1);
    expect_taps("0011");
    send_frame(&client, OWN, 2);
    expect_taps("1001");
    send_frame(&client, OWN, 3);
    expect_taps("0001");
    EXPECT_CMD(BUSY, server.node, DESTROY_QP, taps[2].qp->number);
    MUST(server.node, DESTROY_FLOW, first);
    g_assert_cmpuint(server.node->reply.flow_counts.packets, ==, 1);
    g_assert_cmpuint(server.node->reply.flow_counts.bytes, ==, FRAME_SIZE);
    MUST(server.node, DESTROY_QP, taps[2].qp->number);
    send_frame(&client, OWN, 1);
    expect_taps("0101");
}

/* A frame that many flows see is all that one call does. */
static void test_many_sniffers(void)
{
    const unsigned frames = 8;
    uint32_t flow = 0;

    start();
    for (unsigned i = 0; i < 200; i++) {
        flow = add_flow(NULL, 0, 0, QROCE_FLOW_SNIFFER);
    }
    qp_move(server.qp, QPS(SQD));
    for (unsigned i = 0; i < frames; i++) {
        send_frame(&server, FOREIGN, 1);
        send_frame(&client, FOREIGN, 1);
    }
    cable.now += LATENCY;
    qp_move(server.qp, QPS(RTS));
    g_assert_cmpuint(COUNT(server.node, RX_PACKETS), ==, 1);
    g_assert_cmpuint(COUNT(server.node, TX_PACKETS), ==, 1);
    settle();
    MUST(server.node, QUERY_FLOW, flow);
    g_assert_cmpuint(server.node->reply.flow_counts.packets, ==, 2 * frames);
}

static void test_default_and_sniffer(void)
{
    start();
    add_flow(&taps[1], 1, 0, 0);
    add_flow(&taps[2], 0, 0, QROCE_FLOW_DEFAULT);
    add_flow(&taps[3], 0, 0, QROCE_FLOW_SNIFFER);
    send_frame(&client, FOREIGN, 1);
    expect_taps("0101");
    send_frame(&client, FOREIGN, 2);
    expect_taps("0011");
    send_frame(&client, OWN, 2);
    expect_taps("1001");
    /* A raw QP's frames loop back to flows; the Ethernet function's do not. */
    send_frame(&server, FOREIGN, 1);
    expect_taps("0101");
    send_frame(&server, OWN, 1);
    expect_taps("0101");
    send_frame(&taps[0], FOREIGN, 1);
    expect_taps("0001");
    pair_init(QP(RC));
    expect_working();
    expect_taps("0002");
}

typedef struct Vector {
    const char *name;
    const char *source;
    const char *target;
    uint16_t ports[2];
    /* Of the addresses, and of them with the TCP ports. */
    uint32_t hashes[2];
} Vector;

/* From Microsoft's "Verifying the RSS Hash Calculation". */
static const uint8_t rss_key[QROCE_RSS_KEY_SIZE] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67,
    0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb,
    0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30,
    0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

/* clang-format off */
static const Vector vectors[] = {
    { "ipv4-1", "66.9.149.187", "161.142.100.80",
      { 2794, 1766 }, { 0x323e8fc2, 0x51ccc178 } },
    { "ipv4-2", "199.92.111.2", "65.69.140.83",
      { 14230, 4739 }, { 0xd718262a, 0xc626b0ea } },
    { "ipv6-1", "3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1",
      { 2794, 1766 }, { 0x2cc18cd5, 0x40207d3d } },
    { "ipv6-2", "3ffe:501:8::260:97ff:fe40:efab", "ff02::1",
      { 14230, 4739 }, { 0x0f0c461c, 0xdde51bbf } },
};
/* clang-format on */

static void inject_tcp(const Vector *vector)
{
    bool ipv6 = strchr(vector->source, ':');
    const uint8_t starts[2][11] = {
        { 0x08, 0x00, 0x45 },
        { 0x86, 0xdd, 0x60, [8] = IPPROTO_TCP },
    };
    const uint16_t ports[] = { htons(vector->ports[0]),
                               htons(vector->ports[1]) };
    uint8_t frame[FRAME_SIZE] = { OWN, [5] = 2 };
    uint8_t *addresses = frame + 14 + (ipv6 ? 8 : 12);
    size_t size = ipv6 ? 16 : 4;

    memcpy(frame + 12, starts[ipv6], sizeof(starts[0]));
    frame[14 + 9] = IPPROTO_TCP;
    inet_pton(ipv6 ? AF_INET6 : AF_INET, vector->source, addresses);
    inet_pton(ipv6 ? AF_INET6 : AF_INET, vector->target, addresses + size);
    memcpy(addresses + 2 * size, ports, sizeof(ports));
    plug_inject(server.node->plug, frame, sizeof(frame));
}

static void test_rss(const void *row)
{
    /* The product of these passes 2^32, so together they show a whole hash. */
    static const uint8_t moduli[] = { 64, 63, 61, 59, 53, 47 };
    const Vector *vector = row;

    start();
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(moduli); i++) {
        struct qroce_cmd_flow rule = {
            .num_qps = moduli[i / 2],
            .rss_fields = i % 2 ? 0xff : 0xcf,
        };
        uint32_t flow;

        memcpy(rule.rss_key, rss_key, sizeof(rss_key));
        for (unsigned slot = 0; slot < rule.num_qps; slot++) {
            bool right = slot == vector->hashes[i % 2] % rule.num_qps;

            rule.qpns[slot] = taps[right ? 1 : 2].qp->number;
        }
        flow = MUST(server.node, CREATE_FLOW, 0, .flow = rule);
        inject_tcp(vector);
        expect_taps("0100");
        MUST(server.node, DESTROY_FLOW, flow);
    }
}

static void test_multicast(void)
{
    static const struct qroce_cmd_gid groups[] = {
        [GID_IPV4] = { { [10] = 0xff, 0xff, 239, 1, 2, 3 },
                       { 1, 0, 0x5e, 1, 2, 3 } },
        [GID_IPV6] = { { 0xff, 0x0e, [15] = 3 }, { 0x33, 0x33, 0, 0, 0, 3 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(groups); i++) {
        pair_init(QP(UD));
        for (unsigned tap = 0; tap < NUM_TAPS; tap++) {
            add_tap(&taps[tap], tap ? &server : &client);
        }
        /* Joining twice is joining once. */
        for (unsigned n = 0; n < 6; n++) {
            MUST(taps[n / 2].node, ATTACH_GROUP, taps[n / 2].qp->number,
                 .gid = groups[i]);
        }
        client.attr.av.gid_index = i;
        memcpy(client.attr.av.dgid, groups[i].gid, 16);
        memcpy(client.attr.av.dmac, groups[i].mac, 6);
        post(WR(SEND), 8);
        expect_taps("0000");
        client.attr.dest_qpn = 0xffffff;
        post(WR(SEND), 8);
        expect_taps("1110");
        EXPECT_CMD(BUSY, server.node, DESTROY_QP, taps[1].qp->number);
        for (unsigned tap = 0; tap < 2; tap++) {
            MUST(taps[tap].node, DETACH_GROUP, taps[tap].qp->number,
                 .gid = groups[i]);
            EXPECT_CMD(INVALID, taps[tap].node, DETACH_GROUP,
                       taps[tap].qp->number, .gid = groups[i]);
        }
        post(WR(SEND), 8);
        expect_taps("0010");
        MUST(server.node, DESTROY_QP, taps[1].qp->number);
    }
}

static void send_summed(size_t length, uint16_t start, uint16_t field)
{
    /* After the header: RFC 1071's example, whose sum is 0xddf2. */
    static const uint8_t frame[] = { OWN,  [5] = 2, [12] = 0x88, 1,    0,
                                     0,    0x00,    0x01,        0xf2, 0x03,
                                     0xf4, 0xf5,    0xf6,        0xf7, 0x01 };

    post_send(client.qp,
              &(Wr){ { .opcode = WR(SEND),
                       .flags = WR(INLINE) | WR(SIGNALED) | WR(CHECKSUM),
                       .inline_length = length,
                       .checksum = { start, field } },
                     .data = frame });
}

static void test_checksums(void)
{
    start();
    for (size_t odd = 0; odd < 2; odd++) {
        const uint8_t *got = bytes_of(server.region, 14);

        send_summed(24 + odd, 14, 14);
        expect_completion(&client, WC(SUCCESS));
        g_assert_cmphex(expect_completion(&taps[0], WC(SUCCESS)).frame_sum, ==,
                        0xffff);
        g_assert_cmphex(got[0] << 8 | got[1], ==, 0x220d - 0x100 * odd);
    }
    send_summed(24, 14, 23);
    expect_completion(&client, WC(LOC_QP_OP));
    expect_taps("0");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/ethernet/port", test_port);
    add_test("/ethernet/priorities", test_priorities);
    add_test("/ethernet/default-and-sniffer", test_default_and_sniffer);
    ADD_TABLE("/ethernet/rss", test_rss, vectors);
    add_test("/ethernet/multicast", test_multicast);
    add_test("/ethernet/checksums", test_checksums);
    add_test("/ethernet/many-sniffers", test_many_sniffers);
    return g_test_run();
}
