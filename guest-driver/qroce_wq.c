// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Work queues, which are raw QPs that only receive, and indirection tables,
 * which reach the device as part of each flow.
 */

#include "qroce_verbs.h"

/* All that can happen to a work queue is that it fails. */
static void qroce_wq_event(struct qroce_hw_qp *hw, enum ib_event_type type)
{
	struct ib_wq *ibwq = &container_of(hw, struct qroce_wq, hw)->ibwq;
	struct ib_event event = {
		.device = ibwq->device,
		.element.wq = ibwq,
		.event = IB_EVENT_WQ_FATAL,
	};

	if (ibwq->event_handler)
		ibwq->event_handler(&event, ibwq->wq_context);
}

struct ib_wq *qroce_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *init,
			      struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(pd->device);
	struct qroce_qp_params params = {
		.type = QROCE_QP_RAW,
		.context = qroce_context_number(udata),
		.pd = to_qpd(pd)->number,
	};
	struct qroce_create_wq req;
	struct qroce_wq *wq;
	int err;

	if (!udata || init->wq_type != IB_WQT_RQ || init->create_flags)
		return ERR_PTR(-EOPNOTSUPP);
	if (!qroce_queue_fits(dev, init->max_wr, init->max_sge))
		return ERR_PTR(-EINVAL);

	err = qroce_read_request(&req, sizeof(req), udata);
	if (err)
		return ERR_PTR(err);

	wq = kzalloc(sizeof(*wq), GFP_KERNEL);
	if (!wq)
		return ERR_PTR(-ENOMEM);

	params.cookie = req.cookie;
	params.rq = qroce_rq_geometry(init->max_wr, init->max_sge);
	params.rq_address = &req.addr;
	wq->hw.recv_cq = &to_qcq(init->cq)->hw;
	wq->hw.on_event = qroce_wq_event;
	err = qroce_hw_qp_create(dev, &wq->hw, &params);
	if (err) {
		kfree(wq);
		return ERR_PTR(err);
	}

	mutex_init(&wq->modify_lock);
	wq->ibwq.wq_num = wq->hw.number;
	wq->ibwq.event_handler = init->event_handler;
	init->max_wr = params.rq.entries;
	init->max_sge = qroce_rq_max_sge(params.rq);
	return &wq->ibwq;
}

static int qroce_wq_set_state(struct qroce_wq *wq, enum ib_wq_state state)
{
	switch (state) {
	case IB_WQS_RESET:
		return qroce_hw_qp_set_state(&wq->hw, QROCE_QPS_RESET);
	case IB_WQS_RDY:
		if (wq->ibwq.state == IB_WQS_RDY)
			return 0;
		return qroce_hw_qp_raise(&wq->hw, QROCE_QPS_RTR);
	default:
		return qroce_hw_qp_set_state(&wq->hw, QROCE_QPS_ERR);
	}
}

int qroce_modify_wq(struct ib_wq *ibwq, struct ib_wq_attr *attr, u32 mask,
		    struct ib_udata *udata)
{
	struct qroce_wq *wq = to_qwq(ibwq);
	int err;

	if (mask & IB_WQ_FLAGS && attr->flags & attr->flags_mask)
		return -EOPNOTSUPP;

	guard(mutex)(&wq->modify_lock);

	if (attr->curr_wq_state != ibwq->state)
		return -EINVAL;
	if (!(mask & IB_WQ_STATE))
		return 0;

	err = qroce_wq_set_state(wq, attr->wq_state);
	if (!err)
		ibwq->state = attr->wq_state;
	return err;
}

int qroce_destroy_wq(struct ib_wq *ibwq, struct ib_udata *udata)
{
	struct qroce_wq *wq = to_qwq(ibwq);

	qroce_hw_qp_destroy(&wq->hw);
	kfree(wq);
	return 0;
}

int qroce_create_rwq_ind_table(struct ib_rwq_ind_table *table,
			       struct ib_rwq_ind_table_init_attr *init,
			       struct ib_udata *udata)
{
	int number;

	if (init->log_ind_tbl_size > ilog2(QROCE_MAX_RSS_QUEUES))
		return -EINVAL;

	number = ida_alloc_max(&to_qdev(table->device)->ind_tables,
			       QROCE_MAX_IND_TABLES - 1, GFP_KERNEL);
	if (number < 0)
		return -ENOMEM;

	table->ind_tbl_num = number;
	return 0;
}

int qroce_destroy_rwq_ind_table(struct ib_rwq_ind_table *table)
{
	ida_free(&to_qdev(table->device)->ind_tables, table->ind_tbl_num);
	return 0;
}
