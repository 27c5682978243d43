// SPDX-License-Identifier: GPL-2.0-or-later
/* Memory regions and windows. */

#include "qroce_compat.h"

/* Hints such as IB_ACCESS_HUGETLB mean nothing to the device. */
u32 qroce_key_access(int ib_access)
{
	return ib_access &
	       (QROCE_ACCESS_LOCAL_WRITE | QROCE_ACCESS_REMOTE_WRITE |
		QROCE_ACCESS_REMOTE_READ | QROCE_ACCESS_REMOTE_ATOMIC |
		QROCE_ACCESS_MW_BIND | QROCE_ACCESS_ON_DEMAND |
		QROCE_ACCESS_FLUSH_GLOBAL);
}

static struct qroce_cmd_key
qroce_describe_key(enum qroce_key_type type, struct ib_pd *pd,
		   const struct qroce_region *region)
{
	return (struct qroce_cmd_key){
		.pages = region->map.pages,
		.iova = cpu_to_le64(region->iova),
		.length = cpu_to_le64(region->length),
		.pd = cpu_to_le32(to_qpd(pd)->number),
		.access = cpu_to_le32(qroce_key_access(region->access)),
		.type = type,
	};
}

static struct qroce_region qroce_new_region(u64 iova, u64 length, int access)
{
	return (struct qroce_region){
		.iova = access & IB_ZERO_BASED ? 0 : iova,
		.length = length,
		.access = access,
	};
}

static void qroce_region_release(struct qroce_dev *dev,
				 struct qroce_region *region)
{
	if (region->odp) {
		qroce_odp_destroy(region->odp);
		return;
	}
	qroce_map_cleanup(dev, &region->map);
	ib_umem_release(region->umem);
}

/* Takes over @umem, also on failure. */
static int qroce_region_map(struct qroce_dev *dev, struct qroce_region *region,
			    struct ib_umem *umem, u64 iova)
{
	int err;

	err = qroce_map_umem(dev, &region->map, umem, iova);
	if (err) {
		ib_umem_release(umem);
		return err;
	}
	region->umem = umem;
	return 0;
}

static int qroce_region_pin(struct qroce_dev *dev, struct qroce_region *region,
			    u64 start)
{
	struct ib_umem *umem;

	if (!region->length || region->length > QROCE_MAX_MR_SIZE)
		return -EINVAL;

	umem = ib_umem_get_va(dev->ibdev, start, region->length,
			      region->access);
	if (IS_ERR(umem))
		return PTR_ERR(umem);

	/* The device takes any iova, so the address decides the page size. */
	return qroce_region_map(dev, region, umem, start);
}

/* Takes over @region, also on failure. */
static struct ib_mr *qroce_create_mr(struct ib_pd *pd, enum qroce_key_type type,
				     struct qroce_region *region)
{
	struct qroce_cmd_key cmd = qroce_describe_key(type, pd, region);
	struct qroce_dev *dev = to_qdev(pd->device);
	struct qroce_mr *mr;
	int err = -ENOMEM;
	u32 key;

	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		goto err_release;

	err = qroce_cmd_create(dev, QROCE_CMD_CREATE_KEY, &key, &cmd,
			       sizeof(cmd));
	if (err)
		goto err_free;

	if (region->odp) {
		err = qroce_odp_publish(region->odp, key);
		if (err)
			goto err_destroy_key;
	}

	mr->type = type;
	mr->region = *region;
	mr->ibmr.lkey = key;
	mr->ibmr.rkey = key;
	mr->ibmr.iova = region->iova;
	mr->ibmr.length = region->length;
	return &mr->ibmr;

err_destroy_key:
	qroce_cmd_release(dev, QROCE_CMD_DESTROY_KEY, key);
err_free:
	kfree(mr);
err_release:
	qroce_region_release(dev, region);
	return ERR_PTR(err);
}

