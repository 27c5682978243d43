/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Mistakes that hardware lets pass, or does not explain. */
#include "end.h"

#define SIZE (64 * KIB)

CASE("/qroce/mistake/past-the-end", past_the_end)
{
    End *end = end_new(OPTIONS(.size = SIZE));

    if (is_requester()) {
        post(end, IBV_WR_RDMA_WRITE, { 0, 8192 }, SIZE - 4096);
        expect(end->send_cq, IBV_WC_REM_ACCESS_ERR);
    }
}

CASE("/local/mistake/repeated", repeated)
{
    End *end = end_new(OPTIONS(.type = IBV_QPT_UD));

    for (int i = 0; i < 100; i++) {
        post(end, IBV_WR_SEND, { 0, 8 }, .qkey = QKEY + 1);
        expect_sent(end);
    }
}

/* The device may be done before the guest goes on, so these take a few tries.
 */
#define TRIES 20

CASE("/local/mistake/buffer-reused", buffer_reused)
{
    End *end = end_new(OPTIONS(.size = SIZE));

    for (int i = 0; i < TRIES; i++) {
        post(end, IBV_WR_RDMA_WRITE, { 0, 4096 }, 8192, .wr_id = i);
        end->memory[0]++;
        expect_sent(end);
    }
}

/* With no receive posted, the SEND cannot complete. */
CASE("/local/mistake/deregistered-early", deregistered_early)
{
    End *end = end_new(OPTIONS(.size = SIZE));

    post(end, IBV_WR_SEND, { 0, 4096 });
    assert_ok(ibv_dereg_mr(end->mr));
}

CASE("/local/mistake/never-signaled", never_signaled)
{
    End *end = end_new(OPTIONS(.size = SIZE, .depth = 16));

    for (uint32_t i = 0; i < end->cap.max_send_wr; i++) {
        post(end, IBV_WR_RDMA_WRITE, { 0, 8 }, 8192, .unsignaled = true);
    }
}
