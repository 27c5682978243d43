// SPDX-License-Identifier: GPL-2.0-or-later
/* The Ethernet function: a raw QP in a protection domain of its own. */

#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>

#include "qroce_netdev.h"

struct qroce_dev *qroce_netdev_owner(struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);

	return eth->dev;
}

static void qroce_ethernet_event(struct qroce_hw_qp *qp,
				 enum ib_event_type type)
{
	netdev_err(container_of(qp, struct qroce_ethernet, qp)->netdev,
		   "%s: take the interface down and up\n", ib_event_msg(type));
}

/* The caller holds the address lock, which keeps the commands in order. */
static int qroce_set_port(struct qroce_ethernet *eth, u32 qpn)
{
	struct net_device *netdev = eth->netdev;
	struct qroce_cmd_port cmd = {
		.mtu = qroce_active_mtu(READ_ONCE(netdev->mtu)),
		.ethernet_qpn = cpu_to_le32(qpn),
	};

	if (netdev->flags & IFF_PROMISC)
		cmd.flags |= QROCE_PORT_PROMISCUOUS;
	if (!netif_running(netdev))
		cmd.flags |= QROCE_PORT_DISABLED;
	memcpy(cmd.mac, netdev->dev_addr, ETH_ALEN);
	return qroce_cmd_vital(eth->dev, QROCE_CMD_SET_PORT, 0, &cmd,
			       sizeof(cmd));
}

static int qroce_update_port(struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);
	int err;

	netif_addr_lock_bh(netdev);
	err = qroce_set_port(eth, eth->qp.number);
	netif_addr_unlock_bh(netdev);
	return err;
}

static void qroce_set_rx_mode(struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);

	qroce_set_port(eth, eth->qp.number);
}

static int qroce_set_mac_address(struct net_device *netdev, void *address)
{
	return eth_mac_addr(netdev, address) ?: qroce_update_port(netdev);
}

static int qroce_change_mtu(struct net_device *netdev, int mtu)
{
	WRITE_ONCE(netdev->mtu, mtu);
	return qroce_update_port(netdev);
}

/* Buffers are about to be freed, so a device that refuses is halted. */
static void qroce_force_state(struct qroce_ethernet *eth,
			      enum qroce_qp_state state)
{
	int err = qroce_hw_qp_set_state(&eth->qp, state);

	if (err)
		qroce_fail(eth->dev, QROCE_CMD_MODIFY_QP, err);
}

static void qroce_empty_queues(struct qroce_ethernet *eth)
{
	/* Ends DMA but keeps the indexes, which say what is still mapped. */
	qroce_force_state(eth, QROCE_QPS_ERR);
	qroce_free_frames(eth);
	qroce_force_state(eth, QROCE_QPS_RESET);
}

static void qroce_stop_queues(struct qroce_ethernet *eth)
{
	napi_disable(&eth->napi);
	netif_tx_disable(eth->netdev);
	qroce_empty_queues(eth);
}

static int qroce_open(struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);
	int err;

	err = qroce_hw_qp_raise(&eth->qp, QROCE_QPS_RTS);
	if (err)
		goto err_empty;

	err = qroce_rx_fill(eth);
	if (err)
		goto err_empty;

	err = qroce_update_port(netdev);
	if (err)
		goto err_empty;

	/* The first poll publishes the receives and arms their CQ. */
	napi_enable(&eth->napi);
	local_bh_disable();
	napi_schedule(&eth->napi);
	local_bh_enable();

	netif_start_queue(netdev);
	qroce_update_status(eth->dev);
	return 0;

err_empty:
	qroce_empty_queues(eth);
	return err;
}

static int qroce_close(struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);

	/* Detaching has stopped the queues. */
	if (!netif_device_present(netdev))
		return 0;

	qroce_update_port(netdev);
	qroce_update_status(eth->dev);
	qroce_stop_queues(eth);
	return 0;
}

static const struct net_device_ops qroce_netdev_ops = {
	.ndo_open = qroce_open,
	.ndo_stop = qroce_close,
	.ndo_start_xmit = qroce_start_xmit,
	.ndo_set_rx_mode = qroce_set_rx_mode,
	.ndo_set_mac_address = qroce_set_mac_address,
	.ndo_validate_addr = eth_validate_addr,
	.ndo_change_mtu = qroce_change_mtu,
};

static int qroce_ethernet_create_qp(struct qroce_ethernet *eth)
{
	struct qroce_qp_params params = {
		.type = QROCE_QP_RAW,
		.flags = QROCE_QP_PRIVILEGED | QROCE_QP_SIGNAL_ALL,
		.context = QROCE_KERNEL_CONTEXT,
		.pd = QROCE_ETHERNET_PD,
		.cookie = (uintptr_t)&eth->qp,
		.sq = qroce_sq_geometry(QROCE_TX_ENTRIES, QROCE_TX_SGES, 0),
		.rq = qroce_rq_geometry(QROCE_RX_ENTRIES, 1),
	};

	eth->qp.send_cq = &eth->tx_cq;
	eth->qp.recv_cq = &eth->rx_cq;
	eth->qp.on_event = qroce_ethernet_event;
	return qroce_hw_qp_create(eth->dev, &eth->qp, &params);
}

