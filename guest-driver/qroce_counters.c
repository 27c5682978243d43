// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The device's counters, for the port and for sets of QPs.
 *
 * The RDMA core expects a QP to count for either the port or its set, and shows
 * the sum of all as the port's value. The device counts for both, so what the
 * sets have been given is taken off the port's values.
 */

#include "qroce_verbs.h"

#define QROCE_COUNTER_DESC(id, label) { .name = #label },

struct qroce_qp_set {
	struct list_head members;
	u64 values[QROCE_NUM_COUNTERS];
};

struct qroce_set_member {
	struct list_head entry;
	u32 qpn;
	__le64 last_read[QROCE_NUM_COUNTERS];
};

const struct rdma_stat_desc qroce_counter_descs[QROCE_NUM_COUNTERS] = {
	QROCE_COUNTERS(QROCE_COUNTER_DESC)
};

u64 qroce_read_hw_counter(struct qroce_dev *dev, enum qroce_counter counter)
{
	return readq(dev->regs + QROCE_REG_COUNTERS + counter * sizeof(u64));
}

void qroce_read_hw_counters(struct qroce_dev *dev, u64 *values)
{
	for (int i = 0; i < QROCE_NUM_COUNTERS; i++)
		values[i] = qroce_read_hw_counter(dev, i);
}

static int qroce_member_read(struct qroce_ibdev *qibdev, u32 qpn,
			     __le64 *values)
{
	return qroce_cmd_query(qibdev->dev, QROCE_CMD_QUERY_QP_COUNTERS, qpn,
			       values, QROCE_NUM_COUNTERS * sizeof(*values));
}

/* Gives the set what the QP has counted since it was last read. */
static void qroce_member_collect(struct qroce_ibdev *qibdev,
				 struct qroce_qp_set *set,
				 struct qroce_set_member *member)
{
	__le64 now[QROCE_NUM_COUNTERS];

	lockdep_assert_held(&qibdev->sets_lock);

	if (qroce_member_read(qibdev, member->qpn, now))
		return;

	for (int i = 0; i < QROCE_NUM_COUNTERS; i++) {
		u64 growth =
			le64_to_cpu(now[i]) - le64_to_cpu(member->last_read[i]);

		set->values[i] += growth;
		qibdev->given_to_sets[i] += growth;
		member->last_read[i] = now[i];
	}
}

static void qroce_set_collect(struct qroce_ibdev *qibdev,
			      struct qroce_qp_set *set)
{
	struct qroce_set_member *member;

	list_for_each_entry(member, &set->members, entry)
		qroce_member_collect(qibdev, set, member);
}

struct rdma_hw_stats *qroce_alloc_hw_port_stats(struct ib_device *ibdev,
						u32 port)
{
	return rdma_alloc_hw_stats_struct(qroce_counter_descs,
					  QROCE_NUM_COUNTERS,
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

int qroce_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats,
		       u32 port, int index)
{
	struct qroce_ibdev *qibdev = to_qibdev(ibdev);
	struct qroce_qp_set *set;
	unsigned long id;

	guard(mutex)(&qibdev->sets_lock);

	/* The port first: the sum then never exceeds a later reading of it. */
	qroce_read_hw_counters(qibdev->dev, stats->value);
	xa_for_each(&qibdev->qp_sets, id, set)
		qroce_set_collect(qibdev, set);
	for (int i = 0; i < QROCE_NUM_COUNTERS; i++)
		stats->value[i] -= qibdev->given_to_sets[i];
	return QROCE_NUM_COUNTERS;
}

struct rdma_hw_stats *qroce_counter_alloc_stats(struct rdma_counter *counter)
{
	return qroce_alloc_hw_port_stats(counter->device, counter->port);
}

int qroce_counter_update_stats(struct rdma_counter *counter)
{
	struct qroce_ibdev *qibdev = to_qibdev(counter->device);
	struct qroce_qp_set *set = xa_load(&qibdev->qp_sets, counter->id);

	guard(mutex)(&qibdev->sets_lock);

	qroce_set_collect(qibdev, set);
	memcpy(counter->stats->value, set->values, sizeof(set->values));
	return 0;
}

static int qroce_set_create(struct qroce_ibdev *qibdev, u32 *id)
{
	struct qroce_qp_set *set = kzalloc(sizeof(*set), GFP_KERNEL);
	int err;

	if (!set)
		return -ENOMEM;

	INIT_LIST_HEAD(&set->members);
	err = xa_alloc(&qibdev->qp_sets, id, set, xa_limit_31b, GFP_KERNEL);
	if (err)
		kfree(set);
	return err;
}

int qroce_counter_bind_qp(struct rdma_counter *counter, struct ib_qp *ibqp,
			  u32 port)
{
	struct qroce_ibdev *qibdev = to_qibdev(counter->device);
	struct qroce_set_member *member;
	struct qroce_qp_set *set;
	int err;

	guard(mutex)(&qibdev->sets_lock);

	member = kzalloc(sizeof(*member), GFP_KERNEL);
	if (!member)
		return -ENOMEM;

	member->qpn = ibqp->qp_num;
	err = qroce_member_read(qibdev, member->qpn, member->last_read);
	if (!err && !counter->id)
		err = qroce_set_create(qibdev, &counter->id);
	if (err) {
		kfree(member);
		return err;
	}

	set = xa_load(&qibdev->qp_sets, counter->id);
	list_add(&member->entry, &set->members);
	to_qqp(ibqp)->set_member = member;
	ibqp->counter = counter;
	return 0;
}

int qroce_counter_unbind_qp(struct ib_qp *ibqp, u32 port)
{
	struct qroce_set_member *member = to_qqp(ibqp)->set_member;
	struct qroce_ibdev *qibdev = to_qibdev(ibqp->device);
	struct qroce_qp_set *set = xa_load(&qibdev->qp_sets, ibqp->counter->id);

	guard(mutex)(&qibdev->sets_lock);

	qroce_member_collect(qibdev, set, member);
	list_del(&member->entry);
	kfree(member);
	ibqp->counter = NULL;
	return 0;
}

int qroce_counter_dealloc(struct rdma_counter *counter)
{
	struct qroce_ibdev *qibdev = to_qibdev(counter->device);

	guard(mutex)(&qibdev->sets_lock);

	kfree(xa_erase(&qibdev->qp_sets, counter->id));
	return 0;
}
