/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Processes, threads, domains and imports, and what keeps them apart. */
#include "end.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "qroce_hw.h"

#define PROCESSES 8
#define THREADS 4
#define POSTS_PER_THREAD 3000

CASE("/local/process/fork", fork_safety)
{
    for (Memory memory = 0; memory <= MEMORY_ON_DEMAND;
         memory += MEMORY_ON_DEMAND) {
        End *end = end_new(OPTIONS(.memory = memory, .srq = true));
        int gate[2];
        pid_t child;

        transfer(end, IBV_WR_SEND, 50000, 0);
        assert_ok(pipe(gate));
        child = fork();
        if (!child) {
            /* The parent's traffic leaves this copy alone. */
            g_assert_cmpint(read(gate[0], &(char){ 0 }, 1), ==, 1);
            assert_memory(end);
            transfer(end_new(OPTIONS()), IBV_WR_SEND, 5000, 0);
            _exit(0);
        }
        transfer(end, IBV_WR_SEND, 50000, 0);
        g_assert_cmpint(write(gate[1], "", 1), ==, 1);
        assert_child_succeeds(child);
        transfer(end, IBV_WR_RDMA_READ, 50000, 0);
    }
}

CASE("/local/process/many-at-once", many_at_once)
{
    pid_t children[PROCESSES];

    for (int i = 0; i < PROCESSES; i++) {
        children[i] = fork();
        if (!children[i]) {
            End *end = end_new(OPTIONS(.size = 16 * KIB));

            for (int round = 0; round < 10; round++) {
                transfer(end, IBV_WR_SEND, 5000 + i, 0);
            }
            _exit(0);
        }
    }
    for (int i = 0; i < PROCESSES; i++) {
        assert_child_succeeds(children[i]);
    }
}

/* With objects that hold each other, and requests that wait for pages. */
[[noreturn]] static void die_in_the_midst_of_work(void)
{
    End *member = end_new(OPTIONS(.type = IBV_QPT_UD, .memory = MEMORY_DEVICE));
    End *end = end_new(OPTIONS(.type = IBV_QPT_XRC_SEND, .size = 32 * MIB,
                               .memory = MEMORY_ON_DEMAND,
                               .extra_access = IBV_ACCESS_MW_BIND));
    union ibv_gid group = subnet_gid("ff0e::1:", 3);
    struct ibv_mw_bind bind = {
        .bind_info = { end->mr, end->local.iova, PAGE, REMOTE_ACCESS },
    };

    assert_ok(ibv_attach_mcast(member->qp, &group, 0xc001));
    assert_ok(ibv_attach_mcast(member->qp, &group, 0xc002));
    assert_ok(ibv_bind_mw(end->qp, MUST(ibv_alloc_mw(end->pd, IBV_MW_TYPE_1)),
                          &bind));
    post(end, IBV_WR_RDMA_WRITE, { 0, 16 * MIB }, 16 * MIB);
    raise(SIGKILL);
    g_assert_not_reached();
}

CASE("/local/process/killed-leaves-nothing", killed)
{
    pid_t child;
    int status;

    shell("rdma resource >/tmp/resources");
    child = fork();
    if (!child) {
        die_in_the_midst_of_work();
    }
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    g_assert_cmpint(status, ==, SIGKILL);
    /* A page fault in progress may be the last to let go of the process. */
    shell("timeout %d sh -c 'until rdma resource | diff /tmp/resources - >&2;"
          "do sleep 0.1; done'",
          PATIENCE_US / G_USEC_PER_SEC);
    transfer(end_new(OPTIONS()), IBV_WR_SEND, 5000, 0);
}

static int completions[THREADS * POSTS_PER_THREAD];
static int next_id, completed;

static void poll_some(End *end)
{
    struct ibv_wc wcs[4];
    int count = ibv_poll_cq(end->send_cq, G_N_ELEMENTS(wcs), wcs);

    for (int i = 0; i < count; i++) {
        g_assert_cmpint(wcs[i].status, ==, IBV_WC_SUCCESS);
        g_assert_cmpint(g_atomic_int_add(&completions[wcs[i].wr_id], 1), ==, 0);
    }
    g_atomic_int_add(&completed, count);
}

static void *add_and_poll(void *data)
{
    End *end = data;

    for (int i = 0; i < POSTS_PER_THREAD; i++) {
        const Request *request =
            REQUEST(IBV_WR_ATOMIC_FETCH_AND_ADD, { 8, 8 }, .compare_add = 1,
                    .wr_id = g_atomic_int_add(&next_id, 1));
        int err;

        while ((err = try_post(end, request)) == ENOMEM) {
            poll_some(end);
        }
        assert_ok(err);
    }
    while (g_atomic_int_get(&completed) < THREADS * POSTS_PER_THREAD) {
        poll_some(end);
    }
    return NULL;
}

