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

static FabricRoute *route_add(FabricPeer *p, uint64_t mac, int64_t since)
{
    FabricRoute *route = &p->routes[p->next_route++ % FABRIC_ROUTES_PER_PEER];

    route_remove(route);
    *route = (FabricRoute){ .mac = mac, .peer = p, .since = since };
    g_hash_table_add(p->fabric->routes, route);
    p->fabric->routed_mac = FABRIC_NO_MAC;
    return route;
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

static void grant_claim(FabricPeer *p, uint64_t mac, int64_t since,
                        uint16_t outbid)
{
    const QroceLink *link = &p->fabric->link;

    route_add(p, mac, since)->outbid = outbid;
    p->rx.source = FABRIC_NO_MAC;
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
        grant_claim(p, claim->mac, since, 0);
    } else if (route->peer == p) {
        route->since = MAX(route->since, since);
    } else if (since >= route->since) {
        FabricPeer *loser = route->peer;

        outdate_frames(loser);
        route_remove(route);
        grant_claim(p, claim->mac, since, loser->serial);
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
    } else {
        route->outbid = 0;
    }
    p->rx.source = mac;
}

static FabricPeer *ready_peer(const QroceFabric *f, uint16_t serial)
{
    for (unsigned i = 0; i < f->active_count; i++) {
        if (f->active[i]->serial == serial &&
            f->active[i]->state == FABRIC_PEER_READY) {
            return f->active[i];
        }
    }
    return NULL;
}

/* If a migration's destination ends before it has run, the source is back. */
void fabric_routes_forget(FabricPeer *p)
{
    QroceFabric *f = p->fabric;

    for (unsigned i = 0; i < FABRIC_ROUTES_PER_PEER; i++) {
        FabricRoute *route = &p->routes[i];
        FabricPeer *source;

        if (!route->peer) {
            continue;
        }
        route_remove(route);
        source = ready_peer(f, route->outbid);
        if (source) {
            grant_claim(source, route->mac, 0, 0);
        } else {
            f->departed[f->departures++ % G_N_ELEMENTS(f->departed)] =
                route->mac;
        }
    }
}

bool fabric_route_may_come(const QroceFabric *f, uint64_t mac)
{
    bool unanswered = false;

    for (unsigned i = 0; i < f->active_count; i++) {
        unanswered |= f->active[i]->state == FABRIC_PEER_DIALLED;
    }
    for (size_t i = 0; unanswered && i < G_N_ELEMENTS(f->departed); i++) {
        if (f->departed[i] == mac) {
            return false;
        }
    }
    return unanswered;
}
