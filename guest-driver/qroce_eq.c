// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Event queues. Completion events are handled in the interrupt, all others in
 * its thread, because clients expect them in process context. An object stays
 * alive for a handler since its destruction waits for the queue's handlers.
 */

#include <linux/interrupt.h>

#include "qroce_trace.h"
#include "qroce_verbs.h"

#define QROCE_EQ_ENTRIES 1024
#define QROCE_EQ_SIZE (QROCE_EQ_ENTRIES * sizeof(struct qroce_event))
#define QROCE_WATCHDOG_PERIOD (HZ / 2)

static const enum ib_event_type qroce_ib_events[] = {
	[QROCE_EVENT_COMM_ESTABLISHED] = IB_EVENT_COMM_EST,
	[QROCE_EVENT_SQ_DRAINED] = IB_EVENT_SQ_DRAINED,
	[QROCE_EVENT_QP_FATAL] = IB_EVENT_QP_FATAL,
	[QROCE_EVENT_QP_REQUEST_ERROR] = IB_EVENT_QP_REQ_ERR,
	[QROCE_EVENT_QP_ACCESS_ERROR] = IB_EVENT_QP_ACCESS_ERR,
	[QROCE_EVENT_LAST_WQE] = IB_EVENT_QP_LAST_WQE_REACHED,
	[QROCE_EVENT_SRQ_LIMIT] = IB_EVENT_SRQ_LIMIT_REACHED,
	[QROCE_EVENT_SRQ_ERROR] = IB_EVENT_SRQ_ERR,
};

static bool qroce_eq_holds(const struct qroce_eq *eq, u32 index)
{
	__le32 stamp = READ_ONCE(eq->events[index % QROCE_EQ_ENTRIES].stamp);

	return le32_to_cpu(stamp) == QROCE_STAMP(index);
}

static const struct qroce_event *qroce_eq_next(struct qroce_eq *eq)
{
	const struct qroce_event *event =
		&eq->events[eq->consumer % QROCE_EQ_ENTRIES];

	if (!qroce_eq_holds(eq, eq->consumer))
		return NULL;

	/* The device writes the stamp last. */
	dma_rmb();
	WRITE_ONCE(eq->consumer, eq->consumer + 1);
	trace_qroce_event(eq->dev, event);
	return event;
}

/* Only now may the device reuse the entries, which bounds a handler's loop. */
static void qroce_eq_release(struct qroce_eq *eq)
{
	writel(eq->consumer, eq->consumer_reg);
}

static irqreturn_t qroce_completion_irq(int irq, void *data)
{
	const struct qroce_event *event;
	struct qroce_eq *eq = data;
	struct qroce_hw_cq *cq;
	unsigned long flags;

	spin_lock_irqsave(&eq->lock, flags);
	while ((event = qroce_eq_next(eq))) {
		cq = xa_load(&eq->dev->cqs, le32_to_cpu(event->handle));
		if (cq)
			cq->on_completion(cq);
	}
	qroce_eq_release(eq);
	spin_unlock_irqrestore(&eq->lock, flags);
	return IRQ_HANDLED;
}

static void qroce_async_event(struct qroce_dev *dev,
			      const struct qroce_event *event)
{
	u32 handle = le32_to_cpu(event->handle);
	struct qroce_hw_cq *cq;
	struct qroce_hw_qp *qp;
	struct qroce_srq *srq;

	switch (event->type) {
	case QROCE_EVENT_CQ_ERROR:
		cq = xa_load(&dev->cqs, handle);
		if (cq && cq->on_error)
			cq->on_error(cq);
		break;
	case QROCE_EVENT_COMM_ESTABLISHED ... QROCE_EVENT_LAST_WQE:
		qp = xa_load(&dev->qps, handle);
		if (qp)
			qp->on_event(qp, qroce_ib_events[event->type]);
		break;
	case QROCE_EVENT_REQUESTER_FAULT:
	case QROCE_EVENT_RESPONDER_FAULT:
		qp = xa_load(&dev->qps, handle);
		if (qp)
			qroce_odp_queue_fault(qp, event);
		break;
	case QROCE_EVENT_SRQ_LIMIT:
	case QROCE_EVENT_SRQ_ERROR:
		srq = xa_load(&dev->srqs, handle);
		if (srq)
			qroce_srq_event(srq, qroce_ib_events[event->type]);
		break;
	case QROCE_EVENT_LINK:
		queue_work(dev->wq, &dev->status_work);
		break;
	default:
		dev_warn_ratelimited(&dev->pdev->dev, "unknown event %u\n",
				     event->type);
	}
}

static irqreturn_t qroce_async_irq(int irq, void *data)
{
	const struct qroce_event *event;
	struct qroce_eq *eq = data;
	struct qroce_dev *dev = eq->dev;

	while ((event = qroce_eq_next(eq)))
		qroce_async_event(dev, event);
	qroce_eq_release(eq);

	if (qroce_has_failed(dev))
		queue_work(dev->wq, &dev->status_work);
	return IRQ_HANDLED;
}

