/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The link from a device to itself. It is emptied before it is filled anew. */
#include "engine.h"

#define LOOPBACK_SIZE (320 * 1024)

typedef struct Loopback {
    QroceLink link;
    size_t head;
    size_t tail;
    size_t reserved;
    uint64_t sent;
    uint64_t taken;
    /* Each frame follows its length. */
    uint8_t frames[LOOPBACK_SIZE + sizeof(size_t) + QROCE_MAX_FRAME];
} Loopback;

static Loopback *loopback(QroceLink *link)
{
    return QROCE_OWNER(link, Loopback, link);
}

static uint8_t *reserve(QroceLink *link, const uint8_t *dmac, size_t len,
                        QroceLinkStall *stall)
{
    Loopback *l = loopback(link);

    if (l->head == l->tail) {
        l->head = l->tail = 0;
    }
    /* It never stands still, so no frame runs out of patience. */
    if (l->tail >= LOOPBACK_SIZE) {
        stall->lane = QROCE_LOOPBACK_LANE;
        stall->progress = l->taken;
        return NULL;
    }
    l->reserved = len;
    return l->frames + l->tail + sizeof(size_t);
}

static bool commit(QroceLink *link, uint64_t *mark)
{
    Loopback *l = loopback(link);

    memcpy(l->frames + l->tail, &l->reserved, sizeof(size_t));
    l->tail += sizeof(size_t) + l->reserved;
    *mark = ++l->sent;
    return true;
}

static const uint8_t *receive(QroceLink *link, size_t *len)
{
    Loopback *l = loopback(link);

    if (l->head == l->tail) {
        return NULL;
    }
    memcpy(len, l->frames + l->head, sizeof(size_t));
    l->head += sizeof(size_t) + *len;
    l->taken++;
    return l->frames + l->head - *len;
}

static bool want_wakeups(QroceLink *link, bool wanted)
{
    return loopback(link)->head != loopback(link)->tail;
}

static QrocePeerState peer_state(QroceLink *link, const uint8_t *dmac,
                                 uint64_t mark)
{
    return loopback(link)->taken < mark ? QROCE_PEER_BEHIND : QROCE_PEER_SILENT;
}

QroceLink *qroce_loopback_new(void)
{
    static const QroceLinkOps ops = {
        .reserve = reserve,
        .commit = commit,
        .receive = receive,
        .want_wakeups = want_wakeups,
        .peer_state = peer_state,
    };
    Loopback *l = g_new0(Loopback, 1);

    l->link.ops = &ops;
    return &l->link;
}
