/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Windows, re-registration, large regions and on-demand paging. */
#include "end.h"

#include <sys/mman.h>
#include <unistd.h>

#define GIB (1024ULL * MIB)
#define WINDOW SPAN(1000, 9000)

/* The requester writes; the responder's memory changes only on success. */
static void write_by_key(End *end, uint32_t rkey, Span to,
                         enum ibv_wc_status status)
{
    static unsigned seed;
    const uint8_t *data = pattern(++seed);

    rkey = from_responder(rkey);
    if (is_requester()) {
        end_store(end, SPAN(0, to.length), data);
        post(end, IBV_WR_RDMA_WRITE, { 0, to.length }, to.offset, .rkey = rkey);
        expect(end->send_cq, status);
    } else if (status == IBV_WC_SUCCESS) {
        end_expect(end, to, data);
    }
    meet();
    assert_memory(end);
}

static void bind_window(End *end, struct ibv_mw *mw, Span span, int access,
                        enum ibv_wc_status status)
{
    struct ibv_mw_bind bind = {
        .send_flags = IBV_SEND_SIGNALED,
        .bind_info = { end->mr, end->local.iova + span.offset, span.length,
                       access },
    };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_BIND_MW,
        .send_flags = IBV_SEND_SIGNALED,
        .bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind.bind_info },
    };
    struct ibv_wc wc;

    if (mw->type == IBV_MW_TYPE_1) {
        assert_ok(ibv_bind_mw(end->qp, mw, &bind));
    } else {
        assert_ok(ibv_post_send(end->qp, &wr, &bad));
        mw->rkey = wr.bind_mw.rkey;
    }
    wc = expect(end->send_cq, status);
    g_assert_true(status || wc.opcode == IBV_WC_BIND_MW);
}

/* What the responder does to a working window, so that a write then fails. */
typedef enum Twist {
    WRITE_PAST_END,
    WRITE_BEFORE_START,
    REBIND,
    REBIND_READ_ONLY,
    UNBIND,
    DEALLOCATE,
    INVALIDATE_LOCALLY,
    INVALIDATE_REMOTELY,
    USE_OTHER_QP,
} Twist;

typedef struct WindowCase {
    const char *path;
    enum ibv_mw_type type;
    Twist twist;
    bool wr_api;
} WindowCase;

static const WindowCase windows[] = {
    /* rxe checks the region's bounds, not the window's. */
    { "/qroce/window/1/past-end", 1, WRITE_PAST_END },
    { "/qroce/window/2/before-start", 2, WRITE_BEFORE_START },
    { "/any/window/1/rebound", 1, REBIND },
    { "/any/window/1/read-only", 1, REBIND_READ_ONLY },
    { "/any/window/1/unbound", 1, UNBIND },
    { "/any/window/1/deallocated", 1, DEALLOCATE },
    { "/any/window/2/invalidated-locally", 2, INVALIDATE_LOCALLY },
    { "/any/window/2/invalidated-remotely", 2, INVALIDATE_REMOTELY },
    { "/any/window/2/other-qp", 2, USE_OTHER_QP },
    { "/any/window/2/wr-api-locally", 2, INVALIDATE_LOCALLY, true },
    { "/any/window/2/wr-api-remotely", 2, INVALIDATE_REMOTELY, true },
};

static void invalidate_remotely(End *end, uint32_t rkey)
{
    struct ibv_wc wc;

    if (is_requester()) {
        post(end, IBV_WR_SEND_WITH_INV, .invalidate = rkey);
        expect_sent(end);
        return;
    }
    receive(end, 0);
    wc = expect_received(end);
    /* rxe sets the kernel's flag, which has another value. */
    g_assert_true(wc.wc_flags == IBV_WC_WITH_INV || !end->is_qroce);
    g_assert_cmphex(wc.invalidated_rkey, ==, rkey);
}

