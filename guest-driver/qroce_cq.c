// SPDX-License-Identifier: GPL-2.0-or-later
/* Completion queues, and polling them for kernel clients. */

#include "qroce_trace.h"
#include "qroce_verbs.h"

static void qroce_cq_completion(struct qroce_hw_cq *hw)
{
	struct ib_cq *ibcq = &container_of(hw, struct qroce_cq, hw)->ibcq;

	if (ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
}

static void qroce_cq_error(struct qroce_hw_cq *hw)
{
	struct ib_cq *ibcq = &container_of(hw, struct qroce_cq, hw)->ibcq;
	struct ib_event event = {
		.device = ibcq->device,
		.element.cq = ibcq,
		.event = IB_EVENT_CQ_ERR,
	};

	if (ibcq->event_handler)
		ibcq->event_handler(&event, ibcq->cq_context);
}

static bool qroce_cq_fits(struct qroce_dev *dev, u32 entries)
{
	return entries && entries <= le32_to_cpu(dev->info.max_cqes);
}

int qroce_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		    struct uverbs_attr_bundle *attrs)
{
	struct ib_udata *udata = attrs ? &attrs->driver_udata : NULL;
	struct qroce_dev *dev = to_qdev(ibcq->device);
	struct qroce_create_cq_resp resp = {};
	struct qroce_cq *cq = to_qcq(ibcq);
	struct qroce_create_cq req;
	int err;

	if (attr->flags & ~IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION)
		return -EOPNOTSUPP;
	if (!qroce_cq_fits(dev, attr->cqe) ||
	    attr->comp_vector >= ibcq->device->num_comp_vectors)
		return -EINVAL;

	if (udata) {
		err = qroce_read_request(&req, sizeof(req), udata);
		if (err)
			return err;
	}

	INIT_LIST_HEAD(&cq->senders);
	INIT_LIST_HEAD(&cq->receivers);
	cq->hw.eq = QROCE_FIRST_COMP_EQ + attr->comp_vector;
	cq->hw.on_completion = qroce_cq_completion;
	cq->hw.on_error = qroce_cq_error;
	err = qroce_hw_cq_create(dev, &cq->hw, attr->cqe,
				 qroce_context_number(udata),
				 udata ? &req.addr : NULL);
	if (err)
		return err;

	ibcq->cqe = cq->hw.buf.geometry.entries;
	if (udata) {
		resp.cqn = cq->hw.number;
		err = qroce_write_response(udata, &resp, sizeof(resp));
		if (err)
			qroce_hw_cq_destroy(&cq->hw);
	}
	return err;
}

/* The provider moves the entries. No kernel client resizes a CQ. */
int qroce_resize_user_cq(struct ib_cq *ibcq, unsigned int entries,
			 struct ib_udata *udata)
{
	struct qroce_hw_cq *cq = &to_qcq(ibcq)->hw;
	struct qroce_cmd_cq cmd = {};
	struct qroce_resize_cq req;
	struct qroce_buf buf;
	int err;

	if (!qroce_cq_fits(cq->dev, entries))
		return -EINVAL;

	err = qroce_read_request(&req, sizeof(req), udata);
	if (err)
		return err;

	err = qroce_buf_get(cq->dev, &buf, qroce_cq_geometry(entries),
			    &req.addr);
	if (err)
		return err;

	cmd.queue = qroce_buf_desc(&buf);
	spin_lock_irq(&cq->lock);
	err = qroce_cmd(cq->dev, QROCE_CMD_RESIZE_CQ, cq->number, &cmd,
			sizeof(cmd));
	if (!err)
		swap(cq->buf, buf);
	ibcq->cqe = cq->buf.geometry.entries;
	spin_unlock_irq(&cq->lock);

	qroce_buf_free(cq->dev, &buf);
	return err;
}

int qroce_modify_cq(struct ib_cq *ibcq, u16 count, u16 usecs)
{
	struct qroce_hw_cq *cq = &to_qcq(ibcq)->hw;
	struct qroce_cmd_moderation cmd = {
		.count = cpu_to_le16(count),
		.usecs = cpu_to_le16(usecs),
	};

	return qroce_cmd(cq->dev, QROCE_CMD_MODERATE_CQ, cq->number, &cmd,
			 sizeof(cmd));
}

