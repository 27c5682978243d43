/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The qroce NIC, without I/O, clock or threads. Calls must not overlap or
 * nest. Each does a bounded amount of work; afterwards the caller asks
 * qroce_engine_deadline() when to call qroce_engine_run(). Times are in
 * nanoseconds, are not negative, and never go back.
 */
#ifndef QROCE_ENGINE_H
#define QROCE_ENGINE_H

#include <glib.h>

#include "qroce_hw.h"
#include "qroce_link.h"

#define QROCE_NEVER INT64_MAX

typedef struct QroceEngine QroceEngine;

typedef enum QroceTraceKind {
    QROCE_TRACE_DOORBELL,
    QROCE_TRACE_REQUEST,
    QROCE_TRACE_SENT,
    QROCE_TRACE_RECEIVED,
    QROCE_TRACE_COMPLETION,
} QroceTraceKind;

/* One step in the life of a request. What a kind lacks is 0 or "". */
typedef struct QroceTrace {
    QroceTraceKind kind;
    uint32_t qpn;
    const char *opcode;
    uint32_t length;
    /* Requests and completions. The index is in the send queue. */
    uint64_t wr_id;
    uint32_t index;
    const char *status;
    /* Requests and packets. A request takes @packets PSNs from @psn. */
    uint32_t psn;
    uint32_t packets;
    uint32_t peer_qpn;
} QroceTrace;

typedef struct QroceHostOps {
    /*
     * A pointer to the RAM at bus address @addr, valid until the engine call
     * returns, or NULL if there is none or the access is not allowed. May
     * shorten @len, but not to zero. Called several times per packet.
     */
    void *(*map)(void *opaque, uint64_t addr, size_t *len, bool write);
    /* Optional: why map() has just refused @addr, for a message. */
    const char *(*map_refusal)(void *opaque, uint64_t addr);
    /* The engine has written to this part of what one map() gave it. */
    void (*written)(void *opaque, uint64_t addr, size_t len);
    /* The same, for QroceConfig.device_memory. */
    void (*device_memory_written)(void *opaque, uint64_t offset, size_t len);
    void (*interrupt)(void *opaque, unsigned vector);
    /* One line on something that went wrong. Repeats are already folded. */
    void (*log)(void *opaque, const char *message);
    /* True while no vCPU has work, so that spinning starves none of them. */
    bool (*guest_idle)(void *opaque);
    /* The calling vCPU only waits: let threads that have work run first. */
    void (*yield)(void *opaque);
    /* With QROCE_OBSERVE_FRAMES. @note is "", or what befell the frame. */
    void (*frame)(void *opaque, const uint8_t *data, size_t len, bool sent,
                  const char *note);
    /* With QROCE_OBSERVE_STEPS. */
    void (*trace)(void *opaque, const QroceTrace *step);
} QroceHostOps;

typedef struct QroceConfig {
    uint8_t mac[6];
    /* Nobody chose it, so a saved state may bring its own. */
    bool mac_generated;
    /* Where object numbers start, so that a restarted VM has new ones. */
    uint32_t seed;
    /* Offer QROCE_CAP_POLL. */
    bool poll;
    /* Let ACK time-outs run as on hardware, whatever holds the peer up. */
    bool exact_timeouts;
    /* Also log, after "strict: ", mistakes that hardware lets pass. */
    bool strict;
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

/* Saving and loading touch no guest memory. Frames in flight are left out. */

/* No state is larger. */
#define QROCE_MAX_SAVED (1U << 30)

GBytes *qroce_engine_save(const QroceEngine *e);
/*
 * Takes any bytes, and any time: the clock starts anew. If they are refused,
 * the device is as after a reset.
 */
bool qroce_engine_load(QroceEngine *e, const uint8_t *data, size_t size,
                       int64_t now, GError **error);
/* QroceConfig.mac, or the one that a saved state has brought. */
const uint8_t *qroce_engine_mac(const QroceEngine *e);

/* For debugging. These write no guest memory, so the VM may be stopped. */

enum {
    QROCE_OBSERVE_FRAMES = 1 << 0,
    QROCE_OBSERVE_STEPS = 1 << 1,
};

void qroce_engine_observe(QroceEngine *e, unsigned what);
/* Logs the repeats that have only been counted so far. */
void qroce_engine_flush_log(QroceEngine *e);
/* Whether qroce_engine_set_faults() would take @spec. */
bool qroce_faults_check(const char *spec, GError **error);
/* Replaces the faults to inject. A bad @spec changes nothing. */
bool qroce_engine_set_faults(QroceEngine *e, const char *spec, int64_t now,
                             GError **error);
/* How far the rules have got, as text that the caller must free. */
char *qroce_engine_fault_progress(const QroceEngine *e);
/* Returns false unless @text came from as many rules. */
bool qroce_engine_set_fault_progress(QroceEngine *e, const char *text);
/* Trees of a{sv}, arrays, t, s and b, which the caller must unref. */
GVariant *qroce_engine_inspect(QroceEngine *e, int64_t now);
GVariant *qroce_engine_counters(const QroceEngine *e);

#endif
