// SPDX-License-Identifier: GPL-2.0-or-later
/* Flow steering, and the counters that flows feed. */

#include <linux/in.h>

#include "qroce_verbs.h"

struct qroce_flow {
	struct ib_flow ibflow;
	u32 number;
	struct qroce_counters *counters;
	struct list_head counters_entry;
};

/* What the specifications of a flow add up to. */
struct qroce_rule {
	struct qroce_cmd_flow cmd;
	struct qroce_counters *counters;
	bool drop;
	bool contradictory;
};

#define to_qcounters(c) container_of(c, struct qroce_counters, ibcounters)

/* Asks that the bits under @mask equal @value, besides what is asked so far. */
static void qroce_match_bytes(struct qroce_rule *rule, size_t offset,
			      const void *value, const void *mask, size_t size)
{
	u8 *rule_value = (u8 *)&rule->cmd.value + offset;
	u8 *rule_mask = (u8 *)&rule->cmd.mask + offset;
	const u8 *new_value = value, *new_mask = mask;

	for (size_t i = 0; i < size; i++) {
		if ((rule_value[i] ^ new_value[i]) & rule_mask[i] & new_mask[i])
			rule->contradictory = true;
		rule_value[i] |= new_value[i] & new_mask[i];
		rule_mask[i] |= new_mask[i];
	}
}

#define QROCE_FIELD(name) offsetof(struct qroce_flow_fields, name)

#define qroce_match(rule, name, val, mask)                          \
	qroce_match_bytes(rule, QROCE_FIELD(name), &(val), &(mask), \
			  sizeof(typeof(val)))

static void qroce_match_byte(struct qroce_rule *rule, size_t offset, u8 value,
			     u8 mask)
{
	qroce_match_bytes(rule, offset, &value, &mask, 1);
}

static void qroce_match_eth(struct qroce_rule *rule,
			    const struct ib_flow_spec_eth *spec)
{
	qroce_match(rule, dmac, spec->val.dst_mac, spec->mask.dst_mac);
	qroce_match(rule, smac, spec->val.src_mac, spec->mask.src_mac);
	qroce_match(rule, vlan_tci, spec->val.vlan_tag, spec->mask.vlan_tag);
	qroce_match(rule, ethertype, spec->val.ether_type,
		    spec->mask.ether_type);
}

static void qroce_match_ipv4(struct qroce_rule *rule,
			     const struct ib_flow_spec_ipv4 *spec)
{
	qroce_match_byte(rule, QROCE_FIELD(ip_version), 4, U8_MAX);
	qroce_match(rule, src_ip[12], spec->val.src_ip, spec->mask.src_ip);
	qroce_match(rule, dst_ip[12], spec->val.dst_ip, spec->mask.dst_ip);
	qroce_match(rule, protocol, spec->val.proto, spec->mask.proto);
	qroce_match(rule, traffic_class, spec->val.tos, spec->mask.tos);
	qroce_match(rule, hop_limit, spec->val.ttl, spec->mask.ttl);
	qroce_match(rule, ip_flags, spec->val.flags, spec->mask.flags);
}

static void qroce_match_ipv6(struct qroce_rule *rule,
			     const struct ib_flow_spec_ipv6 *spec)
{
	qroce_match_byte(rule, QROCE_FIELD(ip_version), 6, U8_MAX);
	qroce_match(rule, src_ip, spec->val.src_ip, spec->mask.src_ip);
	qroce_match(rule, dst_ip, spec->val.dst_ip, spec->mask.dst_ip);
	qroce_match(rule, flow_label, spec->val.flow_label,
		    spec->mask.flow_label);
	qroce_match(rule, protocol, spec->val.next_hdr, spec->mask.next_hdr);
	qroce_match(rule, traffic_class, spec->val.traffic_class,
		    spec->mask.traffic_class);
	qroce_match(rule, hop_limit, spec->val.hop_limit, spec->mask.hop_limit);
}

