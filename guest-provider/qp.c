// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Queue pairs, work queues and address handles. */
#include <config.h>

#include "qroce.h"

/* Its address is the cookie of its completions. */
struct qroce_wq {
	struct ibv_wq ibwq;
	struct qroce_queue queue;
};

static struct qroce_wq *to_qwq(struct ibv_wq *ibwq)
{
	return container_of(ibwq, struct qroce_wq, ibwq);
}

static void *qroce_qp_doorbell(struct ibv_context *ibctx)
{
	return to_qctx(ibctx)->doorbells + QROCE_DB_QP;
}

/* The device reads a receive queue when it needs to, unless it is flushing. */
static inline int qroce_post_own_receives(struct qroce_queue *queue,
					  struct ibv_context *ibctx,
					  uint32_t qpn, struct ibv_recv_wr *wr,
					  struct ibv_recv_wr **bad_wr)
{
	int err = qroce_post_receives(queue, wr, bad_wr);

	if (unlikely(qroce_rq_wants_doorbell(&queue->ring)))
		qroce_ring_doorbell(qroce_qp_doorbell(ibctx), qpn);
	return err;
}

static void qroce_reset_queue(struct qroce_queue *queue)
{
	qroce_lock(&queue->lock);
	qroce_ring_reset(&queue->ring);
	qroce_unlock(&queue->lock);
}

static int qroce_alloc_qp_queues(struct qroce_qp *qp,
				 const struct ibv_qp_init_attr_ex *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;
	int err;

	if (attr->qp_type == IBV_QPT_XRC_RECV ||
	    attr->comp_mask & IBV_QP_INIT_ATTR_IND_TABLE)
		return 0;

	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->send_cq ||
	    (!attr->recv_cq && attr->qp_type != IBV_QPT_XRC_SEND) ||
	    cap->max_send_wr > to_qctx(attr->pd->context)->max_wqes ||
	    cap->max_send_sge > QROCE_MAX_SGE ||
	    cap->max_inline_data > QROCE_MAX_INLINE)
		return EINVAL;

	err = qroce_queue_alloc(&qp->sq, attr->pd, QROCE_QUEUE_SEND,
				qroce_sq_geometry(cap->max_send_wr,
						  cap->max_send_sge,
						  cap->max_inline_data));
	if (err || attr->srq || attr->qp_type == IBV_QPT_XRC_SEND)
		return err;
	return qroce_alloc_recv_queue(&qp->rq, attr->pd, QROCE_QUEUE_RECV,
				      cap->max_recv_wr, cap->max_recv_sge);
}

static int qroce_describe_rss(struct qroce_create_qp *cmd,
			      const struct ibv_qp_init_attr_ex *attr)
{
	const struct ibv_rx_hash_conf *hash = &attr->rx_hash_conf;
	bool has_table = attr->comp_mask & IBV_QP_INIT_ATTR_IND_TABLE;
	bool has_hash = attr->comp_mask & IBV_QP_INIT_ATTR_RX_HASH;

	if (has_table != has_hash)
		return EINVAL;
	if (!has_hash)
		return 0;
	if (hash->rx_hash_function != IBV_RX_HASH_FUNC_TOEPLITZ ||
	    hash->rx_hash_fields_mask > UINT32_MAX || attr->cap.max_send_wr)
		return EOPNOTSUPP;
	if (hash->rx_hash_key_len != sizeof(cmd->rss_key))
		return EINVAL;

	cmd->rss_fields = hash->rx_hash_fields_mask;
	memcpy(cmd->rss_key, hash->rx_hash_key, sizeof(cmd->rss_key));
	return 0;
}

static void qroce_free_qp_queues(struct qroce_qp *qp)
{
	qroce_queue_free(&qp->sq);
	qroce_queue_free(&qp->rq);
}

static struct ibv_qp *qroce_create_qp_ex(struct ibv_context *ibctx,
					 struct ibv_qp_init_attr_ex *attr)
{
	struct ib_uverbs_ex_create_qp_resp resp = {};
	struct uqroce_create_qp cmd = {};
	struct qroce_qp *qp;
	int err;

