/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "rig.h"

/* More runs than this in which no time passes are a spin. */
#define MAX_RUNS_AT_ONCE 100000

Node nodes[NUM_PLUGS];

static void device_memory_written(void *opaque, uint64_t offset, size_t len)
{
    g_assert_cmpuint(offset + len, <=, QROCE_MEMORY_SIZE);
}

static void interrupt(void *opaque, unsigned vector)
{
    Node *node = opaque;

    g_assert_cmpuint(vector, <, QROCE_NUM_EQS);
    node->interrupts[vector]++;
}

static void log_line(void *opaque, const char *message)
{
    Node *node = opaque;

    g_assert_null(strchr(message, '\n'));
    g_set_str(&node->last_log, message);
    g_string_append_printf(node->log, "%s\n", message);
    if (g_test_verbose()) {
        g_test_message("host %u: %s", node->host, message);
    }
}

static bool guest_idle(void *opaque)
{
    return ((Node *)opaque)->idle;
}

static void yield(void *opaque)
{
    ((Node *)opaque)->yields++;
}

static void note_frame(void *opaque, const uint8_t *data, size_t len, bool sent,
                       const char *note)
{
    g_string_append_printf(((Node *)opaque)->notes, "%s %zu %s\n",
                           sent ? "tx" : "rx", len, note);
}

static void note_step(void *opaque, const QroceTrace *step)
{
    g_array_append_val(((Node *)opaque)->steps, *step);
}

static const QroceHostOps host_ops = {
    .map = ram_map,
    .written = ram_written,
    .device_memory_written = device_memory_written,
    .interrupt = interrupt,
    .log = log_line,
    .guest_idle = guest_idle,
    .yield = yield,
    .frame = note_frame,
    .trace = note_step,
};

void expect_line(const Node *node, const char *format, ...)
{
    g_autofree char *line =
        g_strndup(node->log->str, strcspn(node->log->str, "\n"));
    g_autofree char *pattern = NULL;
    va_list args;

    va_start(args, format);
    pattern = g_strdup_vprintf(format, args);
    va_end(args);
    if (!line[0] || !g_pattern_match_simple(pattern, line)) {
        g_error("host %u says \"%s\", not \"%s\"", node->host, line, pattern);
    }
    g_string_erase(node->log, 0, (gssize)strlen(line) + 1);
}

void expect_quiet(const Node *node)
{
    g_assert_cmpstr(node->log->str, ==, "");
}

void set_faults(Node *node, const char *format, ...)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *spec = NULL;
    va_list args;

    va_start(args, format);
    spec = g_strdup_vprintf(format, args);
    va_end(args);
    qroce_engine_set_faults(node->engine, spec, cable.now, &error);
    g_assert_no_error(error);
}

void expect_log(const Node *node, const char *part)
{
    if (!node->last_log || !strstr(node->last_log, part)) {
        g_error("\"%s\" does not say \"%s\"", node->last_log, part);
    }
}

uint32_t reg_read(Node *node, uint64_t offset)
{
    return qroce_engine_reg_read(node->engine, offset, 4);
}

void reg_write(Node *node, uint64_t offset, uint32_t value)
{
    qroce_engine_reg_write(node->engine, offset, value, 4, cable.now);
}

void ring(Node *node, unsigned context, unsigned doorbell, uint32_t value)
{
    qroce_engine_doorbell_write(node->engine,
                                context * QROCE_DOORBELL_PAGE + doorbell, value,
                                4, cable.now);
}

bool poll_device(Node *node)
{
    return qroce_engine_doorbell_read(node->engine, QROCE_DB_POLL, 4,
                                      cable.now) == QROCE_POLL_AGAIN;
}

uint64_t counter(Node *node, enum qroce_counter id)
{
    return qroce_engine_reg_read(node->engine, QROCE_REG_COUNTERS + 8 * id, 8);
}

enum qroce_cmd_status command(Node *node, const struct qroce_cmd *cmd)
{
    struct qroce_cmd *slot = (struct qroce_cmd *)node->commands->bytes +
                             node->num_commands++ % QROCE_CMD_SLOTS;

