// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Trial compiles, no part of the module. Kbuild compiles this file once for
 * each PROBE_X, and defines HAVE_X for qroce_compat.h if that works.
 */

#include <linux/ethtool.h>
#include <linux/pci.h>
#include <rdma/ib_umem_odp.h>

#define HAS_MEMBER(type, member) static_assert(sizeof_field(type, member))
#define HAS_FUNCTION(name) static_assert(sizeof(typeof(name) *))
#define OPS typeof_member(struct ib_device, ops)
#define HAS_OP(name) HAS_MEMBER(OPS, name)
#define OP_IS(name, type) \
	static_assert(__same_type(typeof_member(OPS, name), type))

#ifdef PROBE_ITER_HEADER
#include <rdma/iter.h>
#endif

#ifdef PROBE_ATOMIC_WRITE
static_assert(IB_DEVICE_ATOMIC_WRITE);
#endif

#ifdef PROBE_FLUSH
static_assert(IB_DEVICE_FLUSH_GLOBAL);
#endif

#ifdef PROBE_UMEM_GET_VA
HAS_FUNCTION(ib_umem_get_va);
#endif

#ifdef PROBE_ETHTOOL_PUTS
HAS_FUNCTION(ethtool_puts);
#endif

#ifdef PROBE_IOMAP_REGION
HAS_FUNCTION(pcim_iomap_region);
#endif

#ifdef PROBE_SRQ_COMPLETION
HAS_MEMBER(struct ib_qp, srq_completion);
#endif

#ifdef PROBE_HMM_DMA_MAP
HAS_MEMBER(struct ib_umem_odp, map);
#endif

#ifdef PROBE_CREATE_CQ_ATTRS
OP_IS(create_cq, int (*)(struct ib_cq *, const struct ib_cq_init_attr *,
			 struct uverbs_attr_bundle *));
#endif

#ifdef PROBE_RESIZE_USER_CQ
HAS_OP(resize_user_cq);
#endif

#ifdef PROBE_DMAH
HAS_OP(alloc_dmah);
#endif

#ifdef PROBE_DMABUF_UDATA
OP_IS(reg_user_mr_dmabuf, struct ib_mr *(*)(struct ib_pd *, u64, u64, u64, int,
					    int, struct ib_udata *));
#endif

#ifdef PROBE_COUNTER_PORT
OP_IS(counter_unbind_qp, int (*)(struct ib_qp *, u32));
#endif

#ifdef PROBE_COUNTER_SIZE
HAS_OP(size_rdma_counter);
#endif

#ifdef PROBE_FILL_RES_SRQ
HAS_OP(fill_res_srq_entry);
#endif

#ifdef PROBE_REPORT_PORT_EVENT
HAS_OP(report_port_event);
#endif
