/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "stage.h"

#define MAX_CALLS 24

Props stage[NUM_PLUGS];
const uint8_t stage_group[16] = { [10] = 0xff, 0xff, 239, 0, 0, 1 };

static uint32_t key_new(Node *node, uint8_t type)
{
    return MUST(node, CREATE_KEY, 0,
                .key = { .pd = PD,
                         .access = ALL_ACCESS & ~ACCESS(MW_BIND),
                         .type = type });
}

static void furnish(Props *props, Node *node)
{
    static const uint8_t types[CONNECTIONS] = {
        QP(RC), QP(RC), QP(RC), QP(UC), QP(UD), QP(XRC_SEND), QP(RAW),
    };
    Queue *cq = cq_new(node, 2 * DEPTH);
    Region *region = region_new(node, STAGE_REGION_SIZE, ALL_ACCESS);
    Side *sides = props->sides;

    for (unsigned i = 0; i < CONNECTIONS; i++) {
        bool target = i == XRC && node == &nodes[1];

        sides[i] = (Side){ .node = node, .cq = cq, .region = region };
        if (i == RC_SHARED || target) {
            sides[i].srq = srq_new(node, DEPTH / 2, target ? cq : NULL);
        }
        sides[i].qp = qp_new(cq, target ? QP(XRC_RECV) : types[i], sides[i].srq,
                             i == RC_KERNEL ? QROCE_QP_PRIVILEGED : 0);
    }
    sides[RC_PAGED].region =
        region_new(node, STAGE_REGION_SIZE, ALL_ACCESS | ACCESS(ON_DEMAND));
    /* Not memory_evict(): a physical key may still reach the page. */
    sides[RC_PAGED].region->memory->entries[0] &= ~(uint64_t)QROCE_PTE_WRITABLE;

    props->secret = region_new(node, 64, ALL_ACCESS);
    props->secret->desc.pd++;
    MUST(node, MODIFY_KEY, props->secret->key, .key = props->secret->desc);
    props->windows[0] = key_new(node, QROCE_KEY_WINDOW_1);
    props->windows[1] = key_new(node, QROCE_KEY_WINDOW_2);
    props->fast_key = key_new(node, QROCE_KEY_FAST);
    props->flow = MUST(
        node, CREATE_FLOW, 0,
        .flow = { .value.protocol = 17,
                  .mask.protocol = 0xff,
                  .flags = QROCE_FLOW_COPY,
                  .num_qps = 2,
                  .rss_fields = 0xff,
                  .qpns = { sides[RAW].qp->number, sides[RAW].qp->number } });
}

static void connect_node(Props *props, const Props *peer)
{
    struct qroce_cmd join = {
        .opcode = QROCE_CMD_ATTACH_GROUP,
        .handle = props->sides[UD].qp->number,
    };
    Node *node = props->sides[0].node;

    for (unsigned i = 0; i < CONNECTIONS; i++) {
        Side *side = &props->sides[i];
        const Qp *far = peer->sides[i].qp;

        side->attr = usual_attr(far->node->host, far->number);
        side->attr.av = av_to(far->node->host, i % NUM_GIDS);
        side->attr.mtu = IBV_MTU_256;
        side->attr.sq_psn = side->attr.rq_psn = 0xfffffc;
        side->attr.retry = side->attr.rnr_retry = 2;
        side->attr.max_rd_atomic = side->attr.max_dest_rd_atomic = 4;
        qp_connect(side->qp, side->attr, QPS(RTS));
    }
    memcpy(join.gid.gid, stage_group, sizeof(stage_group));
    succeeded(node, command(node, &join));
    MUST(node, SET_PORT, 0,
         .port = { { 2, 0, 0, 0, 0, node->host },
                   IBV_MTU_4096,
                   0,
                   props->sides[RAW].qp->number });
}

void stage_init(bool strict)
{
    rig_init(1, false);
    if (strict) {
        nodes[0].config.strict = true;
        node_rebuild(&nodes[0]);
    }
    furnish(&stage[0], &nodes[0]);
    furnish(&stage[1], &nodes[1]);
    connect_node(&stage[0], &stage[1]);
    connect_node(&stage[1], &stage[0]);
}

