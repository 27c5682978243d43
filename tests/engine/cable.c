/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "cable.h"

#define GROUP_LANE 0

Cable cable;

uint32_t pick(uint32_t low, uint32_t high)
{
    return low + g_rand_int(cable.random) % ((uint64_t)high - low + 1);
}

bool chance(double probability)
{
    return probability > 0 && g_rand_double(cable.random) < probability;
}

static unsigned lane_of(const uint8_t *dmac)
{
    return dmac[0] & 1 ? GROUP_LANE : dmac[5];
}

static Plug *other(const Plug *plug)
{
    return &cable.plugs[plug == &cable.plugs[0]];
}

static Plug *far_end(const Plug *plug, unsigned lane)
{
    Plug *far = other(plug);

    return lane == GROUP_LANE || lane == far - cable.plugs + 1 ? far : NULL;
}

/* Has no slack, so that ASan sees an access past a frame's end. */
static Frame *frame_new(size_t length)
{
    Frame *frame = g_malloc(sizeof(*frame) + length);

    *frame = (Frame){ .due = cable.now, .length = length };
    return frame;
}

static Frame *enqueue(Plug *plug, const void *bytes, size_t length,
                      int64_t delay)
{
    Frame *frame = frame_new(length);
    GList *before = plug->inbox.tail;

    memcpy(frame->bytes, bytes, length);
    frame->due += delay;
    frame->mark = cable.frames;
    while (before && ((Frame *)before->data)->due > frame->due) {
        before = before->prev;
    }
    g_queue_insert_after(&plug->inbox, before, frame);
    return frame;
}

void plug_inject(Plug *plug, const void *bytes, size_t length)
{
    enqueue(plug, bytes, length, 0);
}

static bool is_full(const Plug *plug, unsigned lane)
{
    const Plug *far = far_end(plug, lane);

    return far ? far->inbox.length >= cable.capacity : lane == cable.full_lane;
}

static uint8_t *reserve(QroceLink *link, const uint8_t *dmac, size_t len,
                        QroceLinkStall *stall)
{
    Plug *plug = (Plug *)link;
    unsigned lane = lane_of(dmac);

    g_assert_cmpuint(len, <=, QROCE_MAX_FRAME);
    g_clear_pointer(&plug->reserved, g_free);
    if (stall && is_full(plug, lane)) {
        stall->lane = lane;
        stall->progress = far_end(plug, lane) ? other(plug)->num_taken : 0;
        plug->stalled = true;
        return NULL;
    }
    plug->reserved = frame_new(len);
    plug->reserved_lane = lane;
    return plug->reserved->bytes;
}

static bool mishap(double probability)
{
    bool happens = chance(probability);

    cable.mishaps += happens;
    return happens;
}

static int64_t lateness(void)
{
    return pick(2, chance(0.2) ? 500 : 20) * LATENCY;
}

static void carry(Plug *to, const Frame *frame)
{
    bool doomed = cable.drop_next & 1;
    Frame *copy;

    cable.drop_next >>= 1;
    if (mishap(doomed ? 1 : cable.drop)) {
        return;
    }
    copy = enqueue(to, frame->bytes, frame->length,
                   mishap(cable.delay) ? lateness() : LATENCY);
    if (mishap(cable.corrupt)) {
        copy->bytes[pick(0, copy->length - 1)] ^= 1 << pick(0, 7);
    }
    if (mishap(cable.duplicate)) {
        enqueue(to, frame->bytes, frame->length,
                chance(0.5) ? LATENCY : lateness());
    }
}

static bool commit(QroceLink *link, uint64_t *mark)
{
    Plug *plug = (Plug *)link;
    g_autofree Frame *frame = g_steal_pointer(&plug->reserved);
    Plug *far = far_end(plug, plug->reserved_lane);

    *mark = ++cable.frames;
    if (is_full(plug, plug->reserved_lane)) {
        return false;
    }
    if (far) {
        carry(far, frame);
    }
    if (!far || plug->reserved_lane == GROUP_LANE) {
        g_ptr_array_add(cable.strays, g_steal_pointer(&frame));
    }
    return true;
}

static int64_t next_due(const Plug *plug)
{
    return plug->inbox.head ? ((Frame *)plug->inbox.head->data)->due :
                              QROCE_NEVER;
}

static const uint8_t *receive(QroceLink *link, size_t *len)
{
    Plug *plug = (Plug *)link;
    Plug *sender = other(plug);

    g_clear_pointer(&plug->taken, g_free);
    if (next_due(plug) > cable.now) {
        return NULL;
    }
    plug->taken = g_queue_pop_head(&plug->inbox);
    plug->num_taken++;
    sender->room_freed |= sender->stalled;
    sender->stalled = false;
    *len = plug->taken->length;
    return plug->taken->bytes;
}

static void flush(QroceLink *link, bool owing)
{
    Plug *plug = (Plug *)link;

    g_clear_pointer(&plug->taken, g_free);
    plug->owing = owing;
    plug->room_freed = false;
}

static bool want_wakeups(QroceLink *link, bool wanted)
{
    Plug *plug = (Plug *)link;

    plug->wants_wakeups = wanted;
    return plug_wakeup(plug) <= cable.now;
}

int64_t plug_wakeup(const Plug *plug)
{
    if (!plug->wants_wakeups) {
        return QROCE_NEVER;
    }
    return plug->room_freed ? 0 : next_due(plug);
}

static QrocePeerState peer_state(QroceLink *link, const uint8_t *dmac,
                                 uint64_t mark)
{
    const Plug *plug = (Plug *)link;
    const Plug *far = far_end(plug, lane_of(dmac));

    if (cable.blind) {
        return QROCE_PEER_UNSURE;
    }
    if (!far) {
        return QROCE_PEER_SILENT;
    }
    for (const GList *l = far->inbox.head; l; l = l->next) {
        if (((Frame *)l->data)->mark <= mark) {
            return QROCE_PEER_BEHIND;
        }
    }
    return far->owing || plug->inbox.length ? QROCE_PEER_UNSURE :
                                              QROCE_PEER_SILENT;
}

static void announce(QroceLink *link, const uint8_t *mac)
{
    g_assert_false(mac[0] & 1);
}

void cable_init(uint32_t seed)
{
    static const QroceLinkOps ops = {
        .reserve = reserve,
        .commit = commit,
        .receive = receive,
        .flush = flush,
        .want_wakeups = want_wakeups,
        .peer_state = peer_state,
        .announce = announce,
    };

    cable = (Cable){
        .now = SECOND,
        .random = g_rand_new_with_seed(seed),
        .plugs = { { .link.ops = &ops }, { .link.ops = &ops } },
        .capacity = 256,
        .strays = g_ptr_array_new_with_free_func(g_free),
    };
}

void cable_free(void)
{
    for (Plug *plug = cable.plugs; plug < cable.plugs + NUM_PLUGS; plug++) {
        g_queue_clear_full(&plug->inbox, g_free);
        g_free(plug->reserved);
        g_free(plug->taken);
    }
    g_ptr_array_unref(cable.strays);
    g_rand_free(cable.random);
}
