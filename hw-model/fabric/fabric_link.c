/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The data path: frames into and out of the rings, and who wakes whom. */
#include <string.h>

#include "fabric_internal.h"

/* A long burst is published in steps, so that both ends work at once. */
#define PUBLISH_STEP (16 * 1024)
#define FREE_STEP (64 * 1024)
/* Light traffic stays within about this much of a ring. */
#define REWIND_AFTER (16 * 1024)
#define BULK_FRAME 1024
#define LOOK_STEP 4096
/* Frames leave this free, so that a claim fits into a full ring. */
#define CLAIM_ROOM (2 * FABRIC_OWN_MACS * FABRIC_RECORD_ALIGN)
#define FRAMES_PER_TURN 16
#define CLAIMS_PER_RECEIVE 64

#define MAC_LEN 6
#define MARK_SERIAL_SHIFT 48
#define MARK_POSITION_MASK ((UINT64_C(1) << MARK_SERIAL_SHIFT) - 1)

static QroceFabric *fabric_of(QroceLink *link)
{
    return (QroceFabric *)link;
}

static void store(uint64_t *shared, uint64_t value)
{
    __atomic_store_n(shared, value, __ATOMIC_RELEASE);
}

/*
 * One end publishes and then looks for a ticket; the other sets its ticket and
 * then looks for work. With this between, at least one sees the other.
 */
