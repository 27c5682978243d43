// SPDX-License-Identifier: GPL-2.0-or-later
/* The performance agent, from which the port's counters/ folder is filled. */

#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>

#include "qroce_verbs.h"

/* The standard counts data in words of this size. */
#define QROCE_PMA_WORD 4

#define qroce_count(dev, name) qroce_read_hw_counter(dev, QROCE_COUNTER_##name)

/* The standard's counters stop at their largest value. */
static __be16 qroce_pma_16(u64 value)
{
	return cpu_to_be16(min_t(u64, value, U16_MAX));
}

static void qroce_pma_errors(struct qroce_dev *dev,
			     struct ib_pma_portcounters *out)
{
	out->link_downed_counter =
		min_t(u64, qroce_count(dev, LINK_DOWNS), U8_MAX);
	out->port_rcv_errors = qroce_pma_16(qroce_count(dev, RX_MALFORMED) +
					    qroce_count(dev, RX_ICRC_ERRORS));
	out->port_xmit_discards = qroce_pma_16(qroce_count(dev, TX_DISCARDS));
	out->port_rcv_constraint_errors =
		min_t(u64, qroce_count(dev, RX_BAD_PKEY), U8_MAX);
	out->port_xmit_wait =
		cpu_to_be32(min_t(u64, qroce_count(dev, TX_WAITS), U32_MAX));
}

static void qroce_pma_traffic(struct qroce_dev *dev,
			      struct ib_pma_portcounters_ext *out)
{
	out->port_xmit_data =
		cpu_to_be64(qroce_count(dev, TX_ROCE_BYTES) / QROCE_PMA_WORD);
	out->port_rcv_data =
		cpu_to_be64(qroce_count(dev, RX_ROCE_BYTES) / QROCE_PMA_WORD);
	out->port_xmit_packets = cpu_to_be64(qroce_count(dev, TX_ROCE_PACKETS));
	out->port_rcv_packets = cpu_to_be64(qroce_count(dev, RX_ROCE_PACKETS));
}

int qroce_process_mad(struct ib_device *ibdev, int flags, u32 port,
		      const struct ib_wc *wc, const struct ib_grh *grh,
		      const struct ib_mad *in, struct ib_mad *out,
		      size_t *out_size, u16 *out_pkey_index)
{
	void *data = ((struct ib_pma_mad *)out)->data;
	struct ib_class_port_info *info = data;

	/* What comes from the network has a completion, and is for others. */
	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET)
		return IB_MAD_RESULT_SUCCESS;

	switch (in->mad_hdr.attr_id) {
	case IB_PMA_CLASS_PORT_INFO:
		info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF |
					IB_PMA_CLASS_CAP_XMIT_WAIT;
		break;
	case IB_PMA_PORT_COUNTERS:
		qroce_pma_errors(to_qdev(ibdev), data);
		break;
	case IB_PMA_PORT_COUNTERS_EXT:
		qroce_pma_traffic(to_qdev(ibdev), data);
		break;
	default:
		return IB_MAD_RESULT_FAILURE;
	}
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}
