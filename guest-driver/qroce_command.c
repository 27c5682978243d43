// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The command queue. The device never waits within a command, so the caller
 * polls for the answer, and may do so from any context.
 */

#include <linux/iopoll.h>

#include "qroce.h"
#include "qroce_trace.h"

#define QROCE_TIMEOUT_US USEC_PER_SEC
/* Only these pauses count towards the time-out, so they outweigh a look. */
#define QROCE_PAUSE_US 200
#define QROCE_CMDQ_SIZE (QROCE_CMD_SLOTS * sizeof(struct qroce_cmd))

static int qroce_reset(struct qroce_dev *dev)
{
	u32 status;

	writel(QROCE_CONTROL_RESET, dev->regs + QROCE_REG_CONTROL);
	return readl_poll_timeout_atomic(dev->regs + QROCE_REG_STATUS, status,
					 !(status & QROCE_STATUS_ENABLED) ||
						 PCI_POSSIBLE_ERROR(status),
					 QROCE_PAUSE_US, QROCE_TIMEOUT_US);
}

static void qroce_halt_locked(struct qroce_dev *dev)
{
	if (dev->cmdq.halted)
		return;

	if (qroce_reset(dev))
		pci_clear_master(dev->pdev);

	/* Pairs with the acquire in qroce_is_halted(). */
	smp_store_release(&dev->cmdq.halted, true);
	queue_work(dev->wq, &dev->flush_work);
}

/* Ends all DMA. Commands then fail at once, until qroce_cmdq_enable(). */
void qroce_halt(struct qroce_dev *dev)
{
	unsigned long flags;

	spin_lock_irqsave(&dev->cmdq.lock, flags);
	qroce_halt_locked(dev);
	spin_unlock_irqrestore(&dev->cmdq.lock, flags);
}

static void qroce_fail_locked(struct qroce_dev *dev,
			      enum qroce_cmd_opcode opcode, int err)
{
	if (dev->cmdq.halted)
		return;

	pci_err(dev->pdev, "command %u %s\n", opcode,
		err == -EIO ? "got no answer" : "failed, and must not");
	qroce_halt_locked(dev);
	queue_work(dev->wq, &dev->status_work);
}

/* Halts a device that has failed a command, and has it reset. */
void qroce_fail(struct qroce_dev *dev, enum qroce_cmd_opcode opcode, int err)
{
	unsigned long flags;

	spin_lock_irqsave(&dev->cmdq.lock, flags);
	qroce_fail_locked(dev, opcode, err);
	spin_unlock_irqrestore(&dev->cmdq.lock, flags);
}

bool qroce_has_failed(struct qroce_dev *dev)
{
	u32 status = readl(dev->regs + QROCE_REG_STATUS);

	return status & QROCE_STATUS_FATAL || !(status & QROCE_STATUS_ENABLED);
}

static int qroce_cmd_wait(struct qroce_dev *dev, const struct qroce_cmd *slot)
{
	__le32 status;

	read_poll_timeout_atomic(READ_ONCE, status,
				 le32_to_cpu(status) != QROCE_CMD_PENDING ||
					 qroce_has_failed(dev),
				 QROCE_PAUSE_US, QROCE_TIMEOUT_US, false,
				 slot->status);
	/* The device writes the results before the status. */
	dma_rmb();

	switch (le32_to_cpu(status)) {
	case QROCE_CMD_OK:
		return 0;
	case QROCE_CMD_UNKNOWN:
		return -EOPNOTSUPP;
	case QROCE_CMD_INVALID:
		return -EINVAL;
	case QROCE_CMD_LIMIT:
		return -ENOMEM;
	case QROCE_CMD_BUSY:
		return -EBUSY;
	default:
		return -EIO;
	}
}

