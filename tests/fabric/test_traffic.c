/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Frames between ends that follow the protocol. */
#include <string.h>

#include "end.h"

#define BIG 4154

static End *a, *b, *c;

static void start(void)
{
    a = end_new(1);
    b = end_new(2);
    c = end_new(3);
    settle();
}

static void finish(void)
{
    End *all[] = { a, b, c };

    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        g_assert_cmpstr(all[i]->warnings->str, ==, "");
        end_free(all[i]);
    }
}

static QrocePeerState state_of(End *sender, const uint8_t *dmac, uint64_t mark)
{
    return sender->ops->peer_state(sender->link, dmac, mark);
}

/* How often @e has been woken since the last call. */
static unsigned wakes(End *e)
{
    unsigned count;

    while (serve(0)) {
    }
    count = e->wakes;
    e->wakes = 0;
    return count;
}

static size_t size_of_frame(uint32_t number)
{
    unsigned limit = number / 500 % 2 ? QROCE_MAX_FRAME : 200;

    return MIN_FRAME + number * 2654435761u % (limit - MIN_FRAME + 1);
}

static void test_every_size_in_order(void)
{
    size_t sent = MIN_FRAME, taken = MIN_FRAME;

    start();
    while (taken <= QROCE_MAX_FRAME) {
        size_t batch_end;

        while (sent <= QROCE_MAX_FRAME && end_send(a, b->mac, sent, sent)) {
            sent++;
        }
        end_flush(a);
        /* The ring is never empty, so it wraps at many offsets. */
        for (batch_end = taken + 37; taken < MIN(sent, batch_end); taken++) {
            end_expect(b, taken, taken);
        }
        end_flush(b);
    }
    end_expect_nothing(b);
    end_expect_nothing(c);
    finish();
}

static void test_reservation_lapses(void)
{
    start();
    memset(a->ops->reserve(a->link, b->mac, BIG, &a->stall), 0xee, BIG);
    end_flush(a);
    end_expect_nothing(b);
    assert_reaches(a, b);
    finish();
}

static void test_long_burst_is_published_early(void)
{
    uint64_t first;

    start();
    end_send(a, b->mac, 0, BIG);
    first = a->mark;
    for (unsigned i = 1; i < 100; i++) {
        end_send(a, b->mac, i, BIG);
    }
    for (unsigned i = 0; i < 80; i++) {
        end_expect(b, i, BIG);
    }
    g_assert_cmpint(state_of(a, b->mac, first), ==, QROCE_PEER_BEHIND);
    finish();
}

static void test_taken_frame_is_not_overwritten(void)
{
    g_autofree uint8_t *copy = NULL;
    const uint8_t *frame;
    uint32_t count;
    size_t len;

    start();
    count = end_fill(a, b->mac, BIG);
    for (uint32_t i = 0; i < count; i++) {
        frame = b->ops->receive(b->link, &len);
        g_free(copy);
        copy = g_memdup2(frame, len);
        while (end_send(a, b->mac, i + 1000, 64)) {
        }
        g_assert_cmpmem(frame, len, copy, BIG);
    }
    finish();
}

static void test_back_pressure(void)
{
    QroceLinkStall first;
    uint32_t count;

    start();
    count = end_fill(a, b->mac, BIG);
    g_assert_cmpuint(count * BIG, >, FABRIC_RING_SIZE * 9 / 10);
    first = a->stall;
    g_assert_false(end_send_or_drop(a, b->mac, 0, BIG));
    g_assert_false(end_send(a, b->mac, 0, BIG));
    g_assert_cmpuint(a->stall.progress, ==, first.progress);

    assert_reaches(a, c);
    end_fill(a, c->mac, BIG);
    g_assert_cmpuint(a->stall.lane, !=, first.lane);

    end_expect(b, 0, BIG);
    end_flush(b);
    g_assert_true(end_send(a, b->mac, count, BIG));
    g_assert_false(end_send(a, b->mac, 0, BIG));
    g_assert_cmpuint(a->stall.lane, ==, first.lane);
    g_assert_cmpuint(a->stall.progress, !=, first.progress);
    end_flush(a);
    for (uint32_t i = 1; i <= count; i++) {
        end_expect(b, i, BIG);
    }
    end_expect_nothing(b);
    finish();
}