struct ib_mr *qroce_get_dma_mr(struct ib_pd *pd, int access)
{
	struct qroce_region region = qroce_new_region(0, U64_MAX, access);

	return qroce_create_mr(pd, QROCE_KEY_PHYSICAL, &region);
}

struct ib_mr *qroce_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				u64 iova, int access, struct ib_dmah *dmah,
				struct ib_udata *udata)
{
	struct qroce_region region = qroce_new_region(iova, length, access);
	int err;

	if (access & IB_ACCESS_ON_DEMAND)
		err = qroce_odp_create(pd, &region, start);
	else
		err = qroce_region_pin(to_qdev(pd->device), &region, start);
	if (err)
		return ERR_PTR(err);

	return qroce_create_mr(pd, QROCE_KEY_REGION, &region);
}

struct ib_mr *qroce_reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length,
				       u64 iova, int fd, int access,
				       struct ib_dmah *dmah,
				       struct uverbs_attr_bundle *attrs)
{
	struct qroce_region region = qroce_new_region(iova, length, access);
	struct ib_umem_dmabuf *dmabuf;
	int err;

	if (access & IB_ACCESS_ON_DEMAND)
		return ERR_PTR(-EOPNOTSUPP);

	dmabuf = ib_umem_dmabuf_get_pinned(pd->device, offset, length, fd,
					   access);
	if (IS_ERR(dmabuf))
		return ERR_CAST(dmabuf);

	err = qroce_region_map(to_qdev(pd->device), &region, &dmabuf->umem,
			       offset);
	if (err)
		return ERR_PTR(err);

	return qroce_create_mr(pd, QROCE_KEY_REGION, &region);
}

struct ib_mr *qroce_reg_dm_mr(struct ib_pd *pd, struct ib_dm *dm,
			      struct ib_dm_mr_attr *attr,
			      struct uverbs_attr_bundle *attrs)
{
	struct qroce_region region =
		qroce_new_region(0, attr->length, attr->access_flags);

	if (attr->access_flags & IB_ACCESS_ON_DEMAND)
		return ERR_PTR(-EINVAL);

	qroce_map_contiguous(&region.map, qroce_dm_offset(dm) + attr->offset);
	return qroce_create_mr(pd, QROCE_KEY_DEVICE_MEMORY, &region);
}

static int qroce_modify_key(struct ib_mr *ibmr, struct ib_pd *pd,
			    const struct qroce_region *region)
{
	struct qroce_cmd_key cmd =
		qroce_describe_key(QROCE_KEY_REGION, pd, region);

	return qroce_cmd(to_qdev(pd->device), QROCE_CMD_MODIFY_KEY, ibmr->lkey,
			 &cmd, sizeof(cmd));
}

/*
 * The core destroys @old afterwards, and cannot cope if that fails. So it is
 * emptied here: that is refused if it has windows, and lets none be bound.
 */
static struct ib_mr *qroce_replace_mr(struct ib_mr *old, u64 start, u64 length,
				      u64 iova, int access, struct ib_pd *pd)
{
	const struct qroce_region empty = {};
	struct ib_mr *new;
	int err;

	new = qroce_reg_user_mr(pd, start, length, iova, access, NULL, NULL);
	if (IS_ERR(new))
		return new;

	/* As the core sets them for a first registration. */
	new->device = pd->device;
	new->iova = iova;
	new->length = length;

	err = qroce_modify_key(old, pd, &empty);
	if (err) {
		qroce_dereg_mr(new, NULL);
		return ERR_PTR(err);
	}
	return new;
}

/* The region keeps its key, unless either form of it is paged on demand. */
struct ib_mr *qroce_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start,
				  u64 length, u64 iova, int access,
				  struct ib_pd *pd, struct ib_udata *udata)
{
	struct qroce_region *old = &to_qmr(ibmr)->region, new;
	struct qroce_dev *dev = to_qdev(ibmr->device);
	bool new_pages = flags & IB_MR_REREG_TRANS;
	int err;