static int qroce_cmd_submit(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
			    u32 *handle, const void *in, void *out, size_t size)
{
	struct qroce_cmdq *cmdq = &dev->cmdq;
	struct qroce_cmd *slot;
	int err;

	if (cmdq->halted)
		return -EIO;

	slot = &cmdq->slots[cmdq->producer++ % QROCE_CMD_SLOTS];
	memset(slot, 0, sizeof(*slot));
	slot->opcode = cpu_to_le16(opcode);
	slot->handle = cpu_to_le32(*handle);
	if (in)
		memcpy(slot->body, in, size);
	writel(cmdq->producer, dev->regs + QROCE_REG_CMD_PRODUCER);

	err = qroce_cmd_wait(dev, slot);
	/* Callers go on to free memory that the device may know. */
	if (err == -EIO)
		qroce_fail_locked(dev, opcode, err);
	if (err)
		return err;

	*handle = le32_to_cpu(slot->handle);
	if (out)
		memcpy(out, slot->body, size);
	return 0;
}

static int qroce_cmd_run(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
			 u32 *handle, const void *in, void *out, size_t size)
{
	unsigned long flags;
	int err;

	spin_lock_irqsave(&dev->cmdq.lock, flags);
	err = qroce_cmd_submit(dev, opcode, handle, in, out, size);
	spin_unlock_irqrestore(&dev->cmdq.lock, flags);
	trace_qroce_command(dev, opcode, *handle, err);
	return err;
}

int qroce_cmd(struct qroce_dev *dev, enum qroce_cmd_opcode opcode, u32 handle,
	      const void *in, size_t size)
{
	return qroce_cmd_run(dev, opcode, &handle, in, NULL, size);
}

/* For a command that takes no resource, and that nobody would try again. */
int qroce_cmd_vital(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		    u32 handle, const void *in, size_t size)
{
	int err = qroce_cmd(dev, opcode, handle, in, size);

	if (err && err != -EINVAL)
		qroce_fail(dev, opcode, err);
	return err;
}

int qroce_cmd_create(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		     u32 *handle, const void *in, size_t size)
{
	*handle = 0;
	return qroce_cmd_run(dev, opcode, handle, in, NULL, size);
}

int qroce_cmd_query(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		    u32 handle, void *out, size_t size)
{
	return qroce_cmd_run(dev, opcode, &handle, NULL, out, size);
}

/* Fails only if the object is in use: a halted device has forgotten it. */
int qroce_cmd_destroy(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		      u32 handle)
{
	const struct qroce_cmd_destroy cmd = {
		.abandoned = !!(current->flags & PF_EXITING),
	};
	int err = qroce_cmd(dev, opcode, handle, &cmd, sizeof(cmd));

	if (err == -EBUSY)
		return err;
	if (err)
		qroce_fail(dev, opcode, err);
	return 0;
}

/* Destroys an object that nothing refers to. Its memory is then safe to free. */
void qroce_cmd_release(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		       u32 handle)
{
	int err = qroce_cmd_destroy(dev, opcode, handle);

	if (err)
		qroce_fail(dev, opcode, err);
}

int qroce_cmdq_init(struct qroce_dev *dev)
{
	struct qroce_cmdq *cmdq = &dev->cmdq;

	spin_lock_init(&cmdq->lock);
	cmdq->halted = true;
	cmdq->slots = dmam_alloc_coherent(&dev->pdev->dev, QROCE_CMDQ_SIZE,
					  &cmdq->dma, GFP_KERNEL);
	return cmdq->slots ? 0 : -ENOMEM;
}

/* Starts the device afresh. No object from before may be left. */
int qroce_cmdq_enable(struct qroce_dev *dev)
{
	struct qroce_cmdq *cmdq = &dev->cmdq;
	int err;

	err = qroce_reset(dev);
	if (err)
		return err;

	pci_set_master(dev->pdev);
	writel(lower_32_bits(cmdq->dma), dev->regs + QROCE_REG_CMD_ADDR_LO);
	writel(upper_32_bits(cmdq->dma), dev->regs + QROCE_REG_CMD_ADDR_HI);
	writel(QROCE_CONTROL_ENABLE, dev->regs + QROCE_REG_CONTROL);

	spin_lock_irq(&cmdq->lock);
	cmdq->producer = 0;
	WRITE_ONCE(cmdq->halted, false);
	spin_unlock_irq(&cmdq->lock);
	return 0;
}