static void test_sender_is_woken_for_room(void)
{
    uint32_t count, i = 0;

    start();
    count = end_fill(a, b->mac, BIG);
    g_assert_false(a->ops->want_wakeups(a->link, true));
    end_expect(b, i++, BIG);
    end_flush(b);
    g_assert_cmpuint(wakes(a), ==, 0);
    while (i < count * 3 / 4) {
        end_expect(b, i++, BIG);
    }
    g_assert_cmpuint(wakes(a), ==, 1);
    g_assert_false(a->ops->want_wakeups(a->link, true));
    finish();
}

static void test_room_that_came_earlier(void)
{
    start();
    end_fill(a, b->mac, BIG);
    settle();
    g_assert_true(a->ops->want_wakeups(a->link, true));
    g_assert_false(a->ops->want_wakeups(a->link, true));
    finish();
}

static void test_one_wakeup_per_request(void)
{
    start();
    assert_reaches(a, b);
    g_assert_cmpuint(wakes(b), ==, 0);

    g_assert_false(b->ops->want_wakeups(b->link, true));
    assert_reaches(a, b);
    assert_reaches(a, b);
    g_assert_cmpuint(wakes(b), ==, 1);
    end_send(a, b->mac, 5, 64);
    end_flush(a);
    g_assert_cmpuint(wakes(b), ==, 0);
    g_assert_true(b->ops->want_wakeups(b->link, true));
    end_expect(b, 5, 64);
    assert_reaches(a, b);
    g_assert_cmpuint(wakes(b), ==, 1);

    b->ops->want_wakeups(b->link, true);
    b->ops->want_wakeups(b->link, false);
    assert_reaches(a, b);
    g_assert_cmpuint(wakes(b), ==, 0);
    finish();
}

static void test_peers_take_turns(void)
{
    uint32_t number = 0;
    unsigned before = 0;

    start();
    end_fill(a, c->mac, 64);
    end_send(b, c->mac, 0, 100);
    end_flush(b);
    while (end_take(c, &number) == 64) {
        before++;
    }
    g_assert_cmpuint(before, <=, 32);
    finish();
}

static void test_flooding(void)
{
    Mac unknown = mac_of(99);
    unsigned full_lane;

    start();
    g_assert_true(end_send(a, broadcast, 1, 60));
    g_assert_true(end_send(a, unknown.bytes, 2, QROCE_MAX_FRAME));
    end_flush(a);
    end_expect(b, 1, 60);
    end_expect(b, 2, QROCE_MAX_FRAME);
    end_expect(c, 1, 60);
    end_expect(c, 2, QROCE_MAX_FRAME);
    end_expect_nothing(a);

    end_fill(a, b->mac, BIG);
    full_lane = a->stall.lane;
    a->stall.lane = QROCE_LINK_LANES;
    g_assert_null(a->ops->reserve(a->link, broadcast, BIG, &a->stall));
    g_assert_cmpuint(a->stall.lane, ==, full_lane);
    g_assert_false(end_send_or_drop(a, broadcast, 3, BIG));
    g_assert_false(end_send(a, unknown.bytes, 4, BIG));
    end_flush(a);
    end_expect(c, 3, BIG);
    end_expect(c, 4, BIG);
    finish();
}

static void send_as(End *e, unsigned source, End *to)
{
    memcpy(e->mac, mac_of(source).bytes, MAC_LEN);
    assert_reaches(e, to);
}

static void test_learning(void)
{
    start();
    send_as(b, 50, a);
    assert_reaches(a, b);
    end_expect_nothing(c);

    send_as(c, 50, a);
    assert_reaches(a, c);
    end_expect_nothing(b);

    send_as(b, 50, a);
    assert_reaches(a, b);
    end_expect_nothing(c);

    memcpy(b->mac, broadcast, MAC_LEN);
    assert_reaches(b, a);
    assert_reaches(a, b);
    end_expect(c, 77, 100);
    finish();
}

