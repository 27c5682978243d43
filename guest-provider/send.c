// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/*
 * Posting sends, by ibv_post_send() and by ibv_wr_*(). Each call and indirect
 * branch is dear on an emulated CPU, so the common requests make none.
 */
#include <config.h>

#include "qroce.h"

#define OP(name) (1U << QROCE_WR_##name)

#define QROCE_LOCAL_OPS	 (OP(LOCAL_INV) | OP(BIND))
#define QROCE_ATOMIC_OPS (OP(COMPARE_SWAP) | OP(FETCH_ADD))
#define QROCE_WRITE_OPS	 (OP(WRITE) | OP(WRITE_IMM))
#define QROCE_UD_OPS	 (OP(SEND) | OP(SEND_IMM))
#define QROCE_UC_OPS	 (QROCE_UD_OPS | QROCE_WRITE_OPS | QROCE_LOCAL_OPS)
#define QROCE_INLINE_OPS \
	(QROCE_UD_OPS | QROCE_WRITE_OPS | OP(SEND_INV) | OP(ATOMIC_WRITE))
#define QROCE_RC_OPS                                                        \
	(QROCE_INLINE_OPS | QROCE_LOCAL_OPS | QROCE_ATOMIC_OPS | OP(READ) | \
	 OP(FLUSH))
/* These need no more than an immediate, a remote address and a payload. */
#define QROCE_PLAIN_OPS \
	(QROCE_UD_OPS | QROCE_WRITE_OPS | OP(READ) | OP(ATOMIC_WRITE))

#define QROCE_WR_FLAGS (QROCE_WR_FENCE | QROCE_WR_SIGNALED | QROCE_WR_SOLICITED)

static inline bool qroce_op_in(uint32_t opcodes, uint32_t opcode)
{
	return opcode < QROCE_WR_OPCODES && opcodes >> opcode & 1;
}

static inline bool qroce_can_send(const struct qroce_qp *qp)
{
	return qp->vqp.qp.state >= IBV_QPS_RTS;
}

/* Hands the device what was written since start, and ends the batch. */
static inline void qroce_submit(struct qroce_qp *qp, uint32_t start)
{
	uint32_t end = qp->sq.ring.producer;
	bool posted = end != start;

	if (likely(posted))
		qroce_ring_publish(&qp->sq.ring);
	qroce_unlock(&qp->sq.lock);
	/* The device works during this write, so no lock is held over it. */
	if (likely(posted) && qroce_sq_wants_doorbell(&qp->sq.ring, start, end))
		qroce_ring_doorbell(qp->doorbell, qp->vqp.qp.qp_num);
}

static inline void qroce_set_remote(struct qroce_send_wqe *wqe, uint32_t rkey,
				    uint64_t addr)
{
	wqe->rdma.addr = htole64(addr);
	wqe->rdma.key = htole32(rkey);
}

static inline void qroce_set_atomic(struct qroce_send_wqe *wqe, uint32_t rkey,
				    uint64_t addr, uint64_t compare_add,
				    uint64_t swap)
{
	qroce_set_remote(wqe, rkey, addr);
	wqe->rdma.compare_add = htole64(compare_add);
	wqe->rdma.swap = htole64(swap);
}

static inline int qroce_set_datagram(struct qroce_send_wqe *wqe,
				     struct ibv_ah *ibah, uint32_t qpn,
				     uint32_t qkey)
{
	if (unlikely(!ibah))
		return EINVAL;
	wqe->ud.av = container_of(ibah, struct qroce_ah, ibah)->av;
	wqe->ud.qkey = htole32(qkey);
	wqe->remote_queue = htole32(qpn);
	return 0;
}

/* Only a type 1 window can be bound to nothing. */
static int qroce_set_bind(struct qroce_send_wqe *wqe, const struct ibv_mw *mw,
			  enum ibv_mw_type type, uint32_t rkey,
			  const struct ibv_mw_bind_info *info)
{
	if (!mw || mw->type != type ||
	    (!info->mr && (info->length || type != IBV_MW_TYPE_1)))
		return EINVAL;

	wqe->bind.addr = htole64(info->addr);
	wqe->bind.length = htole64(info->length);
	wqe->bind.region_key = htole32(info->mr ? info->mr->lkey : 0);
	wqe->bind.window_key = htole32(mw->rkey);
	wqe->bind.new_key = htole32(rkey);
	wqe->bind.access = htole32(info->mw_access_flags);
	wqe->bind.window_type = type;
	return 0;
}

