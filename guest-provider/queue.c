// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* The memory of queues. */
#include <config.h>

#include <sys/mman.h>
#include <unistd.h>
#include <util/util.h>

#include "qroce.h"

/* Whole pages of its own, so that a fork hides nothing else from the child. */
static void *qroce_map_pages(size_t size)
{
	void *addr = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (addr == MAP_FAILED)
		return NULL;
	if (ibv_dontfork_range(addr, size)) {
		munmap(addr, size);
		return NULL;
	}
	return addr;
}

static int qroce_buffer_alloc(struct qroce_buffer *buffer, struct qroce_pd *pd,
			      enum qroce_queue_type type, size_t size)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	void *addr = IBV_ALLOCATOR_USE_DEFAULT;
	bool from_allocator;

	size = align(size, page_size);
	if (pd && pd->parent.alloc)
		addr = pd->parent.alloc(&pd->ibpd, pd->parent.pd_context, size,
					page_size, type);
	from_allocator = addr != IBV_ALLOCATOR_USE_DEFAULT;
	if (!from_allocator)
		addr = qroce_map_pages(size);
	if (!addr)
		return ENOMEM;

	if (from_allocator)
		memset(addr, 0, size);
	if (pd)
		pd->users++;
	*buffer = (struct qroce_buffer){ addr, size, pd, type, from_allocator };
	return 0;
}

int qroce_queue_alloc(struct qroce_queue *queue, struct ibv_pd *ibpd,
		      enum qroce_queue_type type,
		      struct qroce_geometry geometry)
{
	struct qroce_pd *pd = ibpd ? to_qpd(ibpd) : NULL;
	int err;

	err = qroce_buffer_alloc(&queue->buffer, pd, type,
				 qroce_queue_size(geometry));
	if (err)
		return err;

	if (type == QROCE_QUEUE_SEND)
		qroce_sq_init(&queue->ring, queue->buffer.addr, geometry);
	else if (type == QROCE_QUEUE_COMPLETION)
		qroce_ring_init(&queue->ring, queue->buffer.addr, geometry);
	else
		qroce_rq_init(&queue->ring, queue->buffer.addr, geometry);
	queue->lock.one_thread = pd && pd->parent.td;
	return 0;
}

int qroce_queue_alloc_like(struct qroce_queue *queue,
			   const struct qroce_queue *like,
			   struct qroce_geometry geometry)
{
	struct qroce_pd *pd = like->buffer.pd;

	return qroce_queue_alloc(queue, pd ? &pd->ibpd : NULL,
				 like->buffer.type, geometry);
}

int qroce_alloc_recv_queue(struct qroce_queue *queue, struct ibv_pd *ibpd,
			   enum qroce_queue_type type, uint32_t max_wr,
			   uint32_t max_sge)
{
	if (max_wr > to_qctx(ibpd->context)->max_wqes ||
	    max_sge > QROCE_MAX_SGE)
		return EINVAL;
	return qroce_queue_alloc(queue, ibpd, type,
				 qroce_rq_geometry(max_wr, max_sge));
}

/* Each keeps its lock. */
void qroce_queue_exchange(struct qroce_queue *a, struct qroce_queue *b)
{
	struct qroce_buffer buffer = a->buffer;
	struct qroce_ring ring = a->ring;

	a->buffer = b->buffer;
	a->ring = b->ring;
	b->buffer = buffer;
	b->ring = ring;
}

void qroce_queue_free(struct qroce_queue *queue)
{
	struct qroce_buffer *buffer = &queue->buffer;
	struct qroce_pd *pd = buffer->pd;

	if (!buffer->addr)
		return;
	if (buffer->from_allocator) {
		pd->parent.free(&pd->ibpd, pd->parent.pd_context, buffer->addr,
				buffer->type);
	} else {
		ibv_dofork_range(buffer->addr, buffer->size);
		munmap(buffer->addr, buffer->size);
	}
	if (pd)
		pd->users--;
}