static void test_table_is_bounded(void)
{
    Mac first = mac_of(1000);

    start();
    for (unsigned source = 1000; source < 5000; source++) {
        send_as(b, source, a);
    }
    assert_reaches(a, b);
    end_expect_nothing(c);
    assert_reaches(a, c);
    end_expect_nothing(b);

    end_send(a, first.bytes, 1, 60);
    end_flush(a);
    end_expect(c, 1, 60);
    finish();
}

static void claim_later(End *e, const uint8_t *mac)
{
    g_usleep(10);
    memcpy(e->mac, mac, MAC_LEN);
    e->ops->announce(e->link, e->mac);
}

static void count_move(void *moves)
{
    ++*(unsigned *)moves;
}

static void test_newest_claim_wins(void)
{
    unsigned moves = 0;
    uint64_t mark;

    start();
    end_send(a, b->mac, 1, 60);
    end_flush(a);
    mark = a->mark;
    a->link->mac_moved = count_move;
    a->link->engine = &moves;
    /* The old owner's last frames are read after the new owner's claim. */
    end_fill(b, a->mac, 64);
    claim_later(c, b->mac);
    settle();
    assert_reaches(a, c);
    end_expect_nothing(b);
    g_assert_cmpint(state_of(a, c->mac, mark), ==, QROCE_PEER_MOVED);
    g_assert_cmpuint(moves, ==, 1);
    a->link->mac_moved = NULL;

    /* Whichever claim a newcomer reads first. */
    for (unsigned i = 0; i < 8; i++) {
        End *winner = i % 2 ? c : b, *loser = i % 2 ? b : c;
        g_autoptr(End) newcomer = NULL;

        claim_later(winner, loser->mac);
        newcomer = end_new(10 + i);
        settle();
        assert_reaches(newcomer, winner);
        end_expect_nothing(loser);
    }
    finish();
}

static void test_destination_ends(void)
{
    start();
    for (int has_run = false; has_run <= true; has_run++) {
        End *destination = end_new(4);

        claim_later(destination, b->mac);
        settle();
        assert_reaches(a, destination);
        if (has_run) {
            assert_reaches(destination, a);
        }
        end_free(destination);
        settle();
        g_assert_cmpint(state_of(a, b->mac, a->mark), ==,
                        has_run ? QROCE_PEER_SILENT : QROCE_PEER_MOVED);
    }
    finish();
}

static void test_claim_fits_a_full_ring(void)
{
    Mac second = mac_of(60);

    start();
    end_fill(b, a->mac, MIN_FRAME);
    claim_later(b, second.bytes);
    settle();
    assert_reaches(a, b);
    end_expect_nothing(c);
    finish();
}

static void test_peer_state(void)
{
    Mac unknown = mac_of(99);
    uint64_t first;

    start();
    end_send(a, b->mac, 1, 60);
    first = a->mark;
    end_send(a, b->mac, 2, 60);
    end_flush(a);
    end_expect(b, 1, 60);
    g_assert_cmpint(state_of(a, b->mac, first), ==, QROCE_PEER_BEHIND);
    b->ops->flush(b->link, true);
    g_assert_cmpint(state_of(a, b->mac, first), ==, QROCE_PEER_UNSURE);
    b->ops->flush(b->link, false);
    g_assert_cmpint(state_of(a, b->mac, first), ==, QROCE_PEER_SILENT);
    g_assert_cmpint(state_of(a, b->mac, a->mark), ==, QROCE_PEER_BEHIND);

    end_expect(b, 2, 60);
    end_send(b, a->mac, 3, 60);
    end_flush(b);
    g_assert_cmpint(state_of(a, b->mac, a->mark), ==, QROCE_PEER_UNSURE);
    end_expect(a, 3, 60);
    g_assert_cmpint(state_of(a, b->mac, a->mark), ==, QROCE_PEER_SILENT);

    end_send(a, unknown.bytes, 4, 60);
    g_assert_cmpint(state_of(a, unknown.bytes, a->mark), ==, QROCE_PEER_SILENT);
    finish();
}

