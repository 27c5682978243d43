/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Peers that say anything in their handshake, and put anything in their ring.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fabric_internal.h"
#include "fuzz.h"
#include "victim.h"

#define ROGUES 2
/* The victim takes or sends no more frames than this in one step. */
#define MAX_FRAMES 128

enum {
    CALL,
    WRITE_DATA,
    WRITE_INDEXES,
    SAY,
    HANG_UP,
    TAKE,
    SEND,
    KINDS
};

typedef struct Rogue {
    int socket;
    FabricRing *ring;
} Rogue;

typedef struct Indexes {
    uint64_t head, start, freed, taken, settled, wake_ticket, room_at;
} Indexes;

typedef struct Sending {
    uint8_t dmac[MAC_LEN];
    uint16_t length;
    uint8_t count;
} Sending;

static Rogue rogues[ROGUES];

static Rogue *rogue_of(const Step *step)
{
    return &rogues[step->which % ROGUES];
}

static void run_hang_up(const Step *step)
{
    Rogue *rogue = rogue_of(step);

    if (rogue->ring) {
        munmap(g_steal_pointer(&rogue->ring), sizeof(FabricRing));
        close(rogue->socket);
    }
}

/* The higher bits of "which" spoil the descriptor that comes with the bytes. */
static void run_call(const Step *step)
{
    Rogue *rogue = rogue_of(step);
    int memfd = good_memfd();

    run_hang_up(step);
    rogue->ring = mmap(NULL, sizeof(FabricRing), PROT_READ | PROT_WRITE,
                       MAP_SHARED, memfd, 0);
    g_assert(rogue->ring != MAP_FAILED);
    if (step->which & 0x30) {
        close(memfd);
        memfd = make_memfd(step->which & 0x10 ? 4096 : sizeof(FabricRing),
                           step->which & 0x20 ? 0 : F_SEAL_SHRINK);
    }
    rogue->socket = introduce(step->data, MIN(step->size, 64), memfd,
                              ((step->which >> 6) + 1) % 4);
}

static void run_write_data(const Step *step)
{
    FabricRing *ring = rogue_of(step)->ring;
    uint32_t offset;
    Step rest = step_read(step, &offset, sizeof(offset));

    offset %= sizeof(ring->data);
    if (ring) {
        memcpy(ring->data + offset, rest.data,
               MIN(rest.size, sizeof(ring->data) - offset));
    }
}

static void run_write_indexes(const Step *step)
{
    FabricRing *ring = rogue_of(step)->ring;
    Indexes x;

    step_read(step, &x, sizeof(x));
    if (ring) {
        ring->head = x.head;
        ring->start = x.start;
        ring->freed = x.freed;
        ring->taken = x.taken;
        ring->settled = x.settled;
        ring->wake_ticket = x.wake_ticket;
        ring->room_at = x.room_at;
    }
}

static void run_say(const Step *step)
{
    if (rogue_of(step)->ring) {
        send(rogue_of(step)->socket, step->data, step->size, MSG_NOSIGNAL);
    }
    serve(0);
}

/* The sanitizers do not see an access that leaves a mapping. */
static bool lies_in_a_ring(const uint8_t *frame, size_t length)
{
    for (unsigned i = 0; i < victim->fabric->active_count; i++) {
        const FabricRing *ring = victim->fabric->active[i]->theirs;
        uintptr_t offset = (uintptr_t)frame - (uintptr_t)ring->data;

        if (offset <= sizeof(ring->data) - length) {
            return true;
        }
    }
    return false;
}

static void end_call(const Step *step)
{
    victim->ops->flush(victim->link, step->which & 1);
    victim->ops->want_wakeups(victim->link, step->which & 2);
}

static void run_take(const Step *step)
{
    const uint8_t *frame;
    size_t length;

    for (unsigned i = 0; i < MAX_FRAMES &&
                         (frame = victim->ops->receive(victim->link, &length));
         i++) {
        g_assert_cmpuint(length, <=, QROCE_MAX_FRAME);
        g_assert_true(lies_in_a_ring(frame, length));
    }
    end_call(step);
}

