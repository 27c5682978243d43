/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each fault of the device, asked for by the program that it hits. */
#include "end.h"

#define inject(spec) shell("qroce fault '%s'", spec)
#define post_write(end) post(end, IBV_WR_RDMA_WRITE, { 0, 8 }, 64)

static struct ibv_cq *create_cq(End *end)
{
    return ibv_create_cq(end->context, 1, NULL, NULL, 0);
}

CASE("/local/fault/status", status)
{
    End *end = end_new(OPTIONS());

    inject("status=rem_op_err,opcode=write,nth=2");
    post_write(end);
    expect_sent(end);
    post_write(end);
    expect(end->send_cq, IBV_WC_REM_OP_ERR);
    g_assert_cmpint(query_state(end->qp), ==, IBV_QPS_ERR);
}

CASE("/local/fault/qp-error", qp_error)
{
    End *end = end_new(OPTIONS());
    End *spared = end_new(OPTIONS());

    receive(end, 0, 8);
    shell("qroce fault qp-error,qp=%u", end->qp->qp_num);
    expect_event(end, IBV_EVENT_QP_FATAL, end->qp);
    expect(end->recv_cq, IBV_WC_WR_FLUSH_ERR);
    post_write(spared);
    expect_sent(spared);
}

CASE("/local/fault/cq-overrun", cq_overrun)
{
    End *end = end_new(OPTIONS());

    inject("cq-overrun");
    post_write(end);
    expect_event(end, IBV_EVENT_CQ_ERR, end->send_cq);
    expect_event(end, IBV_EVENT_QP_FATAL, end->qp);
}

CASE("/local/fault/command-fail", command_fail)
{
    End *end = end_open(OPTIONS());

    inject("command-fail,opcode=create_cq,nth=2");
    MUST(create_cq(end));
    assert_refused(create_cq(end), ENOMEM);
    MUST(create_cq(end));
}

CASE("/local/fault/lose-interrupt", lose_interrupt)
{
    End *end = end_new(OPTIONS());

    inject("lose-interrupt,count=all");
    assert_ok(ibv_req_notify_cq(end->send_cq, 0));
    post_write(end);
    /* The driver's watchdog finds the event. */
    expect_notification(end, end->send_cq);
}

CASE("/local/fault/link-flap", link_flap)
{
    End *end = end_open(OPTIONS());

    /* A starved guest could miss a short one. */
    inject("link-flap=1000s");
    expect_event(end, IBV_EVENT_PORT_ERR, NULL);
    inject("none");
    expect_event(end, IBV_EVENT_PORT_ACTIVE, NULL);
}

CASE("/final/fault/command-hang", command_hang)
{
    End *end = end_open(OPTIONS());

    inject("command-hang,opcode=create_cq");
    g_assert_null(create_cq(end));
    expect_device_fatal(end);
}

CASE("/final/fault/refused-detach", refused_detach)
{
    End *end = end_new(OPTIONS(.type = IBV_QPT_UD));
    const union ibv_gid group = { { 0xff, 0x0e, [15] = 1 } };

    assert_ok(ibv_attach_mcast(end->qp, &group, 0));
    inject("command-fail,opcode=detach_group");
    /* After an error, the kernel would keep the QP for ever. */
    assert_ok(ibv_detach_mcast(end->qp, &group, 0));
    expect_device_fatal(end);
}

CASE("/final/fault/fatal", fatal)
{
    End *end = end_new(OPTIONS());

    inject("fatal");
    expect_device_fatal(end);
}
