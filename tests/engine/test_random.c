/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Seeded random traffic on every transport over a bad link, against the model.
 * QROCE_SEEDS says how many seeds to run, and QROCE_FIRST_SEED from which.
 */
#include "model.h"

#define DEFAULT_SEEDS 100
#define MAX_CONNECTIONS 4
#define ACTIONS 1200
#define PACKETS_PER_CAUSE 64
#define PSN_MASK 0xffffff

typedef struct Host {
    Queue *cq;
    Queue *srq;
    Sink *shared;
    Sink *xrc[2];
    int64_t paused_until;
} Host;

static Host hosts[NUM_PLUGS];
static GPtrArray *streams, *sinks, *paged_regions;
static double paging, late_receives;

static void *pick_from(const GPtrArray *array)
{
    return array->pdata[pick(0, array->len - 1)];
}

static Region *random_region(Node *node, size_t length)
{
    bool paged = chance(paging);
    Region *region =
        region_new(node, length, ALL_ACCESS | (paged ? ACCESS(ON_DEMAND) : 0));

    if (paged) {
        g_ptr_array_add(paged_regions, region);
    }
    return region;
}

static Sink *sink_new(Node *node, struct qroce_ring *ring, uint32_t srqn)
{
    const Region *region = random_region(node, NUM_RECEIVES * SLOT_SIZE);
    Sink *sink = test_alloc(sizeof(*sink));

    sink->node = node;
    sink->ring = ring;
    sink->srqn = srqn;
    for (size_t i = 0; i < NUM_RECEIVES; i++) {
        sink->receives[i].slot.region = region;
        sink->receives[i].slot.offset = i * SLOT_SIZE;
    }
    g_ptr_array_add(sinks, sink);
    return sink;
}

static Sink *shared_sink(Queue *srq)
{
    return sink_new(srq->node, &srq->ring, srq->number);
}

static Host *host_of(const Node *node)
{
    return &hosts[node - nodes];
}

static void add_host(Node *node)
{
    Host *host = host_of(node);

    *host = (Host){
        .cq = cq_new(node, 512),
        .srq = srq_new(node, NUM_RECEIVES, NULL),
    };
    host->shared = shared_sink(host->srq);
    for (size_t i = 0; i < G_N_ELEMENTS(host->xrc); i++) {
        host->xrc[i] = shared_sink(srq_new(node, NUM_RECEIVES, host->cq));
    }
}

static Qp *random_qp(const Host *host, uint8_t type)
{
    /* XRC's second keys are fast registrations. */
    bool privileged = type >= QROCE_QP_XRC_SEND || chance(0.3);

    return qp_new(host->cq, type, chance(0.4) ? host->srq : NULL,
                  privileged ? QROCE_QP_PRIVILEGED : 0);
}

static uint32_t random_psn(void)
{
    return chance(0.5) ? PSN_MASK - pick(0, 300) : pick(0, PSN_MASK);
}

static void connect_qps(Qp *one, Qp *two, unsigned gid, uint8_t mtu)
{
    Qp *qps[] = { one, two };
    uint32_t psns[] = { random_psn(), random_psn() };
    uint8_t reads[] = { pick(1, QROCE_MAX_RD_ATOMIC), pick(1, 3) };

    for (unsigned i = 0; i < 2; i++) {
        uint8_t peer = qps[!i]->node->host;
        struct qroce_cmd_qp_attr attr = usual_attr(peer, qps[!i]->number);

        attr.av = av_to(peer, gid);
        attr.mtu = mtu;
        attr.sq_psn = psns[i];
        attr.rq_psn = psns[!i];
        attr.max_rd_atomic = reads[i];
        attr.max_dest_rd_atomic = reads[!i];
        attr.min_rnr_timer = pick(1, 8);
        attr.timeout = one->node->config.exact_timeouts ? 14 : pick(1, 14);
        qp_connect(qps[i], attr, QROCE_QPS_RTS);
    }
}

