// SPDX-License-Identifier: GPL-2.0-or-later
/* Queue pairs: creation, attributes and multicast groups. */

#include "qroce_compat.h"

/* The attributes that the device holds. It numbers them as the verbs do. */
#define QROCE_DEVICE_ATTRS                                              \
	(IB_QP_STATE | IB_QP_EN_SQD_ASYNC_NOTIFY | IB_QP_ACCESS_FLAGS | \
	 IB_QP_QKEY | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_TIMEOUT |       \
	 IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_RQ_PSN |             \
	 IB_QP_MAX_QP_RD_ATOMIC | IB_QP_MIN_RNR_TIMER | IB_QP_SQ_PSN |  \
	 IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_DEST_QPN)

#define QROCE_REMOTE_ACCESS                                     \
	(QROCE_ACCESS_REMOTE_WRITE | QROCE_ACCESS_REMOTE_READ | \
	 QROCE_ACCESS_REMOTE_ATOMIC | QROCE_ACCESS_FLUSH_GLOBAL)

#define QROCE_RSS_FIELDS (2 * QROCE_RSS_DST_UDP - 1)

static void qroce_qp_event(struct qroce_hw_qp *hw, enum ib_event_type type)
{
	struct ib_qp *ibqp = &container_of(hw, struct qroce_qp, hw)->ibqp;
	struct ib_event event = {
		.device = ibqp->device,
		.element.qp = ibqp,
		.event = type,
	};

	if (ibqp->event_handler)
		ibqp->event_handler(&event, ibqp->qp_context);
}

bool qroce_queue_fits(struct qroce_dev *dev, u32 max_wr, u32 max_sge)
{
	return max_wr <= le32_to_cpu(dev->info.max_wqes) &&
	       max_sge <= QROCE_MAX_SGE;
}

static int qroce_qp_type(enum ib_qp_type type, bool user)
{
	switch (type) {
	case IB_QPT_RC:
		return QROCE_QP_RC;
	case IB_QPT_UC:
		return QROCE_QP_UC;
	case IB_QPT_UD:
		return QROCE_QP_UD;
	case IB_QPT_GSI:
		return user ? -EOPNOTSUPP : QROCE_QP_GSI;
	case IB_QPT_XRC_INI:
		/* A kernel request has no field for the remote SRQ. */
		return user ? QROCE_QP_XRC_SEND : -EOPNOTSUPP;
	case IB_QPT_XRC_TGT:
		return QROCE_QP_XRC_RECV;
	case IB_QPT_RAW_PACKET:
		return QROCE_QP_RAW;
	default:
		return -EOPNOTSUPP;
	}
}

/* Sizes the QP's queues, and notes the capacities that they grant. */
static int qroce_qp_plan_queues(struct qroce_qp *qp,
				const struct ib_qp_init_attr *init,
				struct qroce_qp_params *params)
{
	struct qroce_dev *dev = to_qdev(qp->ibqp.device);
	const struct ib_qp_cap *cap = &init->cap;

	if (!init->send_cq || cap->max_inline_data > QROCE_MAX_INLINE ||
	    !qroce_queue_fits(dev, cap->max_send_wr, cap->max_send_sge))
		return -EINVAL;

	params->sq = qroce_sq_geometry(cap->max_send_wr, cap->max_send_sge,
				       cap->max_inline_data);
	qp->hw.send_cq = &to_qcq(init->send_cq)->hw;
	qp->cap.max_send_wr = params->sq.entries;
	qp->cap.max_send_sge = qroce_sq_max_sge(params->sq);
	qp->cap.max_inline_data = qroce_sq_max_inline(params->sq);
	qp->cap.max_rdma_ctxs = cap->max_rdma_ctxs;

	if (init->qp_type == IB_QPT_XRC_INI)
		return 0;
	if (!init->recv_cq)
		return -EINVAL;

	qp->hw.recv_cq = &to_qcq(init->recv_cq)->hw;
	if (init->srq) {
		params->srq = to_qsrq(init->srq)->number;
		return 0;
	}

	if (!qroce_queue_fits(dev, cap->max_recv_wr, cap->max_recv_sge))
		return -EINVAL;

	params->rq = qroce_rq_geometry(cap->max_recv_wr, cap->max_recv_sge);
	qp->cap.max_recv_wr = params->rq.entries;
	qp->cap.max_recv_sge = qroce_rq_max_sge(params->rq);
	return 0;
}

/* Such a QP has no queues: its flows go straight to the table's. */
static int qroce_qp_plan_rss(struct qroce_qp *qp,
			     const struct ib_qp_init_attr *init,
			     const struct qroce_create_qp *req)
{
	if (init->qp_type != IB_QPT_RAW_PACKET || init->cap.max_send_wr ||
	    req->rss_fields & ~QROCE_RSS_FIELDS)
		return -EOPNOTSUPP;

	qp->rss_fields = req->rss_fields;
	memcpy(qp->rss_key, req->rss_key, sizeof(qp->rss_key));
	return 0;
}

