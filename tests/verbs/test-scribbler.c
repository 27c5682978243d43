/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A user without privilege writes what it likes to its rings and its doorbell
 * page. It is told the numbers, keys and addresses that would hurt the most.
 */
#include "end.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "qroce_hw.h"

#define NOBODY 65534
#define SECRET "a secret"
#define DEFAULT_ROUNDS 12
#define CONNECTIONS_PER_ROUND 40
#define DEPTH 8

#define ANY(array) ((array)[below(G_N_ELEMENTS(array))])

/* As the provider numbers them for an allocator. */
enum {
    SEND_QUEUE = 1,
    RECEIVE_QUEUE,
    SHARED_QUEUE,
    COMPLETION_QUEUE,
    KINDS
};

typedef struct Queue {
    uint8_t *slots;
    uint32_t stride;
    struct qroce_queue_control *control;
} Queue;

static uint8_t *rings[KINDS];
static GRand *dice;
/* The first of each is the scribbler's own. */
static uint32_t keys[3];
static uint64_t addresses[3];
static uint32_t numbers[5];

static uint32_t below(uint32_t limit)
{
    return g_rand_int_range(dice, 0, (int32_t)limit);
}

static void spoil(void *memory, size_t size, unsigned bytes)
{
    while (bytes--) {
        ((uint8_t *)memory)[below(size)] = below(256);
    }
}

static void *allocate(struct ibv_pd *pd, void *context, size_t size,
                      size_t alignment, uint64_t kind)
{
    rings[kind] = g_aligned_alloc0(1, size, alignment);
    return rings[kind];
}

static void release(struct ibv_pd *pd, void *context, void *memory,
                    uint64_t kind)
{
    g_aligned_free(memory);
}

static Queue queue(int kind, uint32_t entries, uint32_t stride)
{
    return (Queue){ rings[kind], stride,
                    (void *)(rings[kind] + (size_t)entries * stride) };
}

static volatile uint8_t *find_doorbells(void)
{
    g_autofree char *maps = NULL;
    char *line;

    g_assert_true(g_file_get_contents("/proc/self/maps", &maps, NULL, NULL));
    *MUST(strstr(maps, "/dev/infiniband/uverbs")) = '\0';
    line = MUST(strrchr(maps, '\n'));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (uint8_t *)g_ascii_strtoull(line + 1, NULL, 16);
}

static struct qroce_sge any_sge(void)
{
    bool own = below(2);

    return (struct qroce_sge){
        .addr = own ? addresses[0] : ANY(addresses),
        .length = below(4) ? 8 : below(3 * PAGE),
        .key = own ? keys[0] : ANY(keys),
    };
}

static void write_send(struct qroce_send_wqe *wqe, uint32_t stride)
{
    struct qroce_sge far = any_sge();

    *wqe = (struct qroce_send_wqe){
        .opcode = below(2) ? below(QROCE_WR_READ + 1) : below(QROCE_WR_OPCODES),
        .flags = below(QROCE_WR_INLINE),
        .num_sge = 1,
        .invalidate_key = ANY(keys),
        .remote_queue = ANY(numbers),
        .rdma = { .addr = far.addr, .key = far.key, .compare_add = 1 },
    };
    if (wqe->opcode == QROCE_WR_REGISTER) {
        wqe->reg = (typeof(wqe->reg)){
            .pages.root = ANY(addresses),
            .iova = addresses[0],
            .length = PAGE,
            .key = ANY(keys),
            .access = FULL_ACCESS,
        };
    }
    *(struct qroce_sge *)(wqe + 1) = any_sge();
    spoil(wqe, stride, below(4) ? 0 : below(stride));
}

static void write_receive(struct qroce_recv_wqe *wqe, uint32_t stride)
{
    *wqe = (struct qroce_recv_wqe){ .num_sge = 1 };
    *(struct qroce_sge *)(wqe + 1) = any_sge();
    spoil(wqe, stride, below(4) ? 0 : below(stride));
}

static void write_doorbell(volatile uint8_t *page)
{
    size_t offset = below(4) ? below(3) * sizeof(uint32_t) : below(PAGE - 8);
    uint32_t value = below(4) ? ANY(numbers) + below(5) - 2 : g_rand_int(dice);

    switch (below(8)) {
    case 0:
        page[offset] = page[below(PAGE)];
        break;
    case 1:
        *(volatile uint64_t *)(page + offset / 8 * 8) = value;
        break;
    default:
        *(volatile uint32_t *)(page + offset / 4 * 4) = value;
    }
}

static End *open_with_known_rings(const Options *options)
{
    End *end = end_open(options);
    struct ibv_parent_domain_init_attr domain = {
        .pd = end->pd,
        .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
        .alloc = allocate,
        .free = release,
    };
    struct ibv_cq_init_attr_ex cq = {
        .cqe = 2 * DEPTH,
        .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
    };

    end->pd = MUST(ibv_alloc_parent_domain(end->context, &domain));
    cq.parent_domain = end->pd;
    end->send_cq = ibv_cq_ex_to_cq(MUST(ibv_create_cq_ex(end->context, &cq)));
    end->recv_cq = end->send_cq;
    end_create_qp(end);
    return end;
}

