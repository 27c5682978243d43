/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that a guest controls: registers, commands, queues and page tables. */
#include "stage.h"

enum {
    COMMAND,
    SEND,
    RECEIVE,
    POKE,
    ACCESS_BAR,
    WAIT,
    CONSUME,
    DEBUG,
    KINDS
};

typedef struct BarAccess {
    uint32_t offset;
    uint32_t value;
    uint8_t size_shift;
    uint8_t doorbells;
    uint8_t read;
} BarAccess;

/* The lowest bit of a step's "which" is the node, and the rest a connection. */
static Side *side_of(const Step *step)
{
    return &stage[step->which & 1].sides[(step->which >> 1) % CONNECTIONS];
}

static void run_command(const Step *step)
{
    struct qroce_cmd cmd;

    step_read(step, &cmd, sizeof(cmd));
    command(side_of(step)->node, &cmd);
}

static void add_entry(const Step *step, struct qroce_ring *queue)
{
    const Side *side = side_of(step);

    if (queue->entries) {
        step_read(step, qroce_ring_slot(queue, queue->producer++),
                  queue->stride);
        qroce_ring_publish(queue);
    }
    ring(side->node, CONTEXT, QROCE_DB_QP, side->qp->number);
}

static void run_send(const Step *step)
{
    add_entry(step, &side_of(step)->qp->sq);
}

static struct qroce_ring *receive_queue(const Side *side)
{
    return side->srq ? &side->srq->ring : &side->qp->rq;
}

static void run_receive(const Step *step)
{
    add_entry(step, receive_queue(side_of(step)));
}

static void run_poke(const Step *step)
{
    uint64_t addr;
    Step rest = step_read(step, &addr, sizeof(addr));
    void *ram = rest.size ? ram_map(NULL, addr, &rest.size, true) : NULL;

    if (ram) {
        memcpy(ram, rest.data, rest.size);
    }
}

static void run_access(const Step *step)
{
    Node *node = side_of(step)->node;
    QroceEngine *e = node->engine;
    unsigned size;
    BarAccess a;

    step_read(step, &a, sizeof(a));
    size = 1 << (a.size_shift + 2) % 4;
    if (a.doorbells & 1 && a.read & 1) {
        qroce_engine_doorbell_read(e, a.offset, size, cable.now);
    } else if (a.doorbells & 1) {
        qroce_engine_doorbell_write(e, a.offset, a.value, size, cable.now);
    } else if (a.read & 1) {
        qroce_engine_reg_read(e, a.offset, size);
    } else {
        qroce_engine_reg_write(e, a.offset, a.value, size, cable.now);
    }
    if (!(reg_read(node, QROCE_REG_STATUS) & QROCE_STATUS_ENABLED)) {
        node->num_commands = 0;
    }
}

static void run_wait(const Step *step)
{
    stage_wait(US << step->which % 24);
}

/* What a driver does for completions and events, without believing them. */
static void run_consume(const Step *step)
{
    const Side *side = side_of(step);
    Eq *eq = &side->node->eqs[QROCE_ASYNC_EQ];
    const struct qroce_event *events = (const void *)eq->memory->bytes;

    while (qroce_cq_peek(&side->cq->ring)) {
        side->cq->ring.consumer++;
    }
    qroce_cq_release(&side->cq->ring);
    while (events[eq->consumer % EQ_ENTRIES].stamp ==
           QROCE_STAMP(eq->consumer)) {
        eq->consumer++;
    }
    reg_write(side->node, QROCE_REG_EQ_CONSUMER, eq->consumer);
}

/* The host looks on, or the link turns bad. */
static void run_debug(const Step *step)
{
    QroceEngine *e = side_of(step)->node->engine;
    uint8_t bytes[3];

    step_read(step, bytes, sizeof(bytes));
    qroce_engine_observe(e, bytes[0]);
    cable.drop_next = bytes[1];
    cable.capacity = bytes[2] ?: 256;
    g_variant_unref(qroce_engine_inspect(e, cable.now));
}

static StepHandler *const handlers[KINDS] = {
    run_command, run_send, run_receive, run_poke,
    run_access,  run_wait, run_consume, run_debug,
};

void fuzz_run(const uint8_t *data, size_t size)
{
    if (size) {
        stage_init(data[0] & 1);
        script_run(data + 1, size - 1, handlers, KINDS);
        /* Any state that a guest can reach must survive migration. */
        node_migrate(&nodes[0]);
        node_migrate(&nodes[1]);
        stage_end();
    }
}

/* Seeds are played as they are made. */

static uint8_t which(const Side *side)
{
    unsigned node = side->node - nodes;
    unsigned connection = 0;

    while (stage[node].sides[connection].qp != side->qp) {
        connection++;
    }
    return connection << 1 | node;
}