/* Returns the key to write with. */
static uint32_t twist_window(End *end, struct ibv_mw *mw, Twist twist)
{
    uint32_t rkey = mw->rkey;

    switch (twist) {
    case REBIND:
        bind_window(end, mw, WINDOW, REMOTE_ACCESS, IBV_WC_SUCCESS);
        return rkey;
    case REBIND_READ_ONLY:
        bind_window(end, mw, WINDOW, IBV_ACCESS_REMOTE_READ, IBV_WC_SUCCESS);
        return mw->rkey;
    case UNBIND:
        bind_window(end, mw, SPAN(0), 0, IBV_WC_SUCCESS);
        return mw->rkey;
    case DEALLOCATE:
        assert_ok(ibv_dealloc_mw(mw));
        return rkey;
    case INVALIDATE_LOCALLY:
        post(end, IBV_WR_LOCAL_INV, .invalidate = rkey);
        g_assert_cmpint(expect_sent(end).opcode, ==, IBV_WC_LOCAL_INV);
        return rkey;
    default:
        return rkey;
    }
}

static void use_window(const void *row)
{
    const WindowCase *c = row;
    End *end =
        end_new(OPTIONS(.extra_access = IBV_ACCESS_MW_BIND,
                        .mr_denies = REMOTE_ACCESS, .wr_api = c->wr_api));
    struct ibv_mw *mw = MUST(ibv_alloc_mw(end->pd, c->type));
    Span to = WINDOW;
    uint32_t rkey;

    bind_window(end, mw, WINDOW, IBV_ACCESS_REMOTE_WRITE, IBV_WC_SUCCESS);
    write_by_key(end, mw->rkey, WINDOW, IBV_WC_SUCCESS);

    rkey = from_responder(twist_window(end, mw, c->twist));
    if (c->twist == INVALIDATE_REMOTELY) {
        invalidate_remotely(end, rkey);
    } else if (c->twist == USE_OTHER_QP) {
        end_create_qp(end);
        end_connect(end);
    }
    to.offset +=
        (c->twist == WRITE_PAST_END) - (c->twist == WRITE_BEFORE_START);
    write_by_key(end, rkey, to, IBV_WC_REM_ACCESS_ERR);
}

CASE_TABLE(windows, use_window)

CASE("/local/window/bad-binds", bad_binds)
{
    for (int type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
        End *end = end_new(OPTIONS(.extra_access = IBV_ACCESS_MW_BIND));
        End *plain = end_new(OPTIONS());

        bind_window(end, MUST(ibv_alloc_mw(end->pd, type)),
                    SPAN(1, end->options.size), REMOTE_ACCESS,
                    IBV_WC_MW_BIND_ERR);
        bind_window(plain, MUST(ibv_alloc_mw(plain->pd, type)), WINDOW,
                    REMOTE_ACCESS, IBV_WC_MW_BIND_ERR);
    }
}

/* A write that UC refuses is lost, and only the memory shows it. */
CASE("/local/window/on-uc", window_on_uc)
{
    End *end = end_new(
        OPTIONS(.type = IBV_QPT_UC, .extra_access = IBV_ACCESS_MW_BIND));
    struct ibv_mw *mw = MUST(ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));

    bind_window(end, mw, SPAN(0, end->options.size), IBV_ACCESS_REMOTE_WRITE,
                IBV_WC_SUCCESS);
    end->remote.rkey = mw->rkey;
    transfer(end, IBV_WR_RDMA_WRITE, 5000, 0);

    twist_window(end, mw, INVALIDATE_LOCALLY);
    post(end, IBV_WR_RDMA_WRITE, { 0, 100 }, end->options.size - 100);
    expect_sent(end);
    transfer(end, IBV_WR_SEND, 100, 0);
}

/* Bound by ibv_wr_bind_mw(); its first byte has address 0. */
CASE("/local/window/zero-based", zero_based)
{
    End *end =
        end_new(OPTIONS(.extra_access = IBV_ACCESS_MW_BIND, .wr_api = true));
    struct ibv_mw *mw = MUST(ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);
    struct ibv_mw_bind_info info = { end->mr, end->local.iova + PAGE, PAGE,
                                     REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED };
    const uint64_t added = 5;

    end->remote.iova = 0;
    end->remote.rkey = ibv_inc_rkey(mw->rkey);
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_bind_mw(qp, mw, end->remote.rkey, &info);
    assert_ok(ibv_wr_complete(qp));
    expect_sent(end);

    post(end, IBV_WR_ATOMIC_FETCH_AND_ADD, { 0, 8 }, 16, .compare_add = added);
    expect_sent(end);
    post(end, IBV_WR_RDMA_READ, { 0, 8 }, 16);
    expect_sent(end);
    end_expect(end, SPAN(PAGE + 16, 8), &added);
    end_expect(end, SPAN(0, 8), &added);
    assert_memory(end);
}