static void scribble(unsigned round)
{
    static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC,
                                              IBV_QPT_UC, IBV_QPT_UD };
    End *end =
        open_with_known_rings(OPTIONS(.type = types[round % 4],
                                      .srq = round % 3 == 2, .depth = DEPTH));
    Queue sq = queue(SEND_QUEUE, DEPTH, 2 * sizeof(struct qroce_send_wqe));
    Queue rq = queue(end->srq ? SHARED_QUEUE : RECEIVE_QUEUE, DEPTH,
                     2 * sizeof(struct qroce_recv_wqe));
    Queue cq = queue(COMPLETION_QUEUE, 2 * DEPTH, sizeof(struct qroce_cqe));
    const Queue queues[] = { sq, rq, cq };
    volatile uint8_t *doorbells = find_doorbells();

    dice = g_rand_new_with_seed(round);
    keys[0] = end->mr->lkey;
    addresses[0] = end->local.iova;
    numbers[0] = end->qp->qp_num;

    for (int i = 0; i < CONNECTIONS_PER_ROUND; i++) {
        end_connect(end);
        for (size_t slot = 0; slot < DEPTH; slot++) {
            write_send((void *)(sq.slots + slot * sq.stride), sq.stride);
            write_receive((void *)(rq.slots + slot * rq.stride), rq.stride);
        }
        rq.control->producer = rq.control->consumer + DEPTH;
        sq.control->producer = DEPTH;
        /* A broken CQ or SRQ stays so, which is kept for the last few. */
        if (i >= CONNECTIONS_PER_ROUND - 5) {
            spoil(ANY(queues).control, sizeof(*sq.control), 40);
            spoil(cq.slots, (size_t)2 * DEPTH * cq.stride, 40);
        }
        *(volatile uint32_t *)(doorbells + QROCE_DB_QP) = numbers[0];
        for (int j = 0; j < 20; j++) {
            write_doorbell(doorbells);
        }
        g_assert_null(
            memmem(end->memory, end->options.size, SECRET, strlen(SECRET)));
    }
}

static uint64_t physical_address(const void *memory)
{
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    uint64_t entry;

    g_assert_cmpint(pread(pagemap, &entry, sizeof(entry),
                          (off_t)((uintptr_t)memory / PAGE * sizeof(entry))),
                    ==, sizeof(entry));
    close(pagemap);
    return entry * PAGE;
}

/* The number that follows the last such label in a command's output. */
static uint32_t look_up(const char *command, const char *label)
{
    g_autofree char *text = NULL;

    g_assert_true(g_spawn_command_line_sync(command, &text, NULL, NULL, NULL));
    return g_ascii_strtoull(MUST(g_strrstr(text, label)) + strlen(label), NULL,
                            0);
}

CASE("/local/process/scribbler-harms-only-itself", scribbler)
{
    static const char *const signs[] = { "bad_doorbells", "queue_errors",
                                         "req_cqe_error", "resp_cqe_error",
                                         "resp_remote_access_errors" };
    const char *asked = g_getenv("SCRIBBLER_ROUNDS");
    unsigned rounds =
        asked ? g_ascii_strtoull(asked, NULL, 10) : DEFAULT_ROUNDS;
    End *idle = end_new(OPTIONS()), *busy = end_new(OPTIONS());
    uint64_t before[G_N_ELEMENTS(signs)];

    end_store(idle, SPAN(0, strlen(SECRET)), SECRET);
    keys[1] = idle->mr->lkey;
    keys[2] = look_up("rdma resource show pd", "local_dma_lkey ");
    addresses[1] = idle->local.iova;
    addresses[2] = physical_address(idle->memory);
    numbers[1] = idle->qp->qp_num;
    numbers[2] = busy->qp->qp_num;
    numbers[3] = QROCE_GSI_QPN;
    numbers[4] = look_up("rdma -dd resource show qp type RC", "recv_cq ");
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        before[i] = end_counter(idle, signs[i]);
    }

    for (unsigned round = 0; round < rounds; round++) {
        pid_t child = fork();
        siginfo_t ended = { 0 };

        if (!child) {
            assert_ok(setgid(NOBODY));
            assert_ok(setuid(NOBODY));
            scribble(round);
            _exit(0);
        }
        while (!ended.si_pid) {
            transfer(busy, IBV_WR_SEND, 5000, 0);
            transfer(busy, IBV_WR_RDMA_READ, 5000, 0);
            assert_ok(
                waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT));
        }
        assert_child_succeeds(child);
    }

    assert_memory(idle);
    transfer(idle, IBV_WR_RDMA_WRITE, 5000, 0);
    assert_no_event(busy);
    g_assert_false(is_readable(busy->channel->fd));
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        g_assert_cmpuint(end_counter(idle, signs[i]), >, before[i]);
    }
}
