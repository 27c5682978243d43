/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What posting refuses at once, and that the queue is none the worse. */
#include "end.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct Refusal {
    const char *path;
    Options options;
    Request request;
} Refusal;

#define INLINE .flags = IBV_SEND_INLINE

static const Refusal refusals[] = {
    { "/local/post/too-many-sges",
      { .sges = MAX_SGES },
      { IBV_WR_SEND, { 0, 99, MAX_SGES + 1 } } },
    { "/local/post/inline-too-long",
      { .max_inline = MAX_INLINE },
      { IBV_WR_SEND, { 0, MAX_INLINE + 1 }, INLINE } },
    { "/local/post/inline-pieces-too-long",
      { .max_inline = MAX_INLINE },
      { IBV_WR_SEND, { 0, MAX_INLINE + 1, 4 }, INLINE } },
    { "/local/post/inline-lengths-wrap",
      { .max_inline = 64, .sges = 2 },
      { IBV_WR_SEND, { 0, 0x100000008, 2 }, INLINE } },
    { "/local/post/inline-read",
      { .max_inline = 64 },
      { IBV_WR_RDMA_READ, { 0, 8 }, INLINE } },
    { "/local/post/write-on-ud",
      { .type = IBV_QPT_UD },
      { IBV_WR_RDMA_WRITE, { 0, 8 } } },
    { "/local/post/read-on-uc",
      { .type = IBV_QPT_UC },
      { IBV_WR_RDMA_READ, { 0, 8 } } },
    { "/local/post/send-with-invalidate-on-uc",
      { .type = IBV_QPT_UC },
      { IBV_WR_SEND_WITH_INV, { 0, 8 } } },
    { "/local/post/atomic-on-uc",
      { .type = IBV_QPT_UC },
      { IBV_WR_ATOMIC_FETCH_AND_ADD, { 0, 8 } } },
};

static void refuse(const void *row)
{
    const Refusal *refusal = row;
    Options options = refusal->options;

    for (int api = 0; api < 2; api++) {
        End *end;

        options.wr_api = api;
        end = end_new(&options);
        g_assert_cmpint(try_post(end, &refusal->request), ==, EINVAL);
        transfer(end, IBV_WR_SEND, 100, 0);
    }
}

CASE_TABLE(refusals, refuse)

CASE("/local/post/nonsense", nonsense)
{
    static const int opcodes[] = { IBV_WR_TSO, IBV_WR_FLUSH, 16, 34, -1 };
    End *end = end_new(OPTIONS());
    struct ibv_send_wr send = { .num_sge = -1 }, *bad_send;
    struct ibv_recv_wr recv = { .num_sge = -1 }, *bad_recv;

    for (size_t i = 0; i < G_N_ELEMENTS(opcodes); i++) {
        g_assert_cmpint(try_post(end, REQUEST(opcodes[i])), ==, EINVAL);
    }
    g_assert_cmpint(ibv_post_send(end->qp, &send, &bad_send), ==, EINVAL);
    g_assert_cmpint(ibv_post_recv(end->qp, &recv, &bad_recv), ==, EINVAL);
    g_assert_cmpint(try_receive(end, SPAN(0, 99, end->cap.max_recv_sge + 1), 0),
                    ==, EINVAL);
    transfer(end, IBV_WR_SEND, 100, 0);
}

CASE("/local/post/wrong-state", wrong_state)
{
    for (int api = 0; api < 2; api++) {
        End *end = end_new(OPTIONS(.wr_api = api));

        for (int state = IBV_QPS_RESET; state < IBV_QPS_RTS; state++) {
            end_advance_qp(end, end->qp, state);
            g_assert_cmpint(try_post(end, REQUEST(IBV_WR_SEND)), ==, EINVAL);
            g_assert_cmpint(try_receive(end, SPAN(0, 8), 0), ==,
                            state == IBV_QPS_RESET ? EINVAL : 0);
        }
    }
}

CASE("/local/post/qp-with-srq-has-no-receive-queue", no_receive_queue)
{
    End *end = end_new(OPTIONS(.srq = true));

    end->srq = NULL;
    g_assert_cmpint(try_receive(end, SPAN(0), 0), ==, EINVAL);
}

