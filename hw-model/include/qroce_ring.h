/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * Software's side of the queues, shared by driver and provider. The caller
 * locks a ring and rings doorbells. Errors are negative errno values.
 */
#ifndef QROCE_RING_H
#define QROCE_RING_H

#include "qroce_queue.h"

/* The device runs on a CPU, so the barriers between CPUs are enough. */
#ifdef __KERNEL__
#include <linux/string.h>
#include <rdma/ib_verbs.h>

#define qroce_verbs_sge	      ib_sge
#define qroce_verbs_recv_wr   ib_recv_wr
#define qroce_le32(x)	      cpu_to_le32(x)
#define qroce_le64(x)	      cpu_to_le64(x)
#define qroce_cpu32(x)	      le32_to_cpu(x)
#define qroce_load(x)	      READ_ONCE(x)
#define qroce_store(x, value) WRITE_ONCE(x, value)
/* Makes earlier reads and writes visible before this store. */
#define qroce_publish(x, value) virt_store_release(&(x), value)
/* Keeps later reads and writes behind this load. */
#define qroce_observe(x) virt_load_acquire(&(x))
/* Keeps a later load behind an earlier store. */
#define qroce_full_barrier() virt_mb()
#else
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define qroce_verbs_sge		ibv_sge
#define qroce_verbs_recv_wr	ibv_recv_wr
#define qroce_le32(x)		htole32(x)
#define qroce_le64(x)		htole64(x)
#define qroce_cpu32(x)		le32toh(x)
#define qroce_load(x)		__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define qroce_store(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define qroce_publish(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELEASE)
#define qroce_observe(x)	__atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define qroce_full_barrier()	atomic_thread_fence(memory_order_seq_cst)
#endif

/* The size of a queue. A stride of 0 means that there is none. */
struct qroce_geometry {
	__u32 entries;
	__u32 stride;
};

struct qroce_ring {
	void *slots;
	struct qroce_queue_control *control;
	__u32 entries;
	__u32 stride;
	__u32 max_sge;
	__u32 max_inline;
	/* The next entry to write. A CQ does not use it. */
	__u32 producer;
	/* The oldest entry in use. For a receive queue, as last seen. */
	__u32 consumer;
};

/* Geometry. The caller has checked the arguments against the limits. */

static inline __u32 qroce_power_of_two(__u32 least)
{
	return least <= 1 ? 1 : 2U << (31 - __builtin_clz(least - 1));
}

static inline __u32 qroce_smaller(__u32 a, __u32 b)
{
	return a < b ? a : b;
}

static inline struct qroce_geometry qroce_geometry(__u32 entries, __u32 bytes)
{
	return (struct qroce_geometry){ qroce_power_of_two(entries),
					qroce_power_of_two(bytes) };
}

/* Always has room for one SGE, and so for the payload of an atomic write. */
static inline struct qroce_geometry
qroce_sq_geometry(__u32 max_wr, __u32 max_sge, __u32 max_inline)
{
	__u32 payload = (max_sge ? max_sge : 1) * sizeof(struct qroce_sge);

	if (payload < max_inline)
		payload = max_inline;
	return qroce_geometry(max_wr, sizeof(struct qroce_send_wqe) + payload);
}

static inline struct qroce_geometry qroce_rq_geometry(__u32 max_wr,
						      __u32 max_sge)
{
	return qroce_geometry(max_wr,
			      sizeof(struct qroce_recv_wqe) +
				      max_sge * sizeof(struct qroce_sge));
}

static inline struct qroce_geometry qroce_cq_geometry(__u32 cqe)
{
	return qroce_geometry(cqe, sizeof(struct qroce_cqe));
}

/* The bytes of a queue's memory. */
static inline size_t qroce_queue_size(struct qroce_geometry geometry)
{
	return (size_t)geometry.entries * geometry.stride +
	       sizeof(struct qroce_queue_control);
}

/* What a geometry grants, besides its entries. */

static inline __u32 qroce_sq_max_inline(struct qroce_geometry sq)
{
	return qroce_smaller(sq.stride - sizeof(struct qroce_send_wqe),
			     QROCE_MAX_INLINE);
}

static inline __u32 qroce_sq_max_sge(struct qroce_geometry sq)
{
	return qroce_smaller((sq.stride - sizeof(struct qroce_send_wqe)) /
				     sizeof(struct qroce_sge),
			     QROCE_MAX_SGE);
}

static inline __u32 qroce_rq_max_sge(struct qroce_geometry rq)
{
	return qroce_smaller((rq.stride - sizeof(struct qroce_recv_wqe)) /
				     sizeof(struct qroce_sge),
			     QROCE_MAX_SGE);
}

/* Set-up, over zeroed memory. A zeroed ring is one that is always full. */

