/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The worst that a guest can do: the longest time that one call into the
 * engine takes, and the most memory that the engine holds.
 */
#include <malloc.h>
#include <stdio.h>
#include <time.h>

#include "engine.h"
#include "pair.h"

/* The least of so many maxima leaves out the host's own hiccups. */
#define REPEATS 3
#define TINY_SGE 8

static Node *const node = &nodes[0];
static bool timing;
static int64_t longest;
static size_t most_memory;

static int64_t cpu_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* The linker sends the rig's calls here. */
#define TIMED(name, parameters, ...)             \
    void __real_##name parameters;               \
    void __wrap_##name parameters;               \
    void __wrap_##name parameters                \
    {                                            \
        int64_t start = timing ? cpu_time() : 0; \
                                                 \
        __real_##name(__VA_ARGS__);              \
        if (timing) {                            \
            int64_t taken = cpu_time() - start;  \
                                                 \
            longest = MAX(longest, taken);       \
        }                                        \
    }
#define TIMED_WRITE(name)                                                   \
    TIMED(name,                                                             \
          (QroceEngine * e, uint64_t offset, uint64_t value, unsigned size, \
           int64_t now),                                                    \
          e, offset, value, size, now)

TIMED_WRITE(qroce_engine_reg_write)
TIMED_WRITE(qroce_engine_doorbell_write)
/* A poll does the same work. */
TIMED(qroce_engine_run, (QroceEngine * e, int64_t now), e, now)

/* Submits @count of them, as many to a register write as there can be. */
static void repeat_command(struct qroce_cmd cmd, unsigned count,
                           uint32_t *handles)
{
    struct qroce_cmd *slots = (struct qroce_cmd *)node->commands->bytes;

    for (unsigned done = 0; done < count; done += QROCE_CMD_SLOTS) {
        uint32_t first = node->num_commands;

        for (unsigned i = 0; i < QROCE_CMD_SLOTS; i++) {
            cmd.handle = handles ? handles[done + i] : 0;
            slots[node->num_commands++ % QROCE_CMD_SLOTS] = cmd;
        }
        reg_write(node, QROCE_REG_CMD_PRODUCER, node->num_commands);
        for (unsigned i = 0; i < QROCE_CMD_SLOTS; i++) {
            const struct qroce_cmd *reply =
                &slots[(first + i) % QROCE_CMD_SLOTS];

            node->reply = *reply;
            succeeded(node, reply->status);
            if (handles) {
                handles[done + i] = reply->handle;
            }
        }
    }
}

