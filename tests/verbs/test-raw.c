/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Raw Ethernet: flows, their priorities and counters, and RSS. */
#include "end.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#define RAW .type = IBV_QPT_RAW_PACKET
#define PORT 5000
#define RSS_QUEUES 16

static const uint8_t target_mac[ETH_ALEN] = { 2, 0, 0, 0, 0, 0x77 };

typedef struct __attribute__((packed)) Frame {
    struct ether_header ethernet;
    struct iphdr ip;
    struct tcphdr tcp;
    uint8_t payload[1000];
} Frame;

typedef struct Connection {
    const char *source;
    uint16_t source_port;
    const char *target;
    uint16_t target_port;
    uint32_t hash;
} Connection;

/* Both sides call it. */
static Frame send_frame(End *end, const Connection *connection)
{
    Frame frame = {
        .ethernet = { .ether_shost = { 2, 0, 0, 0, 0, 0x76 },
                      .ether_type = htons(ETHERTYPE_IP) },
        .ip = { .version = 4,
                .ihl = 5,
                .tot_len = htons(sizeof(Frame) - ETH_HLEN),
                .ttl = 1,
                .protocol = IPPROTO_TCP,
                .saddr = inet_addr(connection->source),
                .daddr = inet_addr(connection->target) },
        .tcp = { .source = htons(connection->source_port),
                 .dest = htons(connection->target_port),
                 .doff = 5 },
    };

    memcpy(frame.ethernet.ether_dhost, target_mac, ETH_ALEN);
    memcpy(frame.payload, pattern(frame.tcp.dest), sizeof(frame.payload));
    meet();
    if (is_requester()) {
        end_store(end, SPAN(PAGE, sizeof(frame), 3), &frame);
        post(end, IBV_WR_SEND, { PAGE, sizeof(frame), 3 });
        expect_sent(end);
    }
    return frame;
}

static struct ibv_wc expect_frame(End *end, const Frame *frame)
{
    struct ibv_wc wc = expect_received(end);

    g_assert_cmpmem(end->memory, wc.byte_len, frame, sizeof(*frame));
    return wc;
}

typedef struct Rule {
    enum ibv_flow_attr_type type;
    uint16_t priority;
    uint32_t flags;
    /* Zero is any. */
    uint16_t port;
    bool drop;
    struct ibv_counters *counters;
} Rule;

static struct ibv_flow *steer(struct ibv_qp *qp, const Rule *rule)
{
    struct ibv_flow_attr attr = { .type = rule->type,
                                  .priority = rule->priority,
                                  .port = 1,
                                  .flags = rule->flags };
    struct ibv_flow_spec_eth ethernet = { IBV_FLOW_SPEC_ETH, sizeof(ethernet) };
    struct ibv_flow_spec_tcp_udp tcp = {
        IBV_FLOW_SPEC_TCP, sizeof(tcp), { htons(rule->port) }, { 0xffff }
    };
    struct ibv_flow_spec_action_drop drop = { IBV_FLOW_SPEC_ACTION_DROP,
                                              sizeof(drop) };
    struct ibv_flow_spec_counter_action count = { IBV_FLOW_SPEC_ACTION_COUNT,
                                                  sizeof(count),
                                                  rule->counters };
    const struct {
        bool wanted;
        const void *spec;
        size_t size;
    } specs[] = {
        { true, &ethernet, sizeof(ethernet) },
        { rule->port, &tcp, sizeof(tcp) },
        { rule->drop, &drop, sizeof(drop) },
        { rule->counters, &count, sizeof(count) },
    };
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    memcpy(ethernet.val.dst_mac, target_mac, ETH_ALEN);
    memset(ethernet.mask.dst_mac, 0xff, ETH_ALEN);
    for (size_t i = 0; i < G_N_ELEMENTS(specs); i++) {
        if (specs[i].wanted) {
            g_byte_array_append(bytes, specs[i].spec, specs[i].size);
            attr.num_of_specs++;
        }
    }
    attr.size = sizeof(attr) + bytes->len;
    g_byte_array_prepend(bytes, (void *)&attr, sizeof(attr));
    return MUST(ibv_create_flow(qp, (void *)bytes->data));
}

static const Connection to_port = { "192.0.2.8", 9, "192.0.2.9", PORT };

/* Two QPs with a rule each, and which of them get a frame to PORT. */
typedef struct Steering {
    const char *path;
    Rule rules[2];
    bool gets[2];
} Steering;

static const Steering steerings[] = {
    { "/qroce/raw/by-port",
      { { .port = PORT + 1 }, { .port = PORT } },
      { false, true } },
    { "/qroce/raw/by-priority",
      { { .priority = 2 }, { .priority = 1 } },
      { false, true } },
    { "/qroce/raw/equal-priorities", { {}, { .port = PORT } }, { true, true } },
    { "/qroce/raw/dont-trap",
      { { .flags = IBV_FLOW_ATTR_FLAGS_DONT_TRAP }, { .priority = 1 } },
      { true, true } },
    { "/qroce/raw/drop",
      { { .drop = true }, { .priority = 1 } },
      { false, false } },
    { "/qroce/raw/default-takes-the-rest",
      { { IBV_FLOW_ATTR_ALL_DEFAULT }, { .port = PORT + 1 } },
      { true, false } },
    { "/qroce/raw/default-yields",
      { { IBV_FLOW_ATTR_ALL_DEFAULT }, { .priority = 5 } },
      { false, true } },
};

