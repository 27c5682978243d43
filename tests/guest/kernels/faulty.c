// SPDX-License-Identifier: GPL-2.0-or-later
/* Writing a fault's name to the parameter commits it, for a checker to find. */

#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);

static void nest(struct mutex *outer, struct mutex *inner)
{
    mutex_lock(outer);
    mutex_lock(inner);
    mutex_unlock(inner);
    mutex_unlock(outer);
}

/* There are several, since a stale copy of a pointer hides its leak. */
static noinline void faulty_leak(void)
{
    for (int i = 0; i < 8; i++) {
        barrier_data(kmalloc(123, GFP_KERNEL));
    }
}

static noinline void faulty_read(void)
{
    char *freed = kmalloc(123, GFP_KERNEL);

    kfree(freed);
    OPTIMIZER_HIDE_VAR(freed);
    READ_ONCE(*freed);
}

static void faulty_unmap(void)
{
    struct pci_dev *pdev = pci_get_device(PCI_ANY_ID, PCI_ANY_ID, NULL);

    dma_unmap_page(&pdev->dev, SZ_16M, PAGE_SIZE, DMA_TO_DEVICE);
    pci_dev_put(pdev);
}

static int commit(const char *name, const struct kernel_param *param)
{
    if (sysfs_streq(name, "leak")) {
        faulty_leak();
    } else if (sysfs_streq(name, "use-after-free")) {
        faulty_read();
    } else if (sysfs_streq(name, "lock-order")) {
        nest(&first, &second);
        nest(&second, &first);
    } else if (sysfs_streq(name, "unmap")) {
        faulty_unmap();
    } else {
        return -EINVAL;
    }
    return 0;
}

module_param_call(fault, commit, NULL, NULL, 0200);
MODULE_DESCRIPTION("Faults for the kernel's checkers to find");
MODULE_LICENSE("GPL");
