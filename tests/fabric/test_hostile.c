/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A peer that breaks the protocol harms only its own connection. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "victim.h"

static void assert_thrown_out(int fd, const char *reason)
{
    char bytes[64];
    ssize_t len;

    settle();
    do {
        len = recv(fd, bytes, sizeof(bytes), 0);
    } while (len > 0);
    g_assert_true(len == 0 || errno == ECONNRESET);
    close(fd);
    if (!strstr(victim->warnings->str, reason)) {
        g_error("expected '%s', got '%s'", reason, victim->warnings->str);
    }
    g_string_truncate(victim->warnings, 0);
    g_assert_cmpuint(qroce_fabric_peer_count(victim->fabric), ==, 1);
}

static void assert_ring_refused(int ring, const char *reason)
{
    assert_thrown_out(introduce(&good_hello, sizeof(good_hello), ring, 1),
                      reason);
}

static void test_bad_hellos(void)
{
    FabricHello wrong_magic = { 0, FABRIC_VERSION, 1 };
    FabricHello newer = { FABRIC_MAGIC, FABRIC_VERSION + 1, 1 }, answer;
    int fd;

    victim_start();
    for (size_t len = 1; len < sizeof(good_hello); len++) {
        assert_thrown_out(introduce(&good_hello, len, good_memfd(), 1),
                          "protocol");
    }
    fd = introduce(&wrong_magic, sizeof(wrong_magic), good_memfd(), 3);
    assert_thrown_out(fd, "protocol");
    fd = introduce(&good_hello, sizeof(good_hello), good_memfd(), 0);
    assert_thrown_out(fd, "did not arrive");

    fd = introduce(&newer, sizeof(newer), good_memfd(), 1);
    g_assert_cmpint(recv(fd, &answer, sizeof(answer), 0), ==, sizeof(answer));
    g_assert_cmpuint(answer.version, ==, FABRIC_VERSION);
    assert_thrown_out(fd, "another version");

    fd = introduce(&answer, sizeof(answer), good_memfd(), 1);
    assert_thrown_out(fd, "another end's ID");
    victim_finish();
}

static void test_bad_descriptors(void)
{
    int ends[2];

    victim_start();
    assert_ring_refused(make_memfd(sizeof(FabricRing), 0), "sealed");
    assert_ring_refused(make_memfd(sizeof(FabricRing), F_SEAL_GROW), "sealed");
    assert_ring_refused(make_memfd(4096, F_SEAL_SHRINK), "wrong size");
    assert_ring_refused(make_memfd(0, F_SEAL_SHRINK), "wrong size");
    assert_ring_refused(open(fabric_dir(), O_RDONLY), "sealed");
    g_assert_no_errno(pipe(ends));
    assert_ring_refused(ends[0], "sealed");
    assert_ring_refused(ends[1], "sealed");
    victim_finish();
}

static void test_our_ring_is_read_only(void)
{
    g_autofree struct cmsghdr *control = g_malloc0(CMSG_SPACE(sizeof(int)));
    FabricHello hello;
    struct iovec iov = { &hello, sizeof(hello) };
    struct msghdr message = {
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(sizeof(int)),
    };
    int fd, ring;

    victim_start();
    fd = introduce(&good_hello, sizeof(good_hello), good_memfd(), 1);
    g_assert_cmpint(recvmsg(fd, &message, 0), ==, sizeof(hello));
    memcpy(&ring, CMSG_DATA(control), sizeof(ring));
    g_assert_true(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, ring, 0) ==
                  MAP_FAILED);
    g_assert_cmpint(write(ring, "x", 1), ==, -1);
    g_assert_cmpint(ftruncate(ring, 0), ==, -1);
    close(ring);
    close(fd);
    victim_finish();
}

static void test_silent_callers_give_way(void)
{
    int fds[QROCE_LINK_LANES + 10];
    End *late;

    victim_start();
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        fds[i] = call_victim();
        serve(0);
    }
    late = end_new(3);
    settle();
    assert_reaches(late, victim);
    end_free(late);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        close(fds[i]);
    }
    victim_finish();
}

