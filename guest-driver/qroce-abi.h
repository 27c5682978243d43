/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * What the qroce driver and its provider add to the verbs commands.
 *
 * The provider allocates each queue's memory, zeroed and page-aligned, and the
 * driver pins it. Both derive its size, and the capacities that are granted,
 * from the verb's own arguments with qroce_ring.h.
 *
 * read_counters() always yields the values of enum qroce_flow_counter, summed
 * over the flows that use the counters; the provider puts them in order.
 */
#ifndef QROCE_ABI_USER_H
#define QROCE_ABI_USER_H

#include <linux/types.h>
#include <rdma/ib_user_ioctl_cmds.h>

#define QROCE_ABI_VERSION 1

struct qroce_alloc_ucontext_resp {
	__aligned_u64 doorbell_mmap_offset;
	__u32 hw_version; /* the driver's QROCE_HW_VERSION */
	__u32 caps; /* QROCE_CAP_* */
	__u32 max_wqes;
	__u32 max_cqes;
};

struct qroce_create_cq {
	__aligned_u64 addr;
};

struct qroce_create_cq_resp {
	__u32 cqn;
	__u32 reserved;
};

/* The provider moves the entries; the driver only exchanges the memory. */
struct qroce_resize_cq {
	__aligned_u64 addr;
};

struct qroce_create_srq {
	__aligned_u64 addr;
	__aligned_u64 cookie;
};

/* With IB_SRQ_MAX_WR, the new memory. It already holds the entries. */
struct qroce_modify_srq {
	__aligned_u64 addr;
};

/* The address of a queue that the QP lacks is 0. */
struct qroce_create_qp {
	__aligned_u64 sq_addr;
	__aligned_u64 rq_addr;
	__aligned_u64 cookie;
	/* For a QP with an indirection table, which has no queues. */
	__u32 rss_fields; /* enum qroce_rss_field */
	__u32 reserved;
	__u8 rss_key[40];
};

/* A work queue's number is that of its QP, and is what the doorbell takes. */
struct qroce_create_wq {
	__aligned_u64 addr;
	__aligned_u64 cookie;
};

struct qroce_create_ah_resp {
	__u8 av[32]; /* struct qroce_av */
};

/* Device memory is allocated in whole pages, so that it can be mapped. */
struct qroce_query_dm_resp {
	__aligned_u64 mmap_offset;
	__aligned_u64 length;
};

enum qroce_flow_counter {
	QROCE_FLOW_PACKETS,
	QROCE_FLOW_BYTES,
	QROCE_FLOW_COUNTERS
};

/* Added to UVERBS_METHOD_QUERY_CONTEXT: struct qroce_alloc_ucontext_resp. */
enum qroce_query_context_attrs {
	QROCE_ATTR_QUERY_CONTEXT_RESP = (1U << UVERBS_ID_NS_SHIFT),
};

/* Added to UVERBS_OBJECT_DM. Follows both allocation and import. */
enum qroce_dm_methods {
	QROCE_METHOD_DM_QUERY = (1U << UVERBS_ID_NS_SHIFT),
};

enum qroce_query_dm_attrs {
	QROCE_ATTR_QUERY_DM_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	QROCE_ATTR_QUERY_DM_RESP,
};

#endif