static inline int qroce_set_operands(struct qroce_send_wqe *wqe,
				     const struct ibv_send_wr *wr)
{
	uint32_t op = 1U << wr->opcode;

	if (likely(op & QROCE_PLAIN_OPS)) {
		wqe->imm = wr->imm_data;
		qroce_set_remote(wqe, wr->wr.rdma.rkey,
				 wr->wr.rdma.remote_addr);
	} else if (op & QROCE_ATOMIC_OPS) {
		qroce_set_atomic(wqe, wr->wr.atomic.rkey,
				 wr->wr.atomic.remote_addr,
				 wr->wr.atomic.compare_add, wr->wr.atomic.swap);
	} else if (op & OP(BIND)) {
		return qroce_set_bind(wqe, wr->bind_mw.mw, IBV_MW_TYPE_2,
				      wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	} else {
		wqe->invalidate_key = htole32(wr->invalidate_rkey);
	}
	return 0;
}

static inline int qroce_set_payload(const struct qroce_ring *sq,
				    struct qroce_send_wqe *wqe,
				    const struct ibv_send_wr *wr)
{
	uint32_t op = 1U << wr->opcode;

	if (unlikely(op & QROCE_LOCAL_OPS)) {
		wqe->num_sge = 0;
		return 0;
	}
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return -qroce_sq_set_sges(sq, wqe, wr->sg_list, wr->num_sge);
	if (unlikely(!(op & QROCE_INLINE_OPS)))
		return EINVAL;
	wqe->flags |= QROCE_WR_INLINE;
	return -qroce_sq_set_inline(sq, wqe, wr->sg_list, wr->num_sge);
}

static inline int qroce_write_request(struct qroce_qp *qp,
				      const struct ibv_send_wr *wr)
{
	struct qroce_send_wqe *wqe;
	int err;

	if (unlikely(!qroce_op_in(qp->opcodes, wr->opcode)))
		return EINVAL;
	wqe = qroce_sq_next(&qp->sq.ring);
	if (unlikely(!wqe))
		return ENOMEM;

	wqe->wr_id = htole64(wr->wr_id);
	wqe->opcode = wr->opcode;
	wqe->flags = wr->send_flags & QROCE_WR_FLAGS;
	if (qp->vqp.qp.qp_type == IBV_QPT_UD) {
		wqe->imm = wr->imm_data;
		err = qroce_set_datagram(wqe, wr->wr.ud.ah,
					 wr->wr.ud.remote_qpn,
					 wr->wr.ud.remote_qkey);
	} else {
		wqe->remote_queue = htole32(wr->qp_type.xrc.remote_srqn);
		err = qroce_set_operands(wqe, wr);
	}
	return err ? err : qroce_set_payload(&qp->sq.ring, wqe, wr);
}

static int qroce_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr,
			   struct ibv_send_wr **bad_wr)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	uint32_t start;
	int err = 0;

	if (unlikely(!qroce_can_send(qp))) {
		*bad_wr = wr;
		return EINVAL;
	}

	qroce_lock(&qp->sq.lock);
	start = qp->sq.ring.producer;
	for (; wr; wr = wr->next) {
		err = qroce_write_request(qp, wr);
		if (unlikely(err)) {
			*bad_wr = wr;
			break;
		}
		qp->sq.ring.producer++;
	}
	qroce_submit(qp, start);
	return err;
}

/*
 * A batch. Its first error is kept for ibv_wr_complete(), which then posts
 * nothing. Each builder starts an entry, and the setters add to the last one.
 */

static inline struct qroce_qp *ex_to_qqp(struct ibv_qp_ex *ibqp)
{
	return to_qqp(&ibqp->qp_base);
}

static inline void qroce_batch_check(struct qroce_qp *qp, int err)
{
	if (unlikely(err) && !qp->batch.err) {
		qp->batch.err = err;
		qp->batch.wqe = NULL;
	}
}