static Stream *stream_new(Qp *requester, Qp *responder, unsigned gid,
                          uint8_t mtu)
{
    Stream *s = test_alloc(sizeof(*s));
    Node *far = responder->node;
    const Host *host = host_of(far);

    s->requester = requester;
    s->responder = responder;
    s->av = av_to(far->host, gid);
    s->mtu = 128U << mtu;
    s->source = random_region(requester->node, DEPTH * SLOT_SIZE);
    s->target = random_region(far, TARGET_SIZE);
    memcpy(s->target_model, bytes_of(s->target, 0), TARGET_SIZE);
    s->messages = g_ptr_array_new();
    if (responder->type == QROCE_QP_XRC_RECV) {
        memcpy(s->sinks, host->xrc, sizeof(s->sinks));
        if (!(s->target->desc.access & ACCESS(ON_DEMAND))) {
            s->grant_key = MUST(far, CREATE_KEY, 0,
                                .key = { .pd = PD, .type = QROCE_KEY_FAST });
        }
    } else {
        s->sinks[0] = s->sinks[1] = responder->rq.entries ?
                                        sink_new(far, &responder->rq, 0) :
                                        host->shared;
    }
    if (responder->type == QROCE_QP_RC || responder->type == QROCE_QP_UC) {
        s->grant_key = MUST(far, CREATE_KEY, 0,
                            .key = { .pd = PD, .type = QROCE_KEY_WINDOW_2 });
    }
    g_ptr_array_add(streams, s);
    return s;
}

static void add_connection(void)
{
    static const uint8_t types[] = { QROCE_QP_RC, QROCE_QP_RC, QROCE_QP_UC,
                                     QROCE_QP_UD, QROCE_QP_XRC_SEND };
    uint8_t type = types[pick(0, G_N_ELEMENTS(types) - 1)];
    const Host *ends[] = { &hosts[0], &hosts[!chance(0.15)] };
    Qp *senders[] = { random_qp(ends[0], type), random_qp(ends[1], type) };
    unsigned gid = pick(0, NUM_GIDS - 1);
    uint8_t mtu = pick(IBV_MTU_256, IBV_MTU_4096);
    Stream *pair[2];

    for (unsigned i = 0; i < 2; i++) {
        Qp *responder = type == QROCE_QP_XRC_SEND ?
                            random_qp(ends[!i], QROCE_QP_XRC_RECV) :
                            senders[!i];

        if (!i || type == QROCE_QP_XRC_SEND) {
            connect_qps(senders[i], responder, gid, mtu);
        }
        pair[i] = stream_new(senders[i], responder, gid, mtu);
    }
    pair[0]->reverse = pair[1];
    pair[1]->reverse = pair[0];
}

static Stream *stream_of(const Node *node, const struct qroce_cqe *cqe)
{
    for (unsigned i = 0; i < streams->len; i++) {
        Stream *s = streams->pdata[i];
        const Qp *qp = qroce_cqe_is_send(cqe) ? s->requester : s->responder;

        if (qp->node == node && qp->number == cqe->qpn) {
            return s;
        }
    }
    g_error("there is no QP %u", cqe->qpn);
}

/* Returns how many receives have completed. */
static unsigned poll_completions(Node *node)
{
    unsigned received = 0;
    struct qroce_cqe cqe;

    while (cq_poll(host_of(node)->cq, &cqe)) {
        if (cqe.status != QROCE_WC_SUCCESS) {
            g_error("status %u: %s", cqe.status, node->last_log);
        }
        if (qroce_cqe_is_send(&cqe)) {
            model_check_send(stream_of(node, &cqe), &cqe);
        } else {
            model_check_receive(stream_of(node, &cqe), &cqe);
            received++;
        }
    }
    return received;
}

static const Region *faulting_region(const Node *node, uint32_t key)
{
    for (unsigned i = 0; i < paged_regions->len; i++) {
        const Region *region = paged_regions->pdata[i];

        if (region->node == node && region->key == key) {
            return region;
        }
    }
    g_error("an event names key 0x%x: %s", key, node->last_log);
}