static int qroce_ethernet_create(struct qroce_ethernet *eth)
{
	struct qroce_cmd_key key = {
		.pd = cpu_to_le32(QROCE_ETHERNET_PD),
		.access = cpu_to_le32(QROCE_ACCESS_LOCAL_WRITE),
		.type = QROCE_KEY_PHYSICAL,
	};
	int err;

	err = qroce_cmd_create(eth->dev, QROCE_CMD_CREATE_KEY, &eth->key, &key,
			       sizeof(key));
	if (err)
		return err;

	eth->tx_cq.eq = QROCE_FIRST_COMP_EQ;
	eth->tx_cq.on_completion = qroce_tx_interrupt;
	err = qroce_hw_cq_create(eth->dev, &eth->tx_cq, QROCE_TX_ENTRIES,
				 QROCE_KERNEL_CONTEXT, NULL);
	if (err)
		goto err_destroy_key;

	eth->rx_cq.eq = QROCE_FIRST_COMP_EQ;
	eth->rx_cq.on_completion = qroce_rx_interrupt;
	err = qroce_hw_cq_create(eth->dev, &eth->rx_cq, QROCE_RX_ENTRIES,
				 QROCE_KERNEL_CONTEXT, NULL);
	if (err)
		goto err_destroy_tx_cq;

	err = qroce_ethernet_create_qp(eth);
	if (err)
		goto err_destroy_rx_cq;

	err = qroce_set_port(eth, eth->qp.number);
	if (err)
		goto err_destroy_qp;

	return 0;

err_destroy_qp:
	qroce_hw_qp_destroy(&eth->qp);
err_destroy_rx_cq:
	qroce_hw_cq_destroy(&eth->rx_cq);
err_destroy_tx_cq:
	qroce_hw_cq_destroy(&eth->tx_cq);
err_destroy_key:
	qroce_cmd_release(eth->dev, QROCE_CMD_DESTROY_KEY, eth->key);
	return err;
}

static void qroce_ethernet_destroy(struct qroce_ethernet *eth)
{
	qroce_set_port(eth, 0);
	qroce_hw_qp_destroy(&eth->qp);
	qroce_hw_cq_destroy(&eth->rx_cq);
	qroce_hw_cq_destroy(&eth->tx_cq);
	qroce_cmd_release(eth->dev, QROCE_CMD_DESTROY_KEY, eth->key);
}

int qroce_netdev_register(struct qroce_dev *dev)
{
	struct net_device *netdev;
	struct qroce_ethernet *eth;
	int err;

	netdev = alloc_etherdev(sizeof(*eth));
	if (!netdev)
		return -ENOMEM;

	SET_NETDEV_DEV(netdev, &dev->pdev->dev);
	eth_hw_addr_set(netdev, dev->info.mac);
	netdev->netdev_ops = &qroce_netdev_ops;
	netdev->ethtool_ops = &qroce_ethtool_ops;
	netdev->max_mtu = QROCE_MAX_FRAME - VLAN_ETH_HLEN;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	netdev->hw_features = NETIF_F_SG | NETIF_F_HW_CSUM | NETIF_F_RXCSUM;
	netdev->features = netdev->hw_features | NETIF_F_HIGHDMA;
	netdev->vlan_features = netdev->features;
	netif_carrier_off(netdev);

	eth = netdev_priv(netdev);
	eth->dev = dev;
	eth->netdev = netdev;
	eth->dma_dev = &dev->pdev->dev;
	netif_napi_add(netdev, &eth->napi, qroce_poll);

	err = qroce_ethernet_create(eth);
	if (err)
		goto err_free_netdev;

	rtnl_lock();
	err = register_netdevice(netdev);
	if (!err)
		dev->netdev = netdev;
	rtnl_unlock();
	if (err)
		goto err_destroy;

	return 0;

err_destroy:
	qroce_ethernet_destroy(eth);
err_free_netdev:
	free_netdev(netdev);
	return err;
}

/* Lets go of the device. The interface stays up, and keeps its addresses. */
void qroce_netdev_detach(struct qroce_dev *dev)
{
	struct qroce_ethernet *eth = netdev_priv(dev->netdev);

	rtnl_lock();
	netif_carrier_off(dev->netdev);
	netif_device_detach(dev->netdev);
	if (netif_running(dev->netdev))
		qroce_stop_queues(eth);
	rtnl_unlock();

	qroce_ethernet_destroy(eth);
}

int qroce_netdev_attach(struct qroce_dev *dev)
{
	struct qroce_ethernet *eth = netdev_priv(dev->netdev);
	int err;

	err = qroce_ethernet_create(eth);
	if (err)
		return err;

	rtnl_lock();
	if (netif_running(dev->netdev))
		err = qroce_open(dev->netdev);
	if (!err)
		netif_device_attach(dev->netdev);
	rtnl_unlock();

	if (err)
		qroce_ethernet_destroy(eth);
	return err;
}

/* The interface is detached, and no status work is left. */
void qroce_netdev_unregister(struct qroce_dev *dev)
{
	unregister_netdev(dev->netdev);
	free_netdev(dev->netdev);
}
