// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * On-demand paging. A region has one sparse page map, filled from its umem.
 * An implicit region spans the address space, and gets a child umem for each
 * chunk that is touched.
 */

#include "qroce_trace.h"
#include "qroce_compat.h"

/* Also the most that one fault brings in. */
#define QROCE_ODP_CHUNK SZ_8M

struct qroce_odp {
	struct qroce_dev *dev;
	struct ib_umem_odp *umem;
	struct xarray children;
	struct qroce_map map;
	u64 iova;
	u64 length;
	u32 pd;
	u32 key;
	/* Serializes faults. They allocate, so invalidation cannot take it. */
	struct mutex fault_lock;
	refcount_t users;
	struct completion unused;
};

enum qroce_page_in {
	QROCE_PAGE_IN_READ,
	QROCE_PAGE_IN_WRITE,
	QROCE_PAGE_IN_RESIDENT, /* only what the CPU has mapped already */
};

struct qroce_prefetch {
	struct work_struct work;
	struct qroce_dev *dev;
	enum qroce_page_in mode;
	u32 pd;
	u32 num_sge;
	struct ib_sge sges[] __counted_by(num_sge);
};

static u64 qroce_odp_page(const struct qroce_odp *odp, u64 address)
{
	unsigned int shift = odp->umem->page_shift;

	return (address >> shift) - (odp->umem->umem.address >> shift);
}

static __le64 *qroce_odp_entry(const struct qroce_odp *odp, u64 address)
{
	return qroce_map_find(&odp->map, qroce_odp_page(odp, address));
}

static void qroce_odp_unmap(struct ib_umem_odp *umem, u64 start, u64 end)
{
	struct qroce_odp *odp = umem->private;
	u64 page_size = BIT_ULL(umem->page_shift);
	bool cleared = false;

	start = max_t(u64, round_down(start, page_size), ib_umem_start(umem));
	end = min_t(u64, end, ib_umem_end(umem));

	for (u64 address = start; address < end; address += page_size) {
		__le64 *entry = qroce_odp_entry(odp, address);

		if (!entry || !*entry)
			continue;
		WRITE_ONCE(*entry, 0);
		cleared = true;
	}
	if (cleared) {
		/* The device must see the cleared entries before the read. */
		mb();
		readl(odp->dev->regs + QROCE_REG_SYNC);
	}

	/* A fault that failed part-way has mapped pages that have no entry. */
	ib_umem_odp_unmap_dma_pages(umem, start, end);
}

static bool qroce_odp_invalidate(struct mmu_interval_notifier *notifier,
				 const struct mmu_notifier_range *range,
				 unsigned long sequence)
{
	struct ib_umem_odp *umem =
		container_of(notifier, struct ib_umem_odp, notifier);

	if (!mmu_notifier_range_blockable(range))
		return false;

	guard(mutex)(&umem->umem_mutex);

	mmu_interval_set_seq(notifier, sequence);
	/* A umem that is still being set up has no pages. */
	if (umem->npages)
		qroce_odp_unmap(umem, range->start, range->end);
	return true;
}

static const struct mmu_interval_notifier_ops qroce_notifier_ops = {
	.invalidate = qroce_odp_invalidate,
};

static struct ib_umem_odp *qroce_odp_umem_at(struct qroce_odp *odp, u64 address)
{
	unsigned long chunk = address / QROCE_ODP_CHUNK;
	u64 start = round_down(address, QROCE_ODP_CHUNK);
	struct ib_umem_odp *child;
	int err;

	if (!odp->umem->is_implicit_odp)
		return odp->umem;

	child = xa_load(&odp->children, chunk);
	if (child)
		return child;

	child = ib_umem_odp_alloc_child(odp->umem, start, QROCE_ODP_CHUNK,
					&qroce_notifier_ops);
	if (IS_ERR(child))
		return child;

	child->private = odp;
	err = xa_insert(&odp->children, chunk, child, GFP_KERNEL);
	if (err) {
		ib_umem_odp_release(child);
		return ERR_PTR(err);
	}
	return child;
}

static int qroce_odp_set_entry(struct qroce_odp *odp, struct ib_umem_odp *umem,
			       u64 address)
{
	size_t index = (address - ib_umem_start(umem)) >> umem->page_shift;
	__le64 *entry = qroce_odp_entry(odp, address);
	__le64 pte = *entry;
	int err;

	err = qroce_umem_odp_pte(umem, index, &pte);
	WRITE_ONCE(*entry, pte);
	return err;
}

/* The range lies within one chunk. */
static int qroce_odp_page_in(struct qroce_odp *odp, u64 address, u64 length,
			     enum qroce_page_in mode)
{
	u64 page_size = BIT_ULL(odp->umem->page_shift);
	u64 access = QROCE_ODP_READ;
	u64 end = address + length;
	struct ib_umem_odp *umem;
	int ret;

	if (mode == QROCE_PAGE_IN_WRITE)
		access = QROCE_ODP_WRITE;

	guard(mutex)(&odp->fault_lock);

	umem = qroce_odp_umem_at(odp, address);
	if (IS_ERR(umem))
		return PTR_ERR(umem);

