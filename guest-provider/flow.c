// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Flow steering: flows, their counters and indirection tables. */
#include <config.h>

#include "qroce.h"

/* One of the driver's values, and where the application wants it. */
struct qroce_counter_point {
	struct list_node entry;
	enum qroce_flow_counter source;
	uint32_t index;
};

struct qroce_counters {
	struct verbs_counters vcounters;
	pthread_mutex_t lock;
	struct list_head points;
	atomic_int flows;
};

struct qroce_flow {
	struct ibv_flow ibflow;
	struct qroce_counters *counters;
};

static struct qroce_counters *to_qcounters(struct ibv_counters *ibcounters)
{
	return container_of(ibcounters, struct qroce_counters,
			    vcounters.counters);
}

static struct ibv_counters *
qroce_create_counters(struct ibv_context *ibctx,
		      struct ibv_counters_init_attr *attr)
{
	struct qroce_counters *counters = calloc(1, sizeof(*counters));
	int err;

	if (!counters)
		return NULL;
	err = ibv_cmd_create_counters(ibctx, attr, &counters->vcounters, NULL);
	if (err)
		return qroce_fail(counters, err);

	pthread_mutex_init(&counters->lock, NULL);
	list_head_init(&counters->points);
	return &counters->vcounters.counters;
}

static int qroce_destroy_counters(struct ibv_counters *ibcounters)
{
	struct qroce_counters *counters = to_qcounters(ibcounters);
	int err = ibv_cmd_destroy_counters(&counters->vcounters);
	struct qroce_counter_point *point, *next;

	if (err)
		return err;
	list_for_each_safe(&counters->points, point, next, entry)
		free(point);
	pthread_mutex_destroy(&counters->lock);
	free(counters);
	return 0;
}

static int qroce_attach_counter_point(struct ibv_counters *ibcounters,
				      struct ibv_counter_attach_attr *attr,
				      struct ibv_flow *flow)
{
	struct qroce_counters *counters = to_qcounters(ibcounters);
	bool bytes = attr->counter_desc == IBV_COUNTER_BYTES;
	struct qroce_counter_point *point;

	if (attr->comp_mask)
		return EINVAL;
	/* The kernel joins counters to a flow only when it creates the flow. */
	if (flow || (!bytes && attr->counter_desc != IBV_COUNTER_PACKETS))
		return EOPNOTSUPP;
	if (counters->flows)
		return EBUSY;

	point = malloc(sizeof(*point));
	if (!point)
		return ENOMEM;
	point->source = bytes ? QROCE_FLOW_BYTES : QROCE_FLOW_PACKETS;
	point->index = attr->index;

	pthread_mutex_lock(&counters->lock);
	list_add_tail(&counters->points, &point->entry);
	pthread_mutex_unlock(&counters->lock);
	return 0;
}

static int qroce_read_counters(struct ibv_counters *ibcounters,
			       uint64_t *values, uint32_t count, uint32_t flags)
{
	struct qroce_counters *counters = to_qcounters(ibcounters);
	uint64_t sources[QROCE_FLOW_COUNTERS];
	struct qroce_counter_point *point;
	int err;

	err = ibv_cmd_read_counters(&counters->vcounters, sources,
				    QROCE_FLOW_COUNTERS, flags, NULL);
	if (err)
		return err;

	memset(values, 0, count * sizeof(*values));
	pthread_mutex_lock(&counters->lock);
	list_for_each(&counters->points, point, entry)
		if (point->index < count)
			values[point->index] += sources[point->source];
	pthread_mutex_unlock(&counters->lock);
	return 0;
}

static struct qroce_counters *qroce_flow_counters(struct ibv_flow_attr *attr)
{
	struct ibv_flow_spec *spec = (void *)(attr + 1);
	int i;

	for (i = 0; i < attr->num_of_specs; i++) {
		if (spec->hdr.type == IBV_FLOW_SPEC_ACTION_COUNT)
			return to_qcounters(spec->flow_count.counters);
		spec = (void *)spec + spec->hdr.size;
	}
	return NULL;
}

static struct ibv_flow *qroce_create_flow(struct ibv_qp *ibqp,
					  struct ibv_flow_attr *attr)
{
	struct qroce_flow *flow = calloc(1, sizeof(*flow));
	int err;

	if (!flow)
		return NULL;
	err = ibv_cmd_create_flow(ibqp, &flow->ibflow, attr, NULL, 0);
	if (err)
		return qroce_fail(flow, err);

	flow->counters = qroce_flow_counters(attr);
	if (flow->counters)
		flow->counters->flows++;
	return &flow->ibflow;
}

static int qroce_destroy_flow(struct ibv_flow *ibflow)
{
	struct qroce_flow *flow =
		container_of(ibflow, struct qroce_flow, ibflow);
	int err = ibv_cmd_destroy_flow(ibflow);

	if (!err && flow->counters)
		flow->counters->flows--;
	return qroce_free_unless(err, flow);
}

static struct ibv_rwq_ind_table *
qroce_create_ind_table(struct ibv_context *ibctx,
		       struct ibv_rwq_ind_table_init_attr *attr)
{
	struct ib_uverbs_ex_create_rwq_ind_table_resp resp = {};
	struct ibv_rwq_ind_table *table;
	int err;

	/* The command is built on the stack, before the kernel could refuse. */
	if (attr->log_ind_tbl_size > __builtin_ctz(QROCE_MAX_RSS_QUEUES))
		return qroce_fail(NULL, EINVAL);

	table = calloc(1, sizeof(*table));
	if (!table)
		return NULL;
	err = ibv_cmd_create_rwq_ind_table(ibctx, attr, table, &resp,
					   sizeof(resp));
	return err ? qroce_fail(table, err) : table;
}

static int qroce_destroy_ind_table(struct ibv_rwq_ind_table *table)
{
	return qroce_free_unless(ibv_cmd_destroy_rwq_ind_table(table), table);
}

const struct verbs_context_ops qroce_flow_ops = {
	.attach_counters_point_flow = qroce_attach_counter_point,
	.create_counters = qroce_create_counters,
	.create_flow = qroce_create_flow,
	.create_rwq_ind_table = qroce_create_ind_table,
	.destroy_counters = qroce_destroy_counters,
	.destroy_flow = qroce_destroy_flow,
	.destroy_rwq_ind_table = qroce_destroy_ind_table,
	.read_counters = qroce_read_counters,
};