static void test_mark_of_a_restarted_peer(void)
{
    uint64_t mark;

    start();
    end_fill(a, b->mac, BIG);
    mark = a->mark;
    end_free(b);
    b = end_new(2);
    settle();
    end_fill(a, b->mac, BIG);
    g_assert_cmpint(state_of(a, b->mac, mark), ==, QROCE_PEER_MOVED);
    g_assert_cmpint(state_of(a, b->mac, a->mark), ==, QROCE_PEER_BEHIND);
    finish();
}

static void test_light_traffic_uses_few_pages(void)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;

    start();
    for (unsigned i = 0; i < 20000; i++) {
        uintptr_t at = (uintptr_t)a->ops->reserve(a->link, b->mac, 100, NULL);

        lowest = MIN(lowest, at);
        highest = MAX(highest, at);
        assert_reaches(a, b);
        g_assert_cmpint(state_of(a, b->mac, a->mark), ==, QROCE_PEER_SILENT);
    }
    g_assert_cmpuint(highest - lowest, <, 32 * 1024);
    finish();
}

#define STREAM_FRAMES 40000
#define PING_FRAMES 20000

/* Both ends sleep whenever they can, so one lost wake-up stops the test. */
static void exchange(unsigned number, uint32_t frames, uint32_t window)
{
    g_autoptr(End) e = end_new(number);
    Mac other = mac_of(3 - number);
    uint32_t sent = 0, taken = 0, found;
    size_t len;

    /* The other end's claim comes before its first frame. */
    await_peers(e, 1);
    end_send(e, broadcast, 0, size_of_frame(0));
    for (sent = 1; taken < frames || sent < frames;) {
        while ((len = end_take(e, &found))) {
            g_assert_cmpuint(found, ==, taken);
            g_assert_cmpuint(len, ==, size_of_frame(taken));
            taken++;
        }
        while (taken && sent < MIN(frames, taken + window) &&
               end_send(e, other.bytes, sent, size_of_frame(sent))) {
            sent++;
        }
        if (taken < frames || sent < frames) {
            end_sleep(e);
        }
    }
    end_flush(e);
    g_assert_cmpstr(e->warnings->str, ==, "");
}

static void stream(unsigned number)
{
    exchange(number, STREAM_FRAMES, STREAM_FRAMES);
}

static void ping(unsigned number)
{
    exchange(number, PING_FRAMES, 1);
}

static void in_two_processes(void (*body)(unsigned))
{
    pid_t child = spawn(body, 2);

    body(1);
    await_success(child);
}

static void test_streams(void)
{
    in_two_processes(stream);
}

static void test_pings(void)
{
    in_two_processes(ping);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_fabric_test("/ring/every-size-in-order", test_every_size_in_order);
    add_fabric_test("/ring/reservation-lapses", test_reservation_lapses);
    add_fabric_test("/ring/long-burst", test_long_burst_is_published_early);
    add_fabric_test("/ring/taken-frame", test_taken_frame_is_not_overwritten);
    add_fabric_test("/ring/back-pressure", test_back_pressure);
    add_fabric_test("/ring/turns", test_peers_take_turns);
    add_fabric_test("/ring/few-pages", test_light_traffic_uses_few_pages);
    add_fabric_test("/wake/room", test_sender_is_woken_for_room);
    add_fabric_test("/wake/earlier-room", test_room_that_came_earlier);
    add_fabric_test("/wake/once", test_one_wakeup_per_request);
    add_fabric_test("/route/flooding", test_flooding);
    add_fabric_test("/route/learning", test_learning);
    add_fabric_test("/route/bounded", test_table_is_bounded);
    add_fabric_test("/route/newest-claim", test_newest_claim_wins);
    add_fabric_test("/route/destination-ends", test_destination_ends);
    add_fabric_test("/route/claim-in-full-ring", test_claim_fits_a_full_ring);
    add_fabric_test("/mark/states", test_peer_state);
    add_fabric_test("/mark/restarted-peer", test_mark_of_a_restarted_peer);
    add_fabric_test("/processes/streams", test_streams);
    add_fabric_test("/processes/pings", test_pings);
    return g_test_run();
}