	if (attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER)
		return qroce_fail(NULL, EOPNOTSUPP);
	err = qroce_describe_rss(&cmd.drv_payload, attr);
	if (err)
		return qroce_fail(NULL, err);

	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	err = qroce_alloc_qp_queues(qp, attr);
	if (err)
		goto free_queues;
	err = qroce_init_send_ops(qp, attr);
	if (err)
		goto free_queues;

	cmd.sq_addr = (uintptr_t)qp->sq.buffer.addr;
	cmd.rq_addr = (uintptr_t)qp->rq.buffer.addr;
	cmd.cookie = (uintptr_t)qp;
	err = ibv_cmd_create_qp_ex2(ibctx, &qp->vqp, attr, &cmd.ibv_cmd,
				    sizeof(cmd), &resp, sizeof(resp), NULL);
	if (err)
		goto free_queues;

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		qp->vqp.comp_mask |= VERBS_QP_EX;
	qp->doorbell = qroce_qp_doorbell(ibctx);
	return &qp->vqp.qp;

free_queues:
	qroce_free_qp_queues(qp);
	return qroce_fail(qp, err);
}

static struct ibv_qp *qroce_create_qp(struct ibv_pd *ibpd,
				      struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = ibpd,
	};
	struct ibv_qp *ibqp = qroce_create_qp_ex(ibpd->context, &extended);

	attr->cap = extended.cap;
	return ibqp;
}

static struct ibv_qp *qroce_open_qp(struct ibv_context *ibctx,
				    struct ibv_qp_open_attr *attr)
{
	struct qroce_qp *qp = calloc(1, sizeof(*qp));
	struct ib_uverbs_create_qp_resp resp;
	struct ibv_open_qp cmd;
	int err;

	if (!qp)
		return NULL;
	err = ibv_cmd_open_qp(ibctx, &qp->vqp, sizeof(qp->vqp), attr, &cmd,
			      sizeof(cmd), &resp, sizeof(resp));
	return err ? qroce_fail(qp, err) : &qp->vqp.qp;
}

static int qroce_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr,
			  int mask, struct ibv_qp_init_attr *init_attr)
{
	struct ibv_query_qp cmd;

	return ibv_cmd_query_qp(ibqp, attr, mask, init_attr, &cmd, sizeof(cmd));
}

/* A QP without queues has no completions, whatever CQs it was given. */
static void qroce_purge_qp(struct qroce_qp *qp)
{
	struct ibv_qp *ibqp = &qp->vqp.qp;

	if (!qp->sq.buffer.addr)
		return;
	qroce_purge_completions(ibqp->send_cq, qp);
	if (ibqp->recv_cq != ibqp->send_cq && ibqp->qp_type != IBV_QPT_XRC_SEND)
		qroce_purge_completions(ibqp->recv_cq, qp);
}

static int qroce_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr,
			   int mask)
{
	struct ib_uverbs_ex_modify_qp_resp resp = {};
	struct qroce_qp *qp = to_qqp(ibqp);
	struct ibv_modify_qp_ex cmd = {};
	int err;

	err = ibv_cmd_modify_qp_ex(ibqp, attr, mask, &cmd, sizeof(cmd), &resp,
				   sizeof(resp));
	if (!err && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET) {
		/* First, since polling a completion moves the send queue. */
		qroce_purge_qp(qp);
		qroce_reset_queue(&qp->sq);
		qroce_reset_queue(&qp->rq);
	}
	return err;
}

static int qroce_destroy_qp(struct ibv_qp *ibqp)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	int err = ibv_cmd_destroy_qp(ibqp);

	if (err)
		return err;
	qroce_purge_qp(qp);
	qroce_free_qp_queues(qp);
	free(qp);
	return 0;
}

static int qroce_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *wr,
			   struct ibv_recv_wr **bad_wr)
{
	if (unlikely(ibqp->state == IBV_QPS_RESET)) {
		*bad_wr = wr;
		return EINVAL;
	}
	return qroce_post_own_receives(&to_qqp(ibqp)->rq, ibqp->context,
				       ibqp->qp_num, wr, bad_wr);
}