/* The new entry, or NULL if the batch has failed. */
static inline struct qroce_send_wqe *
qroce_batch_add(struct qroce_qp *qp, uint32_t opcodes, uint8_t opcode,
		uint64_t wr_id, unsigned int flags)
{
	struct qroce_send_wqe *wqe = qroce_sq_next(&qp->sq.ring);

	if (unlikely(qp->batch.err || !wqe || !qroce_op_in(opcodes, opcode))) {
		qroce_batch_check(qp, qroce_op_in(opcodes, opcode) ? ENOMEM
								   : EINVAL);
		return NULL;
	}

	wqe->wr_id = htole64(wr_id);
	wqe->opcode = opcode;
	wqe->flags = flags & QROCE_WR_FLAGS;
	wqe->num_sge = 0;
	qp->sq.ring.producer++;
	qp->batch.wqe = wqe;
	return wqe;
}

static inline struct qroce_send_wqe *qroce_build(struct ibv_qp_ex *ibqp,
						 uint8_t opcode)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);

	return qroce_batch_add(qp, qp->batch.opcodes, opcode, ibqp->wr_id,
			       ibqp->wr_flags);
}

/* The entry that a setter adds to, or NULL if the batch has failed. */
static inline struct qroce_send_wqe *qroce_batch_last(struct qroce_qp *qp)
{
	if (unlikely(!qp->batch.wqe))
		qroce_batch_check(qp, EINVAL);
	return qp->batch.wqe;
}

static void qroce_wr_start(struct ibv_qp_ex *ibqp)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);

	qroce_lock(&qp->sq.lock);
	qp->batch.start = qp->sq.ring.producer;
	qp->batch.wqe = NULL;
	qp->batch.err = qroce_can_send(qp) ? 0 : EINVAL;
}

static void qroce_wr_abort(struct ibv_qp_ex *ibqp)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);

	qp->sq.ring.producer = qp->batch.start;
	qroce_unlock(&qp->sq.lock);
}

static int qroce_wr_complete(struct ibv_qp_ex *ibqp)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);
	int err = qp->batch.err;

	if (unlikely(err))
		qroce_wr_abort(ibqp);
	else
		qroce_submit(qp, qp->batch.start);
	return err;
}

static inline struct qroce_send_wqe *qroce_build_rdma(struct ibv_qp_ex *ibqp,
						      uint8_t opcode,
						      uint32_t rkey,
						      uint64_t addr)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, opcode);

	if (likely(wqe))
		qroce_set_remote(wqe, rkey, addr);
	return wqe;
}

static void qroce_wr_send(struct ibv_qp_ex *ibqp)
{
	qroce_build(ibqp, QROCE_WR_SEND);
}

static void qroce_wr_send_imm(struct ibv_qp_ex *ibqp, __be32 imm)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, QROCE_WR_SEND_IMM);

	if (wqe)
		wqe->imm = imm;
}

static void qroce_wr_send_inv(struct ibv_qp_ex *ibqp, uint32_t rkey)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, QROCE_WR_SEND_INV);

	if (wqe)
		wqe->invalidate_key = htole32(rkey);
}

static void qroce_wr_local_inv(struct ibv_qp_ex *ibqp, uint32_t rkey)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, QROCE_WR_LOCAL_INV);

	if (wqe)
		wqe->invalidate_key = htole32(rkey);
}

static void qroce_wr_rdma_read(struct ibv_qp_ex *ibqp, uint32_t rkey,
			       uint64_t addr)
{
	qroce_build_rdma(ibqp, QROCE_WR_READ, rkey, addr);
}

static void qroce_wr_rdma_write(struct ibv_qp_ex *ibqp, uint32_t rkey,
				uint64_t addr)
{
	qroce_build_rdma(ibqp, QROCE_WR_WRITE, rkey, addr);
}

static void qroce_wr_rdma_write_imm(struct ibv_qp_ex *ibqp, uint32_t rkey,
				    uint64_t addr, __be32 imm)
{
	struct qroce_send_wqe *wqe =
		qroce_build_rdma(ibqp, QROCE_WR_WRITE_IMM, rkey, addr);

	if (wqe)
		wqe->imm = imm;
}