    *slot = *cmd;
    reg_write(node, QROCE_REG_CMD_PRODUCER, node->num_commands);
    node->reply = *slot;
    return slot->status;
}

uint32_t succeeded(const Node *node, enum qroce_cmd_status status)
{
    if (status != QROCE_CMD_OK) {
        g_error("command status %u: %s", status, node->last_log);
    }
    return node->reply.handle;
}

struct qroce_cmd_gid gid_of(uint8_t host, unsigned index)
{
    struct qroce_cmd_gid gids[NUM_GIDS] = {
        { .gid = { [10] = 0xff, 0xff, 192, 0, 2, host } },
        { .gid = { 0x20, 0x01, 0x0d, 0xb8, [15] = host } },
        { .gid = { [10] = 0xff, 0xff, 198, 51, 100, host } },
        { .gid = { 0x20, 0x01, 0x0d, 0xb8, 0, 1, [15] = host } },
    };

    gids[index].mac[0] = 2;
    gids[index].mac[5] = host;
    gids[index].vlan = index >= GID_IPV4_VLAN ? VLAN : QROCE_NO_VLAN;
    return gids[index];
}

struct qroce_av av_to(uint8_t host, unsigned gid_index)
{
    struct qroce_cmd_gid gid = gid_of(host, gid_index);
    struct qroce_av av = {
        .udp_sport = 0xc123,
        .gid_index = gid_index,
        .hop_limit = 64,
    };

    memcpy(av.dgid, gid.gid, sizeof(av.dgid));
    memcpy(av.dmac, gid.mac, sizeof(av.dmac));
    return av;
}

bool take_event(Node *node, unsigned number, struct qroce_event *event)
{
    Eq *eq = &node->eqs[number];

    *event =
        ((struct qroce_event *)eq->memory->reported)[eq->consumer % EQ_ENTRIES];
    if (event->stamp != QROCE_STAMP(eq->consumer)) {
        return false;
    }
    g_assert_cmpuint(node->interrupts[number], >, 0);
    reg_write(node, QROCE_REG_EQ_CONSUMER + 4 * number, ++eq->consumer);
    return true;
}

void expect_events(Node *node, uint32_t handle, uint32_t types)
{
    struct qroce_event event;
    uint32_t seen = 0;

    settle();
    for (unsigned eq = 0; eq < G_N_ELEMENTS(node->eqs); eq++) {
        while (take_event(node, eq, &event)) {
            g_assert_cmphex(1U << event.type & types & ~seen, !=, 0);
            g_assert_cmpuint(event.handle, ==, handle);
            g_assert_cmpuint(eq == COMPLETION_EQ, ==,
                             event.type == QROCE_EVENT_COMPLETION);
            seen |= 1U << event.type;
        }
    }
    g_assert_cmphex(seen, ==, types);
}

void node_start(Node *node)
{
    node->commands =
        memory_new(QROCE_CMD_SLOTS * sizeof(struct qroce_cmd), 0, 0);
    node->num_commands = 0;
    reg_write(node, QROCE_REG_CMD_ADDR_LO, node->commands->pages.root);
    reg_write(node, QROCE_REG_CMD_ADDR_HI, node->commands->pages.root >> 32);
    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_ENABLE);
    for (unsigned i = 0; i < G_N_ELEMENTS(node->eqs); i++) {
        Memory *memory =
            memory_new(EQ_ENTRIES * sizeof(struct qroce_event), 1, 12);

        node->eqs[i] = (Eq){ .memory = memory };
        MUST(node, CREATE_EQ, i,
             .eq = { memory->pages, EQ_ENTRIES, sizeof(struct qroce_event) });
    }
    for (unsigned i = 0; i < NUM_GIDS; i++) {
        MUST(node, SET_GID, i, .gid = gid_of(node->host, i));
    }
}

void node_rebuild(Node *node)
{
    g_clear_pointer(&node->engine, qroce_engine_free);
    node->engine = qroce_engine_new(&node->config, &host_ops, node);
    node_start(node);
}