static int change_access(End *end, int access)
{
    return ibv_rereg_mr(end->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
                        access);
}

CASE("/local/window/holds-its-region", holds_region)
{
    for (Memory memory = 0; memory <= MEMORY_ON_DEMAND;
         memory += MEMORY_ON_DEMAND) {
        End *end = end_new(
            OPTIONS(.extra_access = IBV_ACCESS_MW_BIND, .memory = memory));
        struct ibv_mw *mw = MUST(ibv_alloc_mw(end->pd, IBV_MW_TYPE_1));

        bind_window(end, mw, WINDOW, REMOTE_ACCESS, IBV_WC_SUCCESS);
        g_assert_cmpint(ibv_dereg_mr(end->mr), ==, EBUSY);
        g_assert_cmpint(change_access(end, 0), ==, IBV_REREG_MR_ERR_CMD);
        g_assert_cmpint(errno, ==, EBUSY);
        transfer(end, IBV_WR_RDMA_WRITE, 5000, 0);
        assert_ok(ibv_dealloc_mw(mw));
        assert_ok(ibv_dereg_mr(end->mr));
    }
}

static void reregister(End *end, int change, struct ibv_pd *pd, int access,
                       enum ibv_wc_status status)
{
    if (is_responder()) {
        assert_ok(ibv_rereg_mr(end->mr, change, pd, end->memory,
                               end->options.size, access));
    }
    end_connect(end);
    write_by_key(end, end->mr->rkey, WINDOW, status);
}

CASE("/qroce/memory/reregister", reregistration)
{
    End *end = end_new(OPTIONS());

    reregister(end, IBV_REREG_MR_CHANGE_ACCESS, NULL, IBV_ACCESS_REMOTE_READ,
               IBV_WC_REM_ACCESS_ERR);
    reregister(end, IBV_REREG_MR_CHANGE_ACCESS, NULL, FULL_ACCESS,
               IBV_WC_SUCCESS);
    reregister(end, IBV_REREG_MR_CHANGE_PD, MUST(ibv_alloc_pd(end->context)), 0,
               IBV_WC_REM_ACCESS_ERR);
    if (is_responder()) {
        end->memory = g_memdup2(end->memory, end->options.size);
        end->local.iova = (uintptr_t)end->memory;
    }
    reregister(end, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_TRANSLATION,
               end->pd, 0, IBV_WC_SUCCESS);
}

CASE("/local/memory/bad-registrations", bad_registrations)
{
    End *end = end_open(OPTIONS());
    void *gone = map_memory(PAGE, MAP_PRIVATE, -1);

    assert_refused(
        ibv_reg_mr(end->pd, end->memory, PAGE, IBV_ACCESS_REMOTE_WRITE),
        EINVAL);
    assert_refused(ibv_reg_mr_iova2(end->pd, end->memory, 2 * PAGE, -PAGE, 0),
                   EINVAL);
    assert_refused(ibv_reg_mr(end->pd, end->memory,
                              end->device.orig_attr.max_mr_size + 1, 0),
                   EINVAL);
    assert_ok(mprotect(gone, PAGE, PROT_READ));
    assert_refused(ibv_reg_mr(end->pd, gone, PAGE, FULL_ACCESS), EFAULT);
    assert_ok(munmap(gone, PAGE));
    assert_refused(ibv_reg_mr(end->pd, gone, PAGE, 0), EFAULT);
}

static void map_file_at(void *address, size_t size, int file, off_t offset)
{
    g_assert_true(mmap(address, size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED, file, offset) == address);
}

/*
 * Gives the end a region far larger than the guest's RAM: one huge page over
 * and over, and then another. Returns the address of the last.
 */
