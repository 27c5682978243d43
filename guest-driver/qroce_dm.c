// SPDX-License-Identifier: GPL-2.0-or-later
/* Device memory, handed out in whole pages so that processes can map it. */

#include "qroce_verbs.h"

#define UVERBS_MODULE_NAME qroce
#include <rdma/uverbs_named_ioctl.h>

#define QROCE_DM_PAGES (QROCE_MEMORY_SIZE / PAGE_SIZE)

struct qroce_dm {
	struct ib_dm ibdm;
	struct qroce_mapping *mapping;
};

#define to_qdm(dm) container_of(dm, struct qroce_dm, ibdm)

static long qroce_dm_alloc_pages(struct qroce_dev *dev, unsigned int num_pages,
				 unsigned int log_alignment)
{
	unsigned long align_mask = (BIT(log_alignment) - 1) >> PAGE_SHIFT;
	unsigned long first;

	spin_lock(&dev->dm_lock);
	first = bitmap_find_next_zero_area(dev->dm_pages, QROCE_DM_PAGES, 0,
					   num_pages, align_mask);
	if (first < QROCE_DM_PAGES)
		bitmap_set(dev->dm_pages, first, num_pages);
	spin_unlock(&dev->dm_lock);
	return first < QROCE_DM_PAGES ? first : -ENOMEM;
}

void qroce_dm_free_pages(struct qroce_dev *dev, unsigned long first_page,
			 unsigned int num_pages)
{
	spin_lock(&dev->dm_lock);
	bitmap_clear(dev->dm_pages, first_page, num_pages);
	spin_unlock(&dev->dm_lock);
}

struct ib_dm *qroce_alloc_dm(struct ib_device *ibdev,
			     struct ib_ucontext *context,
			     struct ib_dm_alloc_attr *attr,
			     struct uverbs_attr_bundle *attrs)
{
	struct qroce_dev *dev = to_qdev(ibdev);
	size_t size = PAGE_ALIGN(attr->length);
	struct qroce_dm *dm;
	long first;
	int err;

	if (!attr->length || attr->length > QROCE_MEMORY_SIZE ||
	    attr->alignment > ilog2(QROCE_MEMORY_SIZE))
		return ERR_PTR(-EINVAL);

	dm = kzalloc(sizeof(*dm), GFP_KERNEL);
	if (!dm)
		return ERR_PTR(-ENOMEM);

	first = qroce_dm_alloc_pages(dev, size / PAGE_SIZE, attr->alignment);
	if (first < 0) {
		err = first;
		goto err_free;
	}

	/* Before the pages can be mapped: they hold the last user's data. */
	memset_io(dev->memory + first * PAGE_SIZE, 0, size);

	dm->mapping =
		qroce_mapping_create(context, QROCE_BAR_MEMORY, first, size);
	if (IS_ERR(dm->mapping)) {
		err = PTR_ERR(dm->mapping);
		goto err_free_pages;
	}
	return &dm->ibdm;

err_free_pages:
	qroce_dm_free_pages(dev, first, size / PAGE_SIZE);
err_free:
	kfree(dm);
	return ERR_PTR(err);
}

int qroce_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	struct qroce_dm *dm = to_qdm(ibdm);

	rdma_user_mmap_entry_remove(&dm->mapping->entry);
	kfree(dm);
	return 0;
}

u64 qroce_dm_offset(struct ib_dm *ibdm)
{
	return to_qdm(ibdm)->mapping->first_page * PAGE_SIZE;
}

static int
UVERBS_HANDLER(QROCE_METHOD_DM_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *dm =
		uverbs_attr_get_obj(attrs, QROCE_ATTR_QUERY_DM_HANDLE);
	struct qroce_query_dm_resp resp = {
		.mmap_offset =
			rdma_user_mmap_get_offset(&to_qdm(dm)->mapping->entry),
		.length = dm->length,
	};

	return uverbs_copy_to_struct_or_zero(attrs, QROCE_ATTR_QUERY_DM_RESP,
					     &resp, sizeof(resp));
}

/* clang-format off */
DECLARE_UVERBS_NAMED_METHOD(QROCE_METHOD_DM_QUERY,
			    UVERBS_ATTR_IDR(QROCE_ATTR_QUERY_DM_HANDLE,
					    UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(QROCE_ATTR_QUERY_DM_RESP,
						UVERBS_ATTR_TYPE(struct qroce_query_dm_resp),
						UA_MANDATORY));
/* clang-format on */

ADD_UVERBS_METHODS(qroce_dm_methods, UVERBS_OBJECT_DM,
		   &UVERBS_METHOD(QROCE_METHOD_DM_QUERY));

const struct uapi_definition qroce_dm_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &qroce_dm_methods),
	{},
};
