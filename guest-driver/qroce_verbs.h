/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The verbs objects, and the callbacks of the ib_device. */
#ifndef QROCE_VERBS_H
#define QROCE_VERBS_H

#include <rdma/uverbs_ioctl.h>

#include "qroce.h"
#include "qroce-abi.h"

/* Limits that the driver sets, since the device has no such objects. */
#define QROCE_MAX_PDS 65536
#define QROCE_MAX_XRCDS 65536
#define QROCE_MAX_USER_AHS 65536
#define QROCE_MAX_IND_TABLES 1024
#define QROCE_MAX_FAST_PAGES BIT(QROCE_TABLE_SHIFT)
#define QROCE_MAX_MR_SIZE BIT_ULL(40)

/* What the RDMA core takes for its management datagrams, besides QP 1. */
#define QROCE_MAD_PDS 1
#define QROCE_MAD_CQS 1
#define QROCE_MAD_KEYS 1

struct qroce_ibdev {
	struct ib_device ibdev;
	struct qroce_dev *dev;
	struct mutex sets_lock; /* the rest, and all that is in the sets */
	struct xarray qp_sets;
	u64 given_to_sets[QROCE_NUM_COUNTERS];
};

struct qroce_ucontext {
	struct ib_ucontext ibucontext;
	struct qroce_mapping *doorbell;
};

/* Pages of a BAR. They stay reserved until the last process unmaps them. */
struct qroce_mapping {
	struct rdma_user_mmap_entry entry;
	unsigned int bar;
	unsigned long first_page;
};

struct qroce_pd {
	struct ib_pd ibpd;
	u32 number;
};

struct qroce_xrcd {
	struct ib_xrcd ibxrcd;
	u32 number;
};

struct qroce_ah {
	struct ib_ah ibah;
	struct qroce_av av;
	bool user;
};

struct qroce_cq {
	struct ib_cq ibcq;
	struct qroce_hw_cq hw;
	/* The kernel QPs that complete here, under hw.lock. */
	struct list_head senders;
	struct list_head receivers;
};

struct qroce_srq {
	struct ib_srq ibsrq;
	spinlock_t lock; /* ring */
	struct qroce_ring ring;
	u32 number;
	struct mutex modify_lock; /* buf */
	struct qroce_buf buf;
};

struct qroce_qp {
	struct ib_qp ibqp;
	struct qroce_hw_qp hw;
	struct mutex modify_lock; /* state, access and dest_qpn */
	/* As last set: the device may since have moved on to an error. */
	enum ib_qp_state state;
	int access;
	u32 dest_qpn;
	struct ib_qp_cap cap;
	enum ib_sig_type sig_type;
	struct list_head sender_entry;
	struct list_head receiver_entry;
	struct qroce_set_member *set_member; /* while ibqp.counter is set */
	/* With an indirection table: what each of the QP's flows is given. */
	u32 rss_fields;
	u8 rss_key[QROCE_RSS_KEY_SIZE];
};

struct qroce_wq {
	struct ib_wq ibwq;
	struct qroce_hw_qp hw;
	struct mutex modify_lock; /* ibwq.state */
};

struct qroce_ind_table {
	struct ib_rwq_ind_table ibtable;
};

struct qroce_region {
	struct qroce_map map;
	struct ib_umem *umem;
	struct qroce_odp *odp;
	u64 iova;
	u64 length;
	int access;
};

struct qroce_mr {
	struct ib_mr ibmr;
	enum qroce_key_type type;
	struct qroce_region region;
	/* For fast registration. */
	__le64 *fast_entries;
	u32 max_pages;
	u32 num_pages;
};

struct qroce_mw {
	struct ib_mw ibmw;
};

struct qroce_counters {
	struct ib_counters ibcounters;
	struct list_head flows;
	/* What flows that are gone have counted. */
	u64 past[QROCE_FLOW_COUNTERS];
};

#define to_qibdev(device) container_of(device, struct qroce_ibdev, ibdev)
#define to_qdev(device) (to_qibdev(device)->dev)
#define to_qcontext(uctx) container_of(uctx, struct qroce_ucontext, ibucontext)
#define to_qpd(pd) container_of(pd, struct qroce_pd, ibpd)
#define to_qxrcd(xrcd) container_of(xrcd, struct qroce_xrcd, ibxrcd)
#define to_qah(ah) container_of(ah, struct qroce_ah, ibah)
#define to_qcq(cq) container_of(cq, struct qroce_cq, ibcq)
#define to_qsrq(srq) container_of(srq, struct qroce_srq, ibsrq)
#define to_qqp(qp) container_of(qp, struct qroce_qp, ibqp)
#define to_qwq(wq) container_of(wq, struct qroce_wq, ibwq)
#define to_qmr(mr) container_of(mr, struct qroce_mr, ibmr)