static void check_steering(const void *row)
{
    const Steering *steering = row;
    End *ends[2];
    Frame frame;

    for (int i = 0; i < 2; i++) {
        ends[i] = end_new(OPTIONS(RAW, .sges = 3));
        if (is_responder()) {
            steer(ends[i]->qp, &steering->rules[i]);
            receive(ends[i], 0, PAGE);
        }
    }
    frame = send_frame(ends[0], &to_port);
    meet();
    for (int i = 0; i < 2 && is_responder(); i++) {
        if (steering->gets[i]) {
            expect_frame(ends[i], &frame);
        }
        assert_cq_stays_empty(ends[i]->recv_cq);
    }
}

CASE_TABLE(steerings, check_steering)

CASE("/local/raw/sniffer-sees-what-is-sent", sniffer)
{
    End *end = end_new(OPTIONS(RAW, .sges = 3));
    Frame frame;

    steer(end->qp, &(Rule){ IBV_FLOW_ATTR_SNIFFER });
    receive(end, 0, PAGE);
    frame = send_frame(end, &to_port);
    expect_frame(end, &frame);
}

static int attach_point(struct ibv_counters *counters,
                        enum ibv_counter_description what, uint32_t index)
{
    struct ibv_counter_attach_attr attr = { what, index };

    return ibv_attach_counters_point_flow(counters, &attr, NULL);
}

CASE("/qroce/raw/counters", counters)
{
    End *end = end_new(OPTIONS(RAW, .sges = 3));
    struct ibv_counters *counters = MUST(
        ibv_create_counters(end->context, &(struct ibv_counters_init_attr){}));
    const uint64_t expected[] = { 3 * sizeof(Frame), 0, 3 };
    struct ibv_flow *flow = NULL;
    uint64_t values[3];

    assert_ok(attach_point(counters, IBV_COUNTER_PACKETS, 2));
    assert_ok(attach_point(counters, IBV_COUNTER_BYTES, 0));
    if (is_responder()) {
        flow = steer(end->qp, &(Rule){ .counters = counters });
    }
    for (int i = 0; i < 3; i++) {
        Frame frame;

        receive(end, 0, PAGE);
        frame = send_frame(end, &to_port);
        if (is_responder()) {
            expect_frame(end, &frame);
        }
    }
    if (is_responder()) {
        g_assert_cmpint(attach_point(counters, IBV_COUNTER_BYTES, 1), ==,
                        EBUSY);
        g_assert_cmpint(ibv_destroy_counters(counters), ==, EBUSY);
        assert_ok(ibv_read_counters(counters, values, 3, 0));
        g_assert_cmpmem(values, sizeof(values), expected, sizeof(expected));
        assert_ok(ibv_destroy_flow(flow));
    }
    assert_ok(ibv_destroy_counters(counters));
}

/* The key and the hashes of Microsoft's RSS verification suite. */
static uint8_t rss_key[] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67,
    0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb,
    0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30,
    0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

static const Connection hashed[] = {
    { "66.9.149.187", 2794, "161.142.100.80", 1766, 0x51ccc178 },
    { "199.92.111.2", 14230, "65.69.140.83", 4739, 0xc626b0ea },
    { "38.27.205.30", 48228, "209.142.163.6", 2217, 0xafc7327f },
    { "153.39.163.191", 44251, "202.188.127.2", 1303, 0x10e828a2 },
};

static struct ibv_wq *ready_wq(End *end, uint64_t wr_id)
{
    struct ibv_wq_init_attr init = {
        .max_wr = 1, .max_sge = 1, .pd = end->pd, .cq = end->recv_cq
    };
    struct ibv_wq_attr ready = { IBV_WQ_ATTR_STATE, IBV_WQS_RDY };
    struct ibv_wq *wq = MUST(ibv_create_wq(end->context, &init));
    struct ibv_sge sge;
    struct ibv_recv_wr *bad, wr = { wr_id, NULL, &sge, 1 };

    span_sges(end, SPAN(0, PAGE), &sge);
    assert_ok(ibv_modify_wq(wq, &ready));
    assert_ok(ibv_post_wq_recv(wq, &wr, &bad));
    return wq;
}

CASE("/qroce/raw/rss", rss)
{
    End *end = end_new(OPTIONS(RAW, .sges = 3));
    struct ibv_wq *wqs[RSS_QUEUES];
    struct ibv_rwq_ind_table_init_attr table = { g_bit_nth_lsf(RSS_QUEUES, -1),
                                                 wqs };
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RAW_PACKET,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE |
                     IBV_QP_INIT_ATTR_RX_HASH,
        .pd = end->pd,
        .rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(rss_key), rss_key,
                          IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 |
                              IBV_RX_HASH_SRC_PORT_TCP |
                              IBV_RX_HASH_DST_PORT_TCP },
    };

    if (is_responder()) {
        for (int i = 0; i < RSS_QUEUES; i++) {
            wqs[i] = ready_wq(end, i);
        }
        attr.rwq_ind_tbl = MUST(ibv_create_rwq_ind_table(end->context, &table));
        steer(MUST(ibv_create_qp_ex(end->context, &attr)), &(Rule){});
    }
    for (size_t i = 0; i < G_N_ELEMENTS(hashed); i++) {
        Frame frame = send_frame(end, &hashed[i]);

        if (is_responder()) {
            g_assert_cmpuint(expect_frame(end, &frame).wr_id, ==,
                             hashed[i].hash % RSS_QUEUES);
        }
    }
}