/* Several laps, so that the indexes pass the end of the rings. */
CASE("/local/post/full-queues", full_queues)
{
    for (int variant = 0; variant < 2; variant++) {
        End *end =
            end_new(OPTIONS(.depth = 4, .wr_api = variant, .srq = variant));

        for (int lap = 0; lap < 3; lap++) {
            for (int i = 0; i <= 4; i++) {
                g_assert_cmpint(try_receive(end, SPAN(0), i), ==,
                                i < 4 ? 0 : ENOMEM);
            }
            for (int i = 0; i <= 4; i++) {
                g_assert_cmpint(
                    try_post(end, REQUEST(IBV_WR_SEND, .unsignaled = i < 3)),
                    ==, i < 4 ? 0 : ENOMEM);
            }
            expect_sent(end);
            for (int i = 0; i < 4; i++) {
                g_assert_cmpuint(expect_received(end).wr_id, ==, i);
            }
            transfer(end, IBV_WR_SEND, 1, 0);
        }
    }
}

CASE("/local/post/list-stops-at-the-bad-request", list_stops)
{
    End *end = end_new(OPTIONS());
    struct ibv_send_wr list[4], *bad;

    for (int i = 0; i < 4; i++) {
        list[i] =
            end_send_wr(end, REQUEST(IBV_WR_RDMA_WRITE, .wr_id = i), NULL);
        list[i].next = i < 3 ? &list[i + 1] : NULL;
    }
    list[2].opcode = IBV_WR_TSO;
    g_assert_cmpint(ibv_post_send(end->qp, list, &bad), ==, EINVAL);
    g_assert_true(bad == &list[2]);
    g_assert_cmpuint(expect_sent(end).wr_id, ==, 0);
    g_assert_cmpuint(expect_sent(end).wr_id, ==, 1);
    assert_cq_stays_empty(end->send_cq);
}

static struct ibv_qp_ex *build_batch(End *end, int count)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    for (qp->wr_id = 0; qp->wr_id < (uint64_t)count; qp->wr_id++) {
        ibv_wr_rdma_write(qp, end->remote.rkey, end->remote.iova);
        ibv_wr_set_sge(qp, end->mr->lkey, end->local.iova + 8, 8);
    }
    return qp;
}

CASE("/local/post/batch-is-all-or-nothing", batch)
{
    End *end = end_new(OPTIONS(.wr_api = true, .depth = 4));

    ibv_wr_abort(build_batch(end, 3));
    g_assert_cmpint(ibv_wr_complete(build_batch(end, 5)), ==, ENOMEM);
    assert_ok(ibv_wr_complete(build_batch(end, 0)));
    assert_cq_stays_empty(end->send_cq);

    assert_ok(ibv_wr_complete(build_batch(end, 4)));
    for (int i = 0; i < 4; i++) {
        g_assert_cmpuint(expect_sent(end).wr_id, ==, i);
    }
}

CASE("/local/post/unsupported-send-ops", unsupported_ops)
{
    End *end = end_open(OPTIONS(.type = IBV_QPT_UD, .wr_api = true));
    struct ibv_qp_init_attr_ex attr = end_qp_attr(end);

    attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
    assert_refused(ibv_create_qp_ex(end->context, &attr), EOPNOTSUPP);
}

static bool spin_for_success(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(cq, 1, &wc)) {
    }
    return wc.status == IBV_WC_SUCCESS;
}

/* In strict mode, any system call but read, write and exit kills. */
[[noreturn]] static void post_and_poll_in_strict_mode(bool wr_api)
{
    End *end = end_new(OPTIONS(.wr_api = wr_api, .max_inline = 64));
    bool ok = true;

    /* The provider's commands are ioctls, but none may be a write either. */
    close(end->context->cmd_fd);
    assert_ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    for (int i = 0; i < 1000; i++) {
        assert_ok(ibv_req_notify_cq(end->recv_cq, true));
        receive(end, 64, 8);
        post(end, IBV_WR_SEND, { 0, 8 }, .flags = i % 2 ? IBV_SEND_INLINE : 0);
        ok &= spin_for_success(end->send_cq) && spin_for_success(end->recv_cq);
    }
    syscall(SYS_exit, !ok);
    g_assert_not_reached();
}

CASE("/local/post/no-system-calls", no_system_calls)
{
    for (int api = 0; api < 2; api++) {
        pid_t child = fork();

        if (!child) {
            alarm(PATIENCE_US / G_USEC_PER_SEC);
            post_and_poll_in_strict_mode(api);
        }
        assert_child_succeeds(child);
    }
}
