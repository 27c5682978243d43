// SPDX-License-Identifier: GPL-2.0-or-later
/* The device's CQs and QPs, on which verbs and Ethernet function are built. */

#include "qroce.h"

/* Returns once no asynchronous event is using the object. */
void qroce_forget_object(struct qroce_dev *dev, struct xarray *objects,
			 u32 number)
{
	xa_erase(objects, number);
	qroce_eq_synchronize(&dev->eqs[QROCE_ASYNC_EQ]);
}

/* The caller has set the CQ's event queue and handlers. */
int qroce_hw_cq_create(struct qroce_dev *dev, struct qroce_hw_cq *cq,
		       u32 entries, u32 context, const u64 *address)
{
	struct qroce_cmd_cq cmd = {
		.context = cpu_to_le32(context),
		.eq = cpu_to_le32(cq->eq),
	};
	int err;

	cq->dev = dev;
	spin_lock_init(&cq->lock);

	err = qroce_buf_get(dev, &cq->buf, qroce_cq_geometry(entries), address);
	if (err)
		return err;

	if (cq->buf.cpu)
		qroce_ring_init(&cq->ring, cq->buf.cpu, cq->buf.geometry);

	cmd.queue = qroce_buf_desc(&cq->buf);
	err = qroce_cmd_create(dev, QROCE_CMD_CREATE_CQ, &cq->number, &cmd,
			       sizeof(cmd));
	if (err)
		goto err_free_buf;

	err = xa_err(xa_store(&dev->cqs, cq->number, cq, GFP_KERNEL));
	if (err)
		goto err_destroy;

	return 0;

err_destroy:
	qroce_cmd_release(dev, QROCE_CMD_DESTROY_CQ, cq->number);
err_free_buf:
	qroce_buf_free(dev, &cq->buf);
	return err;
}

/* Returns once the CQ's handlers have been called for the last time. */
void qroce_hw_cq_silence(struct qroce_hw_cq *cq)
{
	qroce_forget_object(cq->dev, &cq->dev->cqs, cq->number);
	qroce_eq_synchronize(&cq->dev->eqs[cq->eq]);
}

/* The CQ has been silenced. */
void qroce_hw_cq_free(struct qroce_hw_cq *cq)
{
	qroce_cmd_release(cq->dev, QROCE_CMD_DESTROY_CQ, cq->number);
	qroce_buf_free(cq->dev, &cq->buf);
}

void qroce_hw_cq_destroy(struct qroce_hw_cq *cq)
{
	qroce_hw_cq_silence(cq);
	qroce_hw_cq_free(cq);
}

static int qroce_hw_qp_get_queues(struct qroce_hw_qp *qp,
				  const struct qroce_qp_params *params)
{
	int err = 0;

	if (params->sq.stride)
		err = qroce_buf_get(qp->dev, &qp->sq_buf, params->sq,
				    params->sq_address);
	if (!err && params->rq.stride)
		err = qroce_buf_get(qp->dev, &qp->rq_buf, params->rq,
				    params->rq_address);

	if (qp->sq_buf.cpu)
		qroce_sq_init(&qp->sq, qp->sq_buf.cpu, params->sq);
	if (qp->rq_buf.cpu)
		qroce_rq_init(&qp->rq, qp->rq_buf.cpu, params->rq);
	return err;
}

static __le32 qroce_cq_handle(const struct qroce_hw_cq *cq)
{
	return cpu_to_le32(cq ? cq->number : 0);
}

/*
 * The caller has set the QP's CQs and handler. A QP whose queues are the
 * kernel's must have its own address as the cookie.
 */