static void test_full_fabric(void)
{
    struct sockaddr_un addresses[QROCE_LINK_LANES + 1];
    int fds[QROCE_LINK_LANES + 1];
    g_autoptr(GError) error = NULL;

    for (unsigned i = 0; i < G_N_ELEMENTS(fds); i++) {
        g_autofree char *name =
            g_strdup_printf("%016x" FABRIC_SOCKET_SUFFIX, i);

        if (i == QROCE_LINK_LANES) {
            end_free(end_new(1));
        }
        addresses[i] = address_of(name);
        fds[i] = make_socket();
        g_assert_no_errno(bind(fds[i], (struct sockaddr *)&addresses[i],
                               sizeof(addresses[i])));
        g_assert_no_errno(listen(fds[i], 8));
    }
    g_assert_null(end_try_new(fabric_dir(), 1, &error));
    g_assert_nonnull(strstr(error->message, "256 peers"));
    for (unsigned i = 0; i < G_N_ELEMENTS(fds); i++) {
        close(fds[i]);
        unlink(addresses[i].sun_path);
    }
}

/* A peer that the victim has accepted, and whose ring the test writes. */
typedef struct Rogue {
    int socket;
    FabricRing *ring;
} Rogue;

static Rogue rogue_new(void)
{
    int ring = good_memfd();
    Rogue r = {
        .ring = mmap(NULL, sizeof(FabricRing), PROT_READ | PROT_WRITE,
                     MAP_SHARED, ring, 0),
    };

    r.socket = introduce(&good_hello, sizeof(good_hello), ring, 1);
    g_assert_cmpuint(qroce_fabric_peer_count(victim->fabric), ==, 2);
    return r;
}

static void rogue_free(Rogue *r)
{
    close(r->socket);
    munmap(r->ring, sizeof(FabricRing));
}

static FabricRecord *rogue_write(Rogue *r, uint64_t position, uint32_t kind,
                                 uint32_t len)
{
    FabricRecord *record = (void *)&r->ring->data[position % FABRIC_RING_SIZE];

    record->kind = kind;
    record->len = len;
    return record;
}

static void rogue_claim(Rogue *r, FabricClaim claim)
{
    FabricRecord *record =
        rogue_write(r, r->ring->head, FABRIC_RECORD_CLAIM, sizeof(claim));

    memcpy(record->body, &claim, sizeof(claim));
    r->ring->head += FABRIC_RECORD_ALIGN;
}

static void test_bad_rings(void)
{
    static const struct {
        uint64_t start, head;
        uint32_t kind, len;
        const char *reason;
    } cases[] = {
        { 0, FABRIC_RING_SIZE + 64, FABRIC_RECORD_FRAME, 0, "index" },
        { 0, -64, FABRIC_RECORD_FRAME, 0, "index" },
        { 0, 65, FABRIC_RECORD_FRAME, 0, "index" },
        { 4, 68, FABRIC_RECORD_FRAME, 0, "index" },
        { 128, 64, FABRIC_RECORD_FRAME, 0, "index" },
        { 64, 64, FABRIC_RECORD_FRAME, 0, "index" },
        { 0, 64, FABRIC_RECORD_FRAME, 64, "record" },
        { 0, 65536, FABRIC_RECORD_FRAME, QROCE_MAX_FRAME + 1, "record" },
        { 0, 64, FABRIC_RECORD_FRAME, UINT32_MAX, "record" },
        { 0, 64, FABRIC_RECORD_CLAIM, 1, "record" },
        { 0, 64, 0, 0, "record" },
    };

    victim_start();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Rogue r = rogue_new();
        int fd;

        rogue_write(&r, 0, cases[i].kind, cases[i].len);
        r.ring->start = cases[i].start;
        r.ring->head = cases[i].head;
        end_expect_nothing(victim);
        g_assert_false(victim->ops->want_wakeups(victim->link, true));
        fd = dup(r.socket);
        g_assert(fd >= 0);
        assert_thrown_out(fd, cases[i].reason);
        rogue_free(&r);
    }
    victim_finish();
}

