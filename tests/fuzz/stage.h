/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What every input finds: two nodes with one connection and one object of each
 * kind. It is the same each time, so a seed's numbers, keys and PSNs hold.
 */
#ifndef QROCE_TEST_STAGE_H
#define QROCE_TEST_STAGE_H

#include "fuzz.h"
#include "pair.h"

#define STAGE_REGION_SIZE 8192

typedef enum Connection {
    RC_KERNEL,
    RC_SHARED,
    RC_PAGED,
    UC,
    UD,
    XRC,
    RAW,
    CONNECTIONS
} Connection;

typedef struct Props {
    Side sides[CONNECTIONS];
    /* In another protection domain. */
    Region *secret;
    uint32_t windows[2];
    uint32_t fast_key;
    uint32_t flow;
} Props;

extern Props stage[NUM_PLUGS];
extern const uint8_t stage_group[16];

/* This includes the rig. */
void stage_init(bool strict);
/* Makes a connection the client and server of pair.h. */
void stage_choose(Connection connection, unsigned client_node);
/* Requests of each kind that the chosen connection has, as an array of Wr. */
GArray *stage_requests(Connection connection);
/* Posts those from this node, and receives for them on the other. */
void stage_post(Connection connection, unsigned client_node);
/* Runs for a while, but not for more than a few engine calls. */
void stage_wait(int64_t duration);
/* Lets time-outs run, resets, and frees the rig. */
void stage_end(void);

#endif