static void play(uint8_t kind, uint8_t whose, const void *data, size_t size)
{
    Step step = { kind, whose, data, size };

    /* Zeroes at the end go without saying, and would waste mutations. */
    while (step.size && kind != POKE && !step.data[step.size - 1]) {
        step.size--;
    }
    seed_step(&step);
    handlers[kind](&step);
}

#define PLAY(side, op, object, ...)                                   \
    play_command(side, &(struct qroce_cmd){ .opcode = QROCE_CMD_##op, \
                                            .handle = (object),       \
                                            __VA_ARGS__ })

static uint32_t play_command(const Side *side, const struct qroce_cmd *cmd)
{
    play(COMMAND, which(side), cmd, sizeof(*cmd));
    return succeeded(side->node, side->node->reply.status);
}

static void play_access(const Side *side, uint32_t offset, uint32_t value,
                        bool doorbells, bool read)
{
    BarAccess access = { 0 };

    access.offset = offset + (doorbells ? CONTEXT * QROCE_DOORBELL_PAGE : 0);
    access.value = value;
    access.doorbells = doorbells;
    access.read = read;
    play(ACCESS_BAR, which(side), &access, offsetof(BarAccess, read) + 1);
}

static void play_poke(uint64_t addr, uint64_t value)
{
    play(POKE, 0, (uint64_t[]){ addr, value }, 2 * sizeof(uint64_t));
}

static void play_wait(uint8_t shift)
{
    play(WAIT, shift, NULL, 0);
}

/* Takes back the entry that the driver's own code has just written. */
static void replay_entry(uint8_t kind, const Side *side,
                         struct qroce_ring *queue)
{
    g_autofree void *entry =
        g_memdup2(qroce_ring_slot(queue, --queue->producer), queue->stride);

    play(kind, which(side), entry, queue->stride);
}

static void play_traffic(Connection connection)
{
    g_autoptr(GArray) requests = stage_requests(connection);
    const struct ibv_sge sges[] = { sge_of(server.region, 0, 100),
                                    sge_of(server.region, 4000, 600) };

    for (unsigned i = 0; i < 4; i++) {
        queue_receive(receive_queue(&server), i, sges, G_N_ELEMENTS(sges));
        replay_entry(RECEIVE, &server, receive_queue(&server));
    }
    for (unsigned i = 0; i < requests->len; i++) {
        queue_send(client.qp, &g_array_index(requests, Wr, i));
        replay_entry(SEND, &client, &client.qp->sq);
    }
}

static void play_move(const Side *side, uint8_t state, uint32_t mask)
{
    struct qroce_cmd_qp_attr attr = side->attr;

    attr.state = state;
    attr.mask = QROCE_ATTR_STATE | mask;
    PLAY(side, MODIFY_QP, side->qp->number, .qp_attr = attr);
}

static void play_states(void)
{
    play_move(&client, QPS(SQD), QROCE_ATTR_NOTIFY_DRAINED);
    play_wait(4);
    play_move(&client, QPS(RTS), 0);
    play_move(&server, QPS(ERR), 0);
    play_move(&server, QPS(RESET), 0);
    play_move(&server, QPS(INIT), QROCE_ATTR_ACCESS | QROCE_ATTR_QKEY);
    play_move(&server, QPS(RTR),
              QROCE_ATTR_AV | QROCE_ATTR_MTU | QROCE_ATTR_DEST_QPN |
                  QROCE_ATTR_RQ_PSN);
    play_wait(17);
    PLAY(&client, QUERY_QP, client.qp->number);
    PLAY(&client, QUERY_QP_COUNTERS, client.qp->number);
}

/* Each queue that the seeds make lies over a region. */
static const Memory *spare_memory(const Side *side)
{
    return stage[side->node - nodes].sides[0].region->memory;
}

static struct qroce_queue_desc spare_queue(const Side *side, uint32_t stride)
{
    return (struct qroce_queue_desc){ spare_memory(side)->pages, 16, stride };
}

static void play_objects(void)
{
    const struct qroce_queue_desc queue = spare_queue(&client, 64);
    uint32_t cq =
        PLAY(&client, CREATE_CQ, 0, .cq = { queue, CONTEXT, COMPLETION_EQ });
    uint32_t srq = PLAY(&client, CREATE_SRQ, 0, .srq = { queue, .pd = PD });
    uint32_t qp = PLAY(&client, CREATE_QP, 0,
                       .qp = { queue, .context = CONTEXT, PD, cq, cq, srq });
    uint32_t key = PLAY(&client, CREATE_KEY, 0, .key = client.region->desc);

    PLAY(&client, CREATE_EQ, 2, .eq = spare_queue(&client, 32));
    PLAY(&client, MODIFY_KEY, key,
         .key = { .length = 4096,
                  .pd = PD,
                  .access = ALL_ACCESS,
                  .type = QROCE_KEY_DEVICE_MEMORY });
    PLAY(&client, CREATE_KEY, 0,
         .key = { .pd = PD, .access = 7, .type = QROCE_KEY_PHYSICAL });
    PLAY(&client, DESTROY_QP, qp);
    PLAY(&client, DESTROY_SRQ, srq);
    PLAY(&client, DESTROY_CQ, cq);
    PLAY(&client, DESTROY_KEY, client.region->key);
    PLAY(&client, QUERY_DEVICE, 0);
}

