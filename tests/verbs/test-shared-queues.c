/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Shared receive queues and XRC. */
#include "end.h"

#include <fcntl.h>
#include <sys/mman.h>

static void fill_srq(End *end, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count && is_responder(); id++) {
        assert_ok(try_receive(end, SPAN(0, 8), id));
    }
}

static void drain_srq(End *end, uint64_t first, uint64_t count)
{
    meet();
    for (uint64_t id = first; id < first + count; id++) {
        if (is_requester()) {
            post(end, IBV_WR_SEND, { 8, 8 });
            expect_sent(end);
        }
        if (is_responder()) {
            struct ibv_wc wc = expect_received(end);

            g_assert_cmpuint(wc.wr_id, ==, id);
            g_assert_cmpuint(wc.qp_num, ==, end->target_qp->qp_num);
        }
    }
}

CASE("/any/srq/serves-several-qps", several_qps)
{
    End *end = end_new(OPTIONS(.srq = true));
    End other = *end;

    end_create_qp(&other);
    end_connect(&other);
    fill_srq(end, 0, 6);
    for (int id = 0; id < 6; id++) {
        drain_srq(id % 2 ? end : &other, id, 1);
    }
}

CASE("/local/srq/limit-event", limit)
{
    End *end = end_new(OPTIONS(.srq = true));
    struct ibv_srq_attr attr = { .srq_limit = 3 };

    fill_srq(end, 0, 5);
    assert_ok(ibv_modify_srq(end->srq, &attr, IBV_SRQ_LIMIT));
    drain_srq(end, 0, 2);
    assert_no_event(end);
    drain_srq(end, 2, 1);
    expect_event(end, IBV_EVENT_SRQ_LIMIT_REACHED, end->srq);
    drain_srq(end, 3, 2);
    assert_no_event(end);
    assert_ok(ibv_query_srq(end->srq, &attr));
    g_assert_cmpuint(attr.srq_limit, ==, 0);

    attr.srq_limit = attr.max_wr + 1;
    g_assert_cmpint(ibv_modify_srq(end->srq, &attr, IBV_SRQ_LIMIT), ==, EINVAL);
}

static int resize(End *end, uint32_t max_wr)
{
    return ibv_modify_srq(end->srq, &(struct ibv_srq_attr){ .max_wr = max_wr },
                          IBV_SRQ_MAX_WR);
}

CASE("/local/srq/resize-keeps-posted-entries", resize_keeps)
{
    End *end = end_new(OPTIONS(.srq = true, .depth = 4, .sges = 2));

    fill_srq(end, 0, 3);
    drain_srq(end, 0, 3);
    fill_srq(end, 3, 4);
    assert_ok(resize(end, 16));
    fill_srq(end, 7, 12);
    g_assert_cmpint(try_receive(end, SPAN(0), 0), ==, ENOMEM);
    g_assert_cmpint(resize(end, 8), ==, EINVAL);
    drain_srq(end, 3, 14);
    assert_ok(resize(end, 2));
    drain_srq(end, 17, 2);
    transfer(end, IBV_WR_SEND, 5000, 0);
}

CASE("/local/srq/last-wqe-event", last_wqe)
{
    End *end = end_new(OPTIONS(.srq = true));

    fill_srq(end, 0, 1);
    for (int by_mistake = 0; by_mistake < 2; by_mistake++) {
        if (by_mistake) {
            post(end, IBV_WR_SEND, { -1, 8 });
            expect(end->send_cq, IBV_WC_LOC_PROT_ERR);
        }
        set_state(end->qp, IBV_QPS_ERR);
        set_state(end->qp, IBV_QPS_ERR);
        expect_event(end, IBV_EVENT_QP_LAST_WQE_REACHED, end->qp);
        assert_no_event(end);
        end_connect(end);
    }
    /* The entry was not the QP's to flush. */
    drain_srq(end, 0, 1);
    g_assert_cmpint(ibv_destroy_srq(end->srq), ==, EBUSY);
}

static End *open_in_domain(int file)
{
    struct ibv_xrcd_init_attr attr = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = file,
        .oflags = O_CREAT,
    };
    End *end = end_open(OPTIONS(.type = IBV_QPT_XRC_SEND));

    end->xrcd = MUST(ibv_open_xrcd(end->context, &attr));
    end_create_qp(end);
    return end;
}

/* One target QP serves another context's SRQ, and outlives its creator. */
CASE("/qroce/xrc/shared-domain", shared_domain)
{
    int file = memfd_create("domain", 0);
    End *creator = open_in_domain(file), *sharer = open_in_domain(file);
    struct ibv_qp_open_attr attr = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
                     IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = creator->local.target_qpn,
        .xrcd = sharer->xrcd,
        .qp_type = IBV_QPT_XRC_RECV,
    };

    end_connect(creator);
    transfer(creator, IBV_WR_SEND, 5000, 0);
    sharer->target_qp = MUST(ibv_open_qp(sharer->context, &attr));
    assert_ok(ibv_destroy_qp(creator->target_qp));

    /* The SRQ's PD is the one that a remote key must be in. */
    exchange(&sharer->local, &creator->remote, sizeof(Address));
    transfer(is_requester() ? creator : sharer, IBV_WR_SEND, 5000, 0);
    transfer(is_requester() ? creator : sharer, IBV_WR_RDMA_WRITE, 5000, 0);
}

CASE("/qroce/xrc/srq-of-another-domain", other_domain)
{
    End *end = end_new(OPTIONS(.type = IBV_QPT_XRC_SEND));
    End *stranger = open_in_domain(-1);

    receive(stranger, 0, 8);
    end->remote.srqn = from_responder(stranger->local.srqn);
    if (is_requester()) {
        post(end, IBV_WR_SEND, { 0, 8 });
        expect(end->send_cq, IBV_WC_REM_INV_REQ_ERR);
    }
    meet();
    assert_cq_stays_empty(stranger->recv_cq);
}
