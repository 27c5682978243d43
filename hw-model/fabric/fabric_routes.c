/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which peer has which MAC. Each peer has its own entries and replaces its
 * oldest, so one that invents addresses displaces no other's.
 */
#include "fabric_internal.h"

FabricPeer *fabric_route_find(QroceFabric *f, uint64_t mac)
{
    FabricRoute *route = g_hash_table_lookup(f->routes, &mac);

    f->routed_mac = mac;
    f->routed_peer = route ? route->peer : NULL;
    return f->routed_peer;
}

static void route_remove(FabricRoute *route)
{
    if (route->peer) {
        QroceFabric *f = route->peer->fabric;

        g_hash_table_remove(f->routes, route);
        f->routed_mac = FABRIC_NO_MAC;
        route->peer->rx.source = FABRIC_NO_MAC;
        route->peer = NULL;
    }
}

static void route_add(FabricPeer *p, uint64_t mac, int64_t since)
{
    FabricRoute *route = &p->routes[p->next_route++ % FABRIC_ROUTES_PER_PEER];

    route_remove(route);
    *route = (FabricRoute){ .mac = mac, .peer = p, .since = since };
    g_hash_table_add(p->fabric->routes, route);
    p->fabric->routed_mac = FABRIC_NO_MAC;
}

/* What a VM sent before it migrated must not win its MAC back. */
static void outdate_frames(FabricPeer *p)
{
    p->rx.stale_until = fabric_load(&p->theirs->head);
}

static bool may_own(const FabricPeer *p, uint64_t mac)
{
    return p->state == FABRIC_PEER_READY && !fabric_mac_is_group(mac);
}

static void grant_claim(FabricPeer *p, uint64_t mac, int64_t since)
{
    const QroceLink *link = &p->fabric->link;

    route_add(p, mac, since);
    if (link->mac_moved) {
        link->mac_moved(link->engine);
    }
}

void fabric_route_claim(FabricPeer *p, const FabricClaim *claim)
{
    FabricRoute *route = g_hash_table_lookup(p->fabric->routes, &claim->mac);
    /* A claim dated in the future would never be outbid. */
    int64_t since = MIN(claim->time, g_get_monotonic_time());

    if (!may_own(p, claim->mac)) {
        return;
    }
    if (!route) {
        grant_claim(p, claim->mac, since);
    } else if (route->peer == p) {
        route->since = MAX(route->since, since);
    } else if (since >= route->since) {
        outdate_frames(route->peer);
        route_remove(route);
        grant_claim(p, claim->mac, since);
    } else {
        outdate_frames(p);
    }
}

void fabric_route_learn(FabricPeer *p, uint64_t mac)
{
    FabricRoute *route = g_hash_table_lookup(p->fabric->routes, &mac);

    if (!may_own(p, mac)) {
        return;
    }
    if (!route) {
        /* The frame's age is unknown, so any claim beats it. */
        route_add(p, mac, 0);
    } else if (route->peer != p) {
        if (fabric_reached(p->rx.stale_until, p->rx.tail)) {
            return;
        }
        route_remove(route);
        route_add(p, mac, g_get_monotonic_time());
    }
    p->rx.source = mac;
}

void fabric_routes_forget(FabricPeer *p)
{
    for (unsigned i = 0; i < FABRIC_ROUTES_PER_PEER; i++) {
        route_remove(&p->routes[i]);
    }
}
