// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A halted device completes nothing, but kernel clients wait for their work
 * requests before they let go of it. So the driver flushes them in its place.
 */

#include "qroce_verbs.h"

static void qroce_link(struct qroce_cq *cq, struct list_head *entry,
		       struct list_head *list)
{
	spin_lock_irq(&cq->hw.lock);
	list_add(entry, list);
	spin_unlock_irq(&cq->hw.lock);
}

static void qroce_unlink(struct qroce_cq *cq, struct list_head *entry)
{
	spin_lock_irq(&cq->hw.lock);
	list_del(entry);
	spin_unlock_irq(&cq->hw.lock);
}

void qroce_flush_add_qp(struct qroce_qp *qp)
{
	struct qroce_cq *send_cq = to_qcq(qp->ibqp.send_cq);
	struct qroce_cq *recv_cq = to_qcq(qp->ibqp.recv_cq);

	if (qp->hw.sq.slots)
		qroce_link(send_cq, &qp->sender_entry, &send_cq->senders);
	if (qp->hw.rq.slots)
		qroce_link(recv_cq, &qp->receiver_entry, &recv_cq->receivers);
}

void qroce_flush_remove_qp(struct qroce_qp *qp)
{
	if (qp->hw.sq.slots)
		qroce_unlink(to_qcq(qp->ibqp.send_cq), &qp->sender_entry);
	if (qp->hw.rq.slots)
		qroce_unlink(to_qcq(qp->ibqp.recv_cq), &qp->receiver_entry);
}

static struct ib_wc qroce_flushed(struct qroce_qp *qp, __le64 wr_id,
				  enum ib_wc_opcode opcode)
{
	return (struct ib_wc){
		.wr_id = le64_to_cpu(wr_id),
		.status = IB_WC_WR_FLUSH_ERR,
		.opcode = opcode,
		.qp = &qp->ibqp,
		.port_num = QROCE_PORT,
	};
}

/* Unsignalled requests too: nothing says which of them have succeeded. */
static int qroce_flush_sends(struct qroce_qp *qp, int room, struct ib_wc *wc)
{
	struct qroce_ring *sq = &qp->hw.sq;
	int count = 0;

	spin_lock(&qp->hw.sq_lock);
	while (count < room && sq->consumer != sq->producer) {
		struct qroce_send_wqe *wqe =
			qroce_ring_slot(sq, sq->consumer++);

		wc[count++] = qroce_flushed(qp, wqe->wr_id, IB_WC_SEND);
	}
	spin_unlock(&qp->hw.sq_lock);
	return count;
}

static int qroce_flush_receives(struct qroce_qp *qp, int room, struct ib_wc *wc)
{
	struct qroce_ring *rq = &qp->hw.rq;
	int count = 0;

	spin_lock(&qp->hw.rq_lock);
	while (count < room && qroce_rq_used(rq)) {
		struct qroce_recv_wqe *wqe = qroce_ring_slot(rq, rq->consumer);

		wc[count++] = qroce_flushed(qp, wqe->wr_id, IB_WC_RECV);
		rq->control->consumer = cpu_to_le32(rq->consumer + 1);
	}
	spin_unlock(&qp->hw.rq_lock);
	return count;
}

/* Follows the last completion that the device made. */
int qroce_flush_poll(struct qroce_cq *cq, int room, struct ib_wc *wc)
{
	struct qroce_qp *qp;
	int count = 0;

	lockdep_assert_held(&cq->hw.lock);

	list_for_each_entry(qp, &cq->senders, sender_entry)
		count += qroce_flush_sends(qp, room - count, wc + count);
	list_for_each_entry(qp, &cq->receivers, receiver_entry)
		count += qroce_flush_receives(qp, room - count, wc + count);
	return count;
}

/* Whether qroce_flush_poll() would find anything. */
bool qroce_flush_is_due(struct qroce_cq *cq)
{
	struct qroce_qp *qp;
	bool due = false;

	lockdep_assert_held(&cq->hw.lock);

	list_for_each_entry(qp, &cq->senders, sender_entry) {
		spin_lock(&qp->hw.sq_lock);
		due |= qp->hw.sq.consumer != qp->hw.sq.producer;
		spin_unlock(&qp->hw.sq_lock);
	}
	list_for_each_entry(qp, &cq->receivers, receiver_entry) {
		spin_lock(&qp->hw.rq_lock);
		due |= qroce_rq_used(&qp->hw.rq) != 0;
		spin_unlock(&qp->hw.rq_lock);
	}
	return due;
}

/* Stands in for the interrupts. Runs after the halt, and after each post. */
void qroce_flush_work(struct work_struct *work)
{
	struct qroce_dev *dev = container_of(work, typeof(*dev), flush_work);
	struct qroce_hw_cq *cq;
	unsigned long number;

	/* So that the softirqs which the handlers raise run at once. */
	local_bh_disable();
	xa_lock_irq(&dev->cqs);
	xa_for_each(&dev->cqs, number, cq) {
		if (!READ_ONCE(cq->takes_interrupts))
			continue;
		/* The core lets one handler run at a time for each CQ. */
		spin_lock(&dev->eqs[cq->eq].lock);
		cq->on_completion(cq);
		spin_unlock(&dev->eqs[cq->eq].lock);
	}
	xa_unlock_irq(&dev->cqs);
	local_bh_enable();
}
