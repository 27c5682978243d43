/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The device as QEMU's net layer sees it: the link to a -netdev back end, and
 * the target of set_link whichever link is in use.
 */
#ifndef HW_NET_QROCE_NETDEV_H
#define HW_NET_QROCE_NETDEV_H

#include "net/net.h"
#include "qemu/notify.h"
#include "qroce_engine.h"

typedef struct QroceNetdevOps {
    /* Run the engine now, if it can be run. */
    void (*run)(void *opaque);
    /* Run the engine from the main loop. */
    void (*run_later)(void *opaque);
    void (*set_link)(void *opaque, bool up);
} QroceNetdevOps;

typedef struct QroceNetdev {
    QroceLink link;
    NICConf conf;
    NICState *nic;
    DeviceState *dev;
    const QroceNetdevOps *ops;
    Notifier machine_done;

    /* The frame on offer to the engine. */
    const uint8_t *rx_frame;
    size_t rx_len;
    /* The net layer holds frames that were turned down. */
    bool rx_held;
    bool rx_draining;
    /* The net layer is on the stack, so the NIC must not be deleted. */
    bool receiving;

    /* The net layer holds a frame that the back end has not taken. */
    bool tx_blocked;
    uint64_t tx_progress;
    size_t tx_len;
    uint8_t tx_frame[QROCE_MAX_FRAME];
} QroceNetdev;

/* @n->conf is set already. The callbacks are given @dev. */
void qroce_netdev_init(QroceNetdev *n, DeviceState *dev,
                       const QroceNetdevOps *ops);
void qroce_netdev_cleanup(QroceNetdev *n);
void qroce_netdev_reset(QroceNetdev *n);
/* Shows the net layer the MAC and link state that a saved state has brought. */
void qroce_netdev_loaded(QroceNetdev *n, const uint8_t *mac, bool link_up);
/* Offers the held frames again. Call it from the main loop only. */
void qroce_netdev_drain(QroceNetdev *n);

#endif
