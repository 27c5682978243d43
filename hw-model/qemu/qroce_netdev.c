/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The link to a -netdev back end. */
#include "qemu/osdep.h"
#include "system/system.h"
#include "qroce_compat.h"
#include "qroce_netdev.h"

static QroceNetdev *netdev_of(QroceLink *link)
{
    return container_of(link, QroceNetdev, link);
}

static uint8_t *netdev_reserve(QroceLink *link, const uint8_t *dmac, size_t len,
                               QroceLinkStall *stall)
{
    QroceNetdev *n = netdev_of(link);

    assert(len <= sizeof(n->tx_frame));
    if (n->tx_blocked && stall) {
        *stall = (QroceLinkStall){ .progress = n->tx_progress };
        return NULL;
    }
    n->tx_len = len;
    return n->tx_frame;
}

static void netdev_sent(NetClientState *nc, ssize_t len)
{
    QroceNetdev *n = qemu_get_nic_opaque(nc);

    n->tx_blocked = false;
    n->tx_progress++;
    n->ops->run_later(n->dev);
}

static bool netdev_commit(QroceLink *link, uint64_t *mark)
{
    QroceNetdev *n = netdev_of(link);

    *mark = 0;
    if (n->tx_blocked) {
        return false;
    }
    n->tx_blocked = !qemu_send_packet_async(qemu_get_queue(n->nic), n->tx_frame,
                                            n->tx_len, netdev_sent);
    return true;
}

static const uint8_t *netdev_receive(QroceLink *link, size_t *len)
{
    QroceNetdev *n = netdev_of(link);

    *len = n->rx_len;
    return g_steal_pointer(&n->rx_frame);
}

static void netdev_flush(QroceLink *link, bool owing)
{
}

static bool netdev_want_wakeups(QroceLink *link, bool wanted)
{
    return wanted && netdev_of(link)->rx_frame;
}

static QrocePeerState netdev_peer_state(QroceLink *link, const uint8_t *dmac,
                                        uint64_t mark)
{
    return QROCE_PEER_UNSURE;
}

/* Switches learn from the guest's own frames. */
static void netdev_announce(QroceLink *link, const uint8_t *mac)
{
}

static const QroceLinkOps netdev_link_ops = {
    .reserve = netdev_reserve,
    .commit = netdev_commit,
    .receive = netdev_receive,
    .flush = netdev_flush,
    .want_wakeups = netdev_want_wakeups,
    .peer_state = netdev_peer_state,
    .announce = netdev_announce,
};

/*
 * The engine may send while it takes a frame. libslirp, which may also be
 * behind a hub, cannot be entered from within its own output.
 */
static bool may_send_while_receiving(NetClientState *backend)
{
    switch (backend->info->type) {
    case NET_CLIENT_DRIVER_DGRAM:
    case NET_CLIENT_DRIVER_SOCKET:
    case NET_CLIENT_DRIVER_STREAM:
    case NET_CLIENT_DRIVER_TAP:
        return true;
    default:
        return false;
    }
}

/* The engine reads the frame in place. If it cannot, the net layer holds it. */
static ssize_t nic_receive(NetClientState *nc, const uint8_t *buf, size_t size)
{
    QroceNetdev *n = qemu_get_nic_opaque(nc);

    if (!size) {
        /* Returning 0 would have it offered again for ever. */
        return -1;
    }
    if (n->rx_draining || may_send_while_receiving(nc->peer)) {
        n->rx_frame = buf;
        n->rx_len = size;
        n->receiving = true;
        n->ops->run(n->dev);
        n->receiving = false;
        if (!g_steal_pointer(&n->rx_frame)) {
            return size;
        }
    }
    n->rx_held = true;
    n->ops->run_later(n->dev);
    return 0;
}

void qroce_netdev_drain(QroceNetdev *n)
{
    if (n->rx_held) {
        n->rx_held = false;
        n->rx_draining = true;
        qemu_flush_queued_packets(qemu_get_queue(n->nic));
        n->rx_draining = false;
    }
}

/* Frames that came while the guest was suspended were held without a word. */
void qroce_netdev_reset(QroceNetdev *n)
{
    n->rx_held = true;
}

static void nic_link_status_changed(NetClientState *nc)
{
    QroceNetdev *n = qemu_get_nic_opaque(nc);

    n->ops->set_link(n->dev, !nc->link_down);
}

static NetClientInfo nic_info = {
    .type = NET_CLIENT_DRIVER_NIC,
    .size = sizeof(NICState),
    .receive = nic_receive,
    .link_status_changed = nic_link_status_changed,
};

static void create_nic(Notifier *notifier, void *data)
{
    QroceNetdev *n = container_of(notifier, QroceNetdev, machine_done);

    n->nic =
        qemu_new_nic(&nic_info, &n->conf, object_get_typename(OBJECT(n->dev)),
                     n->dev->id, &n->dev->mem_reentrancy_guard, n);
    qemu_format_nic_info_str(qemu_get_queue(n->nic), n->conf.macaddr.a);
}

void qroce_netdev_init(QroceNetdev *n, DeviceState *dev,
                       const QroceNetdevOps *ops)
{
    n->link = (QroceLink){ .ops = &netdev_link_ops, .pushes = true };
    n->dev = dev;
    n->ops = ops;
    if (n->conf.peers.queues) {
        create_nic(&n->machine_done, NULL);
    } else {
        /* After the start-up check that warns of a NIC without a back end. */
        n->machine_done.notify = create_nic;
        qemu_add_machine_init_done_notifier(&n->machine_done);
    }
}

void qroce_netdev_loaded(QroceNetdev *n, const uint8_t *mac, bool link_up)
{
    NetClientState *nc = qemu_get_queue(n->nic);

    memcpy(n->conf.macaddr.a, mac, sizeof(n->conf.macaddr.a));
    qemu_format_nic_info_str(nc, n->conf.macaddr.a);
    nc->link_down = !link_up;
}

void qroce_netdev_cleanup(QroceNetdev *n)
{
    if (n->machine_done.notify) {
        qemu_remove_machine_init_done_notifier(&n->machine_done);
    }
    if (n->nic) {
        qemu_purge_queued_packets(qemu_get_queue(n->nic));
        g_clear_pointer(&n->nic, qemu_del_nic);
    }
    n->rx_held = false;
}
