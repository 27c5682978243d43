/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/* The provider's objects, and the verbs that each file implements. */
#ifndef QROCE_H
#define QROCE_H

#include <infiniband/driver.h>
#include <stdlib.h>
#include <util/mmio.h>
#include <util/udma_barrier.h>

#include "commands.h"
#include "compat.h"
#include "lock.h"
#include "qroce_hw.h"
#include "qroce_ring.h"

struct qroce_context {
	struct verbs_context ibctx;
	void *doorbells;
	uint32_t caps;
	uint32_t max_wqes;
	uint32_t max_cqes;
};

struct qroce_td {
	struct ibv_td ibtd;
	atomic_int users;
};

struct qroce_pd {
	struct ibv_pd ibpd;
	/* The parent domains and queues that refer to it. */
	atomic_int users;
	/* Zero unless this is a parent domain. */
	struct ibv_parent_domain_init_attr parent;
};

/* The resource type that a parent domain's allocator is told. */
enum qroce_queue_type {
	QROCE_QUEUE_SEND = 1,
	QROCE_QUEUE_RECV,
	QROCE_QUEUE_SHARED_RECV,
	QROCE_QUEUE_COMPLETION,
};

/* A queue's memory. The address is NULL if there is no queue. */
struct qroce_buffer {
	void *addr;
	size_t size;
	struct qroce_pd *pd;
	enum qroce_queue_type type;
	bool from_allocator;
};

struct qroce_queue {
	struct qroce_ring ring;
	struct qroce_lock lock;
	struct qroce_buffer buffer;
};

struct qroce_cq {
	struct verbs_cq vcq;
	struct qroce_queue queue;
	/* QROCE_DB_POLL, or NULL if reading it does not pay. */
	void *poll_register;
	/* A copy of the entry that the extended interface is reading. */
	struct qroce_cqe current;
	uint32_t cqn;
};

struct qroce_srq {
	struct verbs_srq vsrq;
	struct qroce_queue queue;
};

/* Its address is the cookie of its completions. */
struct qroce_qp {
	struct verbs_qp vqp;
	struct qroce_queue sq;
	struct qroce_queue rq;
	void *doorbell;
	/* A bit for each opcode that ibv_post_send() takes. */
	uint32_t opcodes;
	/* The batch between ibv_wr_start() and ibv_wr_complete(). */
	struct {
		struct qroce_send_wqe *wqe;
		uint32_t opcodes;
		uint32_t start;
		int err;
	} batch;
};

struct qroce_ah {
	struct ibv_ah ibah;
	struct qroce_av av;
};

static inline struct qroce_context *to_qctx(struct ibv_context *ibctx)
{
	return container_of(ibctx, struct qroce_context, ibctx.context);
}

static inline struct qroce_pd *to_qpd(struct ibv_pd *ibpd)
{
	return container_of(ibpd, struct qroce_pd, ibpd);
}

static inline struct qroce_cq *to_qcq(struct ibv_cq *ibcq)
{
	return container_of(ibcq, struct qroce_cq, vcq.cq);
}

static inline struct qroce_qp *to_qqp(struct ibv_qp *ibqp)
{
	return container_of(ibqp, struct qroce_qp, vqp.qp);
}

/* The way out of a verb that creates an object, which may be NULL. */
static inline void *qroce_fail(void *object, int err)
{
	free(object);
	errno = err;
	return NULL;
}

/* The way out of a verb that destroys an object. */
static inline int qroce_free_unless(int err, void *object)
{
	if (!err)
		free(object);
	return err;
}

/* The barrier makes the queue's memory visible to the device first. */
static inline void qroce_ring_doorbell(void *doorbell, uint32_t number)
{
	udma_to_device_barrier();
	mmio_write32_le(doorbell, htole32(number));
}

/* The device clock in nanoseconds. */
static inline uint64_t qroce_clock(struct ibv_context *ibctx)
{
	void *clock = to_qctx(ibctx)->doorbells + QROCE_DB_CLOCK;

	return le64toh(mmio_read64_le(clock));
}

static inline int qroce_post_receives(struct qroce_queue *queue,
				      struct ibv_recv_wr *wr,
				      struct ibv_recv_wr **bad_wr)
{
	int err;

	qroce_lock(&queue->lock);
	err = qroce_rq_post(&queue->ring, wr,
			    (const struct ibv_recv_wr **)bad_wr);
	qroce_unlock(&queue->lock);
	return -err;
}

/* Each file has a table of its verbs. */
extern const struct verbs_context_ops qroce_cq_ops;
extern const struct verbs_context_ops qroce_domain_ops;
extern const struct verbs_context_ops qroce_flow_ops;
extern const struct verbs_context_ops qroce_memory_ops;
extern const struct verbs_context_ops qroce_qp_ops;
extern const struct verbs_context_ops qroce_send_ops;
extern const struct verbs_context_ops qroce_srq_ops;

/* queue.c. A CQ outside a parent domain has no PD. */
int qroce_queue_alloc(struct qroce_queue *queue, struct ibv_pd *ibpd,
		      enum qroce_queue_type type,
		      struct qroce_geometry geometry);
int qroce_queue_alloc_like(struct qroce_queue *queue,
			   const struct qroce_queue *like,
			   struct qroce_geometry geometry);
int qroce_alloc_recv_queue(struct qroce_queue *queue, struct ibv_pd *ibpd,
			   enum qroce_queue_type type, uint32_t max_wr,
			   uint32_t max_sge);
void qroce_queue_exchange(struct qroce_queue *a, struct qroce_queue *b);
void qroce_queue_free(struct qroce_queue *queue);

/* cq.c. The CQ may be NULL. */
void qroce_purge_completions(struct ibv_cq *ibcq, const void *owner);

/* send.c */
int qroce_init_send_ops(struct qroce_qp *qp,
			const struct ibv_qp_init_attr_ex *attr);

#endif