/* qroce_context.c */
extern const struct uapi_definition qroce_context_defs[];
int qroce_read_request(void *request, size_t size, struct ib_udata *udata);
int qroce_write_response(struct ib_udata *udata, void *response, size_t size);
u32 qroce_context_number(struct ib_udata *udata);
struct qroce_mapping *qroce_mapping_create(struct ib_ucontext *context,
					   unsigned int bar,
					   unsigned long first_page,
					   size_t length);
int qroce_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata);
int qroce_query_ucontext(struct ib_ucontext *context,
			 struct uverbs_attr_bundle *attrs);
void qroce_dealloc_ucontext(struct ib_ucontext *context);
void qroce_disassociate_ucontext(struct ib_ucontext *context);
int qroce_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void qroce_mmap_free(struct rdma_user_mmap_entry *entry);

/* qroce_domain.c */
int qroce_alloc_pd(struct ib_pd *pd, struct ib_udata *udata);
int qroce_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata);
int qroce_alloc_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata);
int qroce_dealloc_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata);

/* qroce_port.c */
int qroce_query_port(struct ib_device *ibdev, u32 port,
		     struct ib_port_attr *attr);
int qroce_get_port_immutable(struct ib_device *ibdev, u32 port,
			     struct ib_port_immutable *immutable);
enum rdma_link_layer qroce_get_link_layer(struct ib_device *ibdev, u32 port);
int qroce_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey);
int qroce_add_gid(const struct ib_gid_attr *attr, void **context);
int qroce_del_gid(const struct ib_gid_attr *attr, void **context);

/* qroce_counters.c */
struct rdma_hw_stats *qroce_alloc_hw_port_stats(struct ib_device *ibdev,
						u32 port);
int qroce_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats,
		       u32 port, int index);
struct rdma_hw_stats *qroce_counter_alloc_stats(struct rdma_counter *counter);
int qroce_counter_update_stats(struct rdma_counter *counter);
int qroce_counter_bind_qp(struct rdma_counter *counter, struct ib_qp *ibqp,
			  u32 port);
int qroce_counter_unbind_qp(struct ib_qp *ibqp, u32 port);
int qroce_counter_dealloc(struct rdma_counter *counter);

/* qroce_pma.c */
int qroce_process_mad(struct ib_device *ibdev, int flags, u32 port,
		      const struct ib_wc *wc, const struct ib_grh *grh,
		      const struct ib_mad *in, struct ib_mad *out,
		      size_t *out_size, u16 *out_pkey_index);

/* qroce_restrack.c */
int qroce_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp);
int qroce_fill_res_cq_entry(struct sk_buff *msg, struct ib_cq *ibcq);
int qroce_fill_res_srq_entry(struct sk_buff *msg, struct ib_srq *ibsrq);
int qroce_fill_res_mr_entry(struct sk_buff *msg, struct ib_mr *ibmr);

/* qroce_ah.c */
void qroce_av_from_attr(struct qroce_av *av, const struct rdma_ah_attr *attr,
			u32 qpn, u32 dest_qpn);
void qroce_av_to_attr(const struct qroce_av *av, struct rdma_ah_attr *attr);
int qroce_resolve_dmac(struct ib_pd *pd, struct rdma_ah_attr *attr);
int qroce_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
		    struct ib_udata *udata);
int qroce_create_user_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			 struct ib_udata *udata);
int qroce_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr);
int qroce_destroy_ah(struct ib_ah *ibah, u32 flags);

/* qroce_cq.c */
int qroce_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		    struct uverbs_attr_bundle *attrs);
int qroce_resize_user_cq(struct ib_cq *ibcq, unsigned int entries,
			 struct ib_udata *udata);
int qroce_modify_cq(struct ib_cq *ibcq, u16 count, u16 usecs);
int qroce_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int qroce_poll_cq(struct ib_cq *ibcq, int num_entries, struct ib_wc *wc);
int qroce_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags how);

/* qroce_srq.c */
int qroce_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
		     struct ib_udata *udata);
int qroce_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
		     enum ib_srq_attr_mask mask, struct ib_udata *udata);
