// SPDX-License-Identifier: GPL-2.0-or-later
/* The RDMA side of the port: its state and GID table. */

#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "qroce_verbs.h"

/* An interface too small for any RDMA MTU still reports a valid one. */
enum ib_mtu qroce_active_mtu(unsigned int netdev_mtu)
{
	return max(iboe_get_mtu(netdev_mtu), IB_MTU_256);
}

static bool qroce_port_is_active(struct qroce_dev *dev)
{
	return netif_running(dev->netdev) && netif_carrier_ok(dev->netdev);
}

static void qroce_dispatch(struct qroce_dev *dev, enum ib_event_type type)
{
	struct ib_event event = {
		.device = dev->ibdev,
		.element.port_num = QROCE_PORT,
		.event = type,
	};

	ib_dispatch_event(&event);
}

/* Tells the stack and RDMA clients what has changed since the last call. */
void qroce_update_status(struct qroce_dev *dev)
{
	bool failed = qroce_has_failed(dev);
	bool active;

	ASSERT_RTNL();

	/* The core raises IB_EVENT_DEVICE_FATAL when the reset unregisters. */
	if (failed) {
		qroce_halt(dev);
		queue_delayed_work(dev->wq, &dev->reset_work, 0);
	}
	if (!dev->netdev)
		return;

	if (!failed && netif_running(dev->netdev) &&
	    readl(dev->regs + QROCE_REG_STATUS) & QROCE_STATUS_LINK_UP)
		netif_carrier_on(dev->netdev);
	else
		netif_carrier_off(dev->netdev);

	if (!dev->has_clients)
		return;

	active = qroce_port_is_active(dev);
	if (active != dev->reported_active) {
		dev->reported_active = active;
		qroce_dispatch(dev, active ? IB_EVENT_PORT_ACTIVE :
					     IB_EVENT_PORT_ERR);
	}
}

void qroce_status_work(struct work_struct *work)
{
	rtnl_lock();
	qroce_update_status(container_of(work, struct qroce_dev, status_work));
	rtnl_unlock();
}

int qroce_query_port(struct ib_device *ibdev, u32 port,
		     struct ib_port_attr *attr)
{
	struct qroce_dev *dev = to_qdev(ibdev);

	if (qroce_port_is_active(dev)) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	} else {
		attr->state = IB_PORT_DOWN;
		attr->phys_state = netif_running(dev->netdev) ?
					   IB_PORT_PHYS_STATE_POLLING :
					   IB_PORT_PHYS_STATE_DISABLED;
	}

	attr->max_mtu = IB_MTU_4096;
	attr->phys_mtu = READ_ONCE(dev->netdev->mtu);
	attr->active_mtu = qroce_active_mtu(attr->phys_mtu);
	attr->gid_tbl_len = QROCE_NUM_GIDS;
	attr->ip_gids = true;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->max_msg_sz = QROCE_MAX_MESSAGE;
	attr->bad_pkey_cntr =
		qroce_read_hw_counter(dev, QROCE_COUNTER_RX_BAD_PKEY);
	attr->qkey_viol_cntr =
		qroce_read_hw_counter(dev, QROCE_COUNTER_RX_BAD_QKEY);
	attr->pkey_tbl_len = 1;
	attr->max_vl_num = 1;
	return ib_get_eth_speed(ibdev, port, &attr->active_speed,
				&attr->active_width);
}

int qroce_get_port_immutable(struct ib_device *ibdev, u32 port,
			     struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP |
				    RDMA_CORE_PORT_RAW_PACKET;
	immutable->gid_tbl_len = QROCE_NUM_GIDS;
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

enum rdma_link_layer qroce_get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

int qroce_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;

	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

int qroce_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct qroce_cmd_gid cmd = {};
	u16 vlan;
	int err;

	err = rdma_read_gid_l2_fields(attr, &vlan, cmd.mac);
	if (err)
		return err;

	memcpy(cmd.gid, attr->gid.raw, sizeof(cmd.gid));
	cmd.vlan = cpu_to_le16(vlan < VLAN_N_VID ? vlan : QROCE_NO_VLAN);
	return qroce_cmd_vital(to_qdev(attr->device), QROCE_CMD_SET_GID,
			       attr->index, &cmd, sizeof(cmd));
}

int qroce_del_gid(const struct ib_gid_attr *attr, void **context)
{
	struct qroce_cmd_gid cmd = { .vlan = cpu_to_le16(QROCE_NO_VLAN) };

	return qroce_cmd_vital(to_qdev(attr->device), QROCE_CMD_SET_GID,
			       attr->index, &cmd, sizeof(cmd));
}
