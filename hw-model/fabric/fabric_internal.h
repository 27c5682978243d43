/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef QROCE_FABRIC_INTERNAL_H
#define QROCE_FABRIC_INTERNAL_H

#include "fabric_protocol.h"
#include "qroce_fabric.h"

#define FABRIC_ROUTES_PER_PEER 256
#define FABRIC_OWN_MACS 8
/* MACs are kept as 48-bit numbers, and this is none of them. */
#define FABRIC_NO_MAC UINT64_MAX

typedef struct FabricPeer FabricPeer;

typedef struct FabricRoute {
    uint64_t mac;
    /* NULL while the entry is free. */
    FabricPeer *peer;
    int64_t since;
    /* The serial of the owner before, until this one sends a frame; or 0. */
    uint16_t outbid;
} FabricRoute;

typedef enum FabricPeerState {
    /* It has connected to us, and has not said who it is. */
    FABRIC_PEER_ACCEPTED,
    /* It has been sent our ring, and frames wait for it there. */
    FABRIC_PEER_DIALLED,
    FABRIC_PEER_READY,
    /* Its connection has ended, and its last frames are being taken. */
    FABRIC_PEER_GONE,
} FabricPeerState;

/* Which way of writing bulk data to a ring has been the quicker. */
typedef struct FabricCopier {
    bool past_caches;
    unsigned laps;
    size_t lap_bytes;
    int64_t lap_start;
    int64_t best;
    int64_t best_before_trial;
} FabricCopier;

struct FabricPeer {
    FabricRing *ours;
    /* Untrusted. An empty ring stands in until the peer's has come. */
    const FabricRing *theirs;

    struct {
        uint64_t head;
        uint64_t published;
        uint64_t freed;
        /* Records that end by here need no new look at the peer's index. */
        uint64_t limit;
        uint64_t room_at;
    } tx;
    struct {
        uint64_t tail;
        uint64_t head;
        /* What @ours says. */
        uint64_t freed;
        uint64_t taken;
        uint64_t settled;
        /* A MAC that is known to be routed to this peer. */
        uint64_t source;
        /* Frames up to here are older than a claim that the peer lost. */
        uint64_t stale_until;
    } rx;

    FabricCopier copier;
    uint64_t our_ticket;
    uint64_t served_ticket;
    bool sent_since_flush;
    bool took_since_flush;

    QroceFabric *fabric;
    FabricPeerState state;
    bool dialled;
    /* It broke the protocol, and its connection has been shut down. */
    bool expelled;
    int socket;
    uint64_t id;
    unsigned lane;
    /* Tells this connection's marks from those of earlier ones. Not 0. */
    uint16_t serial;

    unsigned next_route;
    FabricRoute routes[FABRIC_ROUTES_PER_PEER];
};

struct QroceFabric {
    QroceLink link;

    /* The reservation. It is flooded if it has no peer. */
    FabricPeer *reserved_peer;
    bool reserved_has_room;
    bool reserved_in_ring;
    size_t reserved_len;
    /* The last look-up in @routes. */
    uint64_t routed_mac;
    FabricPeer *routed_peer;
    /* The peer whose turn it is to be read, and how much it has had. */
    unsigned turn;
    unsigned turn_frames;

    /* flush() has something to do, at once or when nothing is owed. */
    bool dirty;
    bool unsettled;
    bool wakeups_wanted;
    /* Some peer has not been told the current ticket or room_at. */
    bool requests_changed;

    /* The peers that have been sent a ring. */
    unsigned active_count;
    FabricPeer *active[QROCE_LINK_LANES];
    FabricPeer *lanes[QROCE_LINK_LANES];
    uint16_t last_serial;

    /* A set of FabricRoute. */
    GHashTable *routes;
    /* The last MACs whose owners have left. */
    unsigned departures;
    uint64_t departed[FABRIC_ROUTES_PER_PEER];
    /* This end's claims, for peers that come later. */
    unsigned claim_count;
    FabricClaim claims[FABRIC_OWN_MACS];

    const QroceFabricHostOps *ops;
    void *opaque;
    char *dir_name;
    int dir;
    int listener;
    /* Given up to turn a caller away when descriptors have run out. */
    int spare;
    uint64_t id;

    /* A record, for a frame that is not built in a ring. */
    uint8_t scratch[QROCE_MAX_FRAME + FABRIC_RECORD_ALIGN]
        __attribute__((aligned(16)));
};

/* fabric_copy.c */
#define FABRIC_CACHE_LINE 64
void fabric_prefetch_room(const void *start, size_t size);
void fabric_prefetch_unread(const void *start, size_t size);
/* Whole, aligned cache lines. They are visible after fabric_copy_finish(). */
void fabric_copy_past_caches(void *to, const void *from, size_t size);
void fabric_copy_finish(void);
void fabric_copy_account(FabricCopier *c, size_t size);

/* fabric_link.c */
extern const QroceLinkOps qroce_fabric_link_ops;
void fabric_send_claims(FabricPeer *p);
/* Sees to what was sent before the peer's ring could be read. */
void fabric_peer_greeted(FabricPeer *p);
/* The peer has sent a wake-up, and the engine is about to run. */
void fabric_peer_rang(FabricPeer *p);

/* fabric_peers.c */
void fabric_peer_free(FabricPeer *p);
void fabric_peer_wake(FabricPeer *p);
/* Stops listening to a peer, without invalidating any pointer. */
void fabric_peer_expel(FabricPeer *p, const char *reason);

/* fabric_routes.c */
FabricPeer *fabric_route_find(QroceFabric *f, uint64_t mac);
void fabric_route_learn(FabricPeer *p, uint64_t mac);
void fabric_route_claim(FabricPeer *p, const FabricClaim *claim);
void fabric_routes_forget(FabricPeer *p);
/* Whether a peer that has yet to answer our call may have this unknown MAC. */
bool fabric_route_may_come(const QroceFabric *f, uint64_t mac);

static inline uint64_t fabric_load(const uint64_t *shared)
{
    return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

static inline bool fabric_reached(uint64_t position, uint64_t goal)
{
    return (int64_t)(position - goal) >= 0;
}

static inline bool fabric_mac_is_group(uint64_t mac)
{
    return mac >> 40 & 1;
}

#endif