int qroce_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
		    struct ib_udata *udata)
{
	int type = qroce_qp_type(init->qp_type, udata);
	struct qroce_qp *qp = to_qqp(ibqp);
	struct qroce_qp_params params = {
		.type = type,
		.context = qroce_context_number(udata),
	};
	struct qroce_create_qp req = {};
	int err = 0;

	if (type < 0 || init->create_flags)
		return -EOPNOTSUPP;

	if (udata) {
		err = qroce_read_request(&req, sizeof(req), udata);
		if (err)
			return err;
		if (req.reserved)
			return -EOPNOTSUPP;

		params.cookie = req.cookie;
		params.sq_address = &req.sq_addr;
		params.rq_address = &req.rq_addr;
	} else if (type != QROCE_QP_XRC_RECV) {
		/* An XRC target comes without udata, but serves processes. */
		params.flags = QROCE_QP_PRIVILEGED;
		params.cookie = (uintptr_t)&qp->hw;
	}

	if (init->sq_sig_type == IB_SIGNAL_ALL_WR)
		params.flags |= QROCE_QP_SIGNAL_ALL;

	if (type == QROCE_QP_XRC_RECV) {
		params.pd = to_qxrcd(init->xrcd)->number;
	} else {
		params.pd = to_qpd(ibqp->pd)->number;
		err = init->rwq_ind_tbl ?
			      qroce_qp_plan_rss(qp, init, &req) :
			      qroce_qp_plan_queues(qp, init, &params);
		if (err)
			return err;
	}

	mutex_init(&qp->modify_lock);
	qp->sig_type = init->sq_sig_type;
	qp->hw.on_event = qroce_qp_event;
	err = qroce_hw_qp_create(to_qdev(ibqp->device), &qp->hw, &params);
	if (err)
		return err;

	qroce_flush_add_qp(qp);
	ibqp->qp_num = qp->hw.number;
	init->cap = qp->cap;
	return 0;
}

int qroce_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	qroce_flush_remove_qp(to_qqp(ibqp));
	qroce_hw_qp_destroy(&to_qqp(ibqp)->hw);
	return 0;
}

int qroce_qp_read(struct qroce_qp *qp, struct qroce_cmd_qp_attr *cmd)
{
	return qroce_cmd_query(qp->hw.dev, QROCE_CMD_QUERY_QP, qp->hw.number,
			       cmd, sizeof(*cmd));
}

/* Returns NULL, or what is wrong. The device checks the values that it holds. */
static const char *qroce_qp_attr_fault(struct qroce_qp *qp,
				       enum ib_qp_state state,
				       const struct ib_qp_attr *attr, int mask)
{
	enum ib_qp_state next = mask & IB_QP_STATE ? attr->qp_state : state;

	if (state > IB_QPS_ERR || next > IB_QPS_ERR ||
	    !ib_modify_qp_is_ok(state, next, qp->ibqp.qp_type, mask))
		return "there is no such transition, or it takes other attributes";
	if (mask & IB_QP_CUR_STATE && attr->cur_qp_state != state)
		return "cur_qp_state is not the QP's state";
	if (mask & IB_QP_PORT && attr->port_num != QROCE_PORT)
		return "port_num is not 1";
	if (mask & IB_QP_PKEY_INDEX && attr->pkey_index)
		return "pkey_index is not 0";
	if (mask & IB_QP_PATH_MTU && attr->path_mtu > IB_MTU_4096)
		return "path_mtu is not an MTU";
	if (mask & IB_QP_PATH_MIG_STATE &&
	    attr->path_mig_state != IB_MIG_MIGRATED)
		return "there is no alternate path to migrate to";
	return NULL;
}

static int qroce_qp_write(struct qroce_qp *qp, const struct ib_qp_attr *attr,
			  int mask)
{
	struct qroce_cmd_qp_attr cmd = {
		.access = cpu_to_le32(attr->qp_access_flags &
				      QROCE_REMOTE_ACCESS),
		.qkey = cpu_to_le32(attr->qkey),
		.rq_psn = cpu_to_le32(attr->rq_psn),
		.sq_psn = cpu_to_le32(attr->sq_psn),
		.dest_qpn = cpu_to_le32(attr->dest_qp_num),
		.state = attr->qp_state,
		.mtu = attr->path_mtu,
		.timeout = attr->timeout,
		.retry = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
		.min_rnr_timer = attr->min_rnr_timer,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
	};
	u32 dest_qpn = mask & IB_QP_DEST_QPN ? attr->dest_qp_num : qp->dest_qpn;
	int err;

	if (mask & IB_QP_AV)
		qroce_av_from_attr(&cmd.av, &attr->ah_attr, qp->hw.number,
				   dest_qpn);
	if (!attr->en_sqd_async_notify)
		mask &= ~IB_QP_EN_SQD_ASYNC_NOTIFY;
	cmd.mask = cpu_to_le32(mask & QROCE_DEVICE_ATTRS);

	err = qroce_hw_qp_modify(&qp->hw, &cmd);
	if (err)
		return err;

	qp->dest_qpn = dest_qpn;
	if (mask & IB_QP_ACCESS_FLAGS)
		qp->access = attr->qp_access_flags;
	if (mask & IB_QP_STATE)
		WRITE_ONCE(qp->state, attr->qp_state);
	return 0;
}

