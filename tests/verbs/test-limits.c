/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each advertised limit works at its value, and one past it is refused. */
#include "end.h"

#include <sys/resource.h>

#define DEVICE(field)                           \
    offsetof(struct ibv_device_attr_ex, field), \
        sizeof(((struct ibv_device_attr_ex *)NULL)->field)
#define BASE(field) DEVICE(orig_attr.field)
/* For a limit that only docs/verbs.md gives. */
#define STATED(value) value, 0

/* Returns NULL and sets errno on failure. */
typedef void *MakeFunc(End *end, uint32_t value);

typedef struct Limit {
    const char *path;
    /* Of the device attribute; with no size, the value itself. */
    size_t offset;
    size_t size;
    MakeFunc *make;
} Limit;

static uint32_t advertised(const End *end, const Limit *limit)
{
    uint64_t value = 0;

    if (!limit->size) {
        return limit->offset;
    }
    memcpy(&value, (const uint8_t *)&end->device + limit->offset, limit->size);
    g_assert_cmpuint(value, >, 0);
    return value;
}

static void *succeeded(int err, void *object)
{
    errno = err;
    return err ? NULL : object;
}

#define QP_MAKER(field)                                     \
    static void *qp_with_##field(End *end, uint32_t value)  \
    {                                                       \
        struct ibv_qp_init_attr_ex attr = end_qp_attr(end); \
        struct ibv_qp *qp;                                  \
                                                            \
        attr.cap.field = value;                             \
        qp = ibv_create_qp_ex(end->context, &attr);         \
        g_assert_cmpuint(attr.cap.field, >=, value);        \
        return qp;                                          \
    }

QP_MAKER(max_send_wr)
QP_MAKER(max_recv_wr)
QP_MAKER(max_send_sge)
QP_MAKER(max_recv_sge)
QP_MAKER(max_inline_data)

static void *cq_of(End *end, uint32_t cqe)
{
    return ibv_create_cq(end->context, cqe, NULL, NULL, 0);
}

static void *cq_resized_to(End *end, uint32_t cqe)
{
    return succeeded(ibv_resize_cq(end->send_cq, cqe), end);
}

static void *srq_with(End *end, uint32_t max_wr, uint32_t max_sge)
{
    struct ibv_srq_init_attr attr = { .attr = { max_wr, max_sge } };

    return ibv_create_srq(end->pd, &attr);
}

static void *srq_of(End *end, uint32_t max_wr)
{
    return srq_with(end, max_wr, 1);
}

static void *srq_with_sges(End *end, uint32_t max_sge)
{
    return srq_with(end, 1, max_sge);
}

static void *wq_of(End *end, uint32_t max_wr)
{
    struct ibv_wq_init_attr attr = {
        .max_wr = max_wr, .max_sge = 1, .pd = end->pd, .cq = end->recv_cq
    };

    return ibv_create_wq(end->context, &attr);
}

/* Rounds up to a power of two. */
static void *table_of(End *end, uint32_t size)
{
    static struct ibv_wq *wqs[1024];
    struct ibv_rwq_ind_table_init_attr attr = { g_bit_storage(size) - 1, wqs };

    attr.log_ind_tbl_size += !!(size & (size - 1));
    for (size_t i = 0; i < G_N_ELEMENTS(wqs) && !wqs[i]; i++) {
        wqs[i] = wqs[0] ?: MUST(wq_of(end, 1));
    }
    return ibv_create_rwq_ind_table(end->context, &attr);
}

static void *dm_of(End *end, uint32_t length)
{
    return ibv_alloc_dm(end->context,
                        &(struct ibv_alloc_dm_attr){ .length = length });
}

static void *change_while_drained(End *end, struct ibv_qp_attr *attr, int mask)
{
    end_create_qp(end);
    end_connect(end);
    set_state(end->qp, IBV_QPS_SQD);
    return succeeded(ibv_modify_qp(end->qp, attr, mask), end);
}

static void *qp_asking_reads(End *end, uint32_t count)
{
    return change_while_drained(end,
                                &(struct ibv_qp_attr){ .max_rd_atomic = count },
                                IBV_QP_MAX_QP_RD_ATOMIC);
}

