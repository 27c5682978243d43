// SPDX-License-Identifier: GPL-2.0-or-later
/* The PCI driver: brings a device up and down, and resets one that fails. */

#include <linux/module.h>

#include "qroce_compat.h"

/* A device that does not start is tried again after 1, 2, 4... seconds. */
#define QROCE_MAX_BACKOFF_SHIFT 5
#define QROCE_LOCK_RETRY (HZ / 10)

static int qroce_start(struct qroce_dev *dev)
{
	int err;

	err = qroce_cmdq_enable(dev);
	if (err)
		return err;

	err = qroce_cmd_query(dev, QROCE_CMD_QUERY_DEVICE, 0, &dev->info,
			      sizeof(dev->info));
	if (err)
		goto err_halt;

	err = qroce_eqs_init(dev);
	if (err)
		goto err_halt;

	err = dev->netdev ? qroce_netdev_attach(dev) :
			    qroce_netdev_register(dev);
	if (err)
		goto err_cleanup_eqs;

	err = qroce_ibdev_register(dev);
	if (err)
		goto err_detach_netdev;

	return 0;

err_detach_netdev:
	qroce_netdev_detach(dev);
err_cleanup_eqs:
	qroce_eqs_cleanup(dev);
err_halt:
	qroce_halt(dev);
	cancel_work_sync(&dev->status_work);
	return err;
}

/* Leaves only the network interface. */
static void qroce_stop(struct qroce_dev *dev)
{
	/* It may have failed to start again. */
	if (!dev->ibdev)
		return;

	qroce_ibdev_unregister(dev);
	qroce_netdev_detach(dev);
	qroce_eqs_cleanup(dev);
	cancel_work_sync(&dev->status_work);
}

static void qroce_restart(struct qroce_dev *dev)
{
	unsigned int seconds;
	int err;

	err = qroce_start(dev);
	if (!err) {
		dev->failed_starts = 0;
		pci_info(dev->pdev, "the device is back after its reset\n");
		return;
	}

	seconds = BIT(min_t(unsigned int, dev->failed_starts,
			    QROCE_MAX_BACKOFF_SHIFT));
	dev->failed_starts++;
	pci_err(dev->pdev, "cannot start the device: %pe; next try in %u s\n",
		ERR_PTR(err), seconds);
	mod_delayed_work(dev->wq, &dev->reset_work, seconds * HZ);
}

static void qroce_reset_work(struct work_struct *work)
{
	struct qroce_dev *dev =
		container_of(work, typeof(*dev), reset_work.work);

	/* Removal holds the lock while it waits for this work. */
	if (!device_trylock(&dev->pdev->dev)) {
		queue_delayed_work(dev->wq, &dev->reset_work, QROCE_LOCK_RETRY);
		return;
	}

	if (!dev->dormant && qroce_is_halted(dev)) {
		if (dev->ibdev)
			pci_err(dev->pdev,
				"the device has failed: resetting it\n");
		qroce_stop(dev);
		qroce_restart(dev);
	}
	device_unlock(&dev->pdev->dev);
}

static int qroce_map_bars(struct qroce_dev *dev)
{
	struct pci_dev *pdev = dev->pdev;
	u32 version;

	/* Another version may lay out everything but this register otherwise. */
	dev->regs = pcim_iomap_region(pdev, QROCE_BAR_REGS, KBUILD_MODNAME);
	if (IS_ERR(dev->regs))
		return PTR_ERR(dev->regs);

	version = readl(dev->regs + QROCE_REG_VERSION);
	if (version != QROCE_HW_VERSION) {
		pci_err(pdev,
			"the device has interface version %u, but this driver needs version %u: use a QEMU and a driver from the same qroce release\n",
			version, QROCE_HW_VERSION);
		return -ENODEV;
	}

	dev->doorbell =
		pcim_iomap_region(pdev, QROCE_BAR_DOORBELLS, KBUILD_MODNAME);
	if (IS_ERR(dev->doorbell))
		return PTR_ERR(dev->doorbell);

	dev->memory = pcim_iomap_region(pdev, QROCE_BAR_MEMORY, KBUILD_MODNAME);
	return PTR_ERR_OR_ZERO(dev->memory);
}

static int qroce_set_up_dma(struct device *device)
{
	int err = dma_set_mask_and_coherent(device, DMA_BIT_MASK(64));

	if (err)
		return err;

	/* Queues and regions stay mapped, and nobody could sync them. */
	if (dma_max_mapping_size(device) != SIZE_MAX)
		return dev_err_probe(device, -EOPNOTSUPP,
				     "RDMA cannot work through bounce buffers\n");

	dma_set_max_seg_size(device, SZ_2G);
	return 0;
}

