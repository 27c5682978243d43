/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Random requests, and what must come of them. A request changes the model
 * when it is posted; the devices are compared with it as completions arrive.
 */
#ifndef QROCE_TEST_MODEL_H
#define QROCE_TEST_MODEL_H

#include "driver.h"

#define MAX_LENGTH 12500
/* A slot has room for a message, and for gaps between its SGEs. */
#define SLOT_SIZE 13000
#define TARGET_SIZE 16384
#define NUM_RECEIVES 8

/* The buffers of one request or receive. */
typedef struct Slot {
    const Region *region;
    size_t offset;
    struct ibv_sge sges[QROCE_MAX_SGE];
    unsigned num_sge;
    uint8_t expected[SLOT_SIZE];
} Slot;

typedef struct Receive {
    Slot slot;
    bool posted;
    uint32_t index;
} Receive;

/* A receive queue, shared or not. */
typedef struct Sink {
    Node *node;
    struct qroce_ring *ring;
    uint32_t srqn; /* 0 if it is a QP's own */
    uint32_t completed;
    Receive receives[NUM_RECEIVES];
} Sink;

/* What a receive completion must say, and its buffers hold. */
typedef struct Message {
    struct qroce_cqe cqe;
    const Sink *sink;
    const uint8_t *data; /* NULL for a write */
} Message;

typedef struct Request {
    Slot slot;
    struct qroce_send_wqe wqe;
    uint32_t length;
    size_t target_offset;
} Request;

typedef enum GrantState {
    GRANT_FREE,
    GRANT_CHANGING,
    GRANT_VALID,
} GrantState;

/* One direction of a connection. */
typedef struct Stream {
    Qp *requester;
    Qp *responder;
    struct Stream *reverse;
    struct qroce_av av;
    uint32_t mtu;
    Sink *sinks[2];
    Region *source;
    Region *target;
    uint8_t target_model[TARGET_SIZE];
    /* A second key for the target, or 0. The reverse stream makes it valid. */
    uint32_t grant_key;
    uint64_t grant_iova;
    GrantState grant;
    Request requests[DEPTH];
    uint32_t completed;
    uint32_t last_signaled;
    bool failed;
    /* Those not received yet; if it is unreliable, also those that were. */
    GPtrArray *messages;
    /* What it would take with no loss, in both directions. */
    uint64_t packets;
} Stream;

static inline bool is_reliable(const Stream *s)
{
    return s->requester->type == QROCE_QP_RC ||
           s->requester->type == QROCE_QP_XRC_SEND;
}

static inline uint32_t outstanding(const Stream *s)
{
    return s->requester->sq.producer - s->completed;
}

/* model_send.c */
/* Fills the slot with noise, and spreads SGEs of @length bytes over it. */
void slot_prepare(Slot *slot, uint32_t length);
/* Expects @data at @offset in the slot's SGEs. */
void slot_scatter(Slot *slot, size_t offset, const void *data, size_t size);
void slot_check(const Slot *slot);
uint8_t random_opcode(const Stream *s);
/* The queue must have room. */
void model_post_send(Stream *s, uint8_t opcode, bool signaled);
void model_check_send(Stream *s, const struct qroce_cqe *cqe);
/* Only while nothing is in flight. */
void model_check_target(const Stream *s);

/* model_receive.c */
/* Returns false if all of the sink's receives are posted. */
bool model_post_receive(Sink *sink);
void model_check_receive(Stream *s, const struct qroce_cqe *cqe);
/* For any completion, once contents can no longer be foretold. */
void model_check_order(Stream *s, const struct qroce_cqe *cqe);

#endif
