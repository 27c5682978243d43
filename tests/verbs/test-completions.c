/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Completion queues: polling, notification, time, resizing and overrun. */
#include "end.h"

#define NS_PER_US 1000

static void complete(End *end, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++) {
        post(end, IBV_WR_RDMA_WRITE, .wr_id = id);
    }
    g_usleep(QUIET_US);
}

static void expect_ids(End *end, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++) {
        g_assert_cmpuint(expect_sent(end).wr_id, ==, id);
    }
}

/* Replaces both of the end's CQs. */
static struct ibv_cq_ex *use_extended_cq(End *end, uint64_t wc_flags)
{
    struct ibv_cq_init_attr_ex attr = { .cqe = 4, .wc_flags = wc_flags };
    struct ibv_cq_ex *cq = MUST(ibv_create_cq_ex(end->context, &attr));

    end->send_cq = end->recv_cq = ibv_cq_ex_to_cq(cq);
    end_create_qp(end);
    end_connect(end);
    return cq;
}

static int start_poll(struct ibv_cq_ex *cq)
{
    return ibv_start_poll(cq, &(struct ibv_poll_cq_attr){});
}

CASE("/local/cq/extended-has-no-phantoms", no_phantoms)
{
    End *end = end_open(OPTIONS());
    struct ibv_cq_ex *cq = use_extended_cq(end, IBV_WC_STANDARD_FLAGS);

    /* One entry, a full ring, and every place in it. */
    for (uint64_t count = 1, id = 0; count <= 4; count++) {
        complete(end, id, count);
        for (uint64_t i = 0; i < count; i++) {
            assert_ok(i ? ibv_next_poll(cq) : start_poll(cq));
            g_assert_cmpuint(cq->wr_id, ==, id++);
        }
        g_assert_cmpint(ibv_next_poll(cq), ==, ENOENT);
        ibv_end_poll(cq);
        g_assert_cmpint(start_poll(cq), ==, ENOENT);
    }
}

CASE("/local/cq/extended-entry-makes-room-at-once", room_at_once)
{
    End *end = end_open(OPTIONS());
    struct ibv_cq_ex *cq = use_extended_cq(end, IBV_WC_STANDARD_FLAGS);

    complete(end, 0, cq->cqe);
    for (uint64_t id = 0; id < 2 * (uint64_t)cq->cqe; id++) {
        assert_ok(id ? ibv_next_poll(cq) : start_poll(cq));
        /* This one takes the place in the ring of the one being read. */
        complete(end, id + cq->cqe, 1);
        g_assert_cmpuint(cq->wr_id, ==, id);
        g_assert_cmpint(cq->status, ==, IBV_WC_SUCCESS);
    }
    ibv_end_poll(cq);
}

CASE("/local/cq/extended-fields", extended_fields)
{
    End *end = end_open(OPTIONS(.type = IBV_QPT_UD));
    struct ibv_cq_ex *cq = use_extended_cq(end, IBV_WC_STANDARD_FLAGS);

    receive(end, 0, 100);
    post(end, IBV_WR_SEND_WITH_IMM, { 200, 9 }, .unsignaled = true);
    WAIT_FOR(!start_poll(cq));
    g_assert_cmpint(cq->status, ==, IBV_WC_SUCCESS);
    g_assert_cmpint(ibv_wc_read_opcode(cq), ==, IBV_WC_RECV);
    g_assert_cmpuint(ibv_wc_read_byte_len(cq), ==, GRH_SIZE + 9);
    g_assert_cmphex(be32toh(ibv_wc_read_imm_data(cq)), ==, IMMEDIATE);
    g_assert_cmpuint(ibv_wc_read_qp_num(cq), ==, end->local.qpn);
    g_assert_cmpuint(ibv_wc_read_src_qp(cq), ==, end->local.qpn);
    g_assert_cmpuint(ibv_wc_read_sl(cq), ==, SL_IPV4);
    g_assert_cmphex(ibv_wc_read_wc_flags(cq), ==, IBV_WC_GRH | IBV_WC_WITH_IMM);
    ibv_end_poll(cq);
}

static uint64_t device_clock(End *end)
{
    struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

    assert_ok(ibv_query_rt_values_ex(end->context, &values));
    return values.raw_clock.tv_nsec;
}