#define REPEAT(op, count, handles, ...)                                     \
    repeat_command(                                                         \
        (struct qroce_cmd){ .opcode = QROCE_CMD_##op, __VA_ARGS__ }, count, \
        handles)

/* Many QPs may lie over one queue's memory, and then all do its requests. */
static struct qroce_cmd_qp shared_queue(uint8_t type, Qp *qp, uint32_t entries)
{
    *qp = (Qp){ .node = node };
    return (struct qroce_cmd_qp){
        .sq =
            queue_memory(&qp->sq, qroce_sq_geometry(entries, QROCE_MAX_SGE, 0)),
        .context = CONTEXT,
        .pd = PD,
        .send_cq = cq_new(node, QROCE_MAX_CQES)->number,
        .type = type,
    };
}

/* Each is connected to itself, or else to @host. */
static void start_qps(const struct qroce_cmd_qp *desc, unsigned count,
                      uint8_t host)
{
    for (unsigned i = 0; i < count; i++) {
        Qp qp = { node, MUST(node, CREATE_QP, 0, .qp = *desc) };
        struct qroce_cmd_qp_attr attr = usual_attr(host, qp.number);

        attr.mtu = IBV_MTU_4096;
        qp_connect(&qp, attr, QPS(RTS));
    }
}

static void be_strict(void)
{
    node->config.strict = true;
    node->config.poll = false;
    node_rebuild(node);
}

static size_t memory_in_use(void)
{
    struct mallinfo2 info = mallinfo2();

    return info.uordblks + info.hblkhd;
}

static void fill_keys(uint32_t *handles)
{
    REPEAT(CREATE_KEY, QROCE_MAX_REGIONS, handles);
    REPEAT(CREATE_KEY, QROCE_MAX_WINDOWS, NULL, .key.type = QROCE_KEY_WINDOW_1);
}

/* Every object there can be, with all that each allocates on first use. */
static void fill_device(void)
{
    const struct qroce_queue_desc queue = { .entries = 1, .stride = 64 };
    g_autofree uint32_t *members = g_new0(uint32_t, QROCE_MAX_GROUP_QPS);
    struct qroce_cmd_qp desc;
    size_t before;
    Qp qp;

    be_strict();
    desc = shared_queue(QP(RC), &qp, QROCE_MAX_STARTED);
    queue_send(&qp, &(Wr){ .wqe.opcode = WR(READ) });
    before = memory_in_use();
    REPEAT(CREATE_QP, QROCE_MAX_GROUP_QPS, members, .qp.type = QP(UD));
    for (unsigned i = 0; i < QROCE_MAX_GROUPS; i++) {
        REPEAT(ATTACH_GROUP, QROCE_MAX_GROUP_QPS, members,
               .gid.gid = { 0xff, [14] = i >> 8, i });
    }
    start_qps(&desc, QROCE_MAX_QP - QROCE_MAX_GROUP_QPS, node->host);
    REPEAT(CREATE_CQ, QROCE_MAX_CQ - QROCE_CMD_SLOTS, NULL, .cq.queue = queue);
    REPEAT(CREATE_SRQ, QROCE_MAX_SRQ, NULL, .srq.queue = queue);
    REPEAT(CREATE_FLOW, QROCE_MAX_FLOWS, NULL);
    fill_keys(NULL);
    g_assert_cmpuint(COUNT(node, RX_READS), ==,
                     QROCE_MAX_QP - QROCE_MAX_GROUP_QPS);
    most_memory = MAX(most_memory, memory_in_use() - before);
    EXPECT_CMD(LIMIT, node, CREATE_QP, 0);
    EXPECT_CMD(LIMIT, node, CREATE_KEY, 0);
}

static void reset_full_device(void)
{
    timing = false;
    fill_device();
    timing = true;
    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    run_for(SECOND);
}

static void churn_keys(void)
{
    g_autofree uint32_t *handles = g_new0(uint32_t, QROCE_MAX_REGIONS);

    fill_keys(handles);
    MUST(node, DESTROY_KEY, node->reply.handle);
    /* As if the numbers had gone round, to the start of those in use. */
    node->engine->keys.passed = 10;
    MUST(node, CREATE_KEY, 0, .key.type = QROCE_KEY_WINDOW_1);
    REPEAT(DESTROY_KEY, QROCE_MAX_REGIONS, handles);
}

/* A request of as many SGEs as there can be, behind the deepest page table. */
static Wr scattered(uint8_t opcode, uint32_t sge_length)
{
    const Memory *memory = memory_new(1 << 20, QROCE_MAX_LEVELS, 12);
    uint32_t key =
        MUST(node, CREATE_KEY, 0,
             .key = { memory->pages, 0, memory->size, PD, ALL_ACCESS });
    Wr wr = { { .opcode = opcode,
                .flags = WR(SIGNALED),
                .num_sge = QROCE_MAX_SGE,
                .rdma.key = key } };

    for (unsigned i = 0; i < QROCE_MAX_SGE; i++) {
        wr.sges[i] =
            (struct ibv_sge){ (i + 1) * PAGE - TINY_SGE / 2, sge_length, key };
    }
    return wr;
}

static void send_many(uint8_t type, const Wr *wr, unsigned qps, uint8_t host)
{
    Qp qp;
    struct qroce_cmd_qp desc = shared_queue(type, &qp, QROCE_MAX_STARTED);

    for (unsigned i = 0; i < QROCE_MAX_STARTED; i++) {
        queue_send(&qp, wr);
    }
    start_qps(&desc, qps, host);
    run_for(SECOND);
}

static void send_bulk(void)
{
    Wr wr = scattered(WR(WRITE), 2 * PAGE);

    send_many(QP(RC), &wr, 1, node->host);
}

static void send_scattered(void)
{
    Wr wr = scattered(WR(READ), PAGE / QROCE_MAX_SGE);

    send_many(QP(RC), &wr, 16, node->host);
}

static void send_strictly(void)
{
    Wr wr;

    be_strict();
    wr = scattered(WR(WRITE), 2 * PAGE / QROCE_MAX_SGE);
    send_many(QP(RC), &wr, 16, node->host);
    send_many(QP(RC), &wr, 16, STRANGER);
}

static void deregister_strictly(void)
{
    uint32_t handles[QROCE_CMD_SLOTS] = { 0 };
    struct qroce_cmd_qp desc;
    Wr wr;
    Qp qp;

    be_strict();
    wr = scattered(WR(WRITE), TINY_SGE);
    desc = shared_queue(QP(RC), &qp, QROCE_MAX_WQES);
    for (unsigned i = 0; i < QROCE_MAX_WQES; i++) {
        queue_send(&qp, &wr);
    }
    cable.full_lane = STRANGER;
    start_qps(&desc, 1024, STRANGER);
    REPEAT(CREATE_KEY, QROCE_CMD_SLOTS, handles, .key.pd = PD);
    REPEAT(DESTROY_KEY, QROCE_CMD_SLOTS, handles);
}

/* Each ACK completes all the requests that its QP can have started. */
static void complete_at_once(void)
{
    const Wr wr = { { .opcode = WR(WRITE), .flags = WR(SIGNALED) } };
    struct qroce_cmd_qp desc;
    Queue *far = cq_new(&nodes[1], 1);
    Qp qp;

    desc = shared_queue(QP(RC), &qp, QROCE_MAX_STARTED);
    for (unsigned i = 0; i < QROCE_MAX_STARTED; i++) {
        queue_send(&qp, &wr);
    }
    cable.capacity = UINT_MAX;
    for (unsigned i = 0; i < 128; i++) {
        Qp *peer = qp_new(far, QP(RC), NULL, 0);

        qp.number = MUST(node, CREATE_QP, 0, .qp = desc);
        qp_connect(peer, usual_attr(node->host, qp.number), QPS(RTS));
        qp_connect(&qp, usual_attr(peer->node->host, peer->number), QPS(RTS));
    }
    run_for(0);
    node->paused = true;
    settle();
    /* Only the last ACK of each QP arrives. */
    for (GList *l = node->plug->inbox.head, *next; l; l = next) {
        const Frame *frame = l->data;

        next = l->next;
        if (frame->bytes[frame->length - 9] != QROCE_MAX_STARTED - 1) {
            g_free(l->data);
            g_queue_delete_link(&node->plug->inbox, l);
        }
    }
    g_assert_cmpuint(node->plug->inbox.length, ==, 128);
    node->paused = false;
    settle();
}

/* An SRQ that always has a receive for the longest frame. */
static struct qroce_cmd_qp greedy_receiver(uint8_t type)
{
    Wr buffer = scattered(WR(SEND), QROCE_MAX_FRAME / QROCE_MAX_SGE);
    Queue *srq = srq_new(node, QROCE_MAX_WQES, NULL);

    for (unsigned i = 0; i < QROCE_MAX_WQES; i++) {
        queue_receive(&srq->ring, i, buffer.sges, QROCE_MAX_SGE);
    }
    return (struct qroce_cmd_qp){
        .recv_cq = cq_new(node, QROCE_MAX_WQES)->number,
        .srq = srq->number,
        .type = type,
    };
}

static void sniff(void)
{
    struct qroce_cmd_qp desc = greedy_receiver(QP(RAW));
    Qp sniffer = { node, MUST(node, CREATE_QP, 0, .qp = desc) };
    Wr wr = scattered(WR(SEND), QROCE_MAX_FRAME / QROCE_MAX_SGE);

    qp_connect(&sniffer, usual_attr(STRANGER, 0), QPS(RTS));
    REPEAT(CREATE_FLOW, QROCE_MAX_FLOWS, NULL,
           .flow = { .flags = QROCE_FLOW_SNIFFER,
                     .num_qps = 1,
                     .qpns = { sniffer.number } });
    send_many(QP(RAW), &wr, 1, STRANGER);
}

static void multicast(void)
{
    struct qroce_cmd_qp desc = greedy_receiver(QP(UD));
    struct qroce_cmd join = { .opcode = QROCE_CMD_ATTACH_GROUP,
                              .gid.gid = { 0xff } };
    Wr wr = scattered(WR(SEND), PAGE / QROCE_MAX_SGE);

    for (unsigned i = 0; i < QROCE_MAX_GROUP_QPS; i++) {
        Qp member = { node, MUST(node, CREATE_QP, 0, .qp = desc) };

        qp_connect(&member, usual_attr(STRANGER, 0), QPS(RTS));
        join.handle = member.number;
        succeeded(node, command(node, &join));
    }
    wr.wqe.remote_queue = QROCE_MULTICAST_QPN;
    wr.wqe.ud.av = (struct qroce_av){ .dgid = { 0xff },
                                      .dmac = { 1 },
                                      .gid_index = GID_IPV6 };
    wr.wqe.ud.qkey = QKEY;
    send_many(QP(UD), &wr, 1, STRANGER);
    g_assert_cmpuint(COUNT(node, RX_ROCE_PACKETS), ==, QROCE_MAX_STARTED);
}

static void give_up_waiting(void)
{
    Wr wr = { { .opcode = WR(SEND), .ud.av = av_to(STRANGER, GID_IPV4) } };
    struct qroce_cmd_qp desc;
    Qp qp;

    desc = shared_queue(QP(UD), &qp, 1);
    queue_send(&qp, &wr);
    cable.full_lane = STRANGER;
    start_qps(&desc, QROCE_MAX_QP, STRANGER);
    run_for(SECOND);
    g_assert_cmpuint(COUNT(node, TX_DISCARDS), ==, QROCE_MAX_QP);
}

/* A fault fails every QP. Their events wait for a queue, and then get one. */
static void fail_all(void)
{
    const Memory *events = memory_new(
        QROCE_MAX_EVENTS * sizeof(struct qroce_event), QROCE_MAX_LEVELS, 12);
    const Memory *commands = node->commands;

    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    reg_write(node, QROCE_REG_CMD_ADDR_HI, commands->pages.root >> 32);
    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_ENABLE);
    node->num_commands = 0;
    MUST(node, SET_GID, 0, .gid = gid_of(node->host, 0));
    start_qps(&(struct qroce_cmd_qp){ .type = QP(XRC_RECV) }, QROCE_MAX_QP,
              STRANGER);
    /* The host's own doing. */
    timing = false;
    set_faults(node, "qp-error");
    run_for(SECOND);
    timing = true;
    g_assert_cmpuint(COUNT(node, QUEUE_ERRORS), ==, QROCE_MAX_QP);
    MUST(node, CREATE_EQ, QROCE_ASYNC_EQ,
         .eq = { events->pages, QROCE_MAX_EVENTS, sizeof(struct qroce_event) });
    for (uint32_t taken = 0; taken < QROCE_MAX_QP; taken++) {
        g_assert_cmpuint(
            ((const struct qroce_event *)events->bytes)[taken].stamp, ==,
            QROCE_STAMP(taken));
        reg_write(node, QROCE_REG_EQ_CONSUMER, taken + 1);
    }
}

