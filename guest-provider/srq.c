// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Shared receive queues. */
#include <config.h>

#include "qroce.h"

static struct qroce_srq *to_qsrq(struct ibv_srq *ibsrq)
{
	return container_of(ibsrq, struct qroce_srq, vsrq.srq);
}

static struct ibv_srq *qroce_create_srq_ex(struct ibv_context *ibctx,
					   struct ibv_srq_init_attr_ex *attr)
{
	struct ib_uverbs_create_srq_resp resp;
	struct uqroce_create_srq cmd = {};
	struct qroce_srq *srq;
	int err;

	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE &&
	    attr->srq_type != IBV_SRQT_BASIC && attr->srq_type != IBV_SRQT_XRC)
		return qroce_fail(NULL, EOPNOTSUPP);
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD))
		return qroce_fail(NULL, EINVAL);

	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	err = qroce_alloc_recv_queue(&srq->queue, attr->pd,
				     QROCE_QUEUE_SHARED_RECV, attr->attr.max_wr,
				     attr->attr.max_sge);
	if (err)
		return qroce_fail(srq, err);

	cmd.addr = (uintptr_t)srq->queue.buffer.addr;
	cmd.cookie = (uintptr_t)srq;
	err = ibv_cmd_create_srq_ex(ibctx, &srq->vsrq, attr, &cmd.ibv_cmd,
				    sizeof(cmd), &resp, sizeof(resp));
	if (err) {
		qroce_queue_free(&srq->queue);
		return qroce_fail(srq, err);
	}

	srq->vsrq.srq.pd = attr->pd;
	srq->vsrq.srq.srq_context = attr->srq_context;
	return &srq->vsrq.srq;
}

static struct ibv_srq *qroce_create_srq(struct ibv_pd *ibpd,
					struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = ibpd,
	};
	struct ibv_srq *ibsrq = qroce_create_srq_ex(ibpd->context, &extended);

	attr->attr = extended.attr;
	return ibsrq;
}

static int qroce_resize_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr,
			    int mask)
{
	struct qroce_queue *queue = &to_qsrq(ibsrq)->queue;
	struct uqroce_modify_srq cmd = {};
	struct qroce_queue spare = {};
	int err;

	err = qroce_alloc_recv_queue(&spare, ibsrq->pd, QROCE_QUEUE_SHARED_RECV,
				     attr->max_wr, queue->ring.max_sge);
	if (err)
		return err;
	cmd.addr = (uintptr_t)spare.buffer.addr;

	qroce_lock(&queue->lock);
	err = -qroce_srq_move(&spare.ring, &queue->ring);
	if (!err)
		err = ibv_cmd_modify_srq(ibsrq, attr, mask, &cmd.ibv_cmd,
					 sizeof(cmd));
	if (!err) {
		qroce_queue_exchange(queue, &spare);
		attr->max_wr = queue->ring.entries;
	}
	qroce_unlock(&queue->lock);

	qroce_queue_free(&spare);
	return err;
}

static int qroce_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr,
			    int mask)
{
	struct uqroce_modify_srq cmd = {};

	if (mask & IBV_SRQ_MAX_WR)
		return qroce_resize_srq(ibsrq, attr, mask);
	return ibv_cmd_modify_srq(ibsrq, attr, mask, &cmd.ibv_cmd, sizeof(cmd));
}

static int qroce_query_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return ibv_cmd_query_srq(ibsrq, attr, &cmd, sizeof(cmd));
}

static int qroce_get_srq_num(struct ibv_srq *ibsrq, uint32_t *srq_num)
{
	struct verbs_srq *vsrq = &to_qsrq(ibsrq)->vsrq;

	if (vsrq->srq_type != IBV_SRQT_XRC)
		return EOPNOTSUPP;
	*srq_num = vsrq->srq_num;
	return 0;
}

static int qroce_destroy_srq(struct ibv_srq *ibsrq)
{
	struct qroce_srq *srq = to_qsrq(ibsrq);
	int err = ibv_cmd_destroy_srq(ibsrq);

	if (err)
		return err;
	if (srq->vsrq.srq_type == IBV_SRQT_XRC)
		qroce_purge_completions(srq->vsrq.cq, srq);
	qroce_queue_free(&srq->queue);
	free(srq);
	return 0;
}

static int qroce_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *wr,
			       struct ibv_recv_wr **bad_wr)
{
	return qroce_post_receives(&to_qsrq(ibsrq)->queue, wr, bad_wr);
}

const struct verbs_context_ops qroce_srq_ops = {
	.create_srq = qroce_create_srq,
	.create_srq_ex = qroce_create_srq_ex,
	.destroy_srq = qroce_destroy_srq,
	.get_srq_num = qroce_get_srq_num,
	.modify_srq = qroce_modify_srq,
	.post_srq_recv = qroce_post_srq_recv,
	.query_srq = qroce_query_srq,
};