static void run_send(const Step *step)
{
    const QroceLinkOps *ops = victim->ops;
    QroceLinkStall *stall = step->which & 4 ? NULL : &victim->stall;
    uint8_t *frame;
    Sending s;

    step_read(step, &s, sizeof(s));
    s.length = CLAMP(s.length, MIN_FRAME, QROCE_MAX_FRAME);
    for (unsigned i = 0;
         i < MIN(s.count, MAX_FRAMES) &&
         (frame = ops->reserve(victim->link, s.dmac, s.length, stall));
         i++) {
        memcpy(frame + MAC_LEN, victim->mac, MAC_LEN);
        frame[s.length - 1] = 0;
        ops->commit(victim->link, &victim->mark);
    }
    g_assert_cmpuint(victim->stall.lane, <, QROCE_LINK_LANES);
    ops->peer_state(victim->link, s.dmac, victim->mark);
    end_call(step);
}

static void finish(void)
{
    for (uint8_t i = 0; i < ROGUES; i++) {
        run_hang_up(&(Step){ .which = i });
    }
    /* A rogue may have claimed the bystander's MAC, but now it has left. */
    settle();
    victim_finish();
    remove_fabric_dir();
}

void fuzz_run(const uint8_t *data, size_t size)
{
    static StepHandler *const handlers[KINDS] = {
        run_call,    run_write_data, run_write_indexes, run_say,
        run_hang_up, run_take,       run_send,
    };

    make_fabric_dir();
    victim_start();
    script_run(data, size, handlers, KINDS);
    finish();
}

/* The bystander's real ring, with its claim and frames, as a rogue's. */
static void copy_ring(uint8_t rogue, uint32_t offset)
{
    const FabricRing *ring = bystander->fabric->active[0]->ours;
    const Indexes indexes = {
        offset + ring->head, offset, ring->freed, ring->taken,
        ring->settled,       1,      1,
    };
    g_autoptr(GByteArray) data = g_byte_array_new();

    g_byte_array_append(data, (const void *)&offset, sizeof(offset));
    g_byte_array_append(data, ring->data, ring->head);
    seed_step(&(Step){ WRITE_DATA, rogue, data->data, data->len });
    seed_step(&(Step){ WRITE_INDEXES, rogue, (const void *)&indexes,
                       sizeof(indexes) });
}

void fuzz_make_seeds(void)
{
    make_fabric_dir();
    victim_start();
    g_assert_true(end_send(bystander, victim->mac, 1, 60));
    g_assert_true(end_send(bystander, broadcast, 2, 100));
    end_flush(bystander);
    for (uint8_t variant = 0; variant < 8; variant++) {
        Sending sending = { .length = variant & 1 ? 9000 : 100,
                            .count = variant & 1 ? 120 : 2 };

        memcpy(sending.dmac, variant & 2 ? broadcast : bystander->mac, MAC_LEN);
        for (uint8_t rogue = 0; rogue < ROGUES; rogue++) {
            seed_step(&(Step){ CALL, rogue, (const void *)&good_hello,
                               sizeof(good_hello) });
            copy_ring(rogue, variant & 4 ?
                                 FABRIC_RING_SIZE - 3 * FABRIC_RECORD_ALIGN :
                                 0);
            seed_step(&(Step){ SAY, rogue, broadcast, 1 });
            seed_step(&(Step){ TAKE, variant, NULL, 0 });
            seed_step(&(Step){ SEND, 2, (const void *)&sending,
                               offsetof(Sending, count) + 1 });
        }
        seed_step(&(Step){ HANG_UP, 1, NULL, 0 });
        seed_step(&(Step){ TAKE, 0, NULL, 0 });
        seed_end();
    }
    finish();
}