static void qroce_wr_cmp_swp(struct ibv_qp_ex *ibqp, uint32_t rkey,
			     uint64_t addr, uint64_t compare, uint64_t swap)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, QROCE_WR_COMPARE_SWAP);

	if (wqe)
		qroce_set_atomic(wqe, rkey, addr, compare, swap);
}

static void qroce_wr_fetch_add(struct ibv_qp_ex *ibqp, uint32_t rkey,
			       uint64_t addr, uint64_t add)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, QROCE_WR_FETCH_ADD);

	if (wqe)
		qroce_set_atomic(wqe, rkey, addr, add, 0);
}

static void qroce_wr_flush(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr,
			   size_t length, uint8_t type, uint8_t level)
{
	struct qroce_send_wqe *wqe =
		qroce_build_rdma(ibqp, QROCE_WR_FLUSH, rkey, addr);

	if (!wqe)
		return;
	wqe->rdma.flush_length = htole32(length);
	wqe->rdma.flush_type = type;
	wqe->rdma.flush_level = level;
	if (level == IBV_FLUSH_RANGE && length > UINT32_MAX)
		qroce_batch_check(ex_to_qqp(ibqp), EINVAL);
}

static void qroce_wr_bind_mw(struct ibv_qp_ex *ibqp, struct ibv_mw *mw,
			     uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct qroce_send_wqe *wqe = qroce_build(ibqp, QROCE_WR_BIND);

	if (wqe)
		qroce_batch_check(
			ex_to_qqp(ibqp),
			qroce_set_bind(wqe, mw, IBV_MW_TYPE_2, rkey, info));
}

static void qroce_wr_set_ud_addr(struct ibv_qp_ex *ibqp, struct ibv_ah *ah,
				 uint32_t qpn, uint32_t qkey)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);
	struct qroce_send_wqe *wqe = qroce_batch_last(qp);

	if (likely(wqe))
		qroce_batch_check(qp, qroce_set_datagram(wqe, ah, qpn, qkey));
}

static void qroce_wr_set_xrc_srqn(struct ibv_qp_ex *ibqp, uint32_t srqn)
{
	struct qroce_send_wqe *wqe = qroce_batch_last(ex_to_qqp(ibqp));

	if (likely(wqe))
		wqe->remote_queue = htole32(srqn);
}

static inline void qroce_wr_set_sge_list(struct ibv_qp_ex *ibqp, size_t count,
					 const struct ibv_sge *sges)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);
	struct qroce_send_wqe *wqe = qroce_batch_last(qp);

	/* An atomic write has its payload, though programs pass an SGE too. */
	if (likely(wqe) && wqe->opcode != QROCE_WR_ATOMIC_WRITE)
		qroce_batch_check(
			qp, -qroce_sq_set_sges(&qp->sq.ring, wqe, sges, count));
}

static void qroce_wr_set_sge(struct ibv_qp_ex *ibqp, uint32_t lkey,
			     uint64_t addr, uint32_t length)
{
	struct ibv_sge sge = { addr, length, lkey };

	qroce_wr_set_sge_list(ibqp, 1, &sge);
}

static inline void qroce_wr_set_inline_list(struct ibv_qp_ex *ibqp,
					    size_t count,
					    const struct ibv_data_buf *buffers)
{
	struct qroce_qp *qp = ex_to_qqp(ibqp);
	struct qroce_send_wqe *wqe = qroce_batch_last(qp);
	int err;

	if (unlikely(!wqe))
		return;

	err = qroce_op_in(QROCE_INLINE_OPS, wqe->opcode) ? 0 : EINVAL;
	wqe->flags |= QROCE_WR_INLINE;
	wqe->inline_length = 0;
	for (; count && !err; count--, buffers++)
		err = -qroce_sq_add_inline(&qp->sq.ring, wqe, buffers->addr,
					   buffers->length);
	qroce_batch_check(qp, err);
}

static void qroce_wr_set_inline(struct ibv_qp_ex *ibqp, void *addr,
				size_t length)
{
	struct ibv_data_buf buffer = { addr, length };

	qroce_wr_set_inline_list(ibqp, 1, &buffer);
}

