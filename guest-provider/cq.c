// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Completion queues. */
#include <config.h>

#include <time.h>

#include "qroce.h"

#define QROCE_WC_FIELDS                                                \
	(IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | \
	 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define QROCE_VERBS_WC_FLAGS \
	(QROCE_WC_GRH | QROCE_WC_WITH_IMM | QROCE_WC_WITH_INV)

enum {
	QROCE_SL_IPV6 = 1,
	QROCE_SL_IPV4 = 2,
};

/* Reading the register lets the device take frames on this CPU. */
static inline const struct qroce_cqe *qroce_first_cqe(struct qroce_cq *cq)
{
	const struct qroce_cqe *cqe = qroce_cq_peek(&cq->queue.ring);

	if (cqe || !cq->poll_register)
		return cqe;
	while (le32toh(mmio_read32_le(cq->poll_register)) == QROCE_POLL_AGAIN)
		;
	/* Nothing else stops the compiler from looking before that read. */
	atomic_signal_fence(memory_order_seq_cst);
	return qroce_cq_peek(&cq->queue.ring);
}

/* In this order, so that a request in the freed slot has room to complete. */
static inline void qroce_consume(struct qroce_ring *ring,
				 const struct qroce_cqe *cqe)
{
	struct qroce_qp *qp = (void *)(uintptr_t)le64toh(cqe->cookie);
	bool is_send = qroce_cqe_is_send(cqe);
	__le32 wqe_index = cqe->wqe_index;

	ring->consumer++;
	qroce_cq_release(ring);
	if (is_send)
		qroce_sq_complete(&qp->sq.ring, wqe_index);
}

/* The verbs keep an invalidated key in the immediate's place. */
static inline __be32 qroce_cqe_imm(const struct qroce_cqe *cqe)
{
	if (cqe->flags & QROCE_WC_WITH_INV)
		return (__force __be32)le32toh(cqe->invalidated_key);
	return cqe->imm;
}

/* UCX expects a datagram's IP version in place of the SL, as from mlx5. */
static inline uint8_t qroce_cqe_sl(const struct qroce_cqe *cqe)
{
	if (!(cqe->flags & QROCE_WC_GRH))
		return 0;
	return cqe->flags & QROCE_WC_IPV6 ? QROCE_SL_IPV6 : QROCE_SL_IPV4;
}

static inline void qroce_fill_wc(struct ibv_wc *wc, const struct qroce_cqe *cqe)
{
	wc->wr_id = le64toh(cqe->wr_id);
	wc->status = cqe->status;
	wc->opcode = cqe->opcode;
	wc->vendor_err = 0;
	wc->byte_len = le32toh(cqe->length);
	wc->imm_data = qroce_cqe_imm(cqe);
	wc->qp_num = le32toh(cqe->qpn);
	wc->src_qp = le32toh(cqe->src_qpn);
	wc->wc_flags = cqe->flags & QROCE_VERBS_WC_FLAGS;
	wc->pkey_index = 0;
	wc->slid = 0;
	wc->sl = qroce_cqe_sl(cqe);
	wc->dlid_path_bits = 0;
}

static int qroce_poll_cq(struct ibv_cq *ibcq, int limit, struct ibv_wc *wc)
{
	struct qroce_cq *cq = to_qcq(ibcq);
	struct qroce_ring *ring = &cq->queue.ring;
	const struct qroce_cqe *cqe;
	int count = 0;

	if (unlikely(limit <= 0))
		return 0;

	qroce_lock(&cq->queue.lock);
	cqe = qroce_first_cqe(cq);
	if (cqe) {
		do {
			qroce_fill_wc(wc++, cqe);
			qroce_consume(ring, cqe);
		} while (++count < limit && (cqe = qroce_cq_peek(ring)));
	}
	qroce_unlock(&cq->queue.lock);
	return count;
}

static struct qroce_cq *ex_to_qcq(struct ibv_cq_ex *ibcq)
{
	return to_qcq(ibv_cq_ex_to_cq(ibcq));
}

static inline int qroce_make_current(struct qroce_cq *cq,
				     const struct qroce_cqe *cqe)
{
	if (!cqe)
		return ENOENT;
	cq->current = *cqe;
	cq->vcq.cq_ex.wr_id = le64toh(cqe->wr_id);
	cq->vcq.cq_ex.status = cqe->status;
	qroce_consume(&cq->queue.ring, cqe);
	return 0;
}

static int qroce_start_poll(struct ibv_cq_ex *ibcq,
			    struct ibv_poll_cq_attr *attr)
{
	struct qroce_cq *cq = ex_to_qcq(ibcq);
	int err;

	if (unlikely(attr->comp_mask))
		return EINVAL;

	qroce_lock(&cq->queue.lock);
	err = qroce_make_current(cq, qroce_first_cqe(cq));
	if (err)
		qroce_unlock(&cq->queue.lock);
	return err;
}

static int qroce_next_poll(struct ibv_cq_ex *ibcq)
{
	struct qroce_cq *cq = ex_to_qcq(ibcq);

	return qroce_make_current(cq, qroce_cq_peek(&cq->queue.ring));
}

static void qroce_end_poll(struct ibv_cq_ex *ibcq)
{
	qroce_unlock(&ex_to_qcq(ibcq)->queue.lock);
}

#define QROCE_READER(type, field, value)                                 \
	static type qroce_read_##field(struct ibv_cq_ex *ibcq)           \
	{                                                                \
		const struct qroce_cqe *cqe = &ex_to_qcq(ibcq)->current; \
                                                                         \
		return value;                                            \
	}

QROCE_READER(enum ibv_wc_opcode, opcode, cqe->opcode)
QROCE_READER(uint32_t, byte_len, le32toh(cqe->length))
QROCE_READER(__be32, imm_data, qroce_cqe_imm(cqe))
QROCE_READER(uint32_t, qp_num, le32toh(cqe->qpn))
QROCE_READER(uint32_t, src_qp, le32toh(cqe->src_qpn))
QROCE_READER(unsigned int, wc_flags, (cqe->flags & QROCE_VERBS_WC_FLAGS))
QROCE_READER(uint8_t, sl, qroce_cqe_sl(cqe))
QROCE_READER(uint64_t, completion_ts, le64toh(cqe->timestamp))

static uint64_t qroce_read_wallclock(struct ibv_cq_ex *ibcq)
{
	uint64_t age =
		qroce_clock(ibcq->context) - qroce_read_completion_ts(ibcq);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec - age;
}

/* RoCE has no LIDs, and the device no vendor errors. */
static uint32_t qroce_read_zero32(struct ibv_cq_ex *ibcq)
{
	return 0;
}

static uint8_t qroce_read_zero8(struct ibv_cq_ex *ibcq)
{
	return 0;
}

static void qroce_init_poll_ops(struct ibv_cq_ex *ibcq)
{
	ibcq->start_poll = qroce_start_poll;
	ibcq->next_poll = qroce_next_poll;
	ibcq->end_poll = qroce_end_poll;
	ibcq->read_opcode = qroce_read_opcode;
	ibcq->read_vendor_err = qroce_read_zero32;
	ibcq->read_byte_len = qroce_read_byte_len;
	ibcq->read_imm_data = qroce_read_imm_data;
	ibcq->read_qp_num = qroce_read_qp_num;
	ibcq->read_src_qp = qroce_read_src_qp;
	ibcq->read_wc_flags = qroce_read_wc_flags;
	ibcq->read_slid = qroce_read_zero32;
	ibcq->read_sl = qroce_read_sl;
	ibcq->read_dlid_path_bits = qroce_read_zero8;
	ibcq->read_completion_ts = qroce_read_completion_ts;
	ibcq->read_completion_wallclock_ns = qroce_read_wallclock;
}

static int qroce_req_notify_cq(struct ibv_cq *ibcq, int solicited_only)
{
	void *doorbells = to_qctx(ibcq->context)->doorbells;

	qroce_ring_doorbell(doorbells + (solicited_only ? QROCE_DB_ARM_SOLICITED
							: QROCE_DB_ARM),
			    to_qcq(ibcq)->cqn);
	return 0;
}

void qroce_purge_completions(struct ibv_cq *ibcq, const void *owner)
{
	struct qroce_queue *queue;

	if (!ibcq)
		return;
	queue = &to_qcq(ibcq)->queue;
	qroce_lock(&queue->lock);
	qroce_cq_purge(&queue->ring, (uintptr_t)owner);
	qroce_unlock(&queue->lock);
}

static bool qroce_cq_size_valid(struct ibv_context *ibctx, uint32_t cqe)
{
	return cqe && cqe <= to_qctx(ibctx)->max_cqes;
}

static struct ibv_cq_ex *qroce_create_cq_ex(struct ibv_context *ibctx,
					    struct ibv_cq_init_attr_ex *attr)
{
	bool has_flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS;
	bool has_pd = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;
	struct ibv_pd *ibpd = has_pd ? attr->parent_domain : NULL;
	struct qroce_context *ctx = to_qctx(ibctx);
	uint32_t flags = has_flags ? attr->flags : 0;
	struct uqroce_create_cq_resp resp = {};
	struct uqroce_create_cq cmd = {};
	struct qroce_cq *cq;
	int err;

	if (!check_comp_mask(attr->wc_flags, QROCE_WC_FIELDS) ||
	    !check_comp_mask(flags, IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return qroce_fail(NULL, EOPNOTSUPP);
	if (!qroce_cq_size_valid(ibctx, attr->cqe) ||
	    (has_pd && !(ibpd && to_qpd(ibpd)->parent.pd)))
		return qroce_fail(NULL, EINVAL);

	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	err = qroce_queue_alloc(&cq->queue, ibpd, QROCE_QUEUE_COMPLETION,
				qroce_cq_geometry(attr->cqe));
	if (err)
		return qroce_fail(cq, err);

	cmd.addr = (uintptr_t)cq->queue.buffer.addr;
	err = ibv_cmd_create_cq_ex(ibctx, attr, NULL, &cq->vcq, &cmd.ibv_cmd,
				   sizeof(cmd), &resp.ibv_resp, sizeof(resp),
				   0);
	if (err) {
		qroce_queue_free(&cq->queue);
		return qroce_fail(cq, err);
	}

	cq->cqn = resp.cqn;
	if (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
		cq->queue.lock.one_thread = true;
	if (ctx->caps & QROCE_CAP_POLL)
		cq->poll_register = ctx->doorbells + QROCE_DB_POLL;
	qroce_init_poll_ops(&cq->vcq.cq_ex);
	return &cq->vcq.cq_ex;
}

static struct ibv_cq *qroce_create_cq(struct ibv_context *ibctx, int cqe,
				      struct ibv_comp_channel *channel,
				      int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe,
		.channel = channel,
		.comp_vector = comp_vector,
	};

	return ibv_cq_ex_to_cq(qroce_create_cq_ex(ibctx, &attr));
}

static int qroce_resize_cq(struct ibv_cq *ibcq, int cqe)
{
	struct qroce_queue *queue = &to_qcq(ibcq)->queue;
	struct ib_uverbs_resize_cq_resp resp;
	struct uqroce_resize_cq cmd = {};
	struct qroce_queue spare = {};
	int err;

	if (!qroce_cq_size_valid(ibcq->context, cqe))
		return errno = EINVAL;
	err = qroce_queue_alloc_like(&spare, queue, qroce_cq_geometry(cqe));
	if (err)
		return err;
	cmd.addr = (uintptr_t)spare.buffer.addr;

	qroce_lock(&queue->lock);
	qroce_cq_begin_resize(&spare.ring, &queue->ring);
	err = ibv_cmd_resize_cq(ibcq, cqe, &cmd.ibv_cmd, sizeof(cmd), &resp,
				sizeof(resp));
	if (!err) {
		qroce_cq_finish_resize(&spare.ring, &queue->ring);
		qroce_queue_exchange(queue, &spare);
	}
	qroce_unlock(&queue->lock);

	qroce_queue_free(&spare);
	return err;
}

static int qroce_modify_cq(struct ibv_cq *ibcq, struct ibv_modify_cq_attr *attr)
{
	struct ibv_modify_cq cmd = {};

	return ibv_cmd_modify_cq(ibcq, attr, &cmd, sizeof(cmd));
}

static int qroce_destroy_cq(struct ibv_cq *ibcq)
{
	struct qroce_cq *cq = to_qcq(ibcq);
	int err = ibv_cmd_destroy_cq(ibcq);

	if (!err)
		qroce_queue_free(&cq->queue);
	return qroce_free_unless(err, cq);
}

const struct verbs_context_ops qroce_cq_ops = {
	.create_cq = qroce_create_cq,
	.create_cq_ex = qroce_create_cq_ex,
	.destroy_cq = qroce_destroy_cq,
	.modify_cq = qroce_modify_cq,
	.poll_cq = qroce_poll_cq,
	.req_notify_cq = qroce_req_notify_cq,
	.resize_cq = qroce_resize_cq,
};
