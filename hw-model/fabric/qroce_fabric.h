/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The link between devices on one host; see docs/fabric.md. It has no thread
 * and no lock, so calls into it, its handlers included, must not overlap.
 */
#ifndef QROCE_FABRIC_H
#define QROCE_FABRIC_H

#include <glib.h>

#include "qroce_link.h"

typedef struct QroceFabric QroceFabric;

typedef void QroceFabricHandler(void *arg);

typedef struct QroceFabricHostOps {
    /* Call @handler whenever @fd is readable or hung up; NULL stops that. */
    void (*watch)(void *opaque, int fd, QroceFabricHandler *handler, void *arg);
    /* Have the engine run. Only a handler calls this, as its last step. */
    void (*wake)(void *opaque);
    /* One line on a peer that cannot be served. */
    void (*warn)(void *opaque, const char *message);
} QroceFabricHostOps;

/* Joins the fabric in the folder @dir, which is created if it is missing. */
QroceFabric *qroce_fabric_new(const char *dir, const QroceFabricHostOps *ops,
                              void *opaque, GError **error);
void qroce_fabric_free(QroceFabric *f);
/* Only removes the socket's file, for a process that is about to exit. */
void qroce_fabric_unlink(QroceFabric *f);

QroceLink *qroce_fabric_link(QroceFabric *f);
/* How many other ends have finished the handshake and are still there. */
unsigned qroce_fabric_peer_count(const QroceFabric *f);

#endif
