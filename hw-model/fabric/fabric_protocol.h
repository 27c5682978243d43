/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What two ends of a fabric exchange. Both are on one host: native order. */
#ifndef QROCE_FABRIC_PROTOCOL_H
#define QROCE_FABRIC_PROTOCOL_H

#include <stdint.h>

#include "qroce_hw.h"

#define FABRIC_MAGIC 0x66637271 /* "qrcf" */
/* Changes with every change to this file. */
#define FABRIC_VERSION 1

/* An end's socket is its ID, as 16 hexadecimal digits, and this. */
#define FABRIC_SOCKET_SUFFIX ".qroce"

/*
 * The first bytes on a connection, each way, sent with a memfd that holds the
 * sender's FabricRing. Any later byte is a wake-up.
 */
typedef struct FabricHello {
    uint32_t magic;
    uint32_t version;
    uint64_t id;
} FabricHello;

#define FABRIC_RING_SIZE (1024 * 1024)
#define FABRIC_RECORD_ALIGN 64
/* Two cache lines, since processors fetch them in pairs. */
#define FABRIC_APART __attribute__((aligned(128)))

typedef enum FabricRecordKind {
    FABRIC_RECORD_FRAME = 1,
    FABRIC_RECORD_CLAIM,
} FabricRecordKind;

typedef struct FabricRecord {
    uint32_t kind;
    uint32_t len;
    /* Puts the payload behind Ethernet, IPv4, UDP and BTH on a cache line. */
    uint8_t pad[2];
    uint8_t body[];
} FabricRecord;

/* "This MAC has been here since @time", in CLOCK_MONOTONIC microseconds. */
typedef struct FabricClaim {
    uint64_t mac;
    int64_t time;
} FabricClaim;

/*
 * All that one end tells another. Only its creator can write to it. A position
 * is a free-running count of bytes.
 */
typedef struct FabricRing {
    /* Where the records end. */
    uint64_t head FABRIC_APART;
    /* No record lies before this. It only moves while the ring is empty. */
    uint64_t start;

    /* In the other end's ring: what may be overwritten, ... */
    uint64_t freed FABRIC_APART;
    /* ... what an engine call that has ended took, ... */
    uint64_t taken;
    /* ... and what needs no further answer. */
    uint64_t settled;

    /* Unless 0, asks for a wake-up. Each value is good for one. */
    uint64_t wake_ticket FABRIC_APART;
    /* Unless 0, the wake-up is also due once this much of @data is freed. */
    uint64_t room_at;

    /* A record runs on past the ring's end, so that it is in one piece. */
    uint8_t data[FABRIC_RING_SIZE + QROCE_MAX_FRAME +
                 FABRIC_RECORD_ALIGN] FABRIC_APART;
} FabricRing;

#endif