static void qroce_match_ports(struct qroce_rule *rule, u8 protocol,
			      const struct ib_flow_spec_tcp_udp *spec)
{
	qroce_match_byte(rule, QROCE_FIELD(protocol), protocol, U8_MAX);
	qroce_match(rule, src_port, spec->val.src_port, spec->mask.src_port);
	qroce_match(rule, dst_port, spec->val.dst_port, spec->mask.dst_port);
}

static int qroce_rule_add_spec(struct qroce_rule *rule,
			       const union ib_flow_spec *spec)
{
	switch (spec->type) {
	case IB_FLOW_SPEC_ETH:
		qroce_match_eth(rule, &spec->eth);
		break;
	case IB_FLOW_SPEC_IPV4:
		qroce_match_ipv4(rule, &spec->ipv4);
		break;
	case IB_FLOW_SPEC_IPV6:
		qroce_match_ipv6(rule, &spec->ipv6);
		break;
	case IB_FLOW_SPEC_TCP:
		qroce_match_ports(rule, IPPROTO_TCP, &spec->tcp_udp);
		break;
	case IB_FLOW_SPEC_UDP:
		qroce_match_ports(rule, IPPROTO_UDP, &spec->tcp_udp);
		break;
	case IB_FLOW_SPEC_ACTION_DROP:
		rule->drop = true;
		break;
	case IB_FLOW_SPEC_ACTION_COUNT:
		if (rule->counters)
			return -EINVAL;
		rule->counters = to_qcounters(spec->flow_count.counters);
		break;
	default:
		return -EOPNOTSUPP;
	}
	return rule->contradictory ? -EINVAL : 0;
}