int qroce_hw_qp_create(struct qroce_dev *dev, struct qroce_hw_qp *qp,
		       const struct qroce_qp_params *params)
{
	struct qroce_cmd_qp cmd = {
		.cookie = cpu_to_le64(params->cookie),
		.context = cpu_to_le32(params->context),
		.pd = cpu_to_le32(params->pd),
		.send_cq = qroce_cq_handle(qp->send_cq),
		.recv_cq = qroce_cq_handle(qp->recv_cq),
		.srq = cpu_to_le32(params->srq),
		.type = params->type,
		.flags = params->flags,
	};
	int err;

	qp->dev = dev;
	qp->send_cq_number = le32_to_cpu(cmd.send_cq);
	qp->recv_cq_number = le32_to_cpu(cmd.recv_cq);
	spin_lock_init(&qp->sq_lock);
	spin_lock_init(&qp->rq_lock);
	for (int i = 0; i < ARRAY_SIZE(qp->faults); i++) {
		qp->faults[i].qp = qp;
		spin_lock_init(&qp->faults[i].lock);
		INIT_WORK(&qp->faults[i].work, qroce_odp_fault_work);
	}

	err = qroce_hw_qp_get_queues(qp, params);
	if (err)
		goto err_free_queues;

	cmd.sq = qroce_buf_desc(&qp->sq_buf);
	cmd.rq = qroce_buf_desc(&qp->rq_buf);
	err = qroce_cmd_create(dev, QROCE_CMD_CREATE_QP, &qp->number, &cmd,
			       sizeof(cmd));
	if (err)
		goto err_free_queues;

	err = xa_err(xa_store(&dev->qps, qp->number, qp, GFP_KERNEL));
	if (err)
		goto err_destroy;

	return 0;

err_destroy:
	qroce_cmd_release(dev, QROCE_CMD_DESTROY_QP, qp->number);
err_free_queues:
	qroce_buf_free(dev, &qp->rq_buf);
	qroce_buf_free(dev, &qp->sq_buf);
	return err;
}

/* The provider does the same for a process's CQs. */
static void qroce_purge_completions(struct qroce_hw_cq *cq,
				    struct qroce_hw_qp *qp)
{
	if (!cq || !cq->ring.slots)
		return;

	spin_lock_irq(&cq->lock);
	qroce_cq_purge(&cq->ring, (uintptr_t)qp);
	spin_unlock_irq(&cq->lock);
}

static void qroce_reset_ring(struct qroce_ring *ring, spinlock_t *lock)
{
	spin_lock_irq(lock);
	qroce_ring_reset(ring);
	spin_unlock_irq(lock);
}

int qroce_hw_qp_modify(struct qroce_hw_qp *qp,
		       const struct qroce_cmd_qp_attr *attr)
{
	int err = qroce_cmd(qp->dev, QROCE_CMD_MODIFY_QP, qp->number, attr,
			    sizeof(*attr));

	if (err || !(le32_to_cpu(attr->mask) & QROCE_ATTR_STATE) ||
	    attr->state != QROCE_QPS_RESET)
		return err;

	qroce_purge_completions(qp->send_cq, qp);
	qroce_purge_completions(qp->recv_cq, qp);
	qroce_reset_ring(&qp->sq, &qp->sq_lock);
	qroce_reset_ring(&qp->rq, &qp->rq_lock);
	return 0;
}

int qroce_hw_qp_set_state(struct qroce_hw_qp *qp, enum qroce_qp_state state)
{
	struct qroce_cmd_qp_attr attr = {
		.mask = cpu_to_le32(QROCE_ATTR_STATE),
		.state = state,
	};

	return qroce_hw_qp_modify(qp, &attr);
}

/* Takes a raw QP, which needs no attributes, from reset up to @state. */
int qroce_hw_qp_raise(struct qroce_hw_qp *qp, enum qroce_qp_state state)
{
	int err = 0;

	for (int next = QROCE_QPS_INIT; next <= state && !err; next++)
		err = qroce_hw_qp_set_state(qp, next);
	return err;
}

void qroce_hw_qp_destroy(struct qroce_hw_qp *qp)
{
	struct qroce_dev *dev = qp->dev;

	qroce_forget_object(dev, &dev->qps, qp->number);
	for (int i = 0; i < ARRAY_SIZE(qp->faults); i++)
		cancel_work_sync(&qp->faults[i].work);

	qroce_cmd_release(dev, QROCE_CMD_DESTROY_QP, qp->number);
	qroce_purge_completions(qp->send_cq, qp);
	qroce_purge_completions(qp->recv_cq, qp);
	qroce_buf_free(dev, &qp->rq_buf);
	qroce_buf_free(dev, &qp->sq_buf);
}
