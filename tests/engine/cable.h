/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A link that mistreats frames on request. A MAC's last byte is its lane. */
#ifndef QROCE_TEST_CABLE_H
#define QROCE_TEST_CABLE_H

#include "qroce_engine.h"
#include "ram.h"

#define US 1000LL
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define LATENCY US
#define NUM_PLUGS 2

typedef struct Frame {
    int64_t due;
    uint64_t mark;
    size_t length;
    uint8_t bytes[];
} Frame;

typedef struct Plug {
    QroceLink link;
    GQueue inbox;
    Frame *reserved;
    unsigned reserved_lane;
    Frame *taken;
    uint64_t num_taken;
    bool owing;
    bool wants_wakeups;
    bool stalled;
    bool room_freed;
} Plug;

typedef struct Cable {
    int64_t now;
    GRand *random;
    /* Plug n is lane n + 1. The other lanes lead nowhere. */
    Plug plugs[NUM_PLUGS];
    /* Frames that an inbox holds. */
    unsigned capacity;
    /* A lane that leads nowhere and is always full, or 0. */
    unsigned full_lane;
    /* The chances that a frame meets each fate. */
    double drop, duplicate, delay, corrupt;
    /* Bit n drops the nth frame from now. */
    uint64_t drop_next;
    /* It cannot tell what became of a frame, as with netdev=. */
    bool blind;
    /* Frames sent, and those of them that met some fate. */
    uint64_t frames, mishaps;
    /* What was sent to a lane that leads nowhere, or to a group. */
    GPtrArray *strays;
} Cable;

extern Cable cable;

void cable_init(uint32_t seed);
void cable_free(void);
/* A number from @low to @high, both included, that follows from the seed. */
uint32_t pick(uint32_t low, uint32_t high);
bool chance(double probability);

void plug_inject(Plug *plug, const void *bytes, size_t length);
/* When the link will ask for the plug's engine to run. */
int64_t plug_wakeup(const Plug *plug);

#endif
