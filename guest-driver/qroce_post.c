// SPDX-License-Identifier: GPL-2.0-or-later
/* Work requests from kernel clients. */

#include "qroce_trace.h"
#include "qroce_verbs.h"

/* The device numbers these flags, and most opcodes, as the verbs do. */
#define QROCE_SEND_FLAGS \
	(IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

static int qroce_write_datagram(struct qroce_send_wqe *wqe,
				const struct ib_send_wr *wr)
{
	const struct ib_ud_wr *ud = ud_wr(wr);

	if ((wr->opcode != IB_WR_SEND && wr->opcode != IB_WR_SEND_WITH_IMM) ||
	    !ud->ah)
		return -EINVAL;

	wqe->remote_queue = cpu_to_le32(ud->remote_qpn);
	wqe->ud.av = to_qah(ud->ah)->av;
	wqe->ud.qkey = cpu_to_le32(ud->remote_qkey);
	return 0;
}

static void qroce_write_atomic(struct qroce_send_wqe *wqe,
			       const struct ib_atomic_wr *wr)
{
	wqe->rdma.addr = cpu_to_le64(wr->remote_addr);
	wqe->rdma.key = cpu_to_le32(wr->rkey);
	wqe->rdma.compare_add = cpu_to_le64(wr->compare_add);
	wqe->rdma.swap = cpu_to_le64(wr->swap);
}

static void qroce_write_register(struct qroce_send_wqe *wqe,
				 const struct ib_reg_wr *wr)
{
	wqe->opcode = QROCE_WR_REGISTER;
	wqe->reg.pages = to_qmr(wr->mr)->region.map.pages;
	wqe->reg.iova = cpu_to_le64(wr->mr->iova);
	wqe->reg.length = cpu_to_le64(wr->mr->length);
	wqe->reg.key = cpu_to_le32(wr->key);
	wqe->reg.access = cpu_to_le32(qroce_key_access(wr->access));
}

static int qroce_write_payload(const struct qroce_ring *sq,
			       struct qroce_send_wqe *wqe,
			       const struct ib_send_wr *wr)
{
	if (wr->send_flags & IB_SEND_INLINE)
		return qroce_sq_set_inline(sq, wqe, wr->sg_list, wr->num_sge);
	return qroce_sq_set_sges(sq, wqe, wr->sg_list, wr->num_sge);
}

static int qroce_write_wqe(struct qroce_qp *qp, struct qroce_send_wqe *wqe,
			   const struct ib_send_wr *wr)
{
	enum ib_qp_type type = qp->ibqp.qp_type;

	wqe->wr_id = cpu_to_le64(wr->wr_id);
	wqe->opcode = wr->opcode;
	wqe->flags = wr->send_flags & QROCE_SEND_FLAGS;
	wqe->imm = wr->ex.imm_data;

	if (type == IB_QPT_UD || type == IB_QPT_GSI)
		return qroce_write_datagram(wqe, wr) ?:
			       qroce_write_payload(&qp->hw.sq, wqe, wr);

	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		break;
	case IB_WR_SEND_WITH_INV:
		wqe->invalidate_key = cpu_to_le32(wr->ex.invalidate_rkey);
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		wqe->rdma.addr = cpu_to_le64(rdma_wr(wr)->remote_addr);
		wqe->rdma.key = cpu_to_le32(rdma_wr(wr)->rkey);
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		qroce_write_atomic(wqe, atomic_wr(wr));
		break;
	/* Clients leave the scatter list of the next two unset. */
	case IB_WR_LOCAL_INV:
		wqe->invalidate_key = cpu_to_le32(wr->ex.invalidate_rkey);
		wqe->num_sge = 0;
		return 0;
	case IB_WR_REG_MR:
		qroce_write_register(wqe, reg_wr(wr));
		wqe->num_sge = 0;
		return 0;
	default:
		return -EINVAL;
	}
	return qroce_write_payload(&qp->hw.sq, wqe, wr);
}

int qroce_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		    const struct ib_send_wr **bad_wr)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	struct qroce_ring *sq = &qp->hw.sq;
	const struct ib_send_wr *first = wr;
	struct qroce_send_wqe *wqe;
	unsigned long flags;
	int err = 0;

	if (unlikely(READ_ONCE(qp->state) < IB_QPS_RTS)) {
		*bad_wr = wr;
		return -EINVAL;
	}

	spin_lock_irqsave(&qp->hw.sq_lock, flags);
	for (; wr; wr = wr->next) {
		wqe = qroce_sq_next(sq);
		err = wqe ? qroce_write_wqe(qp, wqe, wr) : -ENOMEM;
		if (unlikely(err)) {
			*bad_wr = wr;
			break;
		}
		trace_qroce_post_send(&qp->hw, wr);
		sq->producer++;
	}
	if (wr != first) {
		qroce_ring_publish(sq);
		qroce_ring_qp(&qp->hw);
	}
	spin_unlock_irqrestore(&qp->hw.sq_lock, flags);
	return err;
}

int qroce_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		    const struct ib_recv_wr **bad_wr)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	unsigned long flags;
	int err;

	if (unlikely(READ_ONCE(qp->state) == IB_QPS_RESET)) {
		*bad_wr = wr;
		return -EINVAL;
	}

	spin_lock_irqsave(&qp->hw.rq_lock, flags);
	err = qroce_rq_post(&qp->hw.rq, wr, bad_wr);
	if (qroce_rq_wants_doorbell(&qp->hw.rq) || qroce_is_halted(qp->hw.dev))
		qroce_ring_qp(&qp->hw);
	spin_unlock_irqrestore(&qp->hw.rq_lock, flags);
	return err;
}

int qroce_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad_wr)
{
	struct qroce_srq *srq = to_qsrq(ibsrq);
	unsigned long flags;
	int err;

	spin_lock_irqsave(&srq->lock, flags);
	err = qroce_rq_post(&srq->ring, wr, bad_wr);
	spin_unlock_irqrestore(&srq->lock, flags);
	return err;
}
