/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All that differs between kernels. The rest of the driver is written for the
 * newest one. Each HAVE_X is the outcome of PROBE_X in qroce_probes.c.
 */
#ifndef QROCE_COMPAT_H
#define QROCE_COMPAT_H

#include <linux/ethtool.h>
#include <linux/hmm.h>
#include <rdma/ib_umem_odp.h>

#include "qroce_features.h"
#include "qroce_verbs.h"

#ifndef CONFIG_INFINIBAND_ON_DEMAND_PAGING
#error "qroce needs a kernel with CONFIG_INFINIBAND_ON_DEMAND_PAGING"
#endif

#ifdef HAVE_ITER_HEADER
#include <rdma/iter.h>
#endif

#ifndef HAVE_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#ifndef HAVE_ETHTOOL_PUTS
static inline void ethtool_puts(u8 **data, const char *text)
{
	strscpy(*data, text, ETH_GSTRING_LEN);
	*data += ETH_GSTRING_LEN;
}
#endif

#ifndef HAVE_IOMAP_REGION
static inline void __iomem *pcim_iomap_region(struct pci_dev *pdev, int bar,
					      const char *name)
{
	int err = pcim_iomap_regions(pdev, BIT(bar), name);

	return err ? IOMEM_ERR_PTR(err) : pcim_iomap_table(pdev)[bar];
}
#endif

/* Newer cores put a handler of their own before the client's, to see drains. */
#ifdef HAVE_SRQ_COMPLETION
#define qroce_client_event_handler(ibqp) ((ibqp)->registered_event_handler)
#define qroce_saw_last_wqe(ibqp) completion_done(&(ibqp)->srq_completion)
#else
#define qroce_client_event_handler(ibqp) ((ibqp)->event_handler)
#define qroce_saw_last_wqe(ibqp) false
#endif

/* Processes post ATOMIC WRITE themselves, so it needs nothing of the core. */
#ifndef HAVE_ATOMIC_WRITE
#define IB_DEVICE_ATOMIC_WRITE BIT_ULL(40)
#endif

/* Such a core refuses to register a region for FLUSH. */
#ifndef HAVE_FLUSH
#define IB_DEVICE_FLUSH_GLOBAL 0
#endif

/*
 * On-demand paging. After ib_umem_odp_map_dma_and_lock(), qroce_umem_odp_pte()
 * turns *pte from a page's old entry into its new one, or leaves it if the
 * page is absent. The page is dirtied when it is unmapped, if any entry for it
 * was writable.
 */
#ifdef HAVE_HMM_DMA_MAP
#include <linux/pci-p2pdma.h>

#define QROCE_ODP_READ 0
#define QROCE_ODP_WRITE HMM_PFN_WRITE

static inline int qroce_umem_odp_pte(struct ib_umem_odp *umem, size_t index,
				     __le64 *pte)
{
	struct device *device = umem->umem.ibdev->dma_device;
	unsigned long *pfn = &umem->map.pfn_list[index];
	struct pci_p2pdma_map_state p2pdma = {};
	bool mapped = *pfn & HMM_PFN_DMA_MAPPED;
	dma_addr_t dma;

	if (!(*pfn & HMM_PFN_VALID))
		return 0;

	dma = hmm_dma_map_pfn(device, &umem->map, index, &p2pdma);
	if (dma == DMA_MAPPING_ERROR)
		return -EFAULT;

	/* The core only counts down. */
	umem->npages += !mapped;
	*pte = qroce_pte(dma, *pfn & HMM_PFN_WRITE);
	return 0;
}
#else
#define QROCE_ODP_READ ODP_READ_ALLOWED_BIT
#define QROCE_ODP_WRITE (ODP_READ_ALLOWED_BIT | ODP_WRITE_ALLOWED_BIT)

static inline int qroce_umem_odp_pte(struct ib_umem_odp *umem, size_t index,
				     __le64 *pte)
{
	dma_addr_t *dma = &umem->dma_list[index];

	if (!*dma)
		return 0;

	/* A read fault must not hide that the device may have written here. */
	if (le64_to_cpu(*pte) & QROCE_PTE_WRITABLE)
		*dma |= ODP_WRITE_ALLOWED_BIT;

	*pte = qroce_pte(*dma & ODP_DMA_ADDR_MASK,
			 *dma & ODP_WRITE_ALLOWED_BIT);
	return 0;
}
#endif