	ret = qroce_map_reserve(odp->dev, &odp->map,
				qroce_odp_page(odp, address),
				qroce_odp_page(odp, end - 1));
	if (ret)
		return ret;

	ret = ib_umem_odp_map_dma_and_lock(umem, address, length, access,
					   mode != QROCE_PAGE_IN_RESIDENT);
	if (ret < 0)
		return ret;

	address = round_down(address, page_size);
	for (ret = 0; address < end && !ret; address += page_size)
		ret = qroce_odp_set_entry(odp, umem, address);
	mutex_unlock(&umem->umem_mutex);
	return ret;
}

static bool qroce_odp_contains(const struct qroce_odp *odp, u64 iova,
			       u64 length)
{
	return iova >= odp->iova && length <= odp->length &&
	       iova - odp->iova <= odp->length - length;
}

static u64 qroce_odp_address(const struct qroce_odp *odp, u64 iova)
{
	return odp->umem->umem.address + (iova - odp->iova);
}

static u64 qroce_within_chunk(u64 address, u64 length)
{
	return min_t(u64, length, QROCE_ODP_CHUNK - address % QROCE_ODP_CHUNK);
}

static struct qroce_odp *qroce_odp_get(struct qroce_dev *dev, u32 key)
{
	struct qroce_odp *odp;

	xa_lock(&dev->odp_regions);
	odp = xa_load(&dev->odp_regions, key);
	if (odp)
		refcount_inc(&odp->users);
	xa_unlock(&dev->odp_regions);
	return odp;
}

static void qroce_odp_put(struct qroce_odp *odp)
{
	if (refcount_dec_and_test(&odp->users))
		complete(&odp->unused);
}

static int qroce_odp_resolve(struct qroce_odp *odp,
			     const struct qroce_event *event)
{
	u64 length = max(le32_to_cpu(event->fault_length), 1U);
	u64 iova = le64_to_cpu(event->fault_iova);
	u64 address = qroce_odp_address(odp, iova);
	enum qroce_page_in mode = event->fault_flags & QROCE_FAULT_WRITE ?
					  QROCE_PAGE_IN_WRITE :
					  QROCE_PAGE_IN_READ;

	if (!qroce_odp_contains(odp, iova, 1))
		return -EFAULT;

	length = min(length, odp->length - (iova - odp->iova));
	length = qroce_within_chunk(address, length);

	/* A hole further on is an error only once the transfer gets there. */
	if (!qroce_odp_page_in(odp, address, length, mode))
		return 0;
	return qroce_odp_page_in(odp, address, 1, mode);
}

void qroce_odp_fault_work(struct work_struct *work)
{
	struct qroce_fault *fault = container_of(work, typeof(*fault), work);
	struct qroce_cmd_fault answer = { .failed = true };
	struct qroce_hw_qp *qp = fault->qp;
	struct qroce_event event;
	struct qroce_odp *odp;

	spin_lock(&fault->lock);
	event = fault->event;
	spin_unlock(&fault->lock);

	odp = qroce_odp_get(qp->dev, le32_to_cpu(event.fault_key));
	if (odp) {
		answer.failed = qroce_odp_resolve(odp, &event) != 0;
		qroce_odp_put(odp);
	}

	trace_qroce_page_fault(qp->dev, &event, answer.failed);
	answer.event = event.type;
	qroce_cmd_vital(qp->dev, QROCE_CMD_RESOLVE_FAULT, qp->number, &answer,
			sizeof(answer));
}

void qroce_odp_queue_fault(struct qroce_hw_qp *qp,
			   const struct qroce_event *event)
{
	struct qroce_fault *fault =
		&qp->faults[event->type == QROCE_EVENT_RESPONDER_FAULT];

	spin_lock(&fault->lock);
	fault->event = *event;
	spin_unlock(&fault->lock);
	queue_work(qp->dev->wq, &fault->work);
}

static struct qroce_odp *qroce_prefetch_get(const struct qroce_prefetch *job,
					    const struct ib_sge *sge)
{
	struct qroce_odp *odp = qroce_odp_get(job->dev, sge->lkey);
	int err;

	if (!odp)
		return ERR_PTR(-ENOENT);

	if (odp->pd != job->pd ||
	    (job->mode == QROCE_PAGE_IN_WRITE && !odp->umem->umem.writable))
		err = -EPERM;
	else if (!qroce_odp_contains(odp, sge->addr, sge->length))
		err = -EFAULT;
	else
		return odp;

	qroce_odp_put(odp);
	return ERR_PTR(err);
}

static int qroce_prefetch_check(const struct qroce_prefetch *job)
{
	for (u32 i = 0; i < job->num_sge; i++) {
		struct qroce_odp *odp = qroce_prefetch_get(job, &job->sges[i]);

		if (IS_ERR(odp))
			return PTR_ERR(odp);
		qroce_odp_put(odp);
	}
	return 0;
}