static uint8_t *register_repeated_page(End *end, size_t size)
{
    int file = memfd_create("pages", MFD_HUGETLB);
    uint8_t *start = mmap(NULL, size + HUGE_PAGE, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    reserve_huge_pages();
    assert_ok(ftruncate(file, 2 * HUGE_PAGE));
    start += -(uintptr_t)start % HUGE_PAGE;
    for (size_t at = 0; at < size; at += HUGE_PAGE) {
        map_file_at(start + at, HUGE_PAGE, file,
                    at + HUGE_PAGE < size ? 0 : HUGE_PAGE);
    }
    end->mr = MUST(ibv_reg_mr(end->pd, start, size, FULL_ACCESS));
    end->local.iova = (uintptr_t)start;
    end->local.rkey = end->mr->rkey;
    return start + size - HUGE_PAGE;
}

/* It ends at the end of a region of 5 GiB, on both sides. */
CASE("/qroce/memory/longest-message-in-a-large-region", longest_message)
{
    End *end = end_open(OPTIONS());
    size_t size = 5 * GIB, length;
    uint8_t *last = register_repeated_page(end, size);
    struct ibv_port_attr port;

    assert_ok(ibv_query_port(end->context, 1, &port));
    length = port.max_msg_sz;
    if (is_requester()) {
        memcpy(last - HUGE_PAGE, pattern(1), HUGE_PAGE);
        memcpy(last, pattern(2), HUGE_PAGE);
    }
    end_create_qp(end);
    end_connect(end);
    if (is_requester()) {
        post(end, IBV_WR_RDMA_WRITE, { size - length, length }, size - length);
        expect_sent(end);
    }
    meet();
    g_assert_cmpmem(last - HUGE_PAGE, HUGE_PAGE, pattern(1), HUGE_PAGE);
    g_assert_cmpmem(last, HUGE_PAGE, pattern(2), HUGE_PAGE);
}

CASE("/local/memory/device-memory-bounds", device_memory_bounds)
{
    End *end = end_open(OPTIONS(.memory = MEMORY_DEVICE, .size = 104));
    struct ibv_alloc_dm_attr attr = { .length = 104 };
    uint8_t bytes[105];

    g_assert_cmpint(ibv_memcpy_to_dm(end->dm, 0, bytes, 105), ==, EFAULT);
    g_assert_cmpint(ibv_memcpy_from_dm(bytes, end->dm, -1, 2), ==, EFAULT);
    assert_refused(
        ibv_reg_dm_mr(end->pd, end->dm, 8, 97, IBV_ACCESS_ZERO_BASED), EINVAL);
    g_assert_cmpint(ibv_free_dm(end->dm), ==, EBUSY);

    /* The next owner sees nothing of this. */
    assert_ok(ibv_memcpy_to_dm(end->dm, 0, pattern(0), 104));
    assert_ok(ibv_dereg_mr(end->mr));
    assert_ok(ibv_free_dm(end->dm));
    end->dm = MUST(ibv_alloc_dm(end->context, &attr));
    assert_memory(end);
}

typedef struct Paging {
    const char *path;
    Memory memory;
} Paging;

static const Paging replacements[] = {
    { "/qroce/on-demand/explicit-pages-replaced", MEMORY_ON_DEMAND },
    { "/qroce/on-demand/implicit-pages-replaced", MEMORY_IMPLICIT },
};

/* The requester keeps changing what it writes, until told to stop. */
static void write_until_met(End *end)
{
    for (unsigned i = 0; !peer_is_waiting(); i++) {
        post(end, IBV_WR_RDMA_WRITE, { i % 64, end->options.size - 64 });
        expect_sent(end);
    }
}

/* A second mapping watches each set of pages after it has been replaced. */
static void replace_pages(const void *row)
{
    End *end = end_new(OPTIONS(.memory = ((const Paging *)row)->memory));
    size_t size = end->options.size;
    uint8_t *watched = NULL;

    if (is_requester()) {
        end_store(end, SPAN(0, size), pattern(0));
        write_until_met(end);
    }
    for (int round = 0; round < 20 && is_responder(); round++) {
        int file = memfd_create("pages", 0);

        assert_ok(ftruncate(file, size));
        map_file_at(end->memory, size, file, 0);
        if (watched) {
            memset(watched, 0, size);
        }
        WAIT_FOR(*(volatile uint64_t *)(end->memory + size - PAGE));
        if (watched) {
            g_assert_cmpmem(watched, size, end->model, size);
        }
        watched = map_memory(size, MAP_SHARED, file);
    }
    meet();
    meet();
    assert_ok(madvise(end->memory, size, MADV_DONTNEED));
    end_store(end, SPAN(0, size), pattern(1));
    transfer(end, IBV_WR_RDMA_READ, 50000, 0);
}

CASE_TABLE(replacements, replace_pages)

CASE("/qroce/on-demand/page-cannot-be-had", page_cannot_be_had)
{
    End *end = end_new(OPTIONS(.memory = MEMORY_ON_DEMAND));

    write_by_key(end, end->mr->rkey, WINDOW, IBV_WC_SUCCESS);
    if (is_responder()) {
        assert_ok(mprotect(end->memory, end->options.size, PROT_READ));
    }
    write_by_key(end, end->mr->rkey, WINDOW, IBV_WC_REM_ACCESS_ERR);

    end_connect(end);
    assert_ok(munmap(end->memory, PAGE));
    post(end, IBV_WR_SEND, { 0, 8 });
    expect(end->send_cq, IBV_WC_LOC_PROT_ERR);
}

static void use_with_new_access(End *end, int access)
{
    assert_ok(change_access(end, FULL_ACCESS | access));
    end->remote.rkey = end->mr->rkey;
    transfer(end, IBV_WR_RDMA_WRITE, 50000, 0);
}

CASE("/local/on-demand/reregister", reregister_on_demand)
{
    End *end = end_new(OPTIONS());
    End *implicit = end_new(OPTIONS(.memory = MEMORY_IMPLICIT));

    use_with_new_access(end, IBV_ACCESS_ON_DEMAND);
    use_with_new_access(end, 0);
    use_with_new_access(implicit, IBV_ACCESS_ON_DEMAND | IBV_ACCESS_MW_BIND);
    use_with_new_access(implicit, IBV_ACCESS_ON_DEMAND);
}

/* Each message is longer than what one fault brings in. */
CASE("/local/on-demand/long-messages", long_messages)
{
    enum {
        LENGTH = 9 * MIB
    };

    for (Memory memory = MEMORY_ON_DEMAND; memory <= MEMORY_IMPLICIT;
         memory++) {
        End *end = end_new(OPTIONS(.memory = memory, .size = 3 * LENGTH));

        for (size_t at = 0; at < LENGTH; at += PAGE) {
            *(size_t *)(end->memory + at) = ~at;
        }
        post(end, IBV_WR_RDMA_WRITE, { 0, LENGTH }, LENGTH);
        post(end, IBV_WR_RDMA_READ, { 2 * LENGTH, LENGTH }, LENGTH);
        expect_sent(end);
        expect_sent(end);
        for (size_t at = 0; at < LENGTH; at += PAGE) {
            g_assert_cmphex(*(size_t *)(end->memory + 2 * LENGTH + at), ==,
                            ~at);
        }
    }
}

CASE("/local/on-demand/huge-pages", on_demand_huge_pages)
{
    End *end = end_new(
        OPTIONS(.memory = MEMORY_HUGE, .size = HUGE_PAGE,
                .extra_access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB));

    transfer(end, IBV_WR_RDMA_WRITE, 50000, 0);
    assert_ok(madvise(end->memory, HUGE_PAGE, MADV_DONTNEED));
    memset(end->model, 0, HUGE_PAGE);
    transfer(end, IBV_WR_RDMA_READ, 50000, 0);
}

static int advise(End *end, Span span)
{
    struct ibv_sge sge;

    span_sges(end, span, &sge);
    return ibv_advise_mr(end->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                         IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
}

CASE("/local/on-demand/advice-prevents-faults", advice)
{
    End *end = end_new(OPTIONS(.memory = MEMORY_ON_DEMAND));
    uint64_t faults = end_counter(end, "page_faults");

    transfer(end, IBV_WR_RDMA_WRITE, 100, 0);
    g_assert_cmpuint(end_counter(end, "page_faults"), >, faults);

    g_assert_cmpint(advise(end, SPAN(1, end->options.size)), ==, EFAULT);
    assert_ok(advise(end, SPAN(0, end->options.size)));
    faults = end_counter(end, "page_faults");
    transfer(end, IBV_WR_RDMA_WRITE, 50000, 0);
    g_assert_cmpuint(end_counter(end, "page_faults"), ==, faults);
}