static int qroce_init_dev(struct qroce_dev *dev)
{
	spin_lock_init(&dev->dm_lock);
	mutex_init(&dev->counters_lock);
	xa_init(&dev->qps);
	xa_init(&dev->cqs);
	xa_init(&dev->srqs);
	xa_init(&dev->odp_regions);
	ida_init(&dev->contexts);
	ida_init(&dev->domains);
	ida_init(&dev->ind_tables);
	INIT_WORK(&dev->status_work, qroce_status_work);
	INIT_WORK(&dev->flush_work, qroce_flush_work);
	INIT_DELAYED_WORK(&dev->watchdog, qroce_watchdog);
	INIT_DELAYED_WORK(&dev->reset_work, qroce_reset_work);

	dev->small_tables = dmam_pool_create("qroce_tables", &dev->pdev->dev,
					     QROCE_SMALL_TABLE_SIZE,
					     QROCE_SMALL_TABLE_SIZE, 0);
	if (!dev->small_tables || qroce_cmdq_init(dev))
		return -ENOMEM;

	dev->wq = alloc_workqueue("qroce", WQ_UNBOUND, 0);
	return dev->wq ? 0 : -ENOMEM;
}

/* Undoes what outlasts a reset. The device is stopped. */
static void qroce_release_dev(struct qroce_dev *dev)
{
	cancel_delayed_work_sync(&dev->reset_work);
	if (dev->netdev)
		qroce_netdev_unregister(dev);
	destroy_workqueue(dev->wq);
	ida_destroy(&dev->ind_tables);
	ida_destroy(&dev->domains);
	ida_destroy(&dev->contexts);
}

static int qroce_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct qroce_dev *dev;
	int err;

	dev = devm_kzalloc(&pdev->dev, sizeof(*dev), GFP_KERNEL);
	if (!dev)
		return -ENOMEM;

	dev->pdev = pdev;
	err = pcim_enable_device(pdev);
	if (err)
		return err;

	err = qroce_map_bars(dev);
	if (err)
		return err;

	err = qroce_set_up_dma(&pdev->dev);
	if (err)
		return err;

	err = qroce_init_dev(dev);
	if (err)
		return err;

	err = qroce_start(dev);
	if (err) {
		qroce_release_dev(dev);
		return dev_err_probe(&pdev->dev, err,
				     "cannot start the device\n");
	}

	pci_set_drvdata(pdev, dev);
	return 0;
}

static void qroce_remove(struct pci_dev *pdev)
{
	struct qroce_dev *dev = pci_get_drvdata(pdev);

	qroce_stop(dev);
	qroce_release_dev(dev);
}

/* Clients may be unable to let go by now, so only end the device's DMA. */
static void qroce_shutdown(struct pci_dev *pdev)
{
	struct qroce_dev *dev = pci_get_drvdata(pdev);

	dev->dormant = true;
	netif_device_detach(dev->netdev);
	qroce_halt(dev);
}

static void qroce_reset_prepare(struct pci_dev *pdev)
{
	qroce_stop(pci_get_drvdata(pdev));
}

static void qroce_reset_done(struct pci_dev *pdev)
{
	qroce_restart(pci_get_drvdata(pdev));
}

/* A function reset loses every object, so RDMA clients see a new device. */
static const struct pci_error_handlers qroce_error_handlers = {
	.reset_prepare = qroce_reset_prepare,
	.reset_done = qroce_reset_done,
};

static int qroce_suspend(struct device *device)
{
	struct qroce_dev *dev = dev_get_drvdata(device);

	dev->dormant = true;
	qroce_stop(dev);
	return 0;
}

static int qroce_resume(struct device *device)
{
	struct qroce_dev *dev = dev_get_drvdata(device);

	dev->dormant = false;
	qroce_restart(dev);
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(qroce_pm_ops, qroce_suspend, qroce_resume);

static const struct pci_device_id qroce_pci_ids[] = {
	{ PCI_DEVICE(QROCE_PCI_VENDOR, QROCE_PCI_DEVICE) }, {}
};
MODULE_DEVICE_TABLE(pci, qroce_pci_ids);

static struct pci_driver qroce_driver = {
	.name = KBUILD_MODNAME,
	.id_table = qroce_pci_ids,
	.probe = qroce_probe,
	.remove = qroce_remove,
	.shutdown = qroce_shutdown,
	.err_handler = &qroce_error_handlers,
	.driver.pm = pm_sleep_ptr(&qroce_pm_ops),
};
module_pci_driver(qroce_driver);

MODULE_DESCRIPTION("Driver for QEMU's qroce RDMA NIC");
MODULE_LICENSE("GPL");
