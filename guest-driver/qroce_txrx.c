// SPDX-License-Identifier: GPL-2.0-or-later
/* Sending and receiving the Ethernet function's frames. */

#include <linux/etherdevice.h>

#include "qroce_netdev.h"

/*
 * Receive buffers fit any frame, so the MTU can change while RDMA goes on.
 * A frame up to this size is copied rather than charged a whole buffer.
 */
#define QROCE_RX_COPY_MAX 2048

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

netdev_tx_t qroce_start_xmit(struct sk_buff *skb, struct net_device *netdev)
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
	struct sk_buff *skb = buffer->skb;

	dma_unmap_single(eth->dma_dev, buffer->dma, QROCE_MAX_FRAME,
			 DMA_FROM_DEVICE);
	buffer->skb = NULL;
	return skb;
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

int qroce_poll(struct napi_struct *napi, int budget)
{
	struct qroce_ethernet *eth = container_of(napi, typeof(*eth), napi);
	int done;

	/* Netpoll may have interrupted the taking of the transmit lock. */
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

void qroce_tx_interrupt(struct qroce_hw_cq *cq)
{
	napi_schedule(&container_of(cq, struct qroce_ethernet, tx_cq)->napi);
}

void qroce_rx_interrupt(struct qroce_hw_cq *cq)
{
	napi_schedule(&container_of(cq, struct qroce_ethernet, rx_cq)->napi);
}

int qroce_rx_fill(struct qroce_ethernet *eth)
{
	for (u32 i = 0; i < QROCE_RX_ENTRIES; i++) {
		int err = qroce_rx_alloc(eth, &eth->rx_buffers[i], GFP_KERNEL);

		if (err)
			return err;
		qroce_rx_post(eth, i);
	}
	return 0;
}

/* The QP is in error, so the device has let go of them. */
void qroce_free_frames(struct qroce_ethernet *eth)
{
	while (eth->qp.sq.consumer != eth->qp.sq.producer)
		qroce_tx_free_oldest(eth, false);

	for (u32 i = 0; i < QROCE_RX_ENTRIES; i++)
		if (eth->rx_buffers[i].skb)
			dev_kfree_skb(qroce_rx_unmap(eth, &eth->rx_buffers[i]));
}