CASE("/local/cq/timestamps", timestamps)
{
    End *end = end_open(OPTIONS());
    struct ibv_cq_ex *cq =
        use_extended_cq(end, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
                                 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
    uint64_t early, before, after;

    early = g_get_real_time();
    g_usleep(QUIET_US);
    before = device_clock(end);
    complete(end, 0, 1);
    after = device_clock(end);

    g_assert_cmpuint(end->device.hca_core_clock, ==, 1000 * 1000);
    g_assert_cmpuint(after - before, >=, QUIET_US * NS_PER_US * 9 / 10);
    assert_ok(start_poll(cq));
    g_assert_cmpuint(ibv_wc_read_completion_ts(cq), >=, before);
    g_assert_cmpuint(ibv_wc_read_completion_ts(cq), <=, after);
    after = ibv_wc_read_completion_wallclock_ns(cq) / NS_PER_US;
    g_assert_cmpuint(after, >, early);
    g_assert_cmpuint(after, <, g_get_real_time());
    ibv_end_poll(cq);
}

CASE("/local/cq/one-notification-per-arming-on-each-vector", notifications)
{
    End *end = end_open(OPTIONS());

    for (int i = 0; i < end->context->num_comp_vectors; i++) {
        end->send_cq =
            MUST(ibv_create_cq(end->context, 8, NULL, end->channel, i));
        end_create_qp(end);
        end_connect(end);
        assert_ok(ibv_req_notify_cq(end->send_cq, false));
        complete(end, 0, 2);
        expect_notification(end, end->send_cq);
        complete(end, 2, 1);
        g_assert_false(is_readable(end->channel->fd));
    }
}

CASE("/local/cq/failure-counts-as-solicited", failure_is_solicited)
{
    End *end = end_new(OPTIONS());

    assert_ok(ibv_req_notify_cq(end->recv_cq, true));
    receive(end, 0);
    set_state(end->qp, IBV_QPS_ERR);
    expect_notification(end, end->recv_cq);
}

static void arm_moderated(End *end, uint16_t count, uint16_t period)
{
    struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE,
                                       { count, period } };

    assert_ok(ibv_modify_cq(end->send_cq, &attr));
    assert_ok(ibv_req_notify_cq(end->send_cq, false));
}

CASE("/local/cq/moderation", moderation)
{
    End *end = end_new(OPTIONS());
    gint64 start = g_get_monotonic_time();

    arm_moderated(end, 3, UINT16_MAX);
    post(end, IBV_WR_RDMA_WRITE);
    expect_notification(end, end->send_cq);
    g_assert_cmpint(g_get_monotonic_time() - start, >, UINT16_MAX * 9 / 10);

    arm_moderated(end, 3, UINT16_MAX);
    complete(end, 0, 3);
    expect_notification(end, end->send_cq);
    g_usleep(2 * UINT16_MAX);
    g_assert_false(is_readable(end->channel->fd));
}

CASE("/local/cq/resize-keeps-unpolled-entries", resize)
{
    End *end = end_new(OPTIONS(.cqe = 8));

    complete(end, 0, 6);
    expect_ids(end, 0, 6);
    complete(end, 6, 7);
    assert_ok(ibv_resize_cq(end->send_cq, 50));
    g_assert_cmpint(end->send_cq->cqe, >=, 50);
    complete(end, 13, 40);
    g_assert_cmpint(ibv_resize_cq(end->send_cq, 8), ==, EINVAL);
    expect_ids(end, 6, 43);
    assert_ok(ibv_resize_cq(end->send_cq, 4));
    expect_ids(end, 49, 4);
    complete(end, 53, 4);
    expect_ids(end, 53, 4);
    assert_no_event(end);
}

CASE("/qroce/cq/resize-under-traffic", resize_under_traffic)
{
    enum {
        COUNT = 4096
    };
    End *end = end_new(OPTIONS(.depth = COUNT, .cqe = COUNT));

    for (int i = 0; i < COUNT && is_responder(); i++) {
        assert_ok(try_receive(end, SPAN(0), i));
    }
    meet();
    for (int i = 0; i < COUNT; i++) {
        if (is_requester()) {
            post(end, IBV_WR_SEND);
            expect_sent(end);
            continue;
        }
        if (i % 200 == 0) {
            assert_ok(ibv_resize_cq(end->recv_cq, COUNT << (i / 200 % 2)));
        }
        g_assert_cmpuint(expect_received(end).wr_id, ==, i);
    }
}

/* Two QPs take turns; afterwards only the other's entries are left. */
CASE("/local/cq/reset-and-destroy-take-their-entries", purge)
{
    End *end = end_new(OPTIONS(.cqe = 8));
    End other = *end;

    end_create_qp(&other);
    for (int destroy = 0; destroy < 2; destroy++) {
        end_connect(&other);
        receive(&other, 0);
        for (int id = 0; id < 3; id++) {
            complete(end, id, 1);
            post(&other, id ? IBV_WR_RDMA_WRITE : IBV_WR_SEND, .wr_id = 99);
        }
        if (destroy) {
            assert_ok(ibv_destroy_qp(other.qp));
        } else {
            set_state(other.qp, IBV_QPS_RESET);
        }
        expect_ids(end, 0, 3);
        assert_cq_stays_empty(end->send_cq);
        assert_cq_stays_empty(end->recv_cq);
    }
}

CASE("/local/cq/overrun", overrun)
{
    End *end = end_new(OPTIONS(.cqe = 4));
    End *other = end_new(OPTIONS());

    complete(end, 0, end->send_cq->cqe);
    assert_no_event(end);
    complete(end, 0, 2);
    expect_event(end, IBV_EVENT_CQ_ERR, end->send_cq);
    expect_event(end, IBV_EVENT_QP_FATAL, end->qp);
    assert_no_event(end);
    transfer(other, IBV_WR_SEND, 5000, 0);
}

CASE("/local/cq/in-use", in_use)
{
    End *end = end_new(OPTIONS());

    g_assert_cmpint(ibv_destroy_cq(end->send_cq), ==, EBUSY);
    g_assert_cmpint(ibv_dealloc_pd(end->pd), ==, EBUSY);
    transfer(end, IBV_WR_SEND, 5000, 0);
    assert_ok(ibv_destroy_qp(end->qp));
    assert_ok(ibv_destroy_cq(end->send_cq));
    assert_ok(ibv_dereg_mr(end->mr));
    assert_ok(ibv_dealloc_pd(end->pd));
}