static void serve_faults(Node *node)
{
    struct qroce_event event;

    while (take_event(node, QROCE_ASYNC_EQ, &event)) {
        resolve_fault(faulting_region(node, event.fault_key), &event);
    }
}

static void post_receives(const Node *node, double probability)
{
    for (unsigned i = 0; i < sinks->len; i++) {
        Sink *sink = sinks->pdata[i];

        while (sink->node == node && chance(probability) &&
               model_post_receive(sink)) {
        }
    }
}

static void post_burst(Stream *s)
{
    uint32_t start = s->requester->sq.producer;
    bool as_one_list = chance(0.5);

    for (unsigned n = chance(0.1) ? DEPTH : pick(1, 3);
         n && outstanding(s) < DEPTH; n--) {
        model_post_send(s, random_opcode(s), chance(0.6));
        if (!as_one_list) {
            submit(s->requester, start++);
        }
    }
    submit(s->requester, start);
}

static void evict_pages(void)
{
    const Region *region = pick_from(paged_regions);

    for (size_t i = 0; i <= region->memory->size / PAGE / 8; i++) {
        memory_evict(region->memory, pick(0, region->memory->size - 1));
    }
}

static void act(Node *node)
{
    Stream *s = pick_from(streams);

    if (s->requester->node == node && chance(0.4)) {
        post_burst(s);
    }
    post_receives(node, chance(late_receives) ? 0.05 : 1);
    if (chance(0.3)) {
        poll_completions(node);
    }
    if (chance(0.2)) {
        serve_faults(node);
    }
    if (paged_regions->len && chance(0.05)) {
        evict_pages();
    }
    /* The lease that this starts keeps the link from waking the node. */
    if (chance(0.02)) {
        qroce_engine_doorbell_read(node->engine, QROCE_DB_POLL, 4, cable.now);
    }
    if (chance(0.004)) {
        node->paused = true;
        host_of(node)->paused_until = cable.now + pick(1, 500) * US;
    }
}

static bool all_done(void)
{
    for (unsigned i = 0; i < streams->len; i++) {
        const Stream *s = streams->pdata[i];

        if (outstanding(s) || (is_reliable(s) && s->messages->len)) {
            return false;
        }
    }
    return true;
}

/* Does all that a guest should, until @s has room or else all is done. */
static unsigned serve_until(const Stream *s)
{
    int64_t limit = cable.now + 60 * SECOND;
    unsigned received = 0;
    bool moving = true;

    while (s ? outstanding(s) == DEPTH : !all_done() || moving) {
        g_assert_true(moving);
        moving = rig_step(limit);
        for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
            uint32_t before = node->eqs[QROCE_ASYNC_EQ].consumer;

            serve_faults(node);
            moving |= before != node->eqs[QROCE_ASYNC_EQ].consumer;
        }
        for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
            received += poll_completions(node);
            post_receives(node, 1);
        }
    }
    return received;
}

static void post_last(Stream *s)
{
    serve_until(s);
    model_post_send(s, QROCE_WR_SEND_IMM, true);
    submit(s->requester, s->requester->sq.producer - 1);
}

static uint64_t total(enum qroce_counter id)
{
    return counter(&nodes[0], id) + counter(&nodes[1], id);
}

/* Each resend has a cause, and each cause a bounded cost. */
static void check_resends(void)
{
    uint64_t causes = cable.mishaps + total(QROCE_COUNTER_RNR_NAKS) +
                      total(QROCE_COUNTER_PAGE_FAULTS);
    uint64_t naks =
        total(QROCE_COUNTER_SEQUENCE_NAKS) + total(QROCE_COUNTER_IMPLIED_NAKS);
    uint64_t timeouts = total(QROCE_COUNTER_ACK_TIMEOUTS);
    uint64_t needed = 0;

    for (unsigned i = 0; i < streams->len; i++) {
        needed += ((Stream *)streams->pdata[i])->packets;
    }
    g_assert_cmpuint(naks, <=, 2 * (causes + timeouts));
    g_assert_cmpuint(total(QROCE_COUNTER_TX_ROCE_PACKETS), <=,
                     needed + PACKETS_PER_CAUSE * (causes + timeouts));
    /* These time-outs are longer than any pause. */
    if (!causes && nodes[0].config.exact_timeouts) {
        g_assert_cmpuint(total(QROCE_COUNTER_RETRANSMITS), ==, 0);
    }
}