static void *qp_answering_reads(End *end, uint32_t count)
{
    return change_while_drained(
        end, &(struct ibv_qp_attr){ .max_dest_rd_atomic = count },
        IBV_QP_MAX_DEST_RD_ATOMIC);
}

static const Limit sizes[] = {
    { "/local/limit/send-wr", BASE(max_qp_wr), qp_with_max_send_wr },
    { "/local/limit/recv-wr", BASE(max_qp_wr), qp_with_max_recv_wr },
    { "/local/limit/send-sge", BASE(max_sge), qp_with_max_send_sge },
    { "/local/limit/recv-sge", BASE(max_sge), qp_with_max_recv_sge },
    { "/local/limit/inline", STATED(MAX_INLINE), qp_with_max_inline_data },
    { "/local/limit/cqe", BASE(max_cqe), cq_of },
    { "/local/limit/cqe-by-resizing", BASE(max_cqe), cq_resized_to },
    { "/local/limit/srq-wr", BASE(max_srq_wr), srq_of },
    { "/local/limit/srq-sge", BASE(max_srq_sge), srq_with_sges },
    { "/local/limit/wq-wr", BASE(max_qp_wr), wq_of },
    { "/local/limit/init-rd-atom", BASE(max_qp_init_rd_atom), qp_asking_reads },
    { "/local/limit/rd-atom", BASE(max_qp_rd_atom), qp_answering_reads },
    { "/local/limit/device-memory", DEVICE(max_dm_size), dm_of },
    { "/local/limit/indirection-table-size",
      DEVICE(rss_caps.max_rwq_indirection_table_size), table_of },
};

static void check_size(const void *row)
{
    const Limit *limit = row;
    End *end = end_open(OPTIONS());
    uint32_t value = advertised(end, limit);

    assert_refused(limit->make(end, value + 1), EINVAL);
    MUST(limit->make(end, value));
}

CASE_TABLE(sizes, check_size)

CASE("/local/limit/absurd-sizes", absurd_sizes)
{
    End *end = end_open(OPTIONS());
    int vectors = end->context->num_comp_vectors;

    assert_refused(qp_with_max_send_wr(end, UINT32_MAX), EINVAL);
    assert_refused(cq_of(end, 0), EINVAL);
    assert_refused(cq_of(end, -1), EINVAL);
    assert_refused(ibv_create_cq(end->context, 1, NULL, NULL, vectors), EINVAL);
}

/* What UCX, SPDK, SMC-R and Valkey look for. */
CASE("/local/limit/profile", profile)
{
    const struct ibv_device_attr *attr = &end_open(OPTIONS())->device.orig_attr;

    g_assert_cmpuint(attr->vendor_id, !=, 0);
    g_assert_cmpuint(attr->vendor_id, !=, 0xffffff);
    g_assert_cmpint(attr->max_sge, ==, MAX_SGES);
    g_assert_cmpint(attr->max_qp_wr, >=, 16384);
    g_assert_cmpint(attr->max_cqe, >=, 65535);
    g_assert_cmpint(attr->max_mr, >=, 65536);
    g_assert_cmpint(attr->atomic_cap, ==, IBV_ATOMIC_HCA);
}

/* From here on, the value is the number of the object. */

static void *nth_pd(End *end, uint32_t n)
{
    return n ? ibv_alloc_pd(end->context) : end->pd;
}

static void *nth_mr(End *end, uint32_t n)
{
    return n ? ibv_reg_mr(end->pd, end->memory, 1, 0) : end->mr;
}

static void *nth_cq(End *end, uint32_t n)
{
    return n >= 2 ? cq_of(end, 1) : end->send_cq;
}

static void *nth_qp(End *end, uint32_t n)
{
    return qp_with_max_send_wr(end, 1);
}

static void *nth_wq(End *end, uint32_t n)
{
    return wq_of(end, 1);
}

static void *nth_srq(End *end, uint32_t n)
{
    return srq_of(end, 1);
}

static void *nth_mw(End *end, uint32_t n)
{
    return ibv_alloc_mw(end->pd, IBV_MW_TYPE_1 + n % 2);
}

static void *nth_table(End *end, uint32_t n)
{
    return table_of(end, 1);
}

