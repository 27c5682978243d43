// SPDX-License-Identifier: GPL-2.0-or-later
/* Shared receive queues, plain and XRC. */

#include "qroce_verbs.h"

void qroce_srq_event(struct qroce_srq *srq, enum ib_event_type type)
{
	struct ib_srq *ibsrq = &srq->ibsrq;
	struct ib_event event = {
		.device = ibsrq->device,
		.element.srq = ibsrq,
		.event = type,
	};

	if (ibsrq->event_handler)
		ibsrq->event_handler(&event, ibsrq->srq_context);
}

static int qroce_srq_create(struct qroce_srq *srq, u64 cookie)
{
	struct ib_srq *ibsrq = &srq->ibsrq;
	struct qroce_dev *dev = to_qdev(ibsrq->device);
	struct qroce_cmd_srq cmd = {
		.queue = qroce_buf_desc(&srq->buf),
		.cookie = cpu_to_le64(cookie),
		.pd = cpu_to_le32(to_qpd(ibsrq->pd)->number),
	};
	int err;

	if (ibsrq->srq_type == IB_SRQT_XRC) {
		cmd.xrcd = cpu_to_le32(to_qxrcd(ibsrq->ext.xrc.xrcd)->number);
		cmd.cq = cpu_to_le32(to_qcq(ibsrq->ext.cq)->hw.number);
	}

	err = qroce_cmd_create(dev, QROCE_CMD_CREATE_SRQ, &srq->number, &cmd,
			       sizeof(cmd));
	if (err)
		return err;

	err = xa_err(xa_store(&dev->srqs, srq->number, srq, GFP_KERNEL));
	if (err)
		qroce_cmd_release(dev, QROCE_CMD_DESTROY_SRQ, srq->number);
	return err;
}

/* As the verbs say, the limit counts only once it is set by modification. */
int qroce_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
		     struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(ibsrq->device);
	struct qroce_srq *srq = to_qsrq(ibsrq);
	struct ib_srq_attr *attr = &init->attr;
	struct qroce_create_srq req = {};
	struct qroce_geometry geometry;
	int err;

	if (init->srq_type != IB_SRQT_BASIC &&
	    (init->srq_type != IB_SRQT_XRC || !udata))
		return -EOPNOTSUPP;
	if (!attr->max_wr ||
	    !qroce_queue_fits(dev, attr->max_wr, attr->max_sge))
		return -EINVAL;

	if (udata) {
		err = qroce_read_request(&req, sizeof(req), udata);
		if (err)
			return err;
	}

	spin_lock_init(&srq->lock);
	mutex_init(&srq->modify_lock);
	geometry = qroce_rq_geometry(attr->max_wr, attr->max_sge);
	err = qroce_buf_get(dev, &srq->buf, geometry, udata ? &req.addr : NULL);
	if (err)
		return err;

	if (srq->buf.cpu)
		qroce_rq_init(&srq->ring, srq->buf.cpu, geometry);

	err = qroce_srq_create(srq, req.cookie);
	if (err) {
		qroce_buf_free(dev, &srq->buf);
		return err;
	}

	ibsrq->ext.xrc.srq_num = srq->number;
	attr->max_wr = geometry.entries;
	attr->max_sge = qroce_rq_max_sge(geometry);
	return 0;
}

/* The provider moves the entries. No kernel client resizes an SRQ. */
static int qroce_srq_resize(struct qroce_srq *srq,
			    struct qroce_geometry geometry,
			    struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(srq->ibsrq.device);
	struct qroce_cmd_srq cmd = {};
	struct qroce_modify_srq req;
	struct qroce_buf buf;
	int err;

	if (!udata)
		return -EOPNOTSUPP;

	err = qroce_read_request(&req, sizeof(req), udata);
	if (err)
		return err;

	err = qroce_buf_get(dev, &buf, geometry, &req.addr);
	if (err)
		return err;

	cmd.queue = qroce_buf_desc(&buf);
	err = qroce_cmd(dev, QROCE_CMD_RESIZE_SRQ, srq->number, &cmd,
			sizeof(cmd));
	if (!err)
		swap(srq->buf, buf);

	qroce_buf_free(dev, &buf);
	return err;
}

int qroce_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
		     enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct qroce_cmd_srq cmd = { .limit = cpu_to_le32(attr->srq_limit) };
	struct qroce_dev *dev = to_qdev(ibsrq->device);
	struct qroce_srq *srq = to_qsrq(ibsrq);
	struct qroce_geometry geometry;
	int err = 0;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EINVAL;

	guard(mutex)(&srq->modify_lock);

	/* Check both values first: a refused request changes nothing. */
	geometry = srq->buf.geometry;
	if (mask & IB_SRQ_MAX_WR) {
		if (!attr->max_wr || !qroce_queue_fits(dev, attr->max_wr, 0))
			return -EINVAL;
		geometry.entries = qroce_power_of_two(attr->max_wr);
	}
	if (mask & IB_SRQ_LIMIT && attr->srq_limit > geometry.entries)
		return -EINVAL;

	if (mask & IB_SRQ_MAX_WR)
		err = qroce_srq_resize(srq, geometry, udata);
	if (!err && mask & IB_SRQ_LIMIT)
		err = qroce_cmd(dev, QROCE_CMD_ARM_SRQ, srq->number, &cmd,
				sizeof(cmd));
	return err;
}

int qroce_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct qroce_srq *srq = to_qsrq(ibsrq);
	struct qroce_cmd_srq cmd;
	int err;

	guard(mutex)(&srq->modify_lock);

	err = qroce_cmd_query(to_qdev(ibsrq->device), QROCE_CMD_QUERY_SRQ,
			      srq->number, &cmd, sizeof(cmd));
	if (err)
		return err;

	attr->max_wr = srq->buf.geometry.entries;
	attr->max_sge = qroce_rq_max_sge(srq->buf.geometry);
	attr->srq_limit = le32_to_cpu(cmd.limit);
	return 0;
}

int qroce_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(ibsrq->device);
	struct qroce_srq *srq = to_qsrq(ibsrq);

	qroce_forget_object(dev, &dev->srqs, srq->number);
	qroce_cmd_release(dev, QROCE_CMD_DESTROY_SRQ, srq->number);
	qroce_buf_free(dev, &srq->buf);
	return 0;
}
