/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The connections, and the kind of link, that a seed gives the random test. */
#ifndef QROCE_TEST_SCENE_H
#define QROCE_TEST_SCENE_H

#include "model.h"

typedef struct Host {
    Queue *cq;
    Queue *srq;
    Sink *shared;
    Sink *xrc[2];
    int64_t paused_until;
} Host;

extern Host hosts[NUM_PLUGS];
extern GPtrArray *streams, *sinks, *paged_regions;

static inline Host *host_of(const Node *node)
{
    return &hosts[node - nodes];
}

/* Either 0, or up to @most. */
double sometimes(double most);
/* These include the rig. */
void scene_init(uint32_t seed);
void scene_free(void);

#endif
