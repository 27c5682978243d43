// SPDX-License-Identifier: GPL-2.0-or-later
/* The ib_device: what it can do, and its registration. */

#include <linux/rtnetlink.h>

#include "qroce_compat.h"

#define QROCE_NAME_PATTERN "qroce%d"
#define QROCE_CLOCK_KHZ 1000000
/* As a power of two of 4.096 us: a busy host can be slow to acknowledge. */
#define QROCE_ACK_DELAY 15

#define QROCE_DEVICE_CAPS                                                      \
	(IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |                   \
	 IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_PORT_ACTIVE_EVENT |           \
	 IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |                 \
	 IB_DEVICE_SRQ_RESIZE | IB_DEVICE_XRC | IB_DEVICE_MEM_MGT_EXTENSIONS | \
	 IB_DEVICE_MEM_WINDOW | IB_DEVICE_MEM_WINDOW_TYPE_2B |                 \
	 IB_DEVICE_MANAGED_FLOW_STEERING | IB_DEVICE_FLUSH_GLOBAL |            \
	 IB_DEVICE_ATOMIC_WRITE)

static void qroce_query_odp(struct ib_device_attr *attr)
{
	u32 reliable = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_SRQ_RECV |
		       IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ |
		       IB_ODP_SUPPORT_ATOMIC;
	struct ib_odp_caps *caps = &attr->odp_caps;

	attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
	caps->general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT;
	caps->per_transport_caps.rc_odp_caps = reliable | IB_ODP_SUPPORT_RECV;
	caps->per_transport_caps.xrc_odp_caps = reliable;
	caps->per_transport_caps.ud_odp_caps = IB_ODP_SUPPORT_SEND;
}

/* Counts leave out what the driver and the RDMA core use themselves. */
static void qroce_query_limits(const struct qroce_cmd_device *info,
			       struct ib_device_attr *attr)
{
	attr->max_pd = QROCE_MAX_PDS;
	attr->max_ah = QROCE_MAX_USER_AHS;
	attr->max_pkeys = 1;

	attr->max_qp = le32_to_cpu(info->max_qp) - QROCE_ETHERNET_QPS;
	attr->max_qp_wr = le32_to_cpu(info->max_wqes);
	attr->max_send_sge = QROCE_MAX_SGE;
	attr->max_recv_sge = QROCE_MAX_SGE;
	attr->max_sge_rd = QROCE_MAX_SGE;
	attr->max_qp_rd_atom = QROCE_MAX_RD_ATOMIC;
	attr->max_qp_init_rd_atom = QROCE_MAX_RD_ATOMIC;
	attr->max_res_rd_atom = attr->max_qp * QROCE_MAX_RD_ATOMIC;

	attr->max_srq = le32_to_cpu(info->max_srq);
	attr->max_srq_wr = attr->max_qp_wr;
	attr->max_srq_sge = QROCE_MAX_SGE;

	attr->max_cq =
		le32_to_cpu(info->max_cq) - QROCE_ETHERNET_CQS - QROCE_MAD_CQS;
	attr->max_cqe = le32_to_cpu(info->max_cqes);
	attr->cq_caps.max_cq_moderation_count = U16_MAX;
	attr->cq_caps.max_cq_moderation_period = U16_MAX;

	attr->max_mr = le32_to_cpu(info->max_regions) - QROCE_ETHERNET_KEYS -
		       QROCE_MAD_KEYS;
	attr->max_mr_size = QROCE_MAX_MR_SIZE;
	attr->max_fast_reg_page_list_len = QROCE_MAX_FAST_PAGES;
	attr->max_mw = le32_to_cpu(info->max_windows);
	attr->max_dm_size = QROCE_MEMORY_SIZE;

	attr->max_mcast_grp = le32_to_cpu(info->max_groups);
	attr->max_mcast_qp_attach = le32_to_cpu(info->max_group_qps);
	attr->max_total_mcast_qp_attach =
		attr->max_mcast_grp * attr->max_mcast_qp_attach;

	attr->max_wq_type_rq = attr->max_qp;
	attr->rss_caps.max_rwq_indirection_tables = QROCE_MAX_IND_TABLES;
	attr->rss_caps.max_rwq_indirection_table_size = QROCE_MAX_RSS_QUEUES;
}