static void *nth_ah(End *end, uint32_t n)
{
    static struct ibv_ah_attr path;

    if (!n) {
        /* A group's address needs no route. */
        union ibv_gid group = subnet_gid("ff0e::", 1);

        path = end_path(end, IPV6, &group);
    }
    return ibv_create_ah(end->pd, &path);
}

static void *join(End *end, struct ibv_qp *qp, uint32_t group)
{
    union ibv_gid gid = subnet_gid("ff0e::", group);

    return succeeded(ibv_attach_mcast(qp, &gid, 0), qp);
}

static void *nth_group(End *end, uint32_t n)
{
    end->qp = end->qp ?: MUST(nth_qp(end, 0));
    return join(end, end->qp, n + 1);
}

static void *nth_member(End *end, uint32_t n)
{
    return join(end, MUST(nth_qp(end, 0)), 1);
}

static void *nth_attachment(End *end, uint32_t n)
{
    uint32_t group = n % end->device.orig_attr.max_mcast_grp;

    end->qp = group ? end->qp : MUST(nth_qp(end, 0));
    return join(end, end->qp, group + 1);
}

static void *nth_flow(End *end, uint32_t n)
{
    struct ibv_flow_attr attr = { .size = sizeof(attr), .port = 1 };

    attr.type = IBV_FLOW_ATTR_ALL_DEFAULT;
    end->options.type = IBV_QPT_RAW_PACKET;
    end->qp = end->qp ?: MUST(nth_qp(end, 0));
    return ibv_create_flow(end->qp, &attr);
}

static const Limit counts[] = {
    { "/local/count/pds", BASE(max_pd), nth_pd },
    { "/local/count/regions", BASE(max_mr), nth_mr },
    { "/local/count/windows", BASE(max_mw), nth_mw },
    { "/local/count/cqs", BASE(max_cq), nth_cq },
    { "/local/count/qps", BASE(max_qp), nth_qp },
    { "/local/count/srqs", BASE(max_srq), nth_srq },
    { "/local/count/address-handles", BASE(max_ah), nth_ah },
    { "/local/count/groups", BASE(max_mcast_grp), nth_group },
    { "/local/count/group-members", BASE(max_mcast_qp_attach), nth_member },
    { "/local/count/group-attachments", BASE(max_total_mcast_qp_attach),
      nth_attachment },
    { "/local/count/flows", STATED(256), nth_flow },
    { "/local/count/wqs", DEVICE(max_wq_type_rq), nth_wq },
    { "/local/count/indirection-tables",
      DEVICE(rss_caps.max_rwq_indirection_tables), nth_table },
};

static void check_count(const void *row)
{
    const Limit *limit = row;
    End *end = end_open(OPTIONS(.type = IBV_QPT_UD, .depth = 1));
    uint32_t count = advertised(end, limit);

    for (uint32_t n = 0; n < count; n++) {
        if (!limit->make(end, n)) {
            g_error("only %u of %u: %s", n, count, g_strerror(errno));
        }
    }
    assert_refused(limit->make(end, count), ENOMEM);
    assert_ok(ibv_close_device(end->context));
    transfer(end_new(OPTIONS()), IBV_WR_SEND, 5000, 0);
}

CASE_TABLE(counts, check_count)

CASE("/local/count/contexts", contexts)
{
    enum {
        COUNT = 255,
        FILES = 4 * COUNT
    };
    struct ibv_context *last = end_open(OPTIONS())->context;
    struct ibv_device *device = last->device;

    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FILES, FILES }));
    for (int n = 1; n < COUNT; n++) {
        last = MUST(ibv_open_device(device));
    }
    assert_refused(ibv_open_device(device), ENOMEM);
    assert_ok(ibv_close_device(last));
    transfer(end_new(OPTIONS()), IBV_WR_SEND, 5000, 0);
}

CASE("/local/count/qp-numbers-are-not-reused-at-once", fresh_numbers)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    End *end = end_open(OPTIONS());

    for (int i = 0; i < 200; i++) {
        end_create_qp(end);
        g_assert_true(g_hash_table_add(seen, GUINT_TO_POINTER(end->local.qpn)));
        assert_ok(ibv_destroy_qp(end->qp));
    }
}
