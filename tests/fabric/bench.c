/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fabric between two processes, with no VM and no engine. Each end copies
 * and sums a payload once, as the engine does, so the bandwidth here is the
 * most that two devices can reach on this host.
 */
#include <libdeflate.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "end.h"

/* Ethernet, IPv4, UDP and BTH. */
#define HEADERS 54
#define ICRC_LEN 4
#define REPEATS 5
#define IDLE_CALLS 10000000

typedef struct Case {
    const char *name;
    size_t payload;
    /* Frames per flush. */
    unsigned burst;
    /* Bursts per repeat. */
    unsigned count;
    /* Every burst is answered, rather than the last. */
    bool ping;
    bool sleep;
} Case;

static const Case cases[] = {
    { "8 B ping, polling", 8, 1, .count = 200000, .ping = true },
    { "8 B ping, sleeping", 8, 1, .count = 10000, .ping = true, .sleep = true },
    { "4 KiB ping, polling", 4096, 1, .count = 100000, .ping = true },
    { "8 B stream, polling", 8, 1, .count = 2000000 },
    { "1 KiB stream, polling", 1024, 64, .count = 20000 },
    { "4 KiB stream, polling", 4096, 16, .count = 40000 },
    { "4 KiB stream, sleeping", 4096, 16, .count = 40000, .sleep = true },
};

static End *e;
static Mac other;
/* Stands for a 64 KiB message in guest memory. */
alignas(4096) static uint8_t message[65536];

static double now_ns(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static void wait_for_peer(const Case *c)
{
    if (c->sleep) {
        end_sleep(e);
    } else {
        end_flush(e);
    }
}

static void send_burst(const Case *c, unsigned frames)
{
    size_t summed = HEADERS + c->payload;

    for (unsigned i = 0; i < frames; i++) {
        uint8_t *frame;
        uint32_t crc;

        while (!(frame = e->ops->reserve(e->link, other.bytes,
                                         summed + ICRC_LEN, &e->stall))) {
            wait_for_peer(c);
        }
        memcpy(frame, other.bytes, MAC_LEN);
        memcpy(frame + MAC_LEN, e->mac, MAC_LEN);
        memcpy(frame + HEADERS, message + i * c->payload, c->payload);
        crc = libdeflate_crc32(0, message + i * c->payload, c->payload);
        memcpy(frame + summed, &crc, ICRC_LEN);
        e->ops->commit(e->link, &e->mark);
    }
    end_flush(e);
}

static void take_burst(const Case *c, unsigned frames)
{
    for (unsigned i = 0; i < frames; i++) {
        const uint8_t *frame;
        uint32_t crc;
        size_t len;

        while (!(frame = e->ops->receive(e->link, &len))) {
            wait_for_peer(c);
        }
        crc = libdeflate_crc32(0, frame + HEADERS, c->payload);
        g_assert(memcmp(&crc, frame + len - ICRC_LEN, ICRC_LEN) == 0);
        memcpy(message + i * c->payload, frame + HEADERS, c->payload);
    }
}

static void run_once(const Case *c, bool client)
{
    for (unsigned i = 1; i <= c->count; i++) {
        (client ? send_burst : take_burst)(c, c->burst);
        if (c->ping || i == c->count) {
            (client ? take_burst : send_burst)(c, 1);
        }
    }
}

static int by_value(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static void run_case(const Case *c, bool client)
{
    double times[REPEATS], per_frame;

    for (unsigned i = 0; i < REPEATS; i++) {
        double start = now_ns();

        run_once(c, client);
        times[i] = now_ns() - start;
    }
    qsort(times, REPEATS, sizeof(*times), by_value);
    per_frame = times[REPEATS / 2] / c->count / c->burst;
    if (client && c->ping) {
        printf("%-24s %8.2f us one way\n", c->name, per_frame / 2000);
    } else if (client) {
        printf("%-24s %8.2f GB/s %8.2f M frames/s\n", c->name,
               c->payload / per_frame, 1000 / per_frame);
    }
}

static void time_idle_calls(void)
{
    double start = now_ns();
    size_t len;

    for (unsigned i = 0; i < IDLE_CALLS; i++) {
        e->ops->receive(e->link, &len);
        e->ops->flush(e->link, false);
        e->ops->want_wakeups(e->link, true);
    }
    printf("%-24s %8.2f ns\n", "idle engine call",
           (now_ns() - start) / IDLE_CALLS);
}

/* Two ends that poll on one core would only measure the scheduler. */
static void move_to_core(unsigned nth)
{
    cpu_set_t allowed, chosen;

    g_assert_no_errno(sched_getaffinity(0, sizeof(allowed), &allowed));
    CPU_ZERO(&chosen);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0) {
            CPU_SET(cpu, &chosen);
        }
    }
    if (sched_setaffinity(0, sizeof(chosen), &chosen) < 0) {
        g_error("the benchmark needs two cores");
    }
}

static void run(unsigned client)
{
    move_to_core(client);
    e = end_new(client);
    other = mac_of(!client);
    await_peers(e, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        run_case(&cases[i], client);
    }
    if (client) {
        time_idle_calls();
        /* The server stays until now, so that there is a peer to look at. */
        send_burst(&cases[1], 1);
    } else {
        take_burst(&cases[1], 1);
    }
    end_free(e);
}

int main(void)
{
    pid_t server;

    setlinebuf(stdout);
    make_fabric_dir();
    server = spawn(run, false);
    run(true);
    await_success(server);
    remove_fabric_dir();
    return 0;
}