static int qroce_rule_set_type(struct qroce_rule *rule,
			       enum ib_flow_attr_type type)
{
	switch (type) {
	case IB_FLOW_ATTR_NORMAL:
		return 0;
	case IB_FLOW_ATTR_MC_DEFAULT:
		qroce_match_byte(rule, QROCE_FIELD(dmac), 1, 1);
		fallthrough;
	case IB_FLOW_ATTR_ALL_DEFAULT:
		rule->cmd.flags |= QROCE_FLOW_DEFAULT;
		return 0;
	case IB_FLOW_ATTR_SNIFFER:
		rule->cmd.flags |= QROCE_FLOW_SNIFFER;
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static int qroce_rule_parse(struct qroce_rule *rule,
			    const struct ib_flow_attr *attr)
{
	const union ib_flow_spec *spec = attr->flows;
	int err;

	if (attr->flags & ~IB_FLOW_ATTR_FLAGS_DONT_TRAP)
		return -EOPNOTSUPP;
	if (attr->flags & IB_FLOW_ATTR_FLAGS_DONT_TRAP)
		rule->cmd.flags = QROCE_FLOW_COPY;
	rule->cmd.priority = cpu_to_le16(attr->priority);

	err = qroce_rule_set_type(rule, attr->type);
	for (int i = 0; i < attr->num_of_specs && !err; i++) {
		err = qroce_rule_add_spec(rule, spec);
		spec = (const void *)spec + spec->size;
	}
	return err;
}

static void qroce_set_targets(struct qroce_cmd_flow *cmd, struct qroce_qp *qp)
{
	const struct ib_rwq_ind_table *table = qp->ibqp.rwq_ind_tbl;

	if (!table) {
		cmd->num_qps = 1;
		cmd->qpns[0] = cpu_to_le32(qp->hw.number);
		return;
	}

	cmd->num_qps = BIT(table->log_ind_tbl_size);
	for (int i = 0; i < cmd->num_qps; i++)
		cmd->qpns[i] = cpu_to_le32(table->ind_tbl[i]->wq_num);
	cmd->rss_fields = cpu_to_le32(qp->rss_fields);
	memcpy(cmd->rss_key, qp->rss_key, sizeof(cmd->rss_key));
}

struct ib_flow *qroce_create_flow(struct ib_qp *ibqp, struct ib_flow_attr *attr,
				  struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(ibqp->device);
	struct qroce_rule rule = {};
	struct qroce_flow *flow;
	int err;

	if (ibqp->qp_type != IB_QPT_RAW_PACKET)
		return ERR_PTR(-EOPNOTSUPP);

	err = qroce_rule_parse(&rule, attr);
	if (err)
		return ERR_PTR(err);
	if (!rule.drop)
		qroce_set_targets(&rule.cmd, to_qqp(ibqp));

	flow = kzalloc(sizeof(*flow), GFP_KERNEL);
	if (!flow)
		return ERR_PTR(-ENOMEM);

	err = qroce_cmd_create(dev, QROCE_CMD_CREATE_FLOW, &flow->number,
			       &rule.cmd, sizeof(rule.cmd));
	if (err) {
		kfree(flow);
		return ERR_PTR(err);
	}

	flow->counters = rule.counters;
	if (flow->counters) {
		mutex_lock(&dev->counters_lock);
		list_add(&flow->counters_entry, &flow->counters->flows);
		mutex_unlock(&dev->counters_lock);
	}
	return &flow->ibflow;
}

/* Runs a command that yields a flow's counts, and adds them to @sums. */
static int qroce_flow_collect(struct qroce_dev *dev, struct qroce_flow *flow,
			      enum qroce_cmd_opcode opcode, u64 *sums)
{
	struct qroce_cmd_flow_counts counts;
	int err;

	err = qroce_cmd_query(dev, opcode, flow->number, &counts,
			      sizeof(counts));
	if (err)
		return err;

	sums[QROCE_FLOW_PACKETS] += le64_to_cpu(counts.packets);
	sums[QROCE_FLOW_BYTES] += le64_to_cpu(counts.bytes);
	return 0;
}

int qroce_destroy_flow(struct ib_flow *ibflow)
{
	struct qroce_flow *flow = container_of(ibflow, typeof(*flow), ibflow);
	struct qroce_dev *dev = to_qdev(ibflow->device);
	int err;

	if (flow->counters) {
		mutex_lock(&dev->counters_lock);
		err = qroce_flow_collect(dev, flow, QROCE_CMD_DESTROY_FLOW,
					 flow->counters->past);
		if (err)
			qroce_fail(dev, QROCE_CMD_DESTROY_FLOW, err);
		list_del(&flow->counters_entry);
		mutex_unlock(&dev->counters_lock);
	} else {
		qroce_cmd_release(dev, QROCE_CMD_DESTROY_FLOW, flow->number);
	}
	kfree(flow);
	return 0;
}

int qroce_create_counters(struct ib_counters *ibcounters,
			  struct uverbs_attr_bundle *attrs)
{
	INIT_LIST_HEAD(&to_qcounters(ibcounters)->flows);
	return 0;
}

int qroce_read_counters(struct ib_counters *ibcounters,
			struct ib_counters_read_attr *attr,
			struct uverbs_attr_bundle *attrs)
{
	struct qroce_counters *counters = to_qcounters(ibcounters);
	struct qroce_dev *dev = to_qdev(ibcounters->device);
	struct qroce_flow *flow;
	int err;

	if (attr->ncounters < QROCE_FLOW_COUNTERS)
		return -EINVAL;

	guard(mutex)(&dev->counters_lock);

	memcpy(attr->counters_buff, counters->past, sizeof(counters->past));
	list_for_each_entry(flow, &counters->flows, counters_entry) {
		err = qroce_flow_collect(dev, flow, QROCE_CMD_QUERY_FLOW,
					 attr->counters_buff);
		if (err)
			return err;
	}
	return 0;
}

/* The core destroys the flows first. */
int qroce_destroy_counters(struct ib_counters *ibcounters)
{
	return 0;
}