static void qroce_wr_atomic_write(struct ibv_qp_ex *ibqp, uint32_t rkey,
				  uint64_t addr, const void *value)
{
	if (qroce_build_rdma(ibqp, QROCE_WR_ATOMIC_WRITE, rkey, addr))
		qroce_wr_set_inline(ibqp, (void *)value, sizeof(uint64_t));
}

/* A type 1 window is bound by a batch of one. */
static int qroce_bind_mw(struct ibv_qp *ibqp, struct ibv_mw *mw,
			 struct ibv_mw_bind *bind)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct qroce_send_wqe *wqe;
	int err;

	qroce_wr_start(&qp->vqp.qp_ex);
	wqe = qroce_batch_add(qp, qp->opcodes, QROCE_WR_BIND, bind->wr_id,
			      bind->send_flags);
	if (wqe)
		qroce_batch_check(qp, qroce_set_bind(wqe, mw, IBV_MW_TYPE_1,
						     rkey, &bind->bind_info));
	err = qroce_wr_complete(&qp->vqp.qp_ex);
	if (!err)
		mw->rkey = rkey;
	return err;
}

static uint32_t qroce_type_opcodes(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
	case IBV_QPT_XRC_SEND:
		return QROCE_RC_OPS;
	case IBV_QPT_UC:
		return QROCE_UC_OPS;
	case IBV_QPT_UD:
		return QROCE_UD_OPS;
	case IBV_QPT_RAW_PACKET:
		return OP(SEND);
	default:
		return 0;
	}
}

/* Up to TSO, a flag's bit is its opcode. */
static uint64_t qroce_send_ops_flags(uint32_t opcodes)
{
	return (opcodes & (IBV_QP_EX_WITH_TSO - 1)) |
	       (opcodes & OP(FLUSH) ? IBV_QP_EX_WITH_FLUSH : 0) |
	       (opcodes & OP(ATOMIC_WRITE) ? IBV_QP_EX_WITH_ATOMIC_WRITE : 0);
}

int qroce_init_send_ops(struct qroce_qp *qp,
			const struct ibv_qp_init_attr_ex *attr)
{
	uint32_t opcodes =
		qp->sq.buffer.addr ? qroce_type_opcodes(attr->qp_type) : 0;
	struct ibv_qp_ex *ibqp = &qp->vqp.qp_ex;

	/* struct ibv_send_wr has no room for the operands of a flush. */
	qp->opcodes = opcodes & ~OP(FLUSH);
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return 0;
	if (!check_comp_mask(attr->send_ops_flags,
			     qroce_send_ops_flags(opcodes)))
		return EOPNOTSUPP;

	qp->batch.opcodes = opcodes;
	ibqp->wr_start = qroce_wr_start;
	ibqp->wr_complete = qroce_wr_complete;
	ibqp->wr_abort = qroce_wr_abort;
	ibqp->wr_atomic_cmp_swp = qroce_wr_cmp_swp;
	ibqp->wr_atomic_fetch_add = qroce_wr_fetch_add;
	ibqp->wr_atomic_write = qroce_wr_atomic_write;
	ibqp->wr_bind_mw = qroce_wr_bind_mw;
	qroce_set_wr_flush(ibqp, qroce_wr_flush);
	ibqp->wr_local_inv = qroce_wr_local_inv;
	ibqp->wr_rdma_read = qroce_wr_rdma_read;
	ibqp->wr_rdma_write = qroce_wr_rdma_write;
	ibqp->wr_rdma_write_imm = qroce_wr_rdma_write_imm;
	ibqp->wr_send = qroce_wr_send;
	ibqp->wr_send_imm = qroce_wr_send_imm;
	ibqp->wr_send_inv = qroce_wr_send_inv;
	ibqp->wr_set_inline_data = qroce_wr_set_inline;
	ibqp->wr_set_inline_data_list = qroce_wr_set_inline_list;
	ibqp->wr_set_sge = qroce_wr_set_sge;
	ibqp->wr_set_sge_list = qroce_wr_set_sge_list;
	ibqp->wr_set_ud_addr = qroce_wr_set_ud_addr;
	ibqp->wr_set_xrc_srqn = qroce_wr_set_xrc_srqn;
	return 0;
}

const struct verbs_context_ops qroce_send_ops = {
	.bind_mw = qroce_bind_mw,
	.post_send = qroce_post_send,
};
