/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pair.h"

Side client, server;

static void side_create(Side *side, Node *node, uint8_t type, bool srq,
                        uint8_t flags)
{
    *side = (Side){ .node = node, .cq = cq_new(node, 4 * DEPTH) };
    if (srq || type == QP(XRC_RECV)) {
        side->srq =
            srq_new(node, DEPTH, type == QP(XRC_RECV) ? side->cq : NULL);
    }
    side->qp = qp_new(side->cq, type, side->srq, flags);
    side->region = region_new(node, REGION_SIZE, ALL_ACCESS);
}

void pair_create(uint8_t type, bool server_srq, uint8_t flags)
{
    side_create(&client, &nodes[0], type, false, flags);
    side_create(&server, &nodes[1], type == QP(XRC_SEND) ? QP(XRC_RECV) : type,
                server_srq, flags);
    client.attr = usual_attr(server.node->host, server.qp->number);
    server.attr = usual_attr(client.node->host, client.qp->number);
}

void pair_connect(void)
{
    qp_connect(client.qp, client.attr, QPS(RTS));
    qp_connect(server.qp, server.attr, QPS(RTS));
}

void pair_init(uint8_t type)
{
    pair_create(type, false, 0);
    pair_connect();
}

Wr request(uint8_t opcode, uint32_t length)
{
    Wr wr = {
        .wqe = {
            .wr_id = client.qp->sq.producer,
            .opcode = opcode,
            .flags = WR(SIGNALED),
            .num_sge = 1,
            .imm = IMM,
            .remote_queue = server.srq ? server.srq->number : 0,
            .rdma = {
                .addr = server.region->iova,
                .key = server.region->key,
                .flush_length = length,
                .compare_add = 1,
                .flush_type = QROCE_FLUSH_GLOBAL,
            },
        },
        .sges = { sge_of(client.region, 0, length) },
    };

    if (client.qp->type == QP(UD) || client.qp->type == QP(GSI)) {
        wr.wqe.remote_queue = client.attr.dest_qpn;
        wr.wqe.ud.av = client.attr.av;
        wr.wqe.ud.qkey = QKEY;
    }
    return wr;
}

void post_wr(Wr wr)
{
    post_send(client.qp, &wr);
}

void post(uint8_t opcode, uint32_t length)
{
    post_wr(request(opcode, length));
}

void post_sge(Side *side, struct ibv_sge sge)
{
    queue_receive(side->srq ? &side->srq->ring : &side->qp->rq, RECEIVE_ID,
                  &sge, 1);
    if (qroce_rq_wants_doorbell(&side->qp->rq)) {
        ring(side->node, CONTEXT, QROCE_DB_QP, side->qp->number);
    }
}

void post_receive(Side *side, uint32_t length)
{
    post_sge(side, sge_of(side->region, 0, length));
}

struct qroce_cqe expect_completion(Side *side, uint8_t status)
{
    struct qroce_cqe cqe = { 0 };

    settle();
    g_assert_true(cq_poll(side->cq, &cqe));
    g_assert_cmpuint(cqe.status, ==, status);
    return cqe;
}

void expect_no_completion(Side *side)
{
    settle();
    g_assert_null(qroce_cq_peek(&side->cq->ring));
}

void expect_qp(Side *side, uint8_t state, uint32_t events)
{
    expect_events(side->node, side->qp->number, events);
    g_assert_cmpuint(qp_state(side->qp), ==, state);
}

void expect_untouched(const Side *side)
{
    region_expect(side->region, 0, NULL, 0);
}

void expect_working(void)
{
    const uint32_t size = 100;
    uint32_t end;

    post_receive(&server, 2 * size);
    post(WR(SEND), size);
    expect_completion(&client, WC(SUCCESS));
    end = expect_completion(&server, WC(SUCCESS)).length;
    g_assert_cmpmem(bytes_of(server.region, end - size), size,
                    bytes_of(client.region, 0), size);
}

void side_reset(Side *side)
{
    qp_move(side->qp, QPS(RESET));
    qroce_cq_purge(&side->cq->ring, GPOINTER_TO_SIZE(side->qp));
}