int qroce_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr);
int qroce_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata);
void qroce_srq_event(struct qroce_srq *srq, enum ib_event_type type);

/* qroce_qp.c */
bool qroce_queue_fits(struct qroce_dev *dev, u32 max_wr, u32 max_sge);
int qroce_qp_read(struct qroce_qp *qp, struct qroce_cmd_qp_attr *cmd);
int qroce_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
		    struct ib_udata *udata);
int qroce_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_udata *udata);
int qroce_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		   struct ib_qp_init_attr *init);
int qroce_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);
int qroce_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid);
int qroce_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid);

/* qroce_post.c */
int qroce_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		    const struct ib_send_wr **bad_wr);
int qroce_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		    const struct ib_recv_wr **bad_wr);
int qroce_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad_wr);

/* qroce_flush.c */
void qroce_flush_add_qp(struct qroce_qp *qp);
void qroce_flush_remove_qp(struct qroce_qp *qp);
bool qroce_flush_is_due(struct qroce_cq *cq);
int qroce_flush_poll(struct qroce_cq *cq, int room, struct ib_wc *wc);

/* qroce_mr.c */
struct ib_dmah;
u32 qroce_key_access(int ib_access);
struct ib_mr *qroce_get_dma_mr(struct ib_pd *pd, int access);
struct ib_mr *qroce_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				u64 iova, int access, struct ib_dmah *dmah,
				struct ib_udata *udata);
struct ib_mr *qroce_reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length,
				       u64 iova, int fd, int access,
				       struct ib_dmah *dmah,
				       struct uverbs_attr_bundle *attrs);
struct ib_mr *qroce_reg_dm_mr(struct ib_pd *pd, struct ib_dm *dm,
			      struct ib_dm_mr_attr *attr,
			      struct uverbs_attr_bundle *attrs);
struct ib_mr *qroce_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start,
				  u64 length, u64 iova, int access,
				  struct ib_pd *pd, struct ib_udata *udata);
int qroce_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);
struct ib_mr *qroce_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
			     u32 max_pages);
int qroce_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int sg_nents,
		    unsigned int *sg_offset);
int qroce_alloc_mw(struct ib_mw *mw, struct ib_udata *udata);
int qroce_dealloc_mw(struct ib_mw *mw);

/* qroce_odp.c */
int qroce_odp_create(struct ib_pd *pd, struct qroce_region *region, u64 start);
int qroce_odp_publish(struct qroce_odp *odp, u32 key);
void qroce_odp_destroy(struct qroce_odp *odp);
int qroce_advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice,
		    u32 flags, struct ib_sge *sges, u32 num_sge,
		    struct uverbs_attr_bundle *attrs);

/* qroce_dm.c */
extern const struct uapi_definition qroce_dm_defs[];
struct ib_dm *qroce_alloc_dm(struct ib_device *ibdev,
			     struct ib_ucontext *context,
			     struct ib_dm_alloc_attr *attr,
			     struct uverbs_attr_bundle *attrs);
int qroce_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs);
u64 qroce_dm_offset(struct ib_dm *ibdm);
void qroce_dm_free_pages(struct qroce_dev *dev, unsigned long first_page,
			 unsigned int num_pages);

/* qroce_flow.c */
struct ib_flow *qroce_create_flow(struct ib_qp *ibqp, struct ib_flow_attr *attr,
				  struct ib_udata *udata);
int qroce_destroy_flow(struct ib_flow *ibflow);
int qroce_create_counters(struct ib_counters *ibcounters,
			  struct uverbs_attr_bundle *attrs);
int qroce_read_counters(struct ib_counters *ibcounters,
			struct ib_counters_read_attr *attr,
			struct uverbs_attr_bundle *attrs);
int qroce_destroy_counters(struct ib_counters *ibcounters);

/* qroce_wq.c */
struct ib_wq *qroce_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *init,
			      struct ib_udata *udata);
int qroce_modify_wq(struct ib_wq *ibwq, struct ib_wq_attr *attr, u32 mask,
		    struct ib_udata *udata);
int qroce_destroy_wq(struct ib_wq *ibwq, struct ib_udata *udata);
int qroce_create_rwq_ind_table(struct ib_rwq_ind_table *table,
			       struct ib_rwq_ind_table_init_attr *init,
			       struct ib_udata *udata);
int qroce_destroy_rwq_ind_table(struct ib_rwq_ind_table *table);

#endif