static int qroce_query_device(struct ib_device *ibdev,
			      struct ib_device_attr *attr,
			      struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(ibdev);

	*attr = (struct ib_device_attr){
		.fw_ver = (u64)QROCE_HW_VERSION << 32,
		.sys_image_guid = dev->info.guid,
		.vendor_id = dev->pdev->vendor,
		.vendor_part_id = dev->pdev->device,
		.hw_ver = dev->pdev->revision,
		.device_cap_flags = QROCE_DEVICE_CAPS,
		.page_size_cap = QROCE_PAGE_SIZES,
		.atomic_cap = IB_ATOMIC_HCA,
		.local_ca_ack_delay = QROCE_ACK_DELAY,
		.timestamp_mask = U64_MAX,
		.hca_core_clock = QROCE_CLOCK_KHZ,
		.rss_caps.supported_qpts = BIT(IB_QPT_RAW_PACKET),
	};
	qroce_query_limits(&dev->info, attr);
	qroce_query_odp(attr);
	return 0;
}

static int qroce_modify_device(struct ib_device *ibdev, int mask,
			       struct ib_device_modify *modify)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;

	memcpy(ibdev->node_desc, modify->node_desc, sizeof(ibdev->node_desc));
	return 0;
}

static void qroce_get_dev_fw_str(struct ib_device *ibdev, char *version)
{
	strscpy(version, QROCE_FW_VERSION, IB_FW_VERSION_NAME_MAX);
}

static const struct ib_device_ops qroce_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = QROCE_ABI_VERSION,

	.add_gid = qroce_add_gid,
	.advise_mr = qroce_advise_mr,
	.alloc_dm = qroce_alloc_dm,
	.alloc_hw_port_stats = qroce_alloc_hw_port_stats,
	.alloc_mr = qroce_alloc_mr,
	.alloc_mw = qroce_alloc_mw,
	.alloc_pd = qroce_alloc_pd,
	.alloc_ucontext = qroce_alloc_ucontext,
	.alloc_xrcd = qroce_alloc_xrcd,
	.attach_mcast = qroce_attach_mcast,
	.counter_alloc_stats = qroce_counter_alloc_stats,
	.counter_dealloc = qroce_counter_dealloc,
	.counter_update_stats = qroce_counter_update_stats,
	.create_ah = qroce_create_ah,
	.create_counters = qroce_create_counters,
	.create_flow = qroce_create_flow,
	.create_qp = qroce_create_qp,
	.create_rwq_ind_table = qroce_create_rwq_ind_table,
	.create_srq = qroce_create_srq,
	.create_user_ah = qroce_create_user_ah,
	.create_wq = qroce_create_wq,
	.dealloc_dm = qroce_dealloc_dm,
	.dealloc_mw = qroce_dealloc_mw,
	.dealloc_pd = qroce_dealloc_pd,
	.dealloc_ucontext = qroce_dealloc_ucontext,
	.dealloc_xrcd = qroce_dealloc_xrcd,
	.del_gid = qroce_del_gid,
	.dereg_mr = qroce_dereg_mr,
	.destroy_ah = qroce_destroy_ah,
	.destroy_counters = qroce_destroy_counters,
	.destroy_cq = qroce_destroy_cq,
	.destroy_flow = qroce_destroy_flow,
	.destroy_qp = qroce_destroy_qp,
	.destroy_rwq_ind_table = qroce_destroy_rwq_ind_table,
	.destroy_srq = qroce_destroy_srq,
	.destroy_wq = qroce_destroy_wq,
	.detach_mcast = qroce_detach_mcast,
	.disassociate_ucontext = qroce_disassociate_ucontext,
	.fill_res_cq_entry = qroce_fill_res_cq_entry,
	.fill_res_mr_entry = qroce_fill_res_mr_entry,
	.fill_res_qp_entry = qroce_fill_res_qp_entry,
	.get_dev_fw_str = qroce_get_dev_fw_str,
	.get_dma_mr = qroce_get_dma_mr,
	.get_hw_stats = qroce_get_hw_stats,
	.get_link_layer = qroce_get_link_layer,
	.get_port_immutable = qroce_get_port_immutable,
	.map_mr_sg = qroce_map_mr_sg,
	.mmap = qroce_mmap,
	.mmap_free = qroce_mmap_free,
	.modify_cq = qroce_modify_cq,
	.modify_device = qroce_modify_device,
	.modify_qp = qroce_modify_qp,
	.modify_srq = qroce_modify_srq,
	.modify_wq = qroce_modify_wq,
	.poll_cq = qroce_poll_cq,
	.post_recv = qroce_post_recv,
	.post_send = qroce_post_send,
	.post_srq_recv = qroce_post_srq_recv,
	.process_mad = qroce_process_mad,
	.query_ah = qroce_query_ah,
	.query_device = qroce_query_device,
	.query_pkey = qroce_query_pkey,
	.query_port = qroce_query_port,
	.query_qp = qroce_query_qp,
	.query_srq = qroce_query_srq,
	.query_ucontext = qroce_query_ucontext,
	.read_counters = qroce_read_counters,
	.reg_dm_mr = qroce_reg_dm_mr,
	.req_notify_cq = qroce_req_notify_cq,
	.rereg_user_mr = qroce_rereg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_ah, qroce_ah, ibah),
	INIT_RDMA_OBJ_SIZE(ib_counters, qroce_counters, ibcounters),
	INIT_RDMA_OBJ_SIZE(ib_cq, qroce_cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_mw, qroce_mw, ibmw),
	INIT_RDMA_OBJ_SIZE(ib_pd, qroce_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_qp, qroce_qp, ibqp),
	INIT_RDMA_OBJ_SIZE(ib_rwq_ind_table, qroce_ind_table, ibtable),
	INIT_RDMA_OBJ_SIZE(ib_srq, qroce_srq, ibsrq),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, qroce_ucontext, ibucontext),
	INIT_RDMA_OBJ_SIZE(ib_xrcd, qroce_xrcd, ibxrcd),
};