/* Returns once the handlers that are running have finished. */
void qroce_eq_synchronize(struct qroce_eq *eq)
{
	synchronize_irq(eq->irq);
	/* The watchdog calls a completion handler without an interrupt. */
	spin_lock_irq(&eq->lock);
	spin_unlock_irq(&eq->lock);
}

/* An event that has waited since the last check has lost its interrupt. */
static void qroce_eq_check(struct qroce_eq *eq, unsigned int number)
{
	u32 index = READ_ONCE(eq->consumer);
	u32 waiting = qroce_eq_holds(eq, index) ? QROCE_STAMP(index) : 0;

	if (waiting && waiting == eq->seen_waiting) {
		dev_warn_ratelimited(&eq->dev->pdev->dev,
				     "vector %u has missed an interrupt\n",
				     number);
		if (number == QROCE_ASYNC_EQ) {
			irq_wake_thread(eq->irq, eq);
		} else {
			local_bh_disable();
			qroce_completion_irq(eq->irq, eq);
			local_bh_enable();
		}
	}
	eq->seen_waiting = waiting;
}

/* Finds the events and the failure that no interrupt has told of. */
void qroce_watchdog(struct work_struct *work)
{
	struct qroce_dev *dev = container_of(work, typeof(*dev), watchdog.work);

	for (unsigned int i = 0; i < dev->num_eqs; i++)
		qroce_eq_check(&dev->eqs[i], i);
	if (qroce_has_failed(dev))
		queue_work(dev->wq, &dev->status_work);
	queue_delayed_work(dev->wq, &dev->watchdog, QROCE_WATCHDOG_PERIOD);
}

static int qroce_eq_request_irq(struct qroce_eq *eq, unsigned int number)
{
	const char *device = pci_name(eq->dev->pdev);

	if (number == QROCE_ASYNC_EQ) {
		snprintf(eq->name, sizeof(eq->name), "qroce-async@%s", device);
		return request_threaded_irq(eq->irq, NULL, qroce_async_irq,
					    IRQF_ONESHOT, eq->name, eq);
	}

	snprintf(eq->name, sizeof(eq->name), "qroce-comp%u@%s",
		 number - QROCE_FIRST_COMP_EQ, device);
	return request_irq(eq->irq, qroce_completion_irq, 0, eq->name, eq);
}

static int qroce_eq_init(struct qroce_dev *dev, unsigned int number)
{
	struct qroce_eq *eq = &dev->eqs[number];
	struct qroce_queue_desc desc = {
		.entries = cpu_to_le32(QROCE_EQ_ENTRIES),
		.stride = cpu_to_le32(sizeof(struct qroce_event)),
	};
	int err;

	*eq = (struct qroce_eq){ .dev = dev };
	spin_lock_init(&eq->lock);
	eq->irq = pci_irq_vector(dev->pdev, number);
	eq->consumer_reg =
		dev->regs + QROCE_REG_EQ_CONSUMER + number * sizeof(u32);
	eq->events = dma_alloc_coherent(&dev->pdev->dev, QROCE_EQ_SIZE,
					&eq->dma, GFP_KERNEL);
	if (!eq->events)
		return -ENOMEM;

	err = qroce_eq_request_irq(eq, number);
	if (err)
		goto err_free_events;

	desc.pages.root = cpu_to_le64(eq->dma);
	err = qroce_cmd(dev, QROCE_CMD_CREATE_EQ, number, &desc, sizeof(desc));
	if (err)
		goto err_free_irq;

	return 0;

err_free_irq:
	free_irq(eq->irq, eq);
err_free_events:
	dma_free_coherent(&dev->pdev->dev, QROCE_EQ_SIZE, eq->events, eq->dma);
	return err;
}

int qroce_eqs_init(struct qroce_dev *dev)
{
	int vectors, err;

	vectors = pci_alloc_irq_vectors(dev->pdev, QROCE_FIRST_COMP_EQ + 1,
					QROCE_NUM_EQS, PCI_IRQ_MSIX);
	if (vectors < 0)
		return vectors;

	for (; dev->num_eqs < vectors; dev->num_eqs++) {
		err = qroce_eq_init(dev, dev->num_eqs);
		if (err) {
			qroce_eqs_cleanup(dev);
			return err;
		}
	}
	queue_delayed_work(dev->wq, &dev->watchdog, QROCE_WATCHDOG_PERIOD);
	return 0;
}

void qroce_eqs_cleanup(struct qroce_dev *dev)
{
	cancel_delayed_work_sync(&dev->watchdog);
	/* Only a reset makes the device let go of an event queue. */
	qroce_halt(dev);

	while (dev->num_eqs) {
		struct qroce_eq *eq = &dev->eqs[--dev->num_eqs];

		free_irq(eq->irq, eq);
		dma_free_coherent(&dev->pdev->dev, QROCE_EQ_SIZE, eq->events,
				  eq->dma);
	}
	pci_free_irq_vectors(dev->pdev);
}
