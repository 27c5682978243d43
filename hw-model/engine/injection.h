/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Faults on purpose: the rules that injection_spec.c reads from text. */
#ifndef QROCE_INJECTION_H
#define QROCE_INJECTION_H

#include "engine.h"

#define QROCE_MAX_RULES 32

typedef enum QroceAction {
    QROCE_DROP,
    QROCE_CORRUPT,
    QROCE_DUPLICATE,
    QROCE_REORDER,
    QROCE_MARK,
    QROCE_DELAY,
    QROCE_PARTITION,
    QROCE_LIMIT_RATE,
    QROCE_SET_STATUS,
    QROCE_OVERRUN_CQ,
    QROCE_FAIL_COMMAND,
    QROCE_HANG_COMMAND,
    QROCE_LOSE_INTERRUPT,
    QROCE_FLAP_LINK,
    QROCE_FAIL_QP,
    QROCE_STOP_DEVICE,
    QROCE_ACTIONS
} QroceAction;

/* Where a rule is looked at. */
typedef enum QroceSite {
    QROCE_AT_PACKET = 1 << 0,
    QROCE_AT_FRAME = 1 << 1,
    QROCE_AT_LINK = 1 << 2,
    QROCE_AT_COMPLETION = 1 << 3,
    QROCE_AT_COMMAND = 1 << 4,
    QROCE_AT_INTERRUPT = 1 << 5,
    QROCE_AT_ONCE = 1 << 6,
} QroceSite;

typedef struct QroceRule {
    char *text;
    QroceAction action;
    QroceSite site;
    /* The action's value: nanoseconds, bits per second or a status. */
    uint64_t value;

    /* What it matches; 0 or NULL for anything. */
    uint64_t qpn;
    char *opcode;
    unsigned directions;
    bool has_peer;
    uint8_t peer[QROCE_GID_SIZE];
    /* Which of the matches it hits. */
    double chance;
    uint64_t seed;
    uint64_t nth;
    uint64_t count;
    uint64_t after;

    GRand *random;
    int64_t starts;
    uint64_t matches;
    uint64_t hits;
} QroceRule;

/* An array of QroceRule, or NULL with a message that names the wrong word. */
GPtrArray *qroce_rules_parse(const char *spec, GError **error);
/* "send" is SEND_FIRST, SEND_ONLY_IMM and so on, as well as SEND. */
bool qroce_opcode_matches(const char *pattern, const char *name);

#endif