void node_migrate(Node *node)
{
    g_autoptr(GBytes) state = qroce_engine_save(node->engine);
    g_autoptr(GBytes) again = NULL;
    g_autoptr(GError) error = NULL;

    qroce_engine_free(node->engine);
    node->engine = qroce_engine_new(&node->config, &host_ops, node);
    qroce_engine_load(node->engine, g_bytes_get_data(state, NULL),
                      g_bytes_get_size(state), cable.now, &error);
    g_assert_no_error(error);
    again = qroce_engine_save(node->engine);
    g_assert_true(g_bytes_equal(state, again));
}

void rig_init(uint32_t seed, bool exact_timeouts)
{
    static _Alignas(64) uint8_t device_memory[NUM_PLUGS][QROCE_MEMORY_SIZE];

    ram_init();
    cable_init(seed);
    for (unsigned i = 0; i < NUM_PLUGS; i++) {
        Node *node = &nodes[i];

        *node = (Node){
            .plug = &cable.plugs[i],
            .host = i + 1,
            .log = g_string_new(NULL),
            .notes = g_string_new(NULL),
            .steps = g_array_new(false, false, sizeof(QroceTrace)),
        };
        node->config = (QroceConfig){
            .mac = { 2, 0, 0, 0, 0, node->host },
            /* The first node's object numbers soon wrap. */
            .seed = i ? pick(0, UINT32_MAX) : 0xfffffd,
            .poll = true,
            .exact_timeouts = exact_timeouts,
            .device_memory = device_memory[i],
            .link = &node->plug->link,
        };
        node_rebuild(node);
    }
}

void rig_free(void)
{
    for (unsigned i = 0; i < NUM_PLUGS; i++) {
        qroce_engine_free(nodes[i].engine);
        g_free(nodes[i].last_log);
        g_string_free(nodes[i].log, true);
        g_string_free(nodes[i].notes, true);
        g_array_unref(nodes[i].steps);
    }
    cable_free();
    ram_free();
}

/* A node runs only when it has asked to, so a lost wake-up is a hang. */
static int64_t due(const Node *node)
{
    if (node->paused) {
        return QROCE_NEVER;
    }
    return MIN(qroce_engine_deadline(node->engine), plug_wakeup(node->plug));
}

bool rig_step(int64_t limit)
{
    static unsigned runs_at_once;
    int64_t first = due(&nodes[0]);
    int64_t second = due(&nodes[1]);
    int64_t when = MIN(first, second);
    bool both = MAX(first, second) <= cable.now;

    if (when == QROCE_NEVER || when > limit) {
        runs_at_once = 0;
        return false;
    }
    runs_at_once = when > cable.now ? 0 : runs_at_once + 1;
    g_assert_cmpuint(runs_at_once, <, MAX_RUNS_AT_ONCE);
    cable.now = MAX(cable.now, when);
    qroce_engine_run(nodes[both ? pick(0, 1) : second < first].engine,
                     cable.now);
    return true;
}

void run_for(int64_t duration)
{
    int64_t end = cable.now + duration;

    while (rig_step(end)) {
    }
    cable.now = end;
}

void settle(void)
{
    run_for(2 * MS);
}

typedef struct Case {
    void (*plain)(void);
    GTestDataFunc with_row;
    const void *row;
} Case;

static void run_case(const void *data)
{
    const Case *test = data;

    rig_init(1, false);
    if (test->plain) {
        test->plain();
    } else {
        test->with_row(test->row);
    }
    rig_free();
}

static void add_case(const char *path, Case test)
{
    g_test_add_data_func_full(path, g_memdup2(&test, sizeof(test)), run_case,
                              g_free);
}

void add_test(const char *path, void (*test)(void))
{
    add_case(path, (Case){ .plain = test });
}

void add_rows(const char *path, GTestDataFunc test, const void *rows,
              size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        const char *const *row = (const void *)((const char *)rows + i * size);
        g_autofree char *name = g_strconcat(path, "/", *row, NULL);

        add_case(name, (Case){ .with_row = test, .row = row });
    }
}
