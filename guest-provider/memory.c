// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Memory regions, memory windows and device memory. */
#include <config.h>

#include <infiniband/cmd_ioctl.h>
#include <sys/mman.h>

#include "qroce.h"

struct qroce_dm {
	struct verbs_dm vdm;
	void *addr;
	size_t length;
};

static struct qroce_dm *to_qdm(struct ibv_dm *ibdm)
{
	return container_of(ibdm, struct qroce_dm, vdm.dm);
}

static struct ibv_mr *qroce_mr_unless(int err, struct verbs_mr *vmr)
{
	return err ? qroce_fail(vmr, err) : &vmr->ibv_mr;
}

static struct ibv_mr *qroce_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
				   uint64_t iova, int access)
{
	struct verbs_mr *vmr = calloc(1, sizeof(*vmr));
	struct ib_uverbs_reg_mr_resp resp;
	struct ibv_reg_mr cmd;

	if (!vmr)
		return NULL;
	return qroce_mr_unless(ibv_cmd_reg_mr(pd, addr, length, iova, access,
					      vmr, &cmd, sizeof(cmd), &resp,
					      sizeof(resp)),
			       vmr);
}

static struct ibv_mr *qroce_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
					  size_t length, uint64_t iova, int fd,
					  int access)
{
	struct verbs_mr *vmr = calloc(1, sizeof(*vmr));

	if (!vmr)
		return NULL;
	return qroce_mr_unless(ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova,
						     fd, access, vmr, NULL),
			       vmr);
}

static struct ibv_mr *qroce_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *ibdm,
				      uint64_t offset, size_t length,
				      unsigned int access)
{
	struct verbs_mr *vmr = calloc(1, sizeof(*vmr));

	if (!vmr)
		return NULL;
	return qroce_mr_unless(ibv_cmd_reg_dm_mr(pd, &to_qdm(ibdm)->vdm, offset,
						 length, access, vmr, NULL),
			       vmr);
}

static struct ibv_mr *qroce_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *vmr = calloc(1, sizeof(*vmr));

	if (!vmr)
		return NULL;
	return qroce_mr_unless(ibv_cmd_query_mr(pd, vmr, handle), vmr);
}

static void qroce_unimport_mr(struct ibv_mr *mr)
{
	free(verbs_get_mr(mr));
}

static int qroce_rereg_mr(struct verbs_mr *vmr, int flags, struct ibv_pd *pd,
			  void *addr, size_t length, int access)
{
	struct ib_uverbs_rereg_mr_resp resp;
	struct ibv_rereg_mr cmd;

	return ibv_cmd_rereg_mr(vmr, flags, addr, length, (uintptr_t)addr,
				access, pd, &cmd, sizeof(cmd), &resp,
				sizeof(resp));
}

static int qroce_dereg_mr(struct verbs_mr *vmr)
{
	return qroce_free_unless(ibv_cmd_dereg_mr(vmr), vmr);
}

static struct ibv_mw *qroce_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(*mw));
	struct ib_uverbs_alloc_mw_resp resp;
	struct ibv_alloc_mw cmd;
	int err;

	if (!mw)
		return NULL;
	err = ibv_cmd_alloc_mw(pd, type, mw, &cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	return err ? qroce_fail(mw, err) : mw;
}

static int qroce_dealloc_mw(struct ibv_mw *mw)
{
	return qroce_free_unless(ibv_cmd_dealloc_mw(mw), mw);
}

/* Hardware copies whole words only, and rdma-core's tests ask for that rule. */
static int qroce_check_dm_copy(const struct qroce_dm *dm, uint64_t offset,
			       size_t length)
{
	if (offset > dm->length || length > dm->length - offset)
		return EFAULT;
	return (offset | length) % sizeof(uint32_t) ? EINVAL : 0;
}

static int qroce_memcpy_to_dm(struct ibv_dm *ibdm, uint64_t offset,
			      const void *from, size_t length)
{
	struct qroce_dm *dm = to_qdm(ibdm);
	int err = qroce_check_dm_copy(dm, offset, length);

	if (err)
		return err;
	memcpy(dm->addr + offset, from, length);
	/* The mapping may combine writes. */
	mmio_flush_writes();
	return 0;
}

