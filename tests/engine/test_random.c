/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Seeded random traffic on every transport over a bad link, against the model.
 * QROCE_SEEDS says how many seeds to run, and QROCE_FIRST_SEED from which.
 */
#include "scene.h"

#define DEFAULT_SEEDS 80
#define ACTIONS 1200
#define PACKETS_PER_CAUSE 64

/* The chances of these, at each action. */
static double late_receives, evictions, migrations;
/* Work may fail from now on, but must still complete once and in order. */
static bool sabotaged;

static void *pick_from(const GPtrArray *array)
{
    return array->pdata[pick(0, array->len - 1)];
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
        if (sabotaged) {
            model_check_order(stream_of(node, &cqe), &cqe);
        } else if (cqe.status != QROCE_WC_SUCCESS) {
            g_error("status %u: %s", cqe.status, node->last_log);
        } else if (qroce_cqe_is_send(&cqe)) {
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
        if (!sabotaged || (event.fault_length && chance(0.8))) {
            resolve_fault(faulting_region(node, event.fault_key), &event);
        } else if (event.fault_length) {
            MUST(node, RESOLVE_FAULT, event.handle,
                 .fault = { event.type, .failed = true });
        }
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

static void switch_state(Qp *qp, uint8_t from, uint8_t to)
{
    if (qp_state(qp) == from) {
        /* The query also ran the device, so the QP may have failed since. */
        g_assert_true(qp_try_move(qp, to) == QROCE_CMD_OK || sabotaged);
    }
}

static void act(Node *node)
{
    Stream *s = pick_from(streams);

    if (s->requester->node == node && chance(0.4)) {
        post_burst(s);
    }
    if (s->requester->node == node && chance(0.02)) {
        switch_state(s->requester, QROCE_QPS_SQD, QROCE_QPS_RTS);
    } else if (s->requester->node == node && chance(0.002)) {
        switch_state(s->requester, QROCE_QPS_RTS, QROCE_QPS_SQD);
    }
    post_receives(node, chance(late_receives) ? 0.05 : 1);
    if (chance(0.3)) {
        poll_completions(node);
    }
    if (chance(0.2)) {
        serve_faults(node);
    }
    if (paged_regions->len && chance(evictions)) {
        evict_pages();
    }
    /* The lease that this starts keeps the link from waking the node. */
    if (chance(0.02)) {
        poll_device(node);
    }
    if (chance(migrations)) {
        node_migrate(node);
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

        if (outstanding(s) ||
            (!sabotaged && is_reliable(s) && s->messages->len)) {
            return false;
        }
    }
    return true;
}

/* Does all that a guest should, until @s has room or else all is done. */
static unsigned serve_until(const Stream *s)
{
    int64_t limit = cable.now + 600 * SECOND;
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
    g_assert(s);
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

static void play(unsigned actions)
{
    while (actions--) {
        Node *node = &nodes[pick(0, 1)];

        node->paused = cable.now < host_of(node)->paused_until;
        if (!node->paused) {
            act(node);
        }
        run_for(pick(0, chance(0.02) ? 2 * MS : 3 * US));
    }
    nodes[0].paused = nodes[1].paused = false;
}

static void finish(void)
{
    for (unsigned i = 0; i < streams->len; i++) {
        switch_state(((Stream *)streams->pdata[i])->requester, QROCE_QPS_SQD,
                     QROCE_QPS_RTS);
    }
    for (unsigned i = 0; i < streams->len; i++) {
        post_last(streams->pdata[i]);
    }
    serve_until(NULL);
}

static void sabotage(void)
{
    const Stream *s = pick_from(streams);
    const Region *regions[] = { s->source, s->target,
                                s->sinks[0]->receives[0].slot.region };
    const Region *region = regions[pick(0, G_N_ELEMENTS(regions) - 1)];

    sabotaged = true;
    if (chance(0.15)) {
        qp_move(chance(0.5) ? s->requester : s->responder, QROCE_QPS_ERR);
    } else if (chance(0.1)) {
        cable.drop = chance(0.5) ? 1 : 0.5;
    } else if (chance(0.6)) {
        CMD(region->node, DESTROY_KEY, region->key);
    }
}

static void run_seed(uint32_t seed)
{
    scene_init(seed);
    late_receives = chance(0.5);
    evictions = chance(0.3) ? 0.4 : 0.05;
    sabotaged = false;
    play(ACTIONS);
    finish();
    /* A migration resends all that is in flight, however much that is. */
    if (!migrations) {
        check_resends();
    }
    check_recovery();
    g_assert_cmpuint(total(QROCE_COUNTER_STRICT), ==, 0);
    for (unsigned i = 0; i < streams->len; i++) {
        model_check_target(streams->pdata[i]);
    }
    for (unsigned i = 0; i < 3; i++) {
        play(ACTIONS / 20);
        sabotage();
    }
    finish();
    for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
        g_assert_cmpint(qroce_engine_deadline(node->engine), ==, QROCE_NEVER);
    }
    scene_free();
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

static void run_seeds(uint32_t usual_count)
{
    uint32_t first = number_from("QROCE_FIRST_SEED", 1);
    uint32_t count = number_from("QROCE_SEEDS", usual_count);

    for (uint32_t seed = first; seed < first + count; seed++) {
        g_test_message("seed %u", seed);
        run_seed(seed);
    }
}

static void test_traffic(void)
{
    migrations = 0;
    run_seeds(DEFAULT_SEEDS);
}

static void test_migration(void)
{
    migrations = 0.02;
    run_seeds(DEFAULT_SEEDS / 4);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/random/traffic", test_traffic);
    g_test_add_func("/random/migration", test_migration);
    return g_test_run();
}