static int qroce_prefetch_sge(const struct qroce_prefetch *job,
			      const struct ib_sge *sge)
{
	struct qroce_odp *odp = qroce_prefetch_get(job, sge);
	u64 address, length, left = sge->length;
	int err = 0;

	if (IS_ERR(odp))
		return PTR_ERR(odp);

	address = qroce_odp_address(odp, sge->addr);
	for (; left && !err; address += length, left -= length) {
		length = qroce_within_chunk(address, left);
		err = qroce_odp_page_in(odp, address, length, job->mode);
		cond_resched();
	}
	qroce_odp_put(odp);
	return err;
}

static int qroce_prefetch_run(const struct qroce_prefetch *job)
{
	int err = 0;

	for (u32 i = 0; i < job->num_sge && !err; i++)
		err = qroce_prefetch_sge(job, &job->sges[i]);
	return err;
}

static void qroce_prefetch_work(struct work_struct *work)
{
	struct qroce_prefetch *job = container_of(work, typeof(*job), work);

	qroce_prefetch_run(job);
	kvfree(job);
}

int qroce_advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice,
		    u32 flags, struct ib_sge *sges, u32 num_sge,
		    struct uverbs_attr_bundle *attrs)
{
	static const enum qroce_page_in modes[] = {
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH] = QROCE_PAGE_IN_READ,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE] =
			QROCE_PAGE_IN_WRITE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT] =
			QROCE_PAGE_IN_RESIDENT,
	};
	struct qroce_prefetch *job;
	int err;

	if (advice >= ARRAY_SIZE(modes))
		return -EOPNOTSUPP;

	job = kvzalloc(struct_size(job, sges, num_sge), GFP_KERNEL_ACCOUNT);
	if (!job)
		return -ENOMEM;

	job->dev = to_qdev(pd->device);
	job->mode = modes[advice];
	job->pd = to_qpd(pd)->number;
	job->num_sge = num_sge;
	memcpy(job->sges, sges, flex_array_size(job, sges, num_sge));

	err = qroce_prefetch_check(job);
	if (!err && !(flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH)) {
		INIT_WORK(&job->work, qroce_prefetch_work);
		queue_work(job->dev->wq, &job->work);
		return 0;
	}

	if (!err)
		err = qroce_prefetch_run(job);
	kvfree(job);
	return err;
}

static struct ib_umem_odp *qroce_odp_get_umem(struct ib_device *ibdev,
					      struct qroce_region *region,
					      u64 start)
{
	if (!start && !region->iova && region->length == U64_MAX) {
		region->length = TASK_SIZE_MAX;
		return ib_umem_odp_alloc_implicit(ibdev, region->access);
	}

	if (!region->length || region->length > QROCE_MAX_MR_SIZE)
		return ERR_PTR(-EINVAL);

	/* With the huge-page hint, newer cores unmap the wrong pages. */
	return ib_umem_odp_get(ibdev, start, region->length,
			       region->access & ~IB_ACCESS_HUGETLB,
			       &qroce_notifier_ops);
}

/* The region only borrows the umem and the map. */
int qroce_odp_create(struct ib_pd *pd, struct qroce_region *region, u64 start)
{
	struct qroce_odp *odp = kzalloc(sizeof(*odp), GFP_KERNEL);
	unsigned int page_shift;
	int err;

	if (!odp)
		return -ENOMEM;

	odp->dev = to_qdev(pd->device);
	odp->umem = qroce_odp_get_umem(pd->device, region, start);
	if (IS_ERR(odp->umem)) {
		err = PTR_ERR(odp->umem);
		goto err_free;
	}

	page_shift = odp->umem->page_shift;
	err = qroce_map_init(odp->dev, &odp->map,
			     qroce_odp_page(odp, start + region->length - 1) +
				     1,
			     page_shift, start & (BIT_ULL(page_shift) - 1));
	if (err)
		goto err_release_umem;

	odp->umem->private = odp;
	odp->iova = region->iova;
	odp->length = region->length;
	odp->pd = to_qpd(pd)->number;
	xa_init(&odp->children);
	mutex_init(&odp->fault_lock);
	refcount_set(&odp->users, 1);
	init_completion(&odp->unused);

	region->odp = odp;
	region->umem = &odp->umem->umem;
	region->map.pages = odp->map.pages;
	return 0;

err_release_umem:
	ib_umem_odp_release(odp->umem);
err_free:
	kfree(odp);
	return err;
}

/* Lets faults and advice find the region. */
int qroce_odp_publish(struct qroce_odp *odp, u32 key)
{
	odp->key = key;
	return xa_err(xa_store(&odp->dev->odp_regions, key, odp, GFP_KERNEL));
}

/* The key is gone by now, so the device has let go of the pages. */
void qroce_odp_destroy(struct qroce_odp *odp)
{
	struct ib_umem_odp *child;
	unsigned long chunk;

	xa_cmpxchg(&odp->dev->odp_regions, odp->key, odp, NULL, 0);
	qroce_odp_put(odp);
	wait_for_completion(&odp->unused);

	xa_for_each(&odp->children, chunk, child)
		ib_umem_odp_release(child);
	xa_destroy(&odp->children);
	ib_umem_odp_release(odp->umem);
	qroce_map_cleanup(odp->dev, &odp->map);
	kfree(odp);
}
