// SPDX-License-Identifier: GPL-2.0-or-later
/* The PCI driver: brings the parts of a device up and down in order. */

#include <linux/module.h>

#include "qroce.h"

static struct qroce_dev *qroce_alloc_dev(struct pci_dev *pdev)
{
	void __iomem *const *bars = pcim_iomap_table(pdev);
	struct qroce_dev *dev = ib_alloc_device(qroce_dev, ibdev);

	if (!dev)
		return NULL;

	dev->pdev = pdev;
	dev->regs = bars[QROCE_BAR_REGS];
	dev->doorbell = bars[QROCE_BAR_DOORBELLS];
	dev->memory = bars[QROCE_BAR_MEMORY];
	spin_lock_init(&dev->cmdq.lock);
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

	dev->wq = alloc_workqueue("qroce", WQ_UNBOUND, 0);
	if (!dev->wq)
		goto err_dealloc;

	dev->small_tables = dma_pool_create("qroce_tables", &pdev->dev,
					    QROCE_SMALL_TABLE_SIZE,
					    QROCE_SMALL_TABLE_SIZE, 0);
	if (!dev->small_tables)
		goto err_destroy_wq;

	return dev;

err_destroy_wq:
	destroy_workqueue(dev->wq);
err_dealloc:
	ib_dealloc_device(&dev->ibdev);
	return NULL;
}

static void qroce_free_dev(struct qroce_dev *dev)
{
	dma_pool_destroy(dev->small_tables);
	destroy_workqueue(dev->wq);
	ida_destroy(&dev->ind_tables);
	ida_destroy(&dev->domains);
	ida_destroy(&dev->contexts);
	ib_dealloc_device(&dev->ibdev);
}

static int qroce_start(struct pci_dev *pdev)
{
	struct qroce_dev *dev = qroce_alloc_dev(pdev);
	int err;

	if (!dev)
		return -ENOMEM;

	pci_set_master(pdev);
	err = qroce_cmdq_init(dev);
	if (err)
		goto err_free_dev;

	err = qroce_cmd_query(dev, QROCE_CMD_QUERY_DEVICE, 0, &dev->info,
			      sizeof(dev->info));
	if (err)
		goto err_cleanup_cmdq;

	err = qroce_eqs_init(dev);
	if (err)
		goto err_cleanup_cmdq;

	err = qroce_netdev_register(dev);
	if (err)
		goto err_cleanup_eqs;

	err = qroce_ibdev_register(dev);
	if (err)
		goto err_unregister_netdev;

	pci_set_drvdata(pdev, dev);
	return 0;

err_unregister_netdev:
	qroce_netdev_unregister(dev);
err_cleanup_eqs:
	qroce_eqs_cleanup(dev);
err_cleanup_cmdq:
	qroce_cmdq_cleanup(dev);
err_free_dev:
	qroce_free_dev(dev);
	return dev_err_probe(&pdev->dev, err, "cannot start the device\n");
}

static void qroce_stop(struct pci_dev *pdev)
{
	struct qroce_dev *dev = pci_get_drvdata(pdev);

	/* It may have failed to start again after a function reset. */
	if (!dev)
		return;

	pci_set_drvdata(pdev, NULL);
	qroce_ibdev_unregister(dev);
	qroce_netdev_unregister(dev);
	qroce_eqs_cleanup(dev);
	qroce_cmdq_cleanup(dev);
	qroce_free_dev(dev);
}

static int qroce_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	int other_bars = BIT(QROCE_BAR_DOORBELLS) | BIT(QROCE_BAR_MEMORY);
	u32 version;
	int err;

	err = pcim_enable_device(pdev);
	if (err)
		return err;

	/* Another version may lay out everything but this register otherwise. */
	err = pcim_iomap_regions(pdev, BIT(QROCE_BAR_REGS), KBUILD_MODNAME);
	if (err)
		return err;

	version = readl(pcim_iomap_table(pdev)[QROCE_BAR_REGS] +
			QROCE_REG_VERSION);
	if (version != QROCE_HW_VERSION) {
		pci_err(pdev,
			"the device has interface version %u, but this driver needs version %u: use a QEMU and a driver from the same qroce release\n",
			version, QROCE_HW_VERSION);
		return -ENODEV;
	}

	err = pcim_iomap_regions(pdev, other_bars, KBUILD_MODNAME);
	if (err)
		return err;

	err = dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
	if (err)
		return err;

	dma_set_max_seg_size(&pdev->dev, SZ_2G);
	return qroce_start(pdev);
}

/* Clients may be unable to let go by now, so only end the device's DMA. */
static void qroce_shutdown(struct pci_dev *pdev)
{
	struct qroce_dev *dev = pci_get_drvdata(pdev);

	if (!dev)
		return;

	netif_device_detach(dev->netdev);
	qroce_halt(dev);
}

static void qroce_reset_done(struct pci_dev *pdev)
{
	qroce_start(pdev);
}

/* A function reset loses every object, so clients see a new device. */
static const struct pci_error_handlers qroce_error_handlers = {
	.reset_prepare = qroce_stop,
	.reset_done = qroce_reset_done,
};

static const struct pci_device_id qroce_pci_ids[] = {
	{ PCI_DEVICE(QROCE_PCI_VENDOR, QROCE_PCI_DEVICE) }, {}
};
MODULE_DEVICE_TABLE(pci, qroce_pci_ids);

static struct pci_driver qroce_driver = {
	.name = KBUILD_MODNAME,
	.id_table = qroce_pci_ids,
	.probe = qroce_probe,
	.remove = qroce_stop,
	.shutdown = qroce_shutdown,
	.err_handler = &qroce_error_handlers,
};
module_pci_driver(qroce_driver);

MODULE_DESCRIPTION("Driver for QEMU's qroce RDMA NIC");
MODULE_LICENSE("GPL");
