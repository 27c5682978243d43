/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Two engines on a cable, with their clock, registers, commands and events. */
#ifndef QROCE_TEST_RIG_H
#define QROCE_TEST_RIG_H

#include "cable.h"

#define EQ_ENTRIES 64
#define COMPLETION_EQ 1
#define VLAN 100
/* The address of a host that the rig does not run. */
#define STRANGER 9

/* Each host has these GIDs. */
enum {
    GID_IPV4,
    GID_IPV6,
    GID_IPV4_VLAN,
    GID_IPV6_VLAN,
    NUM_GIDS
};

typedef struct Eq {
    Memory *memory;
    uint32_t consumer;
} Eq;

typedef struct Node {
    QroceEngine *engine;
    QroceConfig config;
    Plug *plug;
    /* The last byte of its MAC and of its IP addresses. */
    uint8_t host;
    /* Nothing runs it, as if its VM were stopped. */
    bool paused;
    Memory *commands;
    uint32_t num_commands;
    /* The last command, with its results. */
    struct qroce_cmd reply;
    Eq eqs[COMPLETION_EQ + 1];
    unsigned interrupts[QROCE_NUM_EQS];
    unsigned yields;
    bool idle;
    char *last_log;
    /* Every line so far; what befell each frame; each QroceTrace. */
    GString *log;
    GString *notes;
    GArray *steps;
} Node;

extern Node nodes[NUM_PLUGS];

/* Both nodes are enabled and have their event queues and GIDs. */
void rig_init(uint32_t seed, bool exact_timeouts);
void rig_free(void);
/* Add tests that each run on a new rig. A row's first member is its name. */
void add_test(const char *path, void (*test)(void));
void add_rows(const char *path, GTestDataFunc test, const void *rows,
              size_t count, size_t size);
#define ADD_TABLE(path, test, rows) \
    add_rows(path, test, rows, G_N_ELEMENTS(rows), sizeof((rows)[0]))

/* Runs the node that is due first, unless that is after @limit. */
bool rig_step(int64_t limit);
void run_for(int64_t duration);
/* Long enough for traffic, and too short for a usual time-out. */
void settle(void);

void node_start(Node *node);
/* Gives it a new engine, to apply a change to its config, and starts that. */
void node_rebuild(Node *node);
/* Gives it a new engine that has loaded the state of the old one. */
void node_migrate(Node *node);
uint32_t reg_read(Node *node, uint64_t offset);
void reg_write(Node *node, uint64_t offset, uint32_t value);
void ring(Node *node, unsigned context, unsigned doorbell, uint32_t value);
/* Says that a CQ was found empty. */
/* Returns true if the device asks to be polled again. */
bool poll_device(Node *node);
uint64_t counter(Node *node, enum qroce_counter id);
#define COUNT(node, name) counter(node, QROCE_COUNTER_##name)
void expect_log(const Node *node, const char *part);
/* Takes the oldest line, which must match this pattern with '*' and '?'. */
void expect_line(const Node *node, const char *format, ...) G_GNUC_PRINTF(2, 3);
void expect_quiet(const Node *node);
void set_faults(Node *node, const char *format, ...) G_GNUC_PRINTF(2, 3);

enum qroce_cmd_status command(Node *node, const struct qroce_cmd *cmd);
#define CMD(node, op, object, ...)                               \
    command(node, &(struct qroce_cmd){ .opcode = QROCE_CMD_##op, \
                                       .handle = (object),       \
                                       __VA_ARGS__ })
#define EXPECT_CMD(status, ...) \
    g_assert_cmpuint(CMD(__VA_ARGS__), ==, QROCE_CMD_##status)
/* A command that must succeed. Has the value of the handle that comes back. */
#define MUST(node, ...) succeeded(node, CMD(node, __VA_ARGS__))
uint32_t succeeded(const Node *node, enum qroce_cmd_status status);

struct qroce_cmd_gid gid_of(uint8_t host, unsigned index);
struct qroce_av av_to(uint8_t host, unsigned gid_index);

bool take_event(Node *node, unsigned eq, struct qroce_event *event);
#define EVENT(name) (1U << QROCE_EVENT_##name)
/* Settles, then takes all events: one for each bit, all about @handle. */
void expect_events(Node *node, uint32_t handle, uint32_t types);

#endif