int qroce_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct qroce_hw_cq *cq = &to_qcq(ibcq)->hw;

	qroce_hw_cq_silence(cq);
	/* The core has cancelled its work, but an event may have queued it. */
	if (ibcq->poll_ctx == IB_POLL_WORKQUEUE ||
	    ibcq->poll_ctx == IB_POLL_UNBOUND_WORKQUEUE)
		cancel_work_sync(&ibcq->work);
	qroce_hw_cq_free(cq);
	return 0;
}

static void qroce_read_datagram(struct ib_wc *wc, const struct qroce_cqe *cqe)
{
	wc->wc_flags |= IB_WC_GRH | IB_WC_WITH_SMAC |
			IB_WC_WITH_NETWORK_HDR_TYPE;
	wc->network_hdr_type = cqe->flags & QROCE_WC_IPV6 ? RDMA_NETWORK_IPV6 :
							    RDMA_NETWORK_IPV4;
	memcpy(wc->smac, cqe->smac, sizeof(wc->smac));
	wc->vlan_id = le16_to_cpu(cqe->vlan);
	if (wc->vlan_id != QROCE_NO_VLAN)
		wc->wc_flags |= IB_WC_WITH_VLAN;
}

/* The device numbers statuses, and all opcodes but one, as the verbs do. */
static void qroce_read_cqe(struct ib_wc *wc, const struct qroce_cqe *cqe)
{
	struct qroce_hw_qp *qp = (void *)(uintptr_t)le64_to_cpu(cqe->cookie);

	*wc = (struct ib_wc){
		.wr_id = le64_to_cpu(cqe->wr_id),
		.status = cqe->status,
		.opcode = cqe->opcode == QROCE_WC_REGISTER ? IB_WC_REG_MR :
							     cqe->opcode,
		.byte_len = le32_to_cpu(cqe->length),
		.qp = &container_of(qp, struct qroce_qp, hw)->ibqp,
		.port_num = QROCE_PORT,
	};

	if (qroce_cqe_is_send(cqe)) {
		qroce_sq_complete(&qp->sq, cqe->wqe_index);
		return;
	}

	wc->src_qp = le32_to_cpu(cqe->src_qpn);
	wc->sl = cqe->sl;
	if (cqe->flags & QROCE_WC_WITH_IMM) {
		wc->wc_flags = IB_WC_WITH_IMM;
		wc->ex.imm_data = cqe->imm;
	} else if (cqe->flags & QROCE_WC_WITH_INV) {
		wc->wc_flags = IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = le32_to_cpu(cqe->invalidated_key);
	}
	if (cqe->flags & QROCE_WC_GRH)
		qroce_read_datagram(wc, cqe);
}

int qroce_poll_cq(struct ib_cq *ibcq, int num_entries, struct ib_wc *wc)
{
	struct qroce_hw_cq *cq = &to_qcq(ibcq)->hw;
	bool halted = qroce_is_halted(cq->dev);
	const struct qroce_cqe *cqe;
	unsigned long flags;
	int polled = 0;

	spin_lock_irqsave(&cq->lock, flags);
	while (polled < num_entries && (cqe = qroce_cq_peek(&cq->ring))) {
		qroce_read_cqe(&wc[polled++], cqe);
		cq->ring.consumer++;
	}
	if (polled)
		qroce_cq_release(&cq->ring);
	if (unlikely(halted))
		polled += qroce_flush_poll(to_qcq(ibcq), num_entries - polled,
					   wc + polled);
	if (trace_qroce_completion_enabled())
		for (int i = 0; i < polled; i++)
			trace_qroce_completion(cq->dev, &wc[i]);
	spin_unlock_irqrestore(&cq->lock, flags);
	return polled;
}

int qroce_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags how)
{
	struct qroce_hw_cq *cq = &to_qcq(ibcq)->hw;
	unsigned long flags;
	bool missed;

	WRITE_ONCE(cq->takes_interrupts, true);
	qroce_arm_cq(cq, how & IB_CQ_SOLICITED ? QROCE_DB_ARM_SOLICITED :
						 QROCE_DB_ARM);
	if (!(how & IB_CQ_REPORT_MISSED_EVENTS))
		return 0;

	spin_lock_irqsave(&cq->lock, flags);
	missed = qroce_cq_peek(&cq->ring) ||
		 (qroce_is_halted(cq->dev) && qroce_flush_is_due(to_qcq(ibcq)));
	spin_unlock_irqrestore(&cq->lock, flags);
	return missed;
}
