// SPDX-License-Identifier: GPL-2.0-or-later
/* The Ethernet function: a raw QP in a protection domain of its own. */

#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>

#include "qroce.h"

#define QROCE_TX_ENTRIES 256
#define QROCE_TX_SGES min_t(u32, MAX_SKB_FRAGS + 1, QROCE_MAX_SGE)
/* The device drops a frame for which no receive is posted. */
#define QROCE_RX_ENTRIES 512
/*
 * Receive buffers fit any frame, so the MTU can change while RDMA goes on.
 * A frame up to this size is copied rather than charged a whole buffer.
 */
#define QROCE_RX_COPY_MAX 2048

struct qroce_rx_buffer {
	struct sk_buff *skb;
	dma_addr_t dma;
};

struct qroce_ethernet {
	struct qroce_dev *dev;
	struct net_device *netdev;
	struct device *dma_dev;
	struct napi_struct napi;
	struct qroce_hw_qp qp;
	struct qroce_hw_cq tx_cq;
	struct qroce_hw_cq rx_cq;
	u32 key;
	struct sk_buff *tx_skbs[QROCE_TX_ENTRIES];
	struct qroce_rx_buffer rx_buffers[QROCE_RX_ENTRIES];
};

struct qroce_dev *qroce_netdev_owner(struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);

	return eth->dev;
}

static void qroce_tx_unmap(struct qroce_ethernet *eth,
			   const struct qroce_send_wqe *wqe)
{
	const struct qroce_sge *sges = (const struct qroce_sge *)(wqe + 1);

	dma_unmap_single(eth->dma_dev, le64_to_cpu(sges[0].addr),
			 le32_to_cpu(sges[0].length), DMA_TO_DEVICE);
	for (int i = 1; i < wqe->num_sge; i++)
		dma_unmap_page(eth->dma_dev, le64_to_cpu(sges[i].addr),
			       le32_to_cpu(sges[i].length), DMA_TO_DEVICE);
}

static int qroce_tx_add_sge(struct qroce_ethernet *eth,
			    struct qroce_send_wqe *wqe, dma_addr_t dma,
			    u32 length)
{
	struct qroce_sge *sge = (struct qroce_sge *)(wqe + 1) + wqe->num_sge;

	if (dma_mapping_error(eth->dma_dev, dma))
		return -ENOMEM;

	sge->addr = cpu_to_le64(dma);
	sge->length = cpu_to_le32(length);
	sge->key = cpu_to_le32(eth->key);
	wqe->num_sge++;
	return 0;
}

static int qroce_tx_map(struct qroce_ethernet *eth, struct qroce_send_wqe *wqe,
			struct sk_buff *skb)
{
	struct skb_shared_info *info = skb_shinfo(skb);
	u32 length = skb_headlen(skb);
	dma_addr_t dma;

	wqe->num_sge = 0;
	dma = dma_map_single(eth->dma_dev, skb->data, length, DMA_TO_DEVICE);
	if (qroce_tx_add_sge(eth, wqe, dma, length))
		return -ENOMEM;

	for (int i = 0; i < info->nr_frags; i++) {
		length = skb_frag_size(&info->frags[i]);
		dma = skb_frag_dma_map(eth->dma_dev, &info->frags[i], 0, length,
				       DMA_TO_DEVICE);
		if (qroce_tx_add_sge(eth, wqe, dma, length)) {
			qroce_tx_unmap(eth, wqe);
			return -ENOMEM;
		}
	}
	return 0;
}

static void qroce_tx_free_oldest(struct qroce_ethernet *eth, bool sent)
{
	struct net_device_stats *stats = &eth->netdev->stats;
	u32 index = eth->qp.sq.consumer++;
	struct sk_buff *skb = eth->tx_skbs[index % QROCE_TX_ENTRIES];

	qroce_tx_unmap(eth, qroce_ring_slot(&eth->qp.sq, index));
	if (likely(sent)) {
		stats->tx_packets++;
		stats->tx_bytes += skb->len;
		dev_consume_skb_any(skb);
	} else {
		stats->tx_errors++;
		dev_kfree_skb_any(skb);
	}
}

/*
 * Most frames complete during the doorbell, so an interrupt is asked for only
 * when some have not. The caller holds the transmit lock.
 */
