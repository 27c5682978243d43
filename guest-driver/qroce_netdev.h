/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the Ethernet function's interface and its data path share. */
#ifndef QROCE_NETDEV_H
#define QROCE_NETDEV_H

#include <linux/netdevice.h>

#include "qroce.h"

#define QROCE_TX_ENTRIES 256
#define QROCE_TX_SGES min_t(u32, MAX_SKB_FRAGS + 1, QROCE_MAX_SGE)
/* The device drops a frame for which no receive is posted. */
#define QROCE_RX_ENTRIES 512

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

/* qroce_txrx.c */
netdev_tx_t qroce_start_xmit(struct sk_buff *skb, struct net_device *netdev);
int qroce_poll(struct napi_struct *napi, int budget);
void qroce_tx_interrupt(struct qroce_hw_cq *cq);
void qroce_rx_interrupt(struct qroce_hw_cq *cq);
int qroce_rx_fill(struct qroce_ethernet *eth);
void qroce_free_frames(struct qroce_ethernet *eth);

#endif
