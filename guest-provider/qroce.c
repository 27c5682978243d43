// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Finds the device, opens it and answers queries about it. */
#include <config.h>

#include <ccan/array_size.h>
#include <infiniband/cmd_ioctl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <util/util.h>

#include "qroce.h"

#define QROCE_RSS_FIELDS                                                      \
	(IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 | IBV_RX_HASH_SRC_IPV6 | \
	 IBV_RX_HASH_DST_IPV6 | IBV_RX_HASH_SRC_PORT_TCP |                    \
	 IBV_RX_HASH_DST_PORT_TCP | IBV_RX_HASH_SRC_PORT_UDP |                \
	 IBV_RX_HASH_DST_PORT_UDP)

static int qroce_query_device_ex(struct ibv_context *ibctx,
				 const struct ibv_query_device_ex_input *input,
				 struct ibv_device_attr_ex *attr,
				 size_t attr_size)
{
	struct ib_uverbs_ex_query_device_resp resp;
	size_t resp_size = sizeof(resp);
	uint64_t version;
	int err;

	err = ibv_cmd_query_device_any(ibctx, input, attr, attr_size, &resp,
				       &resp_size);
	if (err)
		return err;

	version = resp.base.fw_ver;
	snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver),
		 "%u.%u.%u", (uint16_t)(version >> 32),
		 (uint16_t)(version >> 16), (uint16_t)version);
	if (attr_size >= offsetofend(struct ibv_device_attr_ex, rss_caps) &&
	    attr->rss_caps.supported_qpts) {
		attr->rss_caps.rx_hash_function = IBV_RX_HASH_FUNC_TOEPLITZ;
		attr->rss_caps.rx_hash_fields_mask = QROCE_RSS_FIELDS;
	}
	return 0;
}

static int qroce_query_port(struct ibv_context *ibctx, uint8_t port,
			    struct ibv_port_attr *attr)
{
	struct ibv_query_port cmd;

	return ibv_cmd_query_port(ibctx, port, attr, &cmd, sizeof(cmd));
}

static int qroce_query_rt_values(struct ibv_context *ibctx,
				 struct ibv_values_ex *values)
{
	if (!check_comp_mask(values->comp_mask, IBV_VALUES_MASK_RAW_CLOCK))
		return EINVAL;

	/* As on other devices, the whole tick count goes in tv_nsec. */
	if (values->comp_mask)
		values->raw_clock =
			(struct timespec){ .tv_nsec = qroce_clock(ibctx) };
	return 0;
}

static void qroce_free_context(struct ibv_context *ibctx)
{
	struct qroce_context *ctx = to_qctx(ibctx);

	munmap(ctx->doorbells, QROCE_DOORBELL_PAGE);
	verbs_uninit_context(&ctx->ibctx);
	free(ctx);
}

static const struct verbs_context_ops qroce_device_ops = {
	.free_context = qroce_free_context,
	.query_device_ex = qroce_query_device_ex,
	.query_port = qroce_query_port,
	.query_rt_values = qroce_query_rt_values,
};

static const struct verbs_context_ops *const qroce_op_tables[] = {
	&qroce_cq_ops,	 &qroce_device_ops, &qroce_domain_ops,
	&qroce_flow_ops, &qroce_memory_ops, &qroce_qp_ops,
	&qroce_send_ops, &qroce_srq_ops,
};

static int qroce_start_context(struct qroce_context *ctx,
			       const struct qroce_alloc_ucontext_resp *resp)
{
	struct ibv_context *ibctx = &ctx->ibctx.context;
	size_t i;

	if (resp->hw_version != QROCE_HW_VERSION) {
		/* verbs_err() is silent in a release build. */
		fprintf(stderr,
			"qroce: %s has hardware version %u, but this provider is for version %u; install the provider that came with the driver\n",
			ibctx->device->name, resp->hw_version,
			QROCE_HW_VERSION);
		return EPROTO;
	}

	ctx->doorbells =
		mmap(NULL, QROCE_DOORBELL_PAGE, PROT_READ | PROT_WRITE,
		     MAP_SHARED, ibctx->cmd_fd, resp->doorbell_mmap_offset);
	if (ctx->doorbells == MAP_FAILED)
		return errno;

	ctx->caps = resp->caps;
	ctx->max_wqes = resp->max_wqes;
	ctx->max_cqes = resp->max_cqes;
	for (i = 0; i < ARRAY_SIZE(qroce_op_tables); i++)
		verbs_set_ops(&ctx->ibctx, qroce_op_tables[i]);
	return 0;
}

static int qroce_get_context(struct qroce_context *ctx)
{
	struct uqroce_get_context_resp resp = {};
	struct ibv_get_context cmd;
	int err;

	err = ibv_cmd_get_context(&ctx->ibctx, &cmd, sizeof(cmd), NULL,
				  &resp.ibv_resp, sizeof(resp));
	return err ? err : qroce_start_context(ctx, &resp.drv_payload);
}

static int qroce_query_context(struct qroce_context *ctx)
{
	DECLARE_COMMAND_BUFFER_LINK(cmd, UVERBS_OBJECT_DEVICE,
				    UVERBS_METHOD_QUERY_CONTEXT, 1, NULL);
	struct qroce_alloc_ucontext_resp resp = {};
	int err;

	fill_attr_out_ptr(cmd, QROCE_ATTR_QUERY_CONTEXT_RESP, &resp);
	err = ibv_cmd_query_context(&ctx->ibctx.context, cmd);
	return err ? err : qroce_start_context(ctx, &resp);
}

static struct verbs_context *qroce_open(struct ibv_device *ibdev, int cmd_fd,
					int (*start)(struct qroce_context *ctx))
{
	struct qroce_context *ctx;
	int err;

	ctx = verbs_init_and_alloc_context(ibdev, cmd_fd, ctx, ibctx,
					   RDMA_DRIVER_UNKNOWN);
	if (!ctx)
		return NULL;

	err = start(ctx);
	if (err) {
		verbs_uninit_context(&ctx->ibctx);
		return qroce_fail(ctx, err);
	}
	return &ctx->ibctx;
}

static struct verbs_context *qroce_alloc_context(struct ibv_device *ibdev,
						 int cmd_fd, void *private_data)
{
	return qroce_open(ibdev, cmd_fd, qroce_get_context);
}

static struct verbs_context *qroce_import_context(struct ibv_device *ibdev,
						  int cmd_fd)
{
	return qroce_open(ibdev, cmd_fd, qroce_query_context);
}

static struct verbs_device *qroce_alloc_device(struct verbs_sysfs_dev *sysfs)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void qroce_uninit_device(struct verbs_device *device)
{
	free(device);
}

static const struct verbs_match_ent qroce_match_table[] = {
	VERBS_PCI_MATCH(QROCE_PCI_VENDOR, QROCE_PCI_DEVICE, NULL),
	{},
};

/* libibverbs names both versions when the driver's is not this one. */
static const struct verbs_device_ops qroce_provider = {
	.name = "qroce",
	.match_min_abi_version = QROCE_ABI_VERSION,
	.match_max_abi_version = QROCE_ABI_VERSION,
	.match_table = qroce_match_table,
	.alloc_device = qroce_alloc_device,
	.uninit_device = qroce_uninit_device,
	.alloc_context = qroce_alloc_context,
	.import_context = qroce_import_context,
};
PROVIDER_DRIVER(qroce, qroce_provider);