static void qroce_tx_reap(struct qroce_ethernet *eth)
{
	struct qroce_ring *cq = &eth->tx_cq.ring, *sq = &eth->qp.sq;
	const struct qroce_cqe *cqe;

	do {
		for (; (cqe = qroce_cq_peek(cq)); cq->consumer++)
			qroce_tx_free_oldest(eth,
					     cqe->status == QROCE_WC_SUCCESS);
		qroce_cq_release(cq);
		if (sq->consumer == sq->producer)
			break;
		qroce_arm_cq(&eth->tx_cq, QROCE_DB_ARM);
	} while (qroce_cq_peek(cq));
}

static int qroce_tx_add(struct qroce_ethernet *eth, struct sk_buff *skb)
{
	struct qroce_ring *sq = &eth->qp.sq;
	struct qroce_send_wqe *wqe = qroce_sq_next(sq);

	/* A longer frame would put the QP in error. */
	if (unlikely(!wqe || skb->len > QROCE_MAX_FRAME))
		return -EINVAL;
	/* So would a packet socket's checksum within the Ethernet header. */
	if (skb->ip_summed == CHECKSUM_PARTIAL &&
	    skb_checksum_start_offset(skb) < ETH_HLEN)
		return -EINVAL;
	if (skb_shinfo(skb)->nr_frags >= QROCE_TX_SGES && skb_linearize(skb))
		return -ENOMEM;
	if (qroce_tx_map(eth, wqe, skb))
		return -ENOMEM;

	wqe->opcode = QROCE_WR_SEND;
	wqe->flags = 0;
	if (skb->ip_summed == CHECKSUM_PARTIAL) {
		int start = skb_checksum_start_offset(skb);

		wqe->flags = QROCE_WR_CHECKSUM;
		wqe->checksum.start = cpu_to_le16(start);
		wqe->checksum.field = cpu_to_le16(start + skb->csum_offset);
	}
	eth->tx_skbs[sq->producer++ % QROCE_TX_ENTRIES] = skb;
	skb_tx_timestamp(skb);
	return 0;
}

static netdev_tx_t qroce_start_xmit(struct sk_buff *skb,
				    struct net_device *netdev)
{
	struct qroce_ethernet *eth = netdev_priv(netdev);
	struct qroce_ring *sq = &eth->qp.sq;

	if (unlikely(qroce_tx_add(eth, skb))) {
		netdev->stats.tx_dropped++;
		dev_kfree_skb_any(skb);
	}

	if (netdev_xmit_more() && qroce_sq_next(sq))
		return NETDEV_TX_OK;

	qroce_ring_publish(sq);
	qroce_ring_qp(&eth->qp);
	qroce_tx_reap(eth);
	if (!qroce_sq_next(sq))
		netif_stop_queue(netdev);
	return NETDEV_TX_OK;
}

static int qroce_rx_alloc(struct qroce_ethernet *eth,
			  struct qroce_rx_buffer *buffer, gfp_t gfp)
{
	buffer->skb =
		__netdev_alloc_skb_ip_align(eth->netdev, QROCE_MAX_FRAME, gfp);
	if (!buffer->skb)
		return -ENOMEM;

	buffer->dma = dma_map_single(eth->dma_dev, buffer->skb->data,
				     QROCE_MAX_FRAME, DMA_FROM_DEVICE);
	if (dma_mapping_error(eth->dma_dev, buffer->dma)) {
		dev_kfree_skb_any(buffer->skb);
		buffer->skb = NULL;
		return -ENOMEM;
	}
	return 0;
}

static struct sk_buff *qroce_rx_unmap(struct qroce_ethernet *eth,
				      struct qroce_rx_buffer *buffer)
{
	dma_unmap_single(eth->dma_dev, buffer->dma, QROCE_MAX_FRAME,
			 DMA_FROM_DEVICE);
	return no_free_ptr(buffer->skb);
}

static void qroce_rx_post(struct qroce_ethernet *eth, u32 index)
{
	struct ib_sge sge = {
		.addr = eth->rx_buffers[index].dma,
		.length = QROCE_MAX_FRAME,
		.lkey = eth->key,
	};

	qroce_rq_add(&eth->qp.rq, index, &sge, 1);
}

/* Always leaves a usable buffer behind, so the queue never runs dry. */
static struct sk_buff *qroce_rx_take(struct qroce_ethernet *eth,
				     struct qroce_rx_buffer *buffer, u32 length)
{
	struct qroce_rx_buffer fresh;
	struct sk_buff *skb;

	if (length > QROCE_RX_COPY_MAX) {
		if (qroce_rx_alloc(eth, &fresh, GFP_ATOMIC | __GFP_NOWARN))
			return NULL;
		skb = qroce_rx_unmap(eth, buffer);
		skb_put(skb, length);
		*buffer = fresh;
		return skb;
	}