CASE("/local/process/threads-share-a-qp-and-a-cq", threads)
{
    for (int api = 0; api < 2; api++) {
        End *end = end_new(OPTIONS(.wr_api = api));
        GThread *started[THREADS];

        memset(completions, 0, sizeof(completions));
        next_id = completed = 0;
        for (int i = 0; i < THREADS; i++) {
            started[i] = g_thread_new(NULL, add_and_poll, end);
        }
        for (int i = 0; i < THREADS; i++) {
            g_thread_join(started[i]);
        }
        g_assert_cmpuint(*(uint64_t *)end->memory, ==,
                         THREADS * POSTS_PER_THREAD);
    }
}

/* What a parent domain's allocator has given out and not got back. */
static GPtrArray *allocations;

static void *allocate(struct ibv_pd *pd, void *context, size_t size,
                      size_t alignment, uint64_t type)
{
    void *memory = memset(g_aligned_alloc(1, size, alignment), 0xff, size);

    g_ptr_array_add(context, memory);
    return memory;
}

static void release(struct ibv_pd *pd, void *context, void *memory,
                    uint64_t type)
{
    g_assert_true(g_ptr_array_remove(context, memory));
}

static End *open_in_parent_domain(struct ibv_td **td)
{
    End *end = end_open(OPTIONS());
    struct ibv_parent_domain_init_attr attr = {
        .pd = end->pd,
        .td = MUST(ibv_alloc_td(end->context, &(struct ibv_td_init_attr){})),
        .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
        .alloc = allocate,
        .free = release,
        .pd_context = allocations = g_ptr_array_new(),
    };

    *td = attr.td;
    end->pd = MUST(ibv_alloc_parent_domain(end->context, &attr));
    end_create_qp(end);
    end_connect(end);
    return end;
}

CASE("/qroce/process/parent-and-thread-domain", parent_domain)
{
    struct ibv_td *td;
    End *end = open_in_parent_domain(&td);

    g_assert_cmpuint(allocations->len, ==, 2);
    transfer(end, IBV_WR_SEND, 5000, 0);
    meet();
    g_assert_cmpint(ibv_dealloc_pd(end->pd), ==, EBUSY);
    g_assert_cmpint(ibv_dealloc_td(td), ==, EBUSY);
    assert_ok(ibv_destroy_qp(end->qp));
    g_assert_cmpuint(allocations->len, ==, 0);
    assert_ok(ibv_dealloc_pd(end->pd));
    assert_ok(ibv_dealloc_td(td));
}

/* Writes to the context's own doorbell page, as its provider would. */
static void ring_doorbell(End *end, uint32_t qpn)
{
    /* The page is the first thing that the driver offers a context. */
    uint8_t *page =
        map_memory(QROCE_DOORBELL_PAGE, MAP_SHARED, end->context->cmd_fd);

    *(volatile uint32_t *)(page + QROCE_DB_QP) = htole32(qpn);
}

/* The allocator's first memory is the send queue's, which the device rejects.
 */
CASE("/local/process/broken-ring-is-fatal-to-its-qp-alone", broken_ring)
{
    struct ibv_td *td;
    End *end = open_in_parent_domain(&td), *other = end_new(OPTIONS());
    size_t stride = sizeof(struct qroce_send_wqe) + end->cap.max_inline_data;
    struct qroce_queue_control *control =
        allocations->pdata[0] + end->cap.max_send_wr * stride;

    control->producer = htole32(end->cap.max_send_wr + 1);
    ring_doorbell(end, end->local.qpn);
    expect_event(end, IBV_EVENT_QP_FATAL, end->qp);
    assert_no_event(end);
    g_assert_cmpint(query_state(end->qp), ==, IBV_QPS_ERR);
    transfer(other, IBV_WR_SEND, 5000, 0);
}

CASE("/local/process/doorbell-serves-its-own-context-only", foreign_doorbell)
{
    End *victim = end_new(OPTIONS()), *end = end_new(OPTIONS());
    uint64_t refused = end_counter(end, "bad_doorbells");

    ring_doorbell(victim, victim->local.qpn);
    g_assert_cmpuint(end_counter(end, "bad_doorbells"), ==, refused);
    ring_doorbell(end, victim->local.qpn);
    g_assert_cmpuint(end_counter(end, "bad_doorbells"), ==, refused + 1);
    transfer(victim, IBV_WR_SEND, 5000, 0);
}

CASE("/qroce/process/import", import)
{
    End *end = end_open(OPTIONS(.memory = MEMORY_DEVICE));

    end->context = MUST(ibv_import_device(dup(end->context->cmd_fd)));
    end->pd = MUST(ibv_import_pd(end->context, end->pd->handle));
    end->mr = MUST(ibv_import_mr(end->pd, end->mr->handle));
    end->dm = MUST(ibv_import_dm(end->context, end->dm->handle));
    end->send_cq = MUST(ibv_create_cq(end->context, 8, NULL, NULL, 0));
    end->recv_cq = MUST(ibv_create_cq(end->context, 8, NULL, NULL, 0));
    g_assert_null(ibv_import_mr(end->pd, 9999));
    g_assert_null(ibv_import_dm(end->context, 9999));

    end_create_qp(end);
    end_connect(end);
    transfer(end, IBV_WR_RDMA_WRITE, 5000, 0);
    ibv_unimport_dm(end->dm);
    ibv_unimport_mr(end->mr);
}