static void play_queues(void)
{
    const Side *shared = &stage[1].sides[RC_SHARED];
    const struct qroce_queue_desc queue = spare_queue(&server, 64);
    uint64_t control = ram_address(spare_memory(&server)->bytes) + 16 * 64;

    PLAY(&client, MODERATE_CQ, client.cq->number, .moderation = { 4, 50 });
    play_access(&client, QROCE_DB_ARM, client.cq->number, true, false);
    play_access(&server, QROCE_DB_ARM_SOLICITED, server.cq->number, true,
                false);
    PLAY(&server, ARM_SRQ, shared->srq->number, .srq.limit = 3);
    play_poke(control + offsetof(struct qroce_queue_control, producer), 4);
    play_poke(control + offsetof(struct qroce_queue_control, consumer), 0);
    PLAY(&server, RESIZE_SRQ, shared->srq->number, .srq.queue = queue);
    PLAY(&server, RESIZE_CQ, server.cq->number, .cq.queue = queue);
    PLAY(&server, QUERY_SRQ, shared->srq->number);
}

static void play_port(void)
{
    const Side *ud = &stage[1].sides[UD];
    struct qroce_cmd leave = { .opcode = QROCE_CMD_DETACH_GROUP,
                               .handle = ud->qp->number };
    struct qroce_cmd_gid gid = gid_of(STRANGER, GID_IPV6);

    PLAY(&server, CREATE_FLOW, 0,
         .flow = { .flags = QROCE_FLOW_SNIFFER,
                   .num_qps = 1,
                   .qpns = { stage[1].sides[RAW].qp->number } });
    PLAY(&server, SET_GID, 5, .gid = gid);
    PLAY(
        &server, SET_PORT, 0,
        .port = { { 2, 0, 0, 0, 0, 2 }, IBV_MTU_1024, QROCE_PORT_PROMISCUOUS });
    play_wait(4);
    PLAY(&server, DESTROY_FLOW, stage[1].flow);
    memcpy(leave.gid.gid, stage_group, sizeof(stage_group));
    play_command(ud, &leave);
    leave.opcode = QROCE_CMD_ATTACH_GROUP;
    play_command(ud, &leave);
}

static void play_restart(void)
{
    play_access(&server, QROCE_REG_COUNTERS, 0, false, true);
    play_access(&server, QROCE_DB_CLOCK, 0, true, true);
    play_access(&server, QROCE_REG_CONTROL, QROCE_CONTROL_RESET, false, false);
    play_access(&server, QROCE_REG_CMD_ADDR_HI,
                server.node->commands->pages.root >> 32, false, false);
    play_access(&server, QROCE_REG_CONTROL, QROCE_CONTROL_ENABLE, false, false);
    PLAY(&server, CREATE_EQ, 0, .eq = spare_queue(&server, 32));
}

/* All requests succeed, also those that meet a page fault. */
static void play_to_the_end(void)
{
    play(DEBUG, 0,
         (uint8_t[]){ QROCE_OBSERVE_FRAMES | QROCE_OBSERVE_STEPS, 0, 8 }, 3);
    play_access(&client, QROCE_DB_POLL, 0, true, true);
    play_wait(3);
    for (unsigned node = 0; node < NUM_PLUGS; node++) {
        const Side *side = &stage[node].sides[RC_PAGED];
        const Memory *paged = side->region->memory;

        play_poke(ram_address(paged->entries),
                  paged->entries[0] | QROCE_PTE_WRITABLE);
        PLAY(side, RESOLVE_FAULT, side->qp->number,
             .fault.event = QROCE_EVENT_REQUESTER_FAULT + node);
    }
    for (unsigned i = 0; i < 3; i++) {
        play_wait(11);
    }
    play(CONSUME, which(&server), NULL, 0);
    play(CONSUME, which(&client), NULL, 0);
    g_assert_cmpuint(client.cq->ring.consumer, ==, client.qp->sq.producer);
    g_assert_cmpuint(COUNT(client.node, REQ_ERRORS), ==, 0);
}

void fuzz_make_seeds(void)
{
    static void (*const endings[])(void) = {
        play_to_the_end, play_states, play_objects,
        play_queues,     play_port,   play_restart,
    };

    for (unsigned connection = 0; connection < CONNECTIONS; connection++) {
        for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
            uint8_t strict = (connection + i) % 3 == 2;

            seed_append(&strict, 1);
            stage_init(strict);
            stage_choose(connection, 0);
            play_traffic(connection);
            endings[i]();
            stage_end();
            seed_end();
        }
    }
}
