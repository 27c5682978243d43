/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "scene.h"

#define MAX_CONNECTIONS 4
#define PSN_MASK 0xffffff

Host hosts[NUM_PLUGS];
GPtrArray *streams, *sinks, *paged_regions;
static double paging;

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

double sometimes(double most)
{
    return chance(0.6) ? g_rand_double_range(cable.random, 0, most) : 0;
}

void scene_init(uint32_t seed)
{
    rig_init(seed, seed % 8 == 0);
    for (Node *node = nodes; seed % 3 == 0 && node < nodes + NUM_PLUGS;
         node++) {
        node->config.strict = true;
        node_rebuild(node);
    }
    streams = g_ptr_array_new();
    sinks = g_ptr_array_new();
    paged_regions = g_ptr_array_new();
    paging = sometimes(1);
    if (chance(0.85)) {
        cable.drop = sometimes(0.04);
        cable.duplicate = sometimes(chance(0.2) ? 0.4 : 0.1);
        cable.delay = sometimes(chance(0.2) ? 0.4 : 0.1);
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

void scene_free(void)
{
    for (unsigned i = 0; i < streams->len; i++) {
        g_ptr_array_unref(((Stream *)streams->pdata[i])->messages);
    }
    g_ptr_array_unref(streams);
    g_ptr_array_unref(sinks);
    g_ptr_array_unref(paged_regions);
    rig_free();
}
