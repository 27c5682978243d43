/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The qroce NIC, without I/O, clock or threads. Calls must not overlap or
 * nest. Each does a bounded amount of work; afterwards the caller asks
 * qroce_engine_deadline() when to call qroce_engine_run(). Times are in
 * nanoseconds, are not negative, and never go back.
 */
#ifndef QROCE_ENGINE_H
#define QROCE_ENGINE_H

#include "qroce_hw.h"
#include "qroce_link.h"

#define QROCE_NEVER INT64_MAX

typedef struct QroceEngine QroceEngine;

typedef struct QroceHostOps {
    /*
     * A pointer to the RAM at bus address @addr, valid until the engine call
     * returns, or NULL if there is none or the access is not allowed. May
     * shorten @len, but not to zero. Called several times per packet.
     */
    void *(*map)(void *opaque, uint64_t addr, size_t *len, bool write);
    /* The engine has written to this part of what one map() gave it. */
    void (*written)(void *opaque, uint64_t addr, size_t len);
    /* The same, for QroceConfig.device_memory. */
    void (*device_memory_written)(void *opaque, uint64_t offset, size_t len);
    void (*interrupt)(void *opaque, unsigned vector);
    /* One line on something that the guest or a peer did wrong. */
    void (*log)(void *opaque, const char *message);
    /* True while no vCPU has work, so that spinning starves none of them. */
    bool (*guest_idle)(void *opaque);
} QroceHostOps;

typedef struct QroceConfig {
    uint8_t mac[6];
    /* Where object numbers start, so that a restarted VM has new ones. */
    uint32_t seed;
    /* Offer QROCE_CAP_POLL. */
    bool poll;
    /* Let ACK time-outs run as on hardware, whatever holds the peer up. */
    bool exact_timeouts;
    /* QROCE_MEMORY_SIZE bytes. */
    uint8_t *device_memory;
    /* NULL for a device that only talks to itself. */
    QroceLink *link;
} QroceConfig;

/* The link starts up. */
QroceEngine *qroce_engine_new(const QroceConfig *config,
                              const QroceHostOps *ops, void *opaque);
void qroce_engine_free(QroceEngine *e);
void qroce_engine_reset(QroceEngine *e);

/* These take any offset and size. */
uint64_t qroce_engine_reg_read(QroceEngine *e, uint64_t offset, unsigned size);
void qroce_engine_reg_write(QroceEngine *e, uint64_t offset, uint64_t value,
                            unsigned size, int64_t now);
uint64_t qroce_engine_doorbell_read(QroceEngine *e, uint64_t offset,
                                    unsigned size, int64_t now);
void qroce_engine_doorbell_write(QroceEngine *e, uint64_t offset,
                                 uint64_t value, unsigned size, int64_t now);

/* Takes frames, expires timers and sends. Also call it when the link asks. */
void qroce_engine_run(QroceEngine *e, int64_t now);
/* 0 if there is work left now; QROCE_NEVER if there is nothing to wait for. */
int64_t qroce_engine_deadline(const QroceEngine *e);

/* These two touch no guest memory; the next run does what follows from them. */
void qroce_engine_set_link(QroceEngine *e, bool up);
/* Call it whenever the VM starts running. */
void qroce_engine_announce(QroceEngine *e);

#endif
