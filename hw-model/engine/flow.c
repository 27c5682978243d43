/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Steering Ethernet frames to raw QPs. */
#include "engine.h"

#define KNOWN_FLAGS (QROCE_FLOW_COPY | QROCE_FLOW_SNIFFER | QROCE_FLOW_DEFAULT)

static unsigned priority(const QroceFlow *flow)
{
    return le16toh(flow->rule.priority);
}

static bool find_qps(QroceEngine *e, const struct qroce_cmd_flow *rule,
                     QroceQp **qps)
{
    if (rule->num_qps > QROCE_MAX_RSS_QUEUES) {
        return qroce_because(e, false, "%u QPs are more than %u", rule->num_qps,
                             QROCE_MAX_RSS_QUEUES);
    }
    for (unsigned i = 0; i < rule->num_qps; i++) {
        qps[i] = qroce_table_find(e, &e->qps, le32toh(rule->qpns[i]));
        if (!qps[i]) {
            return false;
        }
        if (qps[i]->type != QROCE_QP_RAW) {
            return qroce_because(e, false, "QP %u is not raw", qps[i]->number);
        }
    }
    return true;
}

QroceCmdStatus qroce_create_flow(QroceEngine *e, struct qroce_cmd *cmd)
{
    g_autofree QroceFlow *created = g_new0(QroceFlow, 1);
    GPtrArray *order = e->flows_by_priority;
    unsigned place = 0;
    QroceFlow *flow;

    if (cmd->flow.flags & ~KNOWN_FLAGS) {
        return qroce_invalid(e, "flags 0x%x are unknown", cmd->flow.flags);
    }
    if (!find_qps(e, &cmd->flow, created->qps)) {
        return QROCE_CMD_INVALID;
    }
    if (!qroce_below_limit(e, order->len, QROCE_MAX_FLOWS)) {
        return QROCE_CMD_LIMIT;
    }
    flow = g_steal_pointer(&created);
    flow->number = qroce_table_add(&e->flows, flow);
    flow->rule = cmd->flow;
    for (unsigned i = 0; i < flow->rule.num_qps; i++) {
        flow->qps[i]->users++;
    }
    while (place < order->len &&
           priority(order->pdata[place]) <= priority(flow)) {
        place++;
    }
    g_ptr_array_insert(order, (int)place, flow);
    e->num_sniffers += !!(flow->rule.flags & QROCE_FLOW_SNIFFER);
    cmd->handle = htole32(flow->number);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_query_flow(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceFlow *flow = qroce_table_find(e, &e->flows, le32toh(cmd->handle));

    if (!flow) {
        return QROCE_CMD_INVALID;
    }
    cmd->flow_counts.packets = htole64(flow->packets);
    cmd->flow_counts.bytes = htole64(flow->bytes);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_destroy_flow(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceFlow *flow = qroce_table_get(&e->flows, le32toh(cmd->handle));
    QroceCmdStatus status = qroce_query_flow(e, cmd);

    if (status != QROCE_CMD_OK) {
        return status;
    }
    for (unsigned i = 0; i < flow->rule.num_qps; i++) {
        flow->qps[i]->users--;
    }
    e->num_sniffers -= !!(flow->rule.flags & QROCE_FLOW_SNIFFER);
    g_ptr_array_remove(e->flows_by_priority, flow);
    qroce_table_remove(&e->flows, flow->number);
    return QROCE_CMD_OK;
}

static bool matches(const QroceFlow *flow,
                    const struct qroce_flow_fields *fields)
{
    const uint8_t *value = (const uint8_t *)&flow->rule.value;
    const uint8_t *mask = (const uint8_t *)&flow->rule.mask;
    const uint8_t *actual = (const uint8_t *)fields;
    uint8_t differences = 0;

    for (size_t i = 0; i < sizeof(*fields); i++) {
        differences |= (actual[i] ^ value[i]) & mask[i];
    }
    return !differences;
}

/* Each set bit of the input adds the 32 bits of the key that start there. */
static uint32_t toeplitz(const uint8_t *key, const uint8_t *input, size_t size)
{
    uint32_t hash = 0;

    for (size_t i = 0; i < size; i++) {
        uint64_t window = qroce_get_be(key + i, 5);

        for (unsigned bit = 0; bit < 8; bit++) {
            if (input[i] & 0x80 >> bit) {
                hash ^= window >> (8 - bit);
            }
        }
    }
    return hash;
}

static uint32_t rss_hash(const struct qroce_cmd_flow *rule,
                         const struct qroce_flow_fields *f)
{
    bool ipv4 = f->ip_version == 4;
    bool ipv6 = f->ip_version == 6;
    bool tcp = f->protocol == QROCE_PROTOCOL_TCP;
    bool udp = f->protocol == QROCE_PROTOCOL_UDP;
    const struct {
        uint32_t field;
        bool present;
        const void *bytes;
        size_t size;
    } parts[] = {
        { QROCE_RSS_SRC_IPV4, ipv4, f->src_ip + 12, 4 },
        { QROCE_RSS_DST_IPV4, ipv4, f->dst_ip + 12, 4 },
        { QROCE_RSS_SRC_IPV6, ipv6, f->src_ip, sizeof(f->src_ip) },
        { QROCE_RSS_DST_IPV6, ipv6, f->dst_ip, sizeof(f->dst_ip) },
        { QROCE_RSS_SRC_TCP, tcp, &f->src_port, sizeof(f->src_port) },
        { QROCE_RSS_DST_TCP, tcp, &f->dst_port, sizeof(f->dst_port) },
        { QROCE_RSS_SRC_UDP, udp, &f->src_port, sizeof(f->src_port) },
        { QROCE_RSS_DST_UDP, udp, &f->dst_port, sizeof(f->dst_port) },
    };
    uint8_t input[QROCE_RSS_KEY_SIZE - 4];
    size_t size = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (parts[i].present && le32toh(rule->rss_fields) & parts[i].field) {
            memcpy(input + size, parts[i].bytes, parts[i].size);
            size += parts[i].size;
        }
    }
    return toeplitz(rule->rss_key, input, size);
}

static void deliver(QroceEngine *e, QroceFlow *flow, const QroceFrame *frame,
                    const struct qroce_flow_fields *fields)
{
    unsigned count = flow->rule.num_qps;

    flow->packets++;
    flow->bytes += frame->length;
    e->sched.budget--;
    if (count) {
        unsigned pick = count > 1 ? rss_hash(&flow->rule, fields) % count : 0;

        qroce_raw_receive(e, flow->qps[pick], frame);
    }
}

/* @kind is the one of the sniffer and default flags to look at, or 0. */
static bool steer(QroceEngine *e, const QroceFrame *frame, unsigned kind)
{
    const QroceFlow *taker = NULL;
    struct qroce_flow_fields fields;

    qroce_frame_fields(frame, &fields);
    for (unsigned i = 0; i < e->flows_by_priority->len; i++) {
        QroceFlow *flow = e->flows_by_priority->pdata[i];

        if (taker && priority(flow) > priority(taker)) {
            break;
        }
        if ((flow->rule.flags & ~QROCE_FLOW_COPY) == kind &&
            matches(flow, &fields)) {
            deliver(e, flow, frame, &fields);
            if (!(flow->rule.flags & (QROCE_FLOW_COPY | QROCE_FLOW_SNIFFER))) {
                taker = flow;
            }
        }
    }
    return taker;
}

void qroce_flows_sniff(QroceEngine *e, const uint8_t *data, size_t length)
{
    QroceFrame frame;

    if (qroce_frame_parse(&frame, data, length)) {
        steer(e, &frame, QROCE_FLOW_SNIFFER);
    }
}

bool qroce_flows_steer(QroceEngine *e, const QroceFrame *frame, bool defaults)
{
    return e->flows_by_priority->len &&
           steer(e, frame, defaults ? QROCE_FLOW_DEFAULT : 0);
}
