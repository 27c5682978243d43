// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Driver detail for "rdma resource -dd". Some kernels ask while an object is
 * being destroyed, so nothing here follows a pointer to another.
 */

#include <linux/inet.h>
#include <net/netlink.h>

#include "qroce_verbs.h"

#define QROCE_WAIT_NAME(id, text) #id,

/* Only names with a text show that text; the others show their number. */
struct qroce_detail {
	const char *name;
	u32 number;
	const char *text;
};

static const char *const qroce_wait_names[] = { QROCE_WAITS(QROCE_WAIT_NAME) };

static int qroce_put_detail(struct sk_buff *msg,
			    const struct qroce_detail *detail)
{
	if (detail->text)
		return rdma_nl_put_driver_string(msg, detail->name,
						 detail->text);
	return rdma_nl_put_driver_u32(msg, detail->name, detail->number);
}

static int qroce_put_details(struct sk_buff *msg,
			     const struct qroce_detail *details, size_t count)
{
	struct nlattr *table =
		nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);

	if (!table)
		return -EMSGSIZE;

	for (size_t i = 0; i < count; i++) {
		if (qroce_put_detail(msg, &details[i])) {
			nla_nest_cancel(msg, table);
			return -EMSGSIZE;
		}
	}
	nla_nest_end(msg, table);
	return 0;
}

static int qroce_put_qp(struct sk_buff *msg, const struct qroce_hw_qp *qp,
			const struct qroce_cmd_qp_attr *attr)
{
	char peer[INET6_ADDRSTRLEN];
	const struct qroce_detail details[] = {
		{ "waits_for",
		  .text = attr->waits_for < QROCE_NUM_WAITS ?
				  qroce_wait_names[attr->waits_for] :
				  "UNKNOWN" },
		{ "unacked_psn", le32_to_cpu(attr->unacked_psn) },
		{ "sq_completed", le32_to_cpu(attr->sq_completed) },
		{ "sq_slots", qp->sq_buf.geometry.entries },
		{ "rq_slots", qp->rq_buf.geometry.entries },
		{ "send_cq", qp->send_cq_number },
		{ "recv_cq", qp->recv_cq_number },
		{ "peer", .text = peer },
		{ "mtu", max(ib_mtu_enum_to_int(attr->mtu), 0) },
		{ "timeout", attr->timeout },
		{ "retry", attr->retry },
		{ "rnr_retry", attr->rnr_retry },
	};

	snprintf(peer, sizeof(peer), "%pI6c", attr->av.dgid);
	return qroce_put_details(msg, details, ARRAY_SIZE(details));
}

int qroce_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct qroce_qp *qp = to_qqp(ibqp);
	struct qroce_cmd_qp_attr attr;

	/* An error would end the whole listing. */
	if (qroce_qp_read(qp, &attr))
		return 0;
	return qroce_put_qp(msg, &qp->hw, &attr);
}

int qroce_fill_res_cq_entry(struct sk_buff *msg, struct ib_cq *ibcq)
{
	const struct qroce_hw_cq *cq = &to_qcq(ibcq)->hw;
	const struct qroce_detail details[] = {
		{ "cq", cq->number },
		{ "vector", cq->eq - QROCE_FIRST_COMP_EQ },
	};

	return qroce_put_details(msg, details, ARRAY_SIZE(details));
}

int qroce_fill_res_srq_entry(struct sk_buff *msg, struct ib_srq *ibsrq)
{
	const struct qroce_srq *srq = to_qsrq(ibsrq);
	const struct qroce_detail details[] = {
		{ "srq", srq->number },
		{ "slots", srq->buf.geometry.entries },
		{ "max_sge", qroce_rq_max_sge(srq->buf.geometry) },
	};

	return qroce_put_details(msg, details, ARRAY_SIZE(details));
}

static const char *qroce_mr_kind(const struct qroce_mr *mr)
{
	switch (mr->type) {
	case QROCE_KEY_DEVICE_MEMORY:
		return "DEVICE_MEMORY";
	case QROCE_KEY_PHYSICAL:
		return "PHYSICAL";
	case QROCE_KEY_FAST:
		return "FAST";
	default:
		return mr->region.odp ? "ON_DEMAND" : "PINNED";
	}
}

int qroce_fill_res_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr)
{
	const struct qroce_mr *mr = to_qmr(ibmr);
	const struct qroce_pages *pages = &mr->region.map.pages;
	const struct qroce_detail details[] = {
		{ "kind", .text = qroce_mr_kind(mr) },
		{ "access", qroce_key_access(mr->region.access) },
		{ "table_levels", pages->levels },
		{ "page_size", pages->levels ? BIT(pages->page_shift) : 0 },
	};

	return qroce_put_details(msg, details, ARRAY_SIZE(details));
}
