// SPDX-License-Identifier: GPL-2.0-or-later
/* User contexts with their mappings, and what they pass to a verb. */

#include "qroce_verbs.h"

#define UVERBS_MODULE_NAME qroce
#include <rdma/uverbs_named_ioctl.h>

/* A larger page would hold other processes' doorbells too. */
static_assert(PAGE_SIZE == QROCE_DOORBELL_PAGE);

int qroce_read_request(void *request, size_t size, struct ib_udata *udata)
{
	if (udata->inlen < size)
		return -EINVAL;
	if (udata->inlen > size &&
	    !ib_is_udata_cleared(udata, size, udata->inlen - size))
		return -EOPNOTSUPP;
	return ib_copy_from_udata(request, udata, size);
}

int qroce_write_response(struct ib_udata *udata, void *response, size_t size)
{
	if (udata->outlen < size)
		return -EINVAL;
	return ib_copy_to_udata(udata, response, size);
}

u32 qroce_context_number(struct ib_udata *udata)
{
	struct qroce_ucontext *context =
		rdma_udata_to_drv_context(udata, struct qroce_ucontext,
					  ibucontext);

	return context ? context->doorbell->first_page : QROCE_KERNEL_CONTEXT;
}

/* On success qroce_mmap_free() will give the pages back. */
struct qroce_mapping *qroce_mapping_create(struct ib_ucontext *context,
					   unsigned int bar,
					   unsigned long first_page,
					   size_t length)
{
	struct qroce_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL);
	int err;

	if (!mapping)
		return ERR_PTR(-ENOMEM);

	mapping->bar = bar;
	mapping->first_page = first_page;
	err = rdma_user_mmap_entry_insert(context, &mapping->entry, length);
	if (err) {
		kfree(mapping);
		return ERR_PTR(err);
	}
	return mapping;
}

int qroce_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct pci_dev *pdev = to_qdev(context->device)->pdev;
	struct rdma_user_mmap_entry *entry;
	struct qroce_mapping *mapping;
	unsigned long pfn;
	pgprot_t prot;
	int err;

	entry = rdma_user_mmap_entry_get(context, vma);
	if (!entry)
		return -EINVAL;

	mapping = container_of(entry, struct qroce_mapping, entry);
	pfn = PHYS_PFN(pci_resource_start(pdev, mapping->bar)) +
	      mapping->first_page;
	prot = pgprot_noncached(vma->vm_page_prot);
	err = rdma_user_mmap_io(context, vma, pfn, entry->npages * PAGE_SIZE,
				prot, entry);
	rdma_user_mmap_entry_put(entry);
	return err;
}

void qroce_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct qroce_dev *dev = to_qdev(entry->ucontext->device);
	struct qroce_mapping *mapping =
		container_of(entry, struct qroce_mapping, entry);

	if (mapping->bar == QROCE_BAR_DOORBELLS)
		ida_free(&dev->contexts, mapping->first_page);
	else
		qroce_dm_free_pages(dev, mapping->first_page, entry->npages);
	kfree(mapping);
}

static struct qroce_alloc_ucontext_resp
qroce_describe_context(struct ib_ucontext *context)
{
	const struct qroce_cmd_device *info = &to_qdev(context->device)->info;
	struct qroce_mapping *doorbell = to_qcontext(context)->doorbell;

	return (struct qroce_alloc_ucontext_resp){
		.doorbell_mmap_offset =
			rdma_user_mmap_get_offset(&doorbell->entry),
		.hw_version = QROCE_HW_VERSION,
		.caps = le32_to_cpu(info->caps),
		.max_wqes = le32_to_cpu(info->max_wqes),
		.max_cqes = le32_to_cpu(info->max_cqes),
	};
}

int qroce_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	struct qroce_dev *dev = to_qdev(context->device);
	struct qroce_alloc_ucontext_resp resp;
	struct qroce_mapping *doorbell;
	int page, err;

	page = ida_alloc_range(&dev->contexts, QROCE_KERNEL_CONTEXT + 1,
			       QROCE_NUM_CONTEXTS - 1, GFP_KERNEL);
	if (page < 0)
		return -ENOMEM;

	doorbell = qroce_mapping_create(context, QROCE_BAR_DOORBELLS, page,
					QROCE_DOORBELL_PAGE);
	if (IS_ERR(doorbell)) {
		ida_free(&dev->contexts, page);
		return PTR_ERR(doorbell);
	}
	to_qcontext(context)->doorbell = doorbell;

	resp = qroce_describe_context(context);
	err = qroce_write_response(udata, &resp, sizeof(resp));
	if (err)
		qroce_dealloc_ucontext(context);
	return err;
}

int qroce_query_ucontext(struct ib_ucontext *context,
			 struct uverbs_attr_bundle *attrs)
{
	struct qroce_alloc_ucontext_resp resp = qroce_describe_context(context);

	return uverbs_copy_to_struct_or_zero(attrs,
					     QROCE_ATTR_QUERY_CONTEXT_RESP,
					     &resp, sizeof(resp));
}

void qroce_dealloc_ucontext(struct ib_ucontext *context)
{
	rdma_user_mmap_entry_remove(&to_qcontext(context)->doorbell->entry);
}

/* Its presence lets the core take the device away from a running process. */
void qroce_disassociate_ucontext(struct ib_ucontext *context)
{
}

/* clang-format off */
ADD_UVERBS_ATTRIBUTES_SIMPLE(qroce_query_context, UVERBS_OBJECT_DEVICE,
			     UVERBS_METHOD_QUERY_CONTEXT,
	UVERBS_ATTR_PTR_OUT(QROCE_ATTR_QUERY_CONTEXT_RESP,
			    UVERBS_ATTR_TYPE(struct qroce_alloc_ucontext_resp),
			    UA_MANDATORY));
/* clang-format on */

const struct uapi_definition qroce_context_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &qroce_query_context),
	{},
};