static void test_scribbled_ring(void)
{
    g_autofree uint8_t *copy = g_malloc(QROCE_MAX_FRAME);
    unsigned frames = 0;

    victim_start();
    for (unsigned round = 0; round < 300; round++) {
        Rogue r = rogue_new();
        uint64_t position = (uint64_t)g_test_rand_int() * FABRIC_RING_SIZE -
                            g_test_rand_int_range(0, 200) * FABRIC_RECORD_ALIGN;
        const uint8_t *frame;
        size_t len;

        r.ring->start = position;
        r.ring->head = position + 40000 * g_test_rand_int_range(1, 4);
        for (; position != r.ring->head; position += FABRIC_RECORD_ALIGN) {
            FabricRecord *record =
                rogue_write(&r, position, FABRIC_RECORD_FRAME,
                            g_test_rand_int_range(0, QROCE_MAX_FRAME + 500));

            record->body[2 * MAC_LEN - 1] = g_test_rand_int();
        }
        r.ring->freed = r.ring->room_at = g_test_rand_int();
        r.ring->wake_ticket = g_test_rand_int();
        while ((frame = victim->ops->receive(victim->link, &len))) {
            g_assert_cmpuint(len, <=, QROCE_MAX_FRAME);
            memcpy(copy, frame, len);
            frames++;
        }
        end_send_or_drop(victim, broadcast, 0, QROCE_MAX_FRAME);
        rogue_free(&r);
        settle();
        settle();
    }
    g_assert_cmpuint(frames, >, 300);
    victim_finish();
}

/* It asks for wake-ups without end, and never reads one. */
static void test_unread_wakeups_do_not_block(void)
{
    Mac mac = mac_of(7);
    Rogue r;

    victim_start();
    r = rogue_new();
    rogue_claim(&r, (FabricClaim){ .mac = 0x020000000007 });
    settle();
    for (unsigned i = 1; i < 10000; i++) {
        r.ring->wake_ticket = i;
        g_assert_true(end_send(victim, mac.bytes, i, MIN_FRAME));
        end_flush(victim);
    }
    end_expect_nothing(bystander);
    rogue_free(&r);
    victim_finish();
}

static void test_claims_do_not_hold_the_caller(void)
{
    Rogue r;

    victim_start();
    r = rogue_new();
    for (unsigned i = 0; i < 10000; i++) {
        rogue_claim(&r, (FabricClaim){ .mac = i });
    }
    end_expect_nothing(victim);
    g_assert_true(victim->ops->want_wakeups(victim->link, true));
    while (victim->ops->want_wakeups(victim->link, true)) {
        end_expect_nothing(victim);
    }
    rogue_free(&r);
    victim_finish();
}

static void test_claim_from_the_future(void)
{
    Rogue r;

    victim_start();
    r = rogue_new();
    rogue_claim(&r, (FabricClaim){ 0x020000000002, INT64_MAX });
    settle();
    bystander->ops->announce(bystander->link, bystander->mac);
    settle();
    assert_reaches(victim, bystander);
    rogue_free(&r);
    victim_finish();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_fabric_test("/handshake/hellos", test_bad_hellos);
    add_fabric_test("/handshake/descriptors", test_bad_descriptors);
    add_fabric_test("/handshake/read-only", test_our_ring_is_read_only);
    add_fabric_test("/handshake/silent", test_silent_callers_give_way);
    add_fabric_test("/handshake/full", test_full_fabric);
    add_fabric_test("/ring/malformed", test_bad_rings);
    add_fabric_test("/ring/scribbled", test_scribbled_ring);
    add_fabric_test("/ring/unread-wakeups", test_unread_wakeups_do_not_block);
    add_fabric_test("/claim/endless", test_claims_do_not_hold_the_caller);
    add_fabric_test("/claim/future", test_claim_from_the_future);
    return g_test_run();
}