void stage_choose(Connection connection, unsigned client_node)
{
    client = stage[client_node].sides[connection];
    server = stage[!client_node].sides[connection];
}

static void add_key_requests(GArray *requests, bool kernel)
{
    const Props *props = &stage[client.node - nodes];
    const Region *region = client.region;
    Wr wr = request(WR(BIND), 0);

    wr.wqe.bind.addr = region->iova;
    wr.wqe.bind.length = 1000;
    wr.wqe.bind.region_key = region->key;
    wr.wqe.bind.window_key = wr.wqe.bind.new_key = props->windows[kernel];
    wr.wqe.bind.access = REMOTE_ACCESS;
    wr.wqe.bind.window_type = 1 + kernel;
    g_array_append_val(requests, wr);
    if (kernel) {
        wr = request(WR(REGISTER), 0);
        wr.wqe.reg.pages = region->desc.pages;
        wr.wqe.reg.iova = 0;
        wr.wqe.reg.length = STAGE_REGION_SIZE;
        wr.wqe.reg.key = props->fast_key;
        wr.wqe.reg.access = ALL_ACCESS;
        g_array_append_val(requests, wr);
        wr = request(WR(LOCAL_INV), 0);
        wr.wqe.invalidate_key = props->windows[1];
        g_array_append_val(requests, wr);
        wr = request(WR(SEND_INV), 8);
        wr.wqe.invalidate_key = stage[server.node - nodes].fast_key;
        g_array_append_val(requests, wr);
    }
}

GArray *stage_requests(Connection connection)
{
    static const struct {
        uint8_t opcode;
        uint32_t length;
    } kinds[] = {
        { WR(SEND), 600 },       { WR(SEND_IMM), 20 },    { WR(WRITE), 30 },
        { WR(WRITE_IMM), 600 },  { WR(READ), 600 },       { WR(FETCH_ADD), 8 },
        { WR(COMPARE_SWAP), 8 }, { WR(ATOMIC_WRITE), 8 }, { WR(FLUSH), 8 },
    };
    static const size_t counts[CONNECTIONS] = { [UC] = 4, [UD] = 2, [RAW] = 1 };
    GArray *requests = g_array_new(false, false, sizeof(Wr));

    for (size_t i = 0; i < (counts[connection] ?: G_N_ELEMENTS(kinds)); i++) {
        Wr wr = request(kinds[i].opcode, kinds[i].length);

        if (connection == RAW || i == 1) {
            static uint8_t frame[64] = { 0xff, [6] = 2, [12] = 8,
                                         0,    0x45,    [23] = 17 };

            wr.wqe.flags |= WR(INLINE);
            wr.wqe.inline_length = sizeof(frame);
            wr.data = frame;
        }
        if (connection == UD && i == 1) {
            memcpy(wr.wqe.ud.av.dgid, stage_group, sizeof(stage_group));
            wr.wqe.ud.av.dmac[0] = 1;
            wr.wqe.remote_queue = 0xffffff;
        }
        g_array_append_val(requests, wr);
    }
    if (connection <= RC_SHARED) {
        add_key_requests(requests, connection == RC_KERNEL);
    }
    return requests;
}

void stage_post(Connection connection, unsigned client_node)
{
    Side *from = &stage[client_node].sides[connection];
    g_autoptr(GArray) requests = NULL;

    if (from->qp->type == QP(XRC_RECV)) {
        return;
    }
    stage_choose(connection, client_node);
    requests = stage_requests(connection);
    for (unsigned i = 0; i < 4; i++) {
        post_receive(&server, 700);
    }
    for (unsigned i = 0; i < requests->len; i++) {
        queue_send(client.qp, &g_array_index(requests, Wr, i));
    }
    submit(client.qp, 0);
}

void stage_wait(int64_t duration)
{
    int64_t end = cable.now + duration;

    for (unsigned calls = 0; calls < MAX_CALLS && rig_step(end); calls++) {
    }
    cable.now = end;
}

void stage_end(void)
{
    stage_wait(10 * SECOND);
    for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
        reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
        g_assert_cmphex(
            reg_read(node, QROCE_REG_STATUS) & ~QROCE_STATUS_LINK_UP, ==, 0);
    }
    rig_free();
}