static int qroce_qp_modify(struct qroce_qp *qp, const struct ib_qp_attr *attr,
			   int mask)
{
	struct qroce_cmd_qp_attr now;
	const char *fault;
	int err;

	err = qroce_qp_read(qp, &now);
	if (err)
		return err;

	fault = qroce_qp_attr_fault(qp, now.state, attr, mask);
	if (fault) {
		ibdev_dbg(qp->ibqp.device,
			  "QP %u: refused state %u to %u with mask %#x: %s\n",
			  qp->hw.number, now.state,
			  mask & IB_QP_STATE ? attr->qp_state : now.state, mask,
			  fault);
		return -EINVAL;
	}

	return qroce_qp_write(qp, attr, mask);
}

int qroce_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_udata *udata)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	int err;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;

	if (mask & IB_QP_AV && !udata) {
		err = qroce_resolve_dmac(ibqp->pd, &attr->ah_attr);
		if (err)
			return err;
	}

	guard(mutex)(&qp->modify_lock);

	err = qroce_qp_modify(qp, attr, mask);
	if (!err || err == -EINVAL || udata || mask != IB_QP_STATE ||
	    attr->qp_state != IB_QPS_ERR)
		return err;

	/* A drain must not fail. With the device halted, the driver flushes. */
	qroce_fail(qp->hw.dev, QROCE_CMD_MODIFY_QP, err);
	WRITE_ONCE(qp->state, IB_QPS_ERR);
	if (ibqp->srq && !qroce_saw_last_wqe(ibqp))
		qroce_qp_event(&qp->hw, IB_EVENT_QP_LAST_WQE_REACHED);
	return 0;
}

int qroce_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		   struct ib_qp_init_attr *init)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	struct qroce_cmd_qp_attr cmd;
	int err;

	guard(mutex)(&qp->modify_lock);

	err = qroce_qp_read(qp, &cmd);
	if (err)
		return err;

	*attr = (struct ib_qp_attr){
		.qp_state = cmd.state,
		.cur_qp_state = cmd.state,
		.path_mtu = cmd.mtu,
		.path_mig_state = IB_MIG_MIGRATED,
		.qkey = le32_to_cpu(cmd.qkey),
		.rq_psn = le32_to_cpu(cmd.rq_psn),
		.sq_psn = le32_to_cpu(cmd.sq_psn),
		.dest_qp_num = le32_to_cpu(cmd.dest_qpn),
		.qp_access_flags = qp->access,
		.cap = qp->cap,
		.sq_draining = cmd.draining,
		.max_rd_atomic = cmd.max_rd_atomic,
		.max_dest_rd_atomic = cmd.max_dest_rd_atomic,
		.min_rnr_timer = cmd.min_rnr_timer,
		.port_num = QROCE_PORT,
		.timeout = cmd.timeout,
		.retry_cnt = cmd.retry,
		.rnr_retry = cmd.rnr_retry,
	};
	qroce_av_to_attr(&cmd.av, &attr->ah_attr);

	*init = (struct ib_qp_init_attr){
		.event_handler = qroce_client_event_handler(ibqp),
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.xrcd = ibqp->xrcd,
		.cap = qp->cap,
		.sq_sig_type = qp->sig_type,
		.qp_type = ibqp->qp_type,
		.port_num = QROCE_PORT,
	};
	return 0;
}

static struct qroce_cmd_gid qroce_group_cmd(const union ib_gid *gid)
{
	struct qroce_cmd_gid cmd = {};

	memcpy(cmd.gid, gid->raw, sizeof(cmd.gid));
	return cmd;
}

int qroce_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct qroce_cmd_gid cmd = qroce_group_cmd(gid);

	return qroce_cmd(to_qdev(ibqp->device), QROCE_CMD_ATTACH_GROUP,
			 ibqp->qp_num, &cmd, sizeof(cmd));
}

/*
 * After a failure the core would never let the QP be destroyed. A halted device
 * has no groups, and attachments that differ only in @lid are one.
 */
int qroce_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct qroce_cmd_gid cmd = qroce_group_cmd(gid);

	qroce_cmd_vital(to_qdev(ibqp->device), QROCE_CMD_DETACH_GROUP,
			ibqp->qp_num, &cmd, sizeof(cmd));
	return 0;
}
