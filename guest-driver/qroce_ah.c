// SPDX-License-Identifier: GPL-2.0-or-later
/* Address handles. The device has none: each datagram carries its vector. */

#include <linux/etherdevice.h>

#include "qroce_verbs.h"

/* Without a flow label, the QP numbers spread connections over ports. */
void qroce_av_from_attr(struct qroce_av *av, const struct rdma_ah_attr *attr,
			u32 qpn, u32 dest_qpn)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	u32 flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;

	memcpy(av->dgid, grh->dgid.raw, sizeof(av->dgid));
	memcpy(av->dmac, attr->roce.dmac, sizeof(av->dmac));
	av->udp_sport =
		cpu_to_le16(rdma_get_udp_sport(flow_label, qpn, dest_qpn));
	av->flow_label = cpu_to_le32(flow_label);
	av->gid_index = grh->sgid_attr->index;
	av->traffic_class = grh->traffic_class;
	av->hop_limit = grh->hop_limit;
	av->sl = rdma_ah_get_sl(attr);
}

void qroce_av_to_attr(const struct qroce_av *av, struct rdma_ah_attr *attr)
{
	attr->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_grh(attr, NULL, le32_to_cpu(av->flow_label), av->gid_index,
			av->hop_limit, av->traffic_class);
	memcpy(attr->grh.dgid.raw, av->dgid, sizeof(av->dgid));
	memcpy(attr->roce.dmac, av->dmac, sizeof(av->dmac));
	rdma_ah_set_sl(attr, av->sl);
	rdma_ah_set_port_num(attr, QROCE_PORT);
}

/*
 * Kernel clients should name the next hop's MAC, but SMC learns it only from a
 * peer that also has RoCEv1. Making a user's handle has the core look it up.
 */
int qroce_resolve_dmac(struct ib_pd *pd, struct rdma_ah_attr *attr)
{
	struct ib_ah *ah;

	if (!is_zero_ether_addr(attr->roce.dmac))
		return 0;

	ah = rdma_create_user_ah(pd, attr, NULL);
	if (IS_ERR(ah))
		return PTR_ERR(ah);

	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	return 0;
}

int qroce_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
		    struct ib_udata *udata)
{
	qroce_av_from_attr(&to_qah(ibah)->av, init->ah_attr, 0, 0);
	return 0;
}

int qroce_create_user_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			 struct ib_udata *udata)
{
	struct qroce_ah *ah = to_qah(ibah);
	int err;

	BUILD_BUG_ON(sizeof(ah->av) != sizeof(struct qroce_create_ah_resp));

	qroce_av_from_attr(&ah->av, init->ah_attr, 0, 0);
	err = qroce_write_response(udata, &ah->av, sizeof(ah->av));
	if (err)
		return err;

	if (!atomic_add_unless(&to_qdev(ibah->device)->num_user_ahs, 1,
			       QROCE_MAX_USER_AHS))
		return -ENOMEM;

	ah->user = true;
	return 0;
}

int qroce_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	qroce_av_to_attr(&to_qah(ibah)->av, attr);
	return 0;
}

int qroce_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	if (to_qah(ibah)->user)
		atomic_dec(&to_qdev(ibah->device)->num_user_ahs);
	return 0;
}