static int qroce_post_wq_recv(struct ibv_wq *ibwq, struct ibv_recv_wr *wr,
			      struct ibv_recv_wr **bad_wr)
{
	return qroce_post_own_receives(&to_qwq(ibwq)->queue, ibwq->context,
				       ibwq->wq_num, wr, bad_wr);
}

static struct ibv_wq *qroce_create_wq(struct ibv_context *ibctx,
				      struct ibv_wq_init_attr *attr)
{
	struct qroce_wq *wq = calloc(1, sizeof(*wq));
	struct ib_uverbs_ex_create_wq_resp resp = {};
	struct uqroce_create_wq cmd = {};
	int err;

	if (!wq)
		return NULL;
	err = qroce_alloc_recv_queue(&wq->queue, attr->pd, QROCE_QUEUE_RECV,
				     attr->max_wr, attr->max_sge);
	if (err)
		return qroce_fail(wq, err);

	cmd.addr = (uintptr_t)wq->queue.buffer.addr;
	cmd.cookie = (uintptr_t)wq;
	err = ibv_cmd_create_wq(ibctx, attr, &wq->ibwq, &cmd.ibv_cmd,
				sizeof(cmd), &resp, sizeof(resp));
	if (err) {
		qroce_queue_free(&wq->queue);
		return qroce_fail(wq, err);
	}
	wq->ibwq.post_recv = qroce_post_wq_recv;
	return &wq->ibwq;
}

static int qroce_modify_wq(struct ibv_wq *ibwq, struct ibv_wq_attr *attr)
{
	struct qroce_wq *wq = to_qwq(ibwq);
	struct ibv_modify_wq cmd;
	int err;

	err = ibv_cmd_modify_wq(ibwq, attr, &cmd, sizeof(cmd));
	if (!err && attr->attr_mask & IBV_WQ_ATTR_STATE &&
	    attr->wq_state == IBV_WQS_RESET) {
		qroce_purge_completions(ibwq->cq, wq);
		qroce_reset_queue(&wq->queue);
	}
	return err;
}

static int qroce_destroy_wq(struct ibv_wq *ibwq)
{
	struct qroce_wq *wq = to_qwq(ibwq);
	int err = ibv_cmd_destroy_wq(ibwq);

	if (err)
		return err;
	qroce_purge_completions(ibwq->cq, wq);
	qroce_queue_free(&wq->queue);
	free(wq);
	return 0;
}

static struct ibv_ah *qroce_create_ah(struct ibv_pd *ibpd,
				      struct ibv_ah_attr *attr)
{
	struct qroce_ah *ah = calloc(1, sizeof(*ah));
	struct uqroce_create_ah_resp resp = {};
	int err;

	if (!ah)
		return NULL;
	err = ibv_cmd_create_ah(ibpd, &ah->ibah, attr, &resp.ibv_resp,
				sizeof(resp));
	if (err)
		return qroce_fail(ah, err);

	static_assert(sizeof(resp.av) == sizeof(ah->av), "address vector size");
	memcpy(&ah->av, resp.av, sizeof(ah->av));
	return &ah->ibah;
}

static int qroce_destroy_ah(struct ibv_ah *ibah)
{
	return qroce_free_unless(ibv_cmd_destroy_ah(ibah),
				 container_of(ibah, struct qroce_ah, ibah));
}

const struct verbs_context_ops qroce_qp_ops = {
	.attach_mcast = ibv_cmd_attach_mcast,
	.create_ah = qroce_create_ah,
	.create_qp = qroce_create_qp,
	.create_qp_ex = qroce_create_qp_ex,
	.create_wq = qroce_create_wq,
	.destroy_ah = qroce_destroy_ah,
	.destroy_qp = qroce_destroy_qp,
	.destroy_wq = qroce_destroy_wq,
	.detach_mcast = ibv_cmd_detach_mcast,
	.modify_qp = qroce_modify_qp,
	.modify_wq = qroce_modify_wq,
	.open_qp = qroce_open_qp,
	.post_recv = qroce_post_recv,
	.query_qp = qroce_query_qp,
};