static inline void qroce_ring_init(struct qroce_ring *ring, void *memory,
				   struct qroce_geometry geometry)
{
	*ring = (struct qroce_ring){
		.slots = memory,
		.control = memory + (size_t)geometry.entries * geometry.stride,
		.entries = geometry.entries,
		.stride = geometry.stride,
	};
}

static inline void qroce_sq_init(struct qroce_ring *sq, void *memory,
				 struct qroce_geometry geometry)
{
	qroce_ring_init(sq, memory, geometry);
	sq->max_sge = qroce_sq_max_sge(geometry);
	sq->max_inline = qroce_sq_max_inline(geometry);
}

static inline void qroce_rq_init(struct qroce_ring *rq, void *memory,
				 struct qroce_geometry geometry)
{
	qroce_ring_init(rq, memory, geometry);
	rq->max_sge = qroce_rq_max_sge(geometry);
}

/* For a send or receive queue whose QP has entered the reset state. */
static inline void qroce_ring_reset(struct qroce_ring *ring)
{
	ring->producer = 0;
	ring->consumer = 0;
	if (ring->control)
		memset(ring->control, 0, sizeof(*ring->control));
}

static inline void *qroce_ring_slot(const struct qroce_ring *ring, __u32 index)
{
	return ring->slots + (index & (ring->entries - 1)) * ring->stride;
}

/* Hands over the entries written; pairs with the device's read of producer. */
static inline void qroce_ring_publish(struct qroce_ring *ring)
{
	qroce_publish(ring->control->producer, qroce_le32(ring->producer));
}

static inline void qroce_write_sges(struct qroce_sge *to,
				    const struct qroce_verbs_sge *from,
				    __u32 count)
{
	for (; count; count--, to++, from++) {
		to->addr = qroce_le64(from->addr);
		to->length = qroce_le32(from->length);
		to->key = qroce_le32(from->lkey);
	}
}

/* Send queues: fill qroce_sq_next(), advance producer, publish, ring. */

/* The slot to fill, or NULL if the queue is full. It holds stale bytes. */
static inline struct qroce_send_wqe *qroce_sq_next(const struct qroce_ring *sq)
{
	if (sq->producer - qroce_load(sq->consumer) >= sq->entries)
		return NULL;
	return qroce_ring_slot(sq, sq->producer);
}

/* A negative count arrives as a huge one, and is refused. */
static inline int qroce_sq_set_sges(const struct qroce_ring *sq,
				    struct qroce_send_wqe *wqe,
				    const struct qroce_verbs_sge *sges,
				    size_t count)
{
	if (count > sq->max_sge)
		return -EINVAL;
	wqe->num_sge = count;
	qroce_write_sges((struct qroce_sge *)(wqe + 1), sges, count);
	return 0;
}

/* Appends to the inline data; inline_length starts at zero. */
static inline int qroce_sq_add_inline(const struct qroce_ring *sq,
				      struct qroce_send_wqe *wqe,
				      const void *data, size_t length)
{
	__u32 used = qroce_cpu32(wqe->inline_length);

	if (length > sq->max_inline - used)
		return -EINVAL;
	memcpy((void *)(wqe + 1) + used, data, length);
	wqe->inline_length = qroce_le32(used + length);
	return 0;
}

/* Copies what the SGEs point at. The caller sets QROCE_WR_INLINE. */
static inline int qroce_sq_set_inline(const struct qroce_ring *sq,
				      struct qroce_send_wqe *wqe,
				      const struct qroce_verbs_sge *sges,
				      size_t count)
{
	if (count > QROCE_MAX_SGE)
		return -EINVAL;
	wqe->num_sge = 0;
	wqe->inline_length = 0;
	for (; count; count--, sges++)
		if (qroce_sq_add_inline(sq, wqe,
					(void *)(unsigned long)sges->addr,
					sges->length))
			return -EINVAL;
	return 0;
}

/*
 * Whether to ring after publishing the entries from start to end. The barrier
 * pairs with the device's, between clearing the mask and reading producer.
 */
static inline bool qroce_sq_wants_doorbell(const struct qroce_ring *sq,
					   __u32 start, __u32 end)
{
	qroce_full_barrier();
	return (start ^ end) &
	       ~qroce_cpu32(qroce_load(sq->control->batch_mask));
}

static inline bool qroce_cqe_is_send(const struct qroce_cqe *cqe)
{
	return cqe->opcode < QROCE_WC_RECV;
}

/* Frees the slots of a polled send completion. Needs only the CQ's lock. */
static inline void qroce_sq_complete(struct qroce_ring *sq, __le32 wqe_index)
{
	qroce_store(sq->consumer, qroce_cpu32(wqe_index) + 1);
}

/* Receive queues, shared or not. */

/* Pairs with the device's write of consumer, made after it copied an entry. */
static inline __u32 qroce_rq_used(struct qroce_ring *rq)
{
	rq->consumer = qroce_cpu32(qroce_observe(rq->control->consumer));
	return rq->producer - rq->consumer;
}