	if (!(flags & IB_MR_REREG_ACCESS))
		access = old->access;

	if (!new_pages) {
		start = old->umem->address;
		length = ibmr->length;
		iova = ibmr->iova;
		new_pages =
			access & IB_ACCESS_ON_DEMAND ||
			(ib_access_writable(access) && !old->umem->writable);
		if (new_pages && old->umem->is_dmabuf)
			return ERR_PTR(-EOPNOTSUPP);
	}

	if ((access | old->access) & IB_ACCESS_ON_DEMAND)
		return qroce_replace_mr(ibmr, start, length, iova, access, pd);

	new = qroce_new_region(iova, length, access);
	if (new_pages) {
		err = qroce_region_pin(dev, &new, start);
		if (err)
			return ERR_PTR(err);
	} else {
		new.umem = old->umem;
		new.map = old->map;
	}

	err = qroce_modify_key(ibmr, pd, &new);
	if (!err)
		swap(*old, new);
	if (new_pages)
		qroce_region_release(dev, &new);
	return err ? ERR_PTR(err) : NULL;
}

int qroce_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(ibmr->device);
	struct qroce_mr *mr = to_qmr(ibmr);
	int err;

	err = qroce_cmd_destroy(dev, QROCE_CMD_DESTROY_KEY, ibmr->lkey);
	if (err)
		return err;

	qroce_region_release(dev, &mr->region);
	kfree(mr);
	return 0;
}

struct ib_mr *qroce_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
			     u32 max_pages)
{
	struct qroce_region region = {};
	struct ib_mr *ibmr;
	int err;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages || max_pages > QROCE_MAX_FAST_PAGES)
		return ERR_PTR(-EINVAL);

	err = qroce_map_init(to_qdev(pd->device), &region.map, max_pages,
			     PAGE_SHIFT, 0);
	if (err)
		return ERR_PTR(err);

	ibmr = qroce_create_mr(pd, QROCE_KEY_FAST, &region);
	if (!IS_ERR(ibmr)) {
		struct qroce_mr *mr = to_qmr(ibmr);

		mr->fast_entries = qroce_map_find(&region.map, 0);
		mr->max_pages = max_pages;
	}
	return ibmr;
}

static int qroce_add_fast_page(struct ib_mr *ibmr, u64 address)
{
	struct qroce_mr *mr = to_qmr(ibmr);

	if (unlikely(mr->num_pages == mr->max_pages))
		return -ENOMEM;

	mr->fast_entries[mr->num_pages++] = qroce_pte(address, true);
	return 0;
}

int qroce_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int sg_nents,
		    unsigned int *sg_offset)
{
	struct qroce_mr *mr = to_qmr(ibmr);
	struct qroce_pages *pages = &mr->region.map.pages;
	int mapped;

	mr->num_pages = 0;
	mapped = ib_sg_to_pages(ibmr, sg, sg_nents, sg_offset,
				qroce_add_fast_page);

	/* The client may still change the iova, but not where the data is. */
	pages->page_shift = ilog2(ibmr->page_size);
	pages->offset = cpu_to_le32(ibmr->iova & (ibmr->page_size - 1));
	return mapped;
}

int qroce_alloc_mw(struct ib_mw *mw, struct ib_udata *udata)
{
	struct qroce_cmd_key cmd = {
		.pd = cpu_to_le32(to_qpd(mw->pd)->number),
		.type = mw->type == IB_MW_TYPE_1 ? QROCE_KEY_WINDOW_1 :
						   QROCE_KEY_WINDOW_2,
	};

	return qroce_cmd_create(to_qdev(mw->device), QROCE_CMD_CREATE_KEY,
				&mw->rkey, &cmd, sizeof(cmd));
}

int qroce_dealloc_mw(struct ib_mw *mw)
{
	return qroce_cmd_destroy(to_qdev(mw->device), QROCE_CMD_DESTROY_KEY,
				 mw->rkey);
}