static void follow_new_mac(void)
{
    Qp qp;
    struct qroce_cmd_qp desc = shared_queue(QP(RC), &qp, 1);

    queue_send(&qp, &(Wr){ .wqe.opcode = WR(WRITE) });
    timing = false;
    start_qps(&desc, QROCE_MAX_QP, STRANGER);
    timing = true;
    node->plug->link.mac_moved(node->engine);
    run_for(US);
}

/* Every QP has started all the requests that it can, and every key is made. */
static void save_busy_device(void)
{
    g_autoptr(GBytes) state = NULL;
    struct qroce_cmd_qp desc;
    int64_t start;
    Wr wr;
    Qp qp;

    rig_init(1, false);
    cable.drop = 1;
    wr = scattered(WR(WRITE), TINY_SGE);
    wr.wqe.num_sge = 1;
    wr.wqe.wr_id = UINT64_MAX;
    desc = shared_queue(QP(RC), &qp, QROCE_MAX_STARTED);
    for (unsigned i = 0; i < QROCE_MAX_STARTED; i++) {
        queue_send(&qp, &wr);
    }
    start_qps(&desc, QROCE_MAX_QP, nodes[1].host);
    run_for(0);
    REPEAT(CREATE_KEY, QROCE_MAX_REGIONS - QROCE_CMD_SLOTS, NULL);
    REPEAT(CREATE_KEY, QROCE_MAX_WINDOWS, NULL, .key.type = QROCE_KEY_WINDOW_1);
    g_assert_cmpuint(COUNT(node, TX_PACKETS), >=,
                     QROCE_MAX_QP * QROCE_MAX_STARTED);
    start = cpu_time();
    state = qroce_engine_save(node->engine);
    g_assert_cmpuint(g_bytes_get_size(state), <=, QROCE_MAX_SAVED);
    printf("%-30s %6.0f ms, %zu MiB\n", "saving a busy device",
           (double)(cpu_time() - start) / MS, g_bytes_get_size(state) >> 20);
    rig_free();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        { "making every object", fill_device },
        { "resetting a full device", reset_full_device },
        { "making and destroying keys", churn_keys },
        { "bulk data", send_bulk },
        { "32 SGEs a packet", send_scattered },
        { "ACKs for 256 requests each", complete_at_once },
        { "256 sniffers", sniff },
        { "64 members of a group", multicast },
        { "every QP stops waiting", give_up_waiting },
        { "an event for every QP", fail_all },
        { "a peer's new MAC", follow_new_mac },
        { "strict: sending", send_strictly },
        { "strict: deregistering", deregister_strictly },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t best = INT64_MAX;

        if (argc > 1 && !strstr(cases[i].name, argv[1])) {
            continue;
        }
        for (unsigned repeat = 0; repeat < REPEATS; repeat++) {
            rig_init(1, false);
            longest = 0;
            timing = true;
            cases[i].run();
            timing = false;
            best = MIN(best, longest);
            rig_free();
        }
        printf("%-30s %6.2f ms\n", cases[i].name, (double)best / MS);
        fflush(stdout);
    }
    printf("%-30s %6.1f MiB\n", "memory of a full device",
           (double)most_memory / (1 << 20));
    if (argc == 1) {
        save_busy_device();
    }
    return 0;
}