static const struct uapi_definition qroce_uapi_defs[] = {
	UAPI_DEF_CHAIN(qroce_context_defs),
	UAPI_DEF_CHAIN(qroce_dm_defs),
	{},
};

static void qroce_set_has_clients(struct qroce_dev *dev, bool has_clients)
{
	rtnl_lock();
	dev->has_clients = has_clients;
	dev->reported_active = false;
	qroce_update_status(dev);
	rtnl_unlock();
}

static struct ib_device *qroce_ibdev_alloc(struct qroce_dev *dev)
{
	struct qroce_ibdev *qibdev = ib_alloc_device(qroce_ibdev, ibdev);
	struct ib_device *ibdev;

	if (!qibdev)
		return NULL;

	qibdev->dev = dev;
	mutex_init(&qibdev->sets_lock);
	xa_init_flags(&qibdev->qp_sets, XA_FLAGS_ALLOC1);

	ibdev = &qibdev->ibdev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = dev->info.guid;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = dev->num_eqs - QROCE_FIRST_COMP_EQ;
	ibdev->dev.parent = &dev->pdev->dev;
	ibdev->driver_def = qroce_uapi_defs;
	strscpy(ibdev->node_desc, "qroce RDMA NIC", sizeof(ibdev->node_desc));
	ib_set_device_ops(ibdev, &qroce_device_ops);
	qroce_set_compat_ops(ibdev);
	return ibdev;
}

static void qroce_ibdev_free(struct qroce_dev *dev)
{
	xa_destroy(&to_qibdev(dev->ibdev)->qp_sets);
	ib_dealloc_device(dev->ibdev);
	dev->ibdev = NULL;
}

/* After a reset it takes its old name, unless another device has. */
static int qroce_ibdev_publish(struct qroce_dev *dev)
{
	const char *name = dev->ibdev_name;
	int err = -ENFILE;

	/* The core would take a percent sign for a pattern. */
	if (*name && !strchr(name, '%'))
		err = ib_register_device(dev->ibdev, name, &dev->pdev->dev);
	if (err == -ENFILE)
		err = ib_register_device(dev->ibdev, QROCE_NAME_PATTERN,
					 &dev->pdev->dev);
	return err;
}

int qroce_ibdev_register(struct qroce_dev *dev)
{
	int err;

	dev->ibdev = qroce_ibdev_alloc(dev);
	if (!dev->ibdev)
		return -ENOMEM;

	err = ib_device_set_netdev(dev->ibdev, dev->netdev, QROCE_PORT) ?:
		      qroce_ibdev_publish(dev);
	if (err) {
		ib_device_set_netdev(dev->ibdev, NULL, QROCE_PORT);
		qroce_ibdev_free(dev);
		return err;
	}

	/* The core ignores a client's failure, but the CM needs QP 1. */
	if (qroce_is_halted(dev) || !xa_load(&dev->qps, QROCE_GSI_QPN)) {
		qroce_ibdev_unregister(dev);
		return -EIO;
	}

	qroce_set_has_clients(dev, true);
	return 0;
}

void qroce_ibdev_unregister(struct qroce_dev *dev)
{
	qroce_set_has_clients(dev, false);
	strscpy(dev->ibdev_name, dev->ibdev->name, sizeof(dev->ibdev_name));
	ib_unregister_device(dev->ibdev);
	qroce_ibdev_free(dev);
}