/* Older forms of callbacks. */

static inline struct uverbs_attr_bundle *qroce_attrs_of(struct ib_udata *udata)
{
	if (!udata)
		return NULL;
	return container_of(udata, struct uverbs_attr_bundle, driver_udata);
}

static inline int qroce_create_cq_udata(struct ib_cq *ibcq,
					const struct ib_cq_init_attr *attr,
					struct ib_udata *udata)
{
	return qroce_create_cq(ibcq, attr, qroce_attrs_of(udata));
}

static inline int qroce_resize_cq(struct ib_cq *ibcq, int entries,
				  struct ib_udata *udata)
{
	return udata ? qroce_resize_user_cq(ibcq, entries, udata) : -EOPNOTSUPP;
}

static inline struct ib_mr *qroce_reg_mr_no_dmah(struct ib_pd *pd, u64 start,
						 u64 length, u64 iova,
						 int access,
						 struct ib_udata *udata)
{
	return qroce_reg_user_mr(pd, start, length, iova, access, NULL, udata);
}

static inline struct ib_mr *
qroce_reg_dmabuf_no_dmah(struct ib_pd *pd, u64 offset, u64 length, u64 iova,
			 int fd, int access, struct uverbs_attr_bundle *attrs)
{
	return qroce_reg_user_mr_dmabuf(pd, offset, length, iova, fd, access,
					NULL, attrs);
}

static inline struct ib_mr *qroce_reg_dmabuf_udata(struct ib_pd *pd, u64 offset,
						   u64 length, u64 iova, int fd,
						   int access,
						   struct ib_udata *udata)
{
	return qroce_reg_dmabuf_no_dmah(pd, offset, length, iova, fd, access,
					qroce_attrs_of(udata));
}

static inline int qroce_bind_qp_no_port(struct rdma_counter *counter,
					struct ib_qp *ibqp)
{
	return qroce_counter_bind_qp(counter, ibqp, QROCE_PORT);
}

static inline int qroce_unbind_qp_no_port(struct ib_qp *ibqp)
{
	return qroce_counter_unbind_qp(ibqp, QROCE_PORT);
}

/* Stops the core from repeating what qroce_update_status() reports. */
static inline void qroce_report_port_event(struct ib_device *ibdev,
					   struct net_device *netdev,
					   unsigned long event)
{
}

/* Sets the callbacks that not all kernels have in the same form. */
static inline void qroce_set_compat_ops(struct ib_device *ibdev)
{
	static const struct ib_device_ops ops = {
#ifdef HAVE_CREATE_CQ_ATTRS
		.create_cq = qroce_create_cq,
#else
		.create_cq = qroce_create_cq_udata,
#endif
#ifdef HAVE_RESIZE_USER_CQ
		.resize_user_cq = qroce_resize_user_cq,
#else
		.resize_cq = qroce_resize_cq,
#endif
#if defined(HAVE_DMAH)
		.reg_user_mr = qroce_reg_user_mr,
		.reg_user_mr_dmabuf = qroce_reg_user_mr_dmabuf,
#elif defined(HAVE_DMABUF_UDATA)
		.reg_user_mr = qroce_reg_mr_no_dmah,
		.reg_user_mr_dmabuf = qroce_reg_dmabuf_udata,
#else
		.reg_user_mr = qroce_reg_mr_no_dmah,
		.reg_user_mr_dmabuf = qroce_reg_dmabuf_no_dmah,
#endif
#ifdef HAVE_COUNTER_PORT
		.counter_bind_qp = qroce_counter_bind_qp,
		.counter_unbind_qp = qroce_counter_unbind_qp,
#else
		.counter_bind_qp = qroce_bind_qp_no_port,
		.counter_unbind_qp = qroce_unbind_qp_no_port,
#endif
#ifdef HAVE_COUNTER_SIZE
		.size_rdma_counter = sizeof(struct rdma_counter),
#endif
#ifdef HAVE_FILL_RES_SRQ
		.fill_res_srq_entry = qroce_fill_res_srq_entry,
#endif
#ifdef HAVE_REPORT_PORT_EVENT
		.report_port_event = qroce_report_port_event,
#endif
	};

	ib_set_device_ops(ibdev, &ops);
}

#endif