/* Writes one entry, without publishing it. */
static inline int qroce_rq_add(struct qroce_ring *rq, __u64 wr_id,
			       const struct qroce_verbs_sge *sges, size_t count)
{
	struct qroce_recv_wqe *wqe;

	if (count > rq->max_sge)
		return -EINVAL;
	if (rq->producer - rq->consumer >= rq->entries &&
	    qroce_rq_used(rq) >= rq->entries)
		return -ENOMEM;

	wqe = qroce_ring_slot(rq, rq->producer++);
	wqe->wr_id = qroce_le64(wr_id);
	wqe->num_sge = count;
	qroce_write_sges((struct qroce_sge *)(wqe + 1), sges, count);
	return 0;
}

/* Posts and publishes a list, up to the request that *bad_wr then names. */
static inline int qroce_rq_post(struct qroce_ring *rq,
				const struct qroce_verbs_recv_wr *wr,
				const struct qroce_verbs_recv_wr **bad_wr)
{
	int err = 0;

	if (!rq->control) {
		*bad_wr = wr;
		return -EINVAL;
	}
	for (; wr; wr = wr->next) {
		err = qroce_rq_add(rq, wr->wr_id, wr->sg_list, wr->num_sge);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	qroce_ring_publish(rq);
	return err;
}

/*
 * Whether to ring after posting to a QP's own receive queue. The barrier pairs
 * with the device's, between setting the flag and reading producer.
 */
static inline bool qroce_rq_wants_doorbell(const struct qroce_ring *rq)
{
	if (!rq->control)
		return false;
	qroce_full_barrier();
	return qroce_load(rq->control->wants_doorbell);
}

/* Fills a fresh ring of the same stride, before QROCE_CMD_RESIZE_SRQ. */
static inline int qroce_srq_move(struct qroce_ring *to, struct qroce_ring *from)
{
	__u32 i;

	if (qroce_rq_used(from) > to->entries)
		return -EINVAL;
	for (i = from->consumer; i != from->producer; i++)
		memcpy(qroce_ring_slot(to, i), qroce_ring_slot(from, i),
		       from->stride);
	to->producer = from->producer;
	to->consumer = from->consumer;
	to->control->consumer = qroce_le32(to->consumer);
	qroce_ring_publish(to);
	return 0;
}

/* Completion queues: read qroce_cq_peek(), advance consumer, release. */

/* Pairs with the device, which writes the stamp after the rest of an entry. */
static inline struct qroce_cqe *qroce_cq_entry(const struct qroce_ring *cq,
					       __u32 index)
{
	struct qroce_cqe *cqe =
		(struct qroce_cqe *)cq->slots + (index & (cq->entries - 1));

	if (qroce_observe(cqe->stamp) != qroce_le32(QROCE_STAMP(index)))
		return NULL;
	return cqe;
}

/* The oldest completion, or NULL. */
static inline struct qroce_cqe *qroce_cq_peek(const struct qroce_ring *cq)
{
	return qroce_cq_entry(cq, cq->consumer);
}

/* Lets the device overwrite the entries that have been read. */
static inline void qroce_cq_release(struct qroce_ring *cq)
{
	qroce_publish(cq->control->consumer, qroce_le32(cq->consumer));
}

/*
 * Removes the completions with this cookie, once the device makes no more of
 * them. Older ones move up to close the gaps, since the device may be adding.
 */
static inline void qroce_cq_purge(struct qroce_ring *cq, __u64 cookie)
{
	__u32 index = cq->consumer, removed = 0;
	struct qroce_cqe *cqe;

	while (qroce_cq_entry(cq, index))
		index++;
	while (index-- != cq->consumer) {
		cqe = qroce_ring_slot(cq, index);
		if (cqe->cookie == qroce_le64(cookie))
			removed++;
		else if (removed)
			memcpy(qroce_ring_slot(cq, index + removed), cqe,
			       offsetof(struct qroce_cqe, stamp));
	}
	cq->consumer += removed;
	qroce_cq_release(cq);
}

/* Prepares a fresh ring for QROCE_CMD_RESIZE_CQ. Polling has stopped. */
static inline void qroce_cq_begin_resize(struct qroce_ring *to,
					 const struct qroce_ring *from)
{
	to->consumer = from->consumer;
	qroce_cq_release(to);
}

/* After the command: moves the unpolled completions over. */
static inline void qroce_cq_finish_resize(struct qroce_ring *to,
					  const struct qroce_ring *from)
{
	const struct qroce_cqe *cqe;
	__u32 i;

	for (i = from->consumer; (cqe = qroce_cq_entry(from, i)); i++)
		memcpy(qroce_ring_slot(to, i), cqe, sizeof(*cqe));
}

#endif