static int qroce_memcpy_from_dm(void *to, struct ibv_dm *ibdm, uint64_t offset,
				size_t length)
{
	struct qroce_dm *dm = to_qdm(ibdm);
	int err = qroce_check_dm_copy(dm, offset, length);

	if (err)
		return err;
	memcpy(to, dm->addr + offset, length);
	return 0;
}

static int qroce_map_dm(struct qroce_dm *dm)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_DM, QROCE_METHOD_DM_QUERY, 2);
	struct ibv_context *ibctx = dm->vdm.dm.context;
	struct qroce_query_dm_resp resp;
	int err;

	fill_attr_in_obj(cmd, QROCE_ATTR_QUERY_DM_HANDLE, dm->vdm.handle);
	fill_attr_out_ptr(cmd, QROCE_ATTR_QUERY_DM_RESP, &resp);
	err = execute_ioctl(ibctx, cmd);
	if (err)
		return err;

	dm->addr = mmap(NULL, resp.length, PROT_READ | PROT_WRITE, MAP_SHARED,
			ibctx->cmd_fd, resp.mmap_offset);
	if (dm->addr == MAP_FAILED)
		return errno;

	dm->length = resp.length;
	dm->vdm.dm.memcpy_to_dm = qroce_memcpy_to_dm;
	dm->vdm.dm.memcpy_from_dm = qroce_memcpy_from_dm;
	return 0;
}

static struct ibv_dm *qroce_alloc_dm(struct ibv_context *ibctx,
				     struct ibv_alloc_dm_attr *attr)
{
	struct qroce_dm *dm;
	int err;

	if (attr->comp_mask)
		return qroce_fail(NULL, EINVAL);

	dm = calloc(1, sizeof(*dm));
	if (!dm)
		return NULL;
	err = ibv_cmd_alloc_dm(ibctx, attr, &dm->vdm, NULL);
	if (err)
		return qroce_fail(dm, err);
	err = qroce_map_dm(dm);
	if (err) {
		ibv_cmd_free_dm(&dm->vdm);
		return qroce_fail(dm, err);
	}
	return &dm->vdm.dm;
}

static struct ibv_dm *qroce_import_dm(struct ibv_context *ibctx,
				      uint32_t handle)
{
	struct qroce_dm *dm = calloc(1, sizeof(*dm));
	int err;

	if (!dm)
		return NULL;
	dm->vdm.handle = handle;
	dm->vdm.dm.handle = handle;
	dm->vdm.dm.comp_mask = IBV_DM_MASK_HANDLE;
	dm->vdm.dm.context = ibctx;
	err = qroce_map_dm(dm);
	return err ? qroce_fail(dm, err) : &dm->vdm.dm;
}

static void qroce_unimport_dm(struct ibv_dm *ibdm)
{
	struct qroce_dm *dm = to_qdm(ibdm);

	munmap(dm->addr, dm->length);
	free(dm);
}

static int qroce_free_dm(struct ibv_dm *ibdm)
{
	int err = ibv_cmd_free_dm(&to_qdm(ibdm)->vdm);

	if (!err)
		qroce_unimport_dm(ibdm);
	return err;
}

const struct verbs_context_ops qroce_memory_ops = {
	.advise_mr = ibv_cmd_advise_mr,
	.alloc_dm = qroce_alloc_dm,
	.alloc_mw = qroce_alloc_mw,
	.dealloc_mw = qroce_dealloc_mw,
	.dereg_mr = qroce_dereg_mr,
	.free_dm = qroce_free_dm,
	.import_dm = qroce_import_dm,
	.import_mr = qroce_import_mr,
	.reg_dm_mr = qroce_reg_dm_mr,
	.reg_dmabuf_mr = qroce_reg_dmabuf_mr,
	.reg_mr = qroce_reg_mr,
	.rereg_mr = qroce_rereg_mr,
	.unimport_dm = qroce_unimport_dm,
	.unimport_mr = qroce_unimport_mr,
};