static void wakeup_barrier(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static uint64_t load_mac(const uint8_t *bytes)
{
    uint16_t high;
    uint32_t low;

    memcpy(&high, bytes, sizeof(high));
    memcpy(&low, bytes + sizeof(high), sizeof(low));
    return (uint64_t)GUINT16_FROM_BE(high) << 32 | GUINT32_FROM_BE(low);
}

static FabricPeer *route(QroceFabric *f, uint64_t mac)
{
    return mac == f->routed_mac ? f->routed_peer : fabric_route_find(f, mac);
}

static uint64_t record_size(uint64_t len)
{
    return (offsetof(FabricRecord, body) + len + FABRIC_RECORD_ALIGN - 1) &
           -(uint64_t)FABRIC_RECORD_ALIGN;
}

static uint64_t make_mark(const FabricPeer *p, uint64_t position)
{
    return (uint64_t)p->serial << MARK_SERIAL_SHIFT |
           (position / FABRIC_RECORD_ALIGN & MARK_POSITION_MASK);
}

/* Waking */

static bool room_is_awaited(const FabricPeer *p)
{
    uint64_t room_at = fabric_load(&p->theirs->room_at);

    return room_at && fabric_reached(p->rx.freed, room_at);
}

/* Call it after wakeup_barrier(). */
static void wake_if_asked(FabricPeer *p, bool sent)
{
    uint64_t ticket = fabric_load(&p->theirs->wake_ticket);

    if (ticket && ticket != p->served_ticket && (sent || room_is_awaited(p))) {
        p->served_ticket = ticket;
        fabric_peer_wake(p);
    }
}

/* Sending */

static void publish_head(FabricPeer *p)
{
    p->tx.published = p->tx.head;
    fabric_copy_finish();
    store(&p->ours->head, p->tx.head);
}

static void publish_now(FabricPeer *p)
{
    publish_head(p);
    wakeup_barrier();
    wake_if_asked(p, true);
}

static void update_freed(FabricPeer *p)
{
    uint64_t freed = fabric_load(&p->theirs->freed);

    if (freed - p->tx.freed <= p->tx.published - p->tx.freed) {
        p->tx.freed = freed;
    }
}

/* Starting over keeps the rest of the ring out of memory and out of caches. */
static void rewind_if_empty(FabricPeer *p)
{
    uint64_t offset = p->tx.head % FABRIC_RING_SIZE;

    if (p->tx.freed == p->tx.head && offset >= REWIND_AFTER) {
        p->tx.head += FABRIC_RING_SIZE - offset;
        p->tx.published = p->tx.freed = p->tx.head;
        store(&p->ours->start, p->tx.head);
    }
}

static bool look_for_room(FabricPeer *p, uint64_t size, uint64_t keep_free)
{
    uint64_t room;

    update_freed(p);
    rewind_if_empty(p);
    room = FABRIC_RING_SIZE - (p->tx.head - p->tx.freed);
    p->tx.limit = p->tx.head;
    if (room > CLAIM_ROOM) {
        p->tx.limit += MIN(room - CLAIM_ROOM, LOOK_STEP);
    }
    return size + keep_free <= room;
}

static bool has_room(FabricPeer *p, size_t len)
{
    uint64_t size = record_size(len);

    return fabric_reached(p->tx.limit, p->tx.head + size) ||
           look_for_room(p, size, CLAIM_ROOM);
}

static FabricRecord *next_record(FabricPeer *p)
{
    return (FabricRecord *)&p->ours->data[p->tx.head % FABRIC_RING_SIZE];
}

static void label(FabricRecord *record, FabricRecordKind kind, size_t len)
{
    record->kind = kind;
    record->len = len;
}

static void move_head(FabricPeer *p, size_t len)
{
    p->tx.head += record_size(len);
    p->fabric->dirty = true;
    if (p->tx.head - p->tx.published >= PUBLISH_STEP) {
        publish_now(p);
    }
}

/* The body is in place. */
static void append(FabricPeer *p, FabricRecordKind kind, size_t len)
{
    label(next_record(p), kind, len);
    move_head(p, len);
    /* Takes the lines for one more like it back from the reader's cache. */
    fabric_prefetch_room(
        next_record(p),
        MIN(record_size(len), FABRIC_RING_SIZE - (p->tx.head - p->tx.freed)));
}

static FabricRecord *scratch_record(QroceFabric *f)
{
    return (FabricRecord *)f->scratch;
}

static void append_past_caches(FabricPeer *p, size_t len)
{
    FabricRecord *record = scratch_record(p->fabric);

    label(record, FABRIC_RECORD_FRAME, len);
    fabric_copy_past_caches(next_record(p), record, record_size(len));
    move_head(p, len);
}

static void wait_for_room(FabricPeer *p, QroceLinkStall *stall)
{
    if (!p->tx.room_at || fabric_reached(p->tx.freed, p->tx.room_at)) {
        /* Odd, so that it is never 0. */
        p->tx.room_at = (p->tx.head - FABRIC_RING_SIZE / 2) | 1;
        p->fabric->requests_changed = true;
    }
    stall->lane = p->lane;
    stall->progress = make_mark(p, p->tx.freed);
}

static bool takes_floods(const FabricPeer *p)
{
    return p->state != FABRIC_PEER_GONE && !p->expelled;
}

static bool all_have_room(QroceFabric *f, size_t len, QroceLinkStall *stall)
{
    for (unsigned i = 0; i < f->active_count; i++) {
        FabricPeer *p = f->active[i];

        if (takes_floods(p) && !has_room(p, len)) {
            wait_for_room(p, stall);
            return false;
        }
    }
    return true;
}

static uint8_t *fabric_reserve(QroceLink *link, const uint8_t *dmac, size_t len,
                               QroceLinkStall *stall)
{
    QroceFabric *f = fabric_of(link);
    uint64_t mac = load_mac(dmac);
    FabricPeer *p = route(f, mac);

    g_assert(len <= QROCE_MAX_FRAME);
    f->reserved_len = len;
    f->reserved_peer = p;
    if (G_UNLIKELY(!p)) {
        /*
         * An unknown address is most likely a dead peer's. Its frames do not
         * wait, or one stopped peer would keep their QP from ever failing.
         */
        if (stall && fabric_mac_is_group(mac) &&
            !all_have_room(f, len, stall)) {
            return NULL;
        }
        return scratch_record(f)->body;
    }
    f->reserved_has_room = has_room(p, len);
    if (G_UNLIKELY(!f->reserved_has_room && stall)) {
        wait_for_room(p, stall);
        return NULL;
    }
    f->reserved_in_ring =
        f->reserved_has_room && !(p->copier.past_caches && len >= BULK_FRAME);
    return (f->reserved_in_ring ? next_record(p) : scratch_record(f))->body;
}

static bool flood(QroceFabric *f)
{
    bool reached_all = true;

    for (unsigned i = 0; i < f->active_count; i++) {
        FabricPeer *p = f->active[i];

        if (!takes_floods(p)) {
            continue;
        }
        if (has_room(p, f->reserved_len)) {
            memcpy(next_record(p)->body, scratch_record(f)->body,
                   f->reserved_len);
            append(p, FABRIC_RECORD_FRAME, f->reserved_len);
        } else {
            reached_all = false;
        }
    }
    return reached_all;
}

static bool fabric_commit(QroceLink *link, uint64_t *mark)
{
    QroceFabric *f = fabric_of(link);
    FabricPeer *p = f->reserved_peer;

    if (G_UNLIKELY(!p)) {
        *mark = 0;
        return flood(f);
    }
    if (f->reserved_in_ring) {
        append(p, FABRIC_RECORD_FRAME, f->reserved_len);
    } else if (G_LIKELY(f->reserved_has_room)) {
        append_past_caches(p, f->reserved_len);
    }
    if (f->reserved_len >= BULK_FRAME) {
        fabric_copy_account(&p->copier, f->reserved_len);
    }
    *mark = make_mark(p, p->tx.head);
    return f->reserved_has_room;
}

/* A claim that finds no room is made up for by the next frame from its MAC. */
static void send_claim(FabricPeer *p, const FabricClaim *claim)
{
    if (look_for_room(p, record_size(sizeof(*claim)), 0)) {
        memcpy(next_record(p)->body, claim, sizeof(*claim));
        append(p, FABRIC_RECORD_CLAIM, sizeof(*claim));
        publish_now(p);
    }
}

void fabric_send_claims(FabricPeer *p)
{
    for (unsigned i = 0; i < p->fabric->claim_count; i++) {
        send_claim(p, &p->fabric->claims[i]);
    }
}

/* Renews the entry for @mac, or else takes a free one, or else the oldest. */
static const FabricClaim *remember_claim(QroceFabric *f, uint64_t mac)
{
    FabricClaim *claim = NULL, *oldest = f->claims;

    for (unsigned i = 0; i < f->claim_count; i++) {
        if (f->claims[i].mac == mac) {
            claim = &f->claims[i];
        } else if (f->claims[i].time < oldest->time) {
            oldest = &f->claims[i];
        }
    }
    if (!claim) {
        claim = f->claim_count < FABRIC_OWN_MACS ?
                    &f->claims[f->claim_count++] :
                    oldest;
    }
    *claim = (FabricClaim){ .mac = mac, .time = g_get_monotonic_time() };
    return claim;
}

static void fabric_announce(QroceLink *link, const uint8_t *mac)
{
    QroceFabric *f = fabric_of(link);
    const FabricClaim *claim = remember_claim(f, load_mac(mac));

    for (unsigned i = 0; i < f->active_count; i++) {
        if (takes_floods(f->active[i])) {
            send_claim(f->active[i], claim);
        }
    }
}

/* Receiving */

static bool has_unread(const FabricPeer *p)
{
    return p->rx.tail != p->rx.head ||
           (fabric_load(&p->theirs->head) != p->rx.head && !p->expelled);
}

static bool update_head(FabricPeer *p)
{
    uint64_t head = fabric_load(&p->theirs->head);
    uint64_t start, tail;

    if (head == p->rx.head || p->expelled) {
        return false;
    }
    start = fabric_load(&p->theirs->start);
    tail = fabric_reached(start, p->rx.tail) ? start : p->rx.tail;
    if (head == tail || head - tail > FABRIC_RING_SIZE ||
        (head | tail) % FABRIC_RECORD_ALIGN) {
        fabric_peer_expel(p, "its ring has an impossible index");
        return false;
    }
    p->rx.head = head;
    p->rx.tail = tail;
    return true;
}

static void publish_freed(FabricPeer *p)
{
    p->rx.freed = p->rx.tail;
    store(&p->ours->freed, p->rx.tail);
}

static void take_claim(FabricPeer *p, const uint8_t *body)
{
    FabricClaim claim;

    memcpy(&claim, body, sizeof(claim));
    fabric_route_claim(p, &claim);
}

/* Returns NULL if the record was not a frame. */
static const uint8_t *take_record(FabricPeer *p, size_t *frame_len)
{
    const FabricRecord *record =
        (const FabricRecord *)&p->theirs->data[p->rx.tail % FABRIC_RING_SIZE];
    uint32_t kind = __atomic_load_n(&record->kind, __ATOMIC_RELAXED);
    uint32_t len = __atomic_load_n(&record->len, __ATOMIC_RELAXED);
    bool is_claim = kind == FABRIC_RECORD_CLAIM && len == sizeof(FabricClaim);

    if ((kind != FABRIC_RECORD_FRAME && !is_claim) || len > QROCE_MAX_FRAME ||
        record_size(len) > p->rx.head - p->rx.tail) {
        fabric_peer_expel(p, "its ring has a malformed record");
        return NULL;
    }
    if (p->rx.tail - p->rx.freed >= FREE_STEP) {
        publish_freed(p);
        wakeup_barrier();
        wake_if_asked(p, false);
    }
    p->rx.tail += record_size(len);
    p->fabric->dirty = true;
    if (G_UNLIKELY(is_claim)) {
        take_claim(p, record->body);
        return NULL;
    }
    if (len >= 2 * MAC_LEN) {
        uint64_t source = load_mac(record->body + MAC_LEN);

        if (G_UNLIKELY(source != p->rx.source)) {
            fabric_route_learn(p, source);
        }
    }
    /* One more record like it, while the engine works on this one. */
    fabric_prefetch_unread(&p->theirs->data[p->rx.tail % FABRIC_RING_SIZE],
                           MIN(record_size(len), p->rx.head - p->rx.tail));
    *frame_len = len;
    return record->body;
}

static void next_turn(QroceFabric *f)
{
    f->turn = f->turn + 1 < f->active_count ? f->turn + 1 : 0;
    f->turn_frames = 0;
}

static const uint8_t *fabric_receive(QroceLink *link, size_t *len)
{
    QroceFabric *f = fabric_of(link);
    unsigned empty_peers = 0, claims = 0;

    while (empty_peers < f->active_count && claims < CLAIMS_PER_RECEIVE) {
        FabricPeer *p = f->active[f->turn];
        const uint8_t *frame;

        if (p->rx.tail == p->rx.head && !update_head(p)) {
            empty_peers++;
            next_turn(f);
            continue;
        }
        frame = take_record(p, len);
        if (++f->turn_frames == FRAMES_PER_TURN) {
            next_turn(f);
        }
        if (G_LIKELY(frame)) {
            return frame;
        }
        empty_peers = 0;
        claims++;
    }
    return NULL;
}

/* The end of an engine call */

static void publish_all(FabricPeer *p, bool owing)
{
    p->sent_since_flush = p->tx.head != p->tx.published;
    p->took_since_flush = p->rx.tail != p->rx.taken;
    if (p->sent_since_flush) {
        publish_head(p);
    }
    if (p->took_since_flush) {
        publish_freed(p);
        p->rx.taken = p->rx.tail;
        store(&p->ours->taken, p->rx.tail);
    }
    if (!owing && p->rx.settled != p->rx.tail) {
        p->rx.settled = p->rx.tail;
        store(&p->ours->settled, p->rx.tail);
    }
}

static void fabric_flush(QroceLink *link, bool owing)
{
    QroceFabric *f = fabric_of(link);

    if (!f->dirty && (owing || !f->unsettled)) {
        return;
    }
    f->dirty = false;
    f->unsettled = owing;
    for (unsigned i = 0; i < f->active_count; i++) {
        publish_all(f->active[i], owing);
    }
    wakeup_barrier();
    /* Backwards, since freeing a peer moves the last one into its place. */
    for (unsigned i = f->active_count; i-- > 0;) {
        FabricPeer *p = f->active[i];

        if (G_UNLIKELY(p->state == FABRIC_PEER_GONE)) {
            if (!has_unread(p)) {
                fabric_peer_free(p);
            }
        } else if (p->sent_since_flush || p->took_since_flush) {
            wake_if_asked(p, p->sent_since_flush);
        }
    }
}

/* True once for each wait. */
static bool room_has_come(FabricPeer *p)
{
    if (!p->tx.room_at) {
        return false;
    }
    update_freed(p);
    if (!fabric_reached(p->tx.freed, p->tx.room_at)) {
        return false;
    }
    p->tx.room_at = 0;
    store(&p->ours->room_at, 0);
    return true;
}

static void publish_requests(QroceFabric *f, bool wanted)
{
    for (unsigned i = 0; i < f->active_count; i++) {
        FabricPeer *p = f->active[i];

        store(&p->ours->room_at, p->tx.room_at);
        store(&p->ours->wake_ticket, wanted ? p->our_ticket : 0);
    }
    f->wakeups_wanted = wanted;
    f->requests_changed = false;
}

static bool fabric_want_wakeups(QroceLink *link, bool wanted)
{
    QroceFabric *f = fabric_of(link);
    bool happened = false;

    if (!wanted) {
        if (f->wakeups_wanted) {
            publish_requests(f, false);
        }
        return false;
    }
    if (!f->wakeups_wanted || f->requests_changed) {
        publish_requests(f, true);
        wakeup_barrier();
    }
    for (unsigned i = 0; i < f->active_count; i++) {
        happened |= room_has_come(f->active[i]);
        happened |= has_unread(f->active[i]);
    }
    return happened;
}

void fabric_peer_greeted(FabricPeer *p)
{
    p->fabric->requests_changed = true;
    wakeup_barrier();
    wake_if_asked(p, p->tx.published != 0);
}

/* Only now is there a new ticket, so at most one wake-up is ever under way. */
void fabric_peer_rang(FabricPeer *p)
{
    p->our_ticket++;
    p->fabric->requests_changed = true;
    room_has_come(p);
}

static QrocePeerState fabric_peer_state(QroceLink *link, const uint8_t *dmac,
                                        uint64_t mark)
{
    QroceFabric *f = fabric_of(link);
    FabricPeer *p = route(f, load_mac(dmac));
    uint64_t age, position;

    if (!p && fabric_route_may_come(f, load_mac(dmac))) {
        return QROCE_PEER_BEHIND;
    }
    if (!p || !mark) {
        return QROCE_PEER_SILENT;
    }
    if (mark >> MARK_SERIAL_SHIFT != p->serial) {
        return QROCE_PEER_MOVED;
    }
    age = (make_mark(p, p->tx.head) - mark) & MARK_POSITION_MASK;
    position = p->tx.head - age * FABRIC_RECORD_ALIGN;
    if (!fabric_reached(fabric_load(&p->theirs->taken), position)) {
        return QROCE_PEER_BEHIND;
    }
    /* In this order: the peer publishes its answers before it settles. */
    if (!fabric_reached(fabric_load(&p->theirs->settled), position) ||
        has_unread(p)) {
        return QROCE_PEER_UNSURE;
    }
    return QROCE_PEER_SILENT;
}

const QroceLinkOps qroce_fabric_link_ops = {
    .reserve = fabric_reserve,
    .commit = fabric_commit,
    .receive = fabric_receive,
    .flush = fabric_flush,
    .want_wakeups = fabric_want_wakeups,
    .peer_state = fabric_peer_state,
    .announce = fabric_announce,
};