/* On a sound link and with every page there, even a datagram arrives. */
static void check_recovery(void)
{
    cable.drop = cable.duplicate = cable.delay = cable.corrupt = 0;
    for (unsigned i = 0; i < paged_regions->len; i++) {
        Memory *memory = ((Region *)paged_regions->pdata[i])->memory;

        for (size_t offset = 0; offset < memory->size; offset += PAGE) {
            memory_allow(memory, offset,
                         QROCE_PTE_PRESENT | QROCE_PTE_WRITABLE);
        }
    }
    for (unsigned i = 0; i < streams->len; i++) {
        post_last(streams->pdata[i]);
        g_assert_cmpuint(serve_until(NULL), ==, 1);
    }
}

static double sometimes(double most)
{
    return chance(0.6) ? g_rand_double_range(cable.random, 0, most) : 0;
}

static void set_up(uint32_t seed)
{
    rig_init(seed, seed % 8 == 0);
    streams = g_ptr_array_new();
    sinks = g_ptr_array_new();
    paged_regions = g_ptr_array_new();
    paging = sometimes(1);
    late_receives = chance(0.5);
    if (chance(0.85)) {
        cable.drop = sometimes(0.04);
        cable.duplicate = sometimes(0.1);
        cable.delay = sometimes(0.1);
        cable.corrupt = sometimes(0.01);
    }
    cable.capacity = chance(0.3) ? pick(1, 8) : pick(9, 500);
    cable.blind = chance(0.25);
    add_host(&nodes[0]);
    add_host(&nodes[1]);
    for (unsigned n = pick(1, MAX_CONNECTIONS); n; n--) {
        add_connection();
    }
}

static void run_seed(uint32_t seed)
{
    set_up(seed);
    for (unsigned i = 0; i < ACTIONS; i++) {
        Node *node = &nodes[pick(0, 1)];

        node->paused = cable.now < host_of(node)->paused_until;
        if (!node->paused) {
            act(node);
        }
        run_for(pick(0, chance(0.02) ? 2 * MS : 3 * US));
    }
    nodes[0].paused = nodes[1].paused = false;
    for (unsigned i = 0; i < streams->len; i++) {
        post_last(streams->pdata[i]);
    }
    serve_until(NULL);
    check_resends();
    check_recovery();
    for (unsigned i = 0; i < streams->len; i++) {
        Stream *s = streams->pdata[i];

        model_check_target(s);
        g_ptr_array_unref(s->messages);
    }
    for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
        g_assert_cmpint(qroce_engine_deadline(node->engine), ==, QROCE_NEVER);
    }
    g_ptr_array_unref(streams);
    g_ptr_array_unref(sinks);
    g_ptr_array_unref(paged_regions);
    rig_free();
}

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = g_getenv(variable);
    g_autoptr(GError) error = NULL;
    guint64 number = otherwise;

    if (text &&
        !g_ascii_string_to_unsigned(text, 10, 1, INT32_MAX, &number, &error)) {
        g_error("%s: %s", variable, error->message);
    }
    return number;
}

static void test_traffic(void)
{
    uint32_t first = number_from("QROCE_FIRST_SEED", 1);
    uint32_t count = number_from("QROCE_SEEDS", DEFAULT_SEEDS);

    for (uint32_t seed = first; seed < first + count; seed++) {
        g_test_message("seed %u", seed);
        run_seed(seed);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/random/traffic", test_traffic);
    return g_test_run();
}
