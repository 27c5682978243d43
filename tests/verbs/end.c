/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Creates and connects an end's objects. */
#include "end.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "qroce_regs.h"

#define PORT 1
#define RD_ATOMIC 16
#define RETRY_FOR_EVER 7

#define INIT_MASK (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define CONNECTED_INIT (INIT_MASK | IBV_QP_ACCESS_FLAGS)
#define PATH_MASK \
    (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RELIABLE_RTR \
    (PATH_MASK | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RELIABLE_RTS                                                        \
    (IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
     IBV_QP_MAX_QP_RD_ATOMIC)

#define RELIABLE_SEND_OPS                              \
    ((IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_FLUSH | \
     IBV_QP_EX_WITH_ATOMIC_WRITE)

/* The attributes that each type needs to enter INIT, RTR and RTS. */
static const int state_masks[][IBV_QPS_RTS + 1] = {
    [IBV_QPT_RC] = { 0, CONNECTED_INIT, RELIABLE_RTR, RELIABLE_RTS },
    [IBV_QPT_UC] = { 0, CONNECTED_INIT, PATH_MASK, IBV_QP_SQ_PSN },
    [IBV_QPT_UD] = { 0, INIT_MASK | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
    [IBV_QPT_RAW_PACKET] = { 0, IBV_QP_PORT, 0, 0 },
    [IBV_QPT_XRC_SEND] = { 0, CONNECTED_INIT, PATH_MASK, RELIABLE_RTS },
    [IBV_QPT_XRC_RECV] = { 0, CONNECTED_INIT, RELIABLE_RTR,
                           IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
};

union ibv_gid subnet_gid(const char *subnet, int node)
{
    g_autofree char *text = g_strdup_printf("%s%d", subnet, node);
    union ibv_gid gid;

    g_assert_cmpint(inet_pton(AF_INET6, text, &gid), ==, 1);
    return gid;
}

int find_gid(const End *end, const union ibv_gid *gid)
{
    struct ibv_gid_entry table[64];
    ssize_t count =
        ibv_query_gid_table(end->context, table, G_N_ELEMENTS(table), 0);

    for (ssize_t i = 0; i < count; i++) {
        if (!memcmp(&table[i].gid, gid, sizeof(*gid))) {
            return table[i].gid_index;
        }
    }
    return -1;
}

struct ibv_ah_attr end_path(const End *end, const char *subnet,
                            const union ibv_gid *to)
{
    union ibv_gid from = subnet_gid(subnet, node_number());
    int index;

    WAIT_FOR((index = find_gid(end, &from)) >= 0);
    return (struct ibv_ah_attr){
        .grh = { .dgid = *to, .sgid_index = index, .hop_limit = 64 },
        .is_global = true,
        .port_num = PORT,
    };
}

uint64_t end_counter(const End *end, const char *name)
{
    g_autofree char *path = g_strdup_printf(
        "%s/ports/1/hw_counters/%s", end->context->device->ibdev_path, name);
    g_autofree char *text = NULL;

    /* The kernel keeps the values for 10 ms. */
    g_usleep(20 * 1000);
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return g_ascii_strtoull(text, NULL, 10);
}

static Options with_defaults(Options options)
{
    options.type = options.type ?: IBV_QPT_RC;
    options.subnet = options.subnet ?: IPV4;
    options.mtu = options.mtu ?: IBV_MTU_4096;
    options.depth = options.depth ?: 64;
    options.cqe = options.cqe ?: 2 * options.depth;
    options.sges = options.sges ?: 1;
    /* About a second, since rxe takes a starved peer for a lossy link. */
    options.timeout = options.timeout ?: 18;
    options.size = options.size ?: 128 * KIB;
    if (!is_responder()) {
        options.mr_denies = options.qp_denies = 0;
    }
    return options;
}

static struct ibv_cq *create_cq(End *end)
{
    return MUST(
        ibv_create_cq(end->context, end->options.cqe, NULL, end->channel, 0));
}

End *end_open(const Options *options)
{
    struct ibv_device **devices = MUST(ibv_get_device_list(NULL));
    struct ibv_device *first = MUST(devices[0]);
    End *end = g_new0(End, 1);

    end->options = with_defaults(*options);
    end->context = MUST(ibv_open_device(first));
    ibv_free_device_list(devices);
    assert_ok(ibv_query_device_ex(end->context, NULL, &end->device));
    end->is_qroce = end->device.orig_attr.vendor_id == QROCE_PCI_VENDOR;

    end->pd = MUST(ibv_alloc_pd(end->context));
    end->channel = MUST(ibv_create_comp_channel(end->context));
    end->send_cq = create_cq(end);
    end->recv_cq = create_cq(end);
    end->local.gid = subnet_gid(end->options.subnet, node_number());
    end->local.guid = end->device.orig_attr.node_guid;
    end_register(end);
    return end;
}

struct ibv_srq *end_create_srq(End *end)
{
    struct ibv_srq_init_attr_ex attr = {
        .attr = { .max_wr = end->options.depth, .max_sge = end->options.sges },
        .comp_mask = IBV_SRQ_INIT_ATTR_PD,
        .pd = end->pd,
    };

    if (end->xrcd) {
        attr.comp_mask |= IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD |
                          IBV_SRQ_INIT_ATTR_CQ;
        attr.srq_type = IBV_SRQT_XRC;
        attr.xrcd = end->xrcd;
        attr.cq = end->recv_cq;
    }
    return MUST(ibv_create_srq_ex(end->context, &attr));
}

static void create_xrc_target(End *end)
{
    struct ibv_xrcd_init_attr domain = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = -1,
        .oflags = O_CREAT,
    };
    struct ibv_qp_init_attr_ex target = {
        .qp_type = IBV_QPT_XRC_RECV,
        .comp_mask = IBV_QP_INIT_ATTR_XRCD,
    };

    end->xrcd = end->xrcd ?: MUST(ibv_open_xrcd(end->context, &domain));
    target.xrcd = end->xrcd;
    end->target_qp = MUST(ibv_create_qp_ex(end->context, &target));
    end->srq = end_create_srq(end);
    assert_ok(ibv_get_srq_num(end->srq, &end->local.srqn));
}

struct ibv_qp_init_attr_ex end_qp_attr(const End *end)
{
    const Options *options = &end->options;
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = end->send_cq,
        .recv_cq = end->recv_cq,
        .srq = options->srq ? end->srq : NULL,
        .cap = {
            .max_send_wr = options->depth,
            .max_recv_wr = options->no_receives ? 0 : options->depth,
            .max_send_sge = options->sges,
            .max_recv_sge = options->no_receives ? 0 : options->sges,
            .max_inline_data = options->max_inline,
        },
        .qp_type = options->type,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = end->pd,
    };

    if (options->wr_api) {
        attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        attr.send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
        if (options->type == IBV_QPT_RC || options->type == IBV_QPT_XRC_SEND) {
            attr.send_ops_flags = RELIABLE_SEND_OPS;
        }
    }
    return attr;
}

void end_create_qp(End *end)
{
    struct ibv_qp_init_attr_ex attr;

    if (end->options.srq && !end->srq) {
        end->srq = end_create_srq(end);
    }
    attr = end_qp_attr(end);
    end->qp = end->target_qp = MUST(ibv_create_qp_ex(end->context, &attr));
    end->cap = attr.cap;
    if (end->options.type == IBV_QPT_XRC_SEND) {
        create_xrc_target(end);
    }
    end->local.qpn = end->qp->qp_num;
    end->local.target_qpn = end->target_qp->qp_num;
}

void set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = { .qp_state = state };

    assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

enum ibv_qp_state query_state(struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    assert_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
    return attr.qp_state;
}

/* Resets the QP and takes it up to a state. */
void end_advance_qp(End *end, struct ibv_qp *qp, enum ibv_qp_state state)
{
    const Options *options = &end->options;
    struct ibv_qp_attr attr = {
        .path_mtu = options->mtu,
        .qkey = QKEY,
        .rq_psn = options->psn,
        .sq_psn = options->psn,
        .dest_qp_num = qp == end->qp ? end->remote.target_qpn : end->remote.qpn,
        .qp_access_flags = (REMOTE_ACCESS |
                            (options->extra_access & IBV_ACCESS_FLUSH_GLOBAL)) &
                           ~options->qp_denies,
        .ah_attr = end_path(end, options->subnet, &end->remote.gid),
        .max_rd_atomic = RD_ATOMIC,
        .max_dest_rd_atomic = RD_ATOMIC,
        .min_rnr_timer = 14,
        .port_num = PORT,
        .timeout = options->timeout,
        .retry_cnt = 7,
        .rnr_retry = options->no_rnr_retry ? 0 : RETRY_FOR_EVER,
    };

    if (qp->state != IBV_QPS_RESET) {
        set_state(qp, IBV_QPS_RESET);
    }
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= state;
         attr.qp_state++) {
        int mask = IBV_QP_STATE | state_masks[qp->qp_type][attr.qp_state];

        assert_ok(ibv_modify_qp(qp, &attr, mask));
    }
}

void end_connect(End *end)
{
    bool stay = end->options.responder_stays_in_rtr && is_responder();

    exchange(&end->local, &end->remote, sizeof(Address));
    end_advance_qp(end, end->qp, stay ? IBV_QPS_RTR : IBV_QPS_RTS);
    if (end->target_qp != end->qp) {
        end_advance_qp(end, end->target_qp, IBV_QPS_RTS);
    }
    if (end->options.type == IBV_QPT_UD) {
        struct ibv_ah_attr path =
            end_path(end, end->options.subnet, &end->remote.gid);

        end->ah = MUST(ibv_create_ah(end->pd, &path));
    }
    meet();
}

End *end_new(const Options *options)
{
    End *end = end_open(options);

    end_create_qp(end);
    end_connect(end);
    return end;
}