	skb = napi_alloc_skb(&eth->napi, length);
	if (!skb)
		return NULL;

	dma_sync_single_for_cpu(eth->dma_dev, buffer->dma, length,
				DMA_FROM_DEVICE);
	skb_put_data(skb, buffer->skb->data, length);
	dma_sync_single_for_device(eth->dma_dev, buffer->dma, length,
				   DMA_FROM_DEVICE);
	return skb;
}

static void qroce_rx_deliver(struct qroce_ethernet *eth,
			     struct qroce_rx_buffer *buffer,
			     const struct qroce_cqe *cqe)
{
	struct net_device_stats *stats = &eth->netdev->stats;
	u32 length = le32_to_cpu(cqe->length);
	struct sk_buff *skb;

	if (unlikely(cqe->status != QROCE_WC_SUCCESS || length < ETH_HLEN ||
		     length > QROCE_MAX_FRAME)) {
		stats->rx_errors++;
		return;
	}

	skb = qroce_rx_take(eth, buffer, length);
	if (unlikely(!skb)) {
		stats->rx_dropped++;
		return;
	}

	stats->rx_packets++;
	stats->rx_bytes += length;
	skb->protocol = eth_type_trans(skb, eth->netdev);
	if (eth->netdev->features & NETIF_F_RXCSUM) {
		skb->ip_summed = CHECKSUM_COMPLETE;
		skb->csum = csum_unfold((__force __sum16)cqe->frame_sum);
	}
	napi_gro_receive(&eth->napi, skb);
}

static int qroce_rx_poll(struct qroce_ethernet *eth, int budget)
{
	struct qroce_ring *cq = &eth->rx_cq.ring;
	const struct qroce_cqe *cqe;
	int done;

	for (done = 0; done < budget && (cqe = qroce_cq_peek(cq)); done++) {
		u32 index = le64_to_cpu(cqe->wr_id) % QROCE_RX_ENTRIES;

		qroce_rx_deliver(eth, &eth->rx_buffers[index], cqe);
		qroce_rx_post(eth, index);
		cq->consumer++;
	}

	/* In this order, so that each receive has room for its completion. */
	qroce_cq_release(cq);
	qroce_ring_publish(&eth->qp.rq);
	return done;
}

static void qroce_tx_poll(struct qroce_ethernet *eth)
{
	struct netdev_queue *queue = netdev_get_tx_queue(eth->netdev, 0);

	__netif_tx_lock(queue, smp_processor_id());
	qroce_tx_reap(eth);
	if (netif_tx_queue_stopped(queue) && qroce_sq_next(&eth->qp.sq))
		netif_tx_wake_queue(queue);
	__netif_tx_unlock(queue);
}

static int qroce_poll(struct napi_struct *napi, int budget)
{
	struct qroce_ethernet *eth = container_of(napi, typeof(*eth), napi);
	int done;

	/* Netpoll holds the transmit lock, and frees frames as it sends. */
	if (!budget)
		return 0;

	qroce_tx_poll(eth);
	done = qroce_rx_poll(eth, budget);
	if (done == budget)
		return done;

	qroce_arm_cq(&eth->rx_cq, QROCE_DB_ARM);
	if (qroce_cq_peek(&eth->rx_cq.ring))
		return budget;

	napi_complete_done(napi, done);
	return done;
}

static void qroce_tx_interrupt(struct qroce_hw_cq *cq)
{
	napi_schedule(&container_of(cq, struct qroce_ethernet, tx_cq)->napi);
}

static void qroce_rx_interrupt(struct qroce_hw_cq *cq)
{
	napi_schedule(&container_of(cq, struct qroce_ethernet, rx_cq)->napi);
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
	struct qroce_ring *sq = &eth->qp.sq;

	/* Ends DMA but keeps the indexes, which say what is still mapped. */
	qroce_force_state(eth, QROCE_QPS_ERR);
	while (sq->consumer != sq->producer)
		qroce_tx_free_oldest(eth, false);
	qroce_force_state(eth, QROCE_QPS_RESET);

	for (u32 i = 0; i < QROCE_RX_ENTRIES; i++)
		if (eth->rx_buffers[i].skb)
			dev_kfree_skb(qroce_rx_unmap(eth, &eth->rx_buffers[i]));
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

	for (u32 i = 0; i < QROCE_RX_ENTRIES; i++) {
		err = qroce_rx_alloc(eth, &eth->rx_buffers[i], GFP_KERNEL);
		if (err)
			goto err_empty;
		qroce_rx_post(eth, i);
	}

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
