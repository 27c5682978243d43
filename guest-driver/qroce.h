/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The device, and the objects that its Ethernet and RDMA functions share. */
#ifndef QROCE_H
#define QROCE_H

#include <linux/dmapool.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

#include "qroce_hw.h"
#include "qroce_ring.h"

#define QROCE_FW_VERSION __stringify(QROCE_HW_VERSION) ".0.0"
#define QROCE_PORT 1
#define QROCE_KERNEL_CONTEXT 0
#define QROCE_FIRST_COMP_EQ (QROCE_ASYNC_EQ + 1)
#define QROCE_PAGE_SIZES GENMASK(QROCE_MAX_PAGE_SHIFT, QROCE_MIN_PAGE_SHIFT)
/* Page tables up to this size come from a pool. */
#define QROCE_SMALL_TABLE_SIZE 256

/* What the Ethernet function takes of the device's objects. */
#define QROCE_ETHERNET_PD 1
#define QROCE_ETHERNET_QPS 1
#define QROCE_ETHERNET_CQS 2
#define QROCE_ETHERNET_KEYS 1

struct qroce_cmdq {
	spinlock_t lock; /* held from submitting a command to its answer */
	struct qroce_cmd *slots;
	dma_addr_t dma;
	u32 producer;
	bool halted;
};

struct qroce_eq {
	struct qroce_dev *dev;
	struct qroce_event *events;
	dma_addr_t dma;
	void __iomem *consumer_reg;
	spinlock_t lock; /* a completion vector's handler */
	u32 consumer;
	/* The stamp of the event that the watchdog last found waiting, or 0. */
	u32 seen_waiting;
	int irq;
	char name[40];
};

struct qroce_dev {
	struct pci_dev *pdev;
	void __iomem *regs;
	void __iomem *doorbell;
	void __iomem *memory;
	struct qroce_cmd_device info;
	struct qroce_cmdq cmdq;
	struct qroce_eq eqs[QROCE_NUM_EQS];
	unsigned int num_eqs;
	struct dma_pool *small_tables;
	struct workqueue_struct *wq;
	struct work_struct status_work;
	struct work_struct flush_work;
	struct delayed_work watchdog;
	struct delayed_work reset_work;

	/* These change under the device lock. Each start has a new ib_device. */
	struct ib_device *ibdev;
	char ibdev_name[IB_DEVICE_NAME_MAX];
	unsigned int failed_starts;
	/* It is suspended or shut down, so no failure may start it again. */
	bool dormant;

	/* The objects that events name, by their number. */
	struct xarray qps;
	struct xarray cqs;
	struct xarray srqs;
	struct xarray odp_regions;

	/* These change under RTNL. */
	struct net_device *netdev;
	bool has_clients;
	bool reported_active;

	struct ida contexts;
	struct ida domains;
	atomic_t num_user_ahs;
	struct ida ind_tables;
	struct mutex counters_lock; /* all flow counters and their lists */
	spinlock_t dm_lock; /* dm_pages */
	DECLARE_BITMAP(dm_pages, QROCE_MEMORY_SIZE / PAGE_SIZE);
};

/* Memory as the device sees it. Contiguous memory has no root. */
struct qroce_map {
	struct qroce_pages pages;
	struct qroce_table *root;
};

/* A queue's memory: a process's has a umem, the kernel's has cpu and sgt. */
struct qroce_buf {
	struct qroce_geometry geometry;
	struct qroce_map map;
	struct ib_umem *umem;
	void *cpu;
	struct sg_table sgt;
};

/* In this and the next, the rings are zeroed unless the kernel owns them. */
struct qroce_hw_cq {
	struct qroce_dev *dev;
	spinlock_t lock; /* ring and buf */
	struct qroce_ring ring;
	u32 number;
	u32 eq;
	bool takes_interrupts; /* a kernel client has armed it before */
	void (*on_completion)(struct qroce_hw_cq *cq);
	void (*on_error)(struct qroce_hw_cq *cq);
	struct qroce_buf buf;
};

/* Each half of a QP waits for at most one page fault. */
struct qroce_fault {
	struct work_struct work;
	struct qroce_hw_qp *qp;
	spinlock_t lock; /* event */
	struct qroce_event event;
};

struct qroce_hw_qp {
	struct qroce_dev *dev;
	u32 number;
	spinlock_t sq_lock; /* sq, except for its consumer */
	struct qroce_ring sq;
	spinlock_t rq_lock; /* rq */
	struct qroce_ring rq;
	struct qroce_hw_cq *send_cq;
	struct qroce_hw_cq *recv_cq;
	u32 send_cq_number;
	u32 recv_cq_number;
	void (*on_event)(struct qroce_hw_qp *qp, enum ib_event_type type);
	struct qroce_buf sq_buf;
	struct qroce_buf rq_buf;
	struct qroce_fault faults[2];
};

/* The addresses are NULL for the kernel's queues. */
struct qroce_qp_params {
	enum qroce_qp_type type;
	u8 flags;
	u32 context;
	u32 pd;
	u32 srq;
	u64 cookie;
	struct qroce_geometry sq;
	struct qroce_geometry rq;
	const u64 *sq_address;
	const u64 *rq_address;
};

/* Once true, all that the device wrote before its reset is visible. */
static inline bool qroce_is_halted(struct qroce_dev *dev)
{
	/* Pairs with the release in qroce_halt_locked(). */
	return smp_load_acquire(&dev->cmdq.halted);
}

static inline __le64 qroce_pte(dma_addr_t address, bool writable)
{
	return cpu_to_le64(address | QROCE_PTE_PRESENT |
			   (writable ? QROCE_PTE_WRITABLE : 0));
}

/* The caller holds the queue's lock, so a flush cannot miss its requests. */
static inline void qroce_ring_qp(const struct qroce_hw_qp *qp)
{
	if (unlikely(qroce_is_halted(qp->dev)))
		queue_work(qp->dev->wq, &qp->dev->flush_work);
	else
		writel(qp->number, qp->dev->doorbell + QROCE_DB_QP);
}

static inline void qroce_arm_cq(const struct qroce_hw_cq *cq,
				enum qroce_doorbell doorbell)
{
	if (likely(!qroce_is_halted(cq->dev)))
		writel(cq->number, cq->dev->doorbell + doorbell);
}

/* qroce_command.c */
int qroce_cmdq_init(struct qroce_dev *dev);
int qroce_cmdq_enable(struct qroce_dev *dev);
void qroce_halt(struct qroce_dev *dev);
void qroce_fail(struct qroce_dev *dev, enum qroce_cmd_opcode opcode, int err);
bool qroce_has_failed(struct qroce_dev *dev);
int qroce_cmd(struct qroce_dev *dev, enum qroce_cmd_opcode opcode, u32 handle,
	      const void *in, size_t size);
int qroce_cmd_vital(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		    u32 handle, const void *in, size_t size);
int qroce_cmd_create(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		     u32 *handle, const void *in, size_t size);
int qroce_cmd_query(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		    u32 handle, void *out, size_t size);
int qroce_cmd_destroy(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		      u32 handle);
void qroce_cmd_release(struct qroce_dev *dev, enum qroce_cmd_opcode opcode,
		       u32 handle);

/* qroce_eq.c */
int qroce_eqs_init(struct qroce_dev *dev);
void qroce_eqs_cleanup(struct qroce_dev *dev);
void qroce_eq_synchronize(struct qroce_eq *eq);
void qroce_watchdog(struct work_struct *work);

/* qroce_pages.c */
int qroce_map_init(struct qroce_dev *dev, struct qroce_map *map, u64 num_pages,
		   unsigned int page_shift, u32 offset);
void qroce_map_contiguous(struct qroce_map *map, u64 address);
int qroce_map_umem(struct qroce_dev *dev, struct qroce_map *map,
		   struct ib_umem *umem, u64 iova);
int qroce_map_reserve(struct qroce_dev *dev, struct qroce_map *map, u64 first,
		      u64 last);
__le64 *qroce_map_find(const struct qroce_map *map, u64 page);
void qroce_map_cleanup(struct qroce_dev *dev, struct qroce_map *map);
int qroce_buf_get(struct qroce_dev *dev, struct qroce_buf *buf,
		  struct qroce_geometry geometry, const u64 *address);
void qroce_buf_free(struct qroce_dev *dev, struct qroce_buf *buf);
struct qroce_queue_desc qroce_buf_desc(const struct qroce_buf *buf);

/* qroce_objects.c */
int qroce_hw_cq_create(struct qroce_dev *dev, struct qroce_hw_cq *cq,
		       u32 entries, u32 context, const u64 *address);
void qroce_hw_cq_silence(struct qroce_hw_cq *cq);
void qroce_hw_cq_free(struct qroce_hw_cq *cq);
void qroce_hw_cq_destroy(struct qroce_hw_cq *cq);
int qroce_hw_qp_create(struct qroce_dev *dev, struct qroce_hw_qp *qp,
		       const struct qroce_qp_params *params);
int qroce_hw_qp_modify(struct qroce_hw_qp *qp,
		       const struct qroce_cmd_qp_attr *attr);
int qroce_hw_qp_set_state(struct qroce_hw_qp *qp, enum qroce_qp_state state);
int qroce_hw_qp_raise(struct qroce_hw_qp *qp, enum qroce_qp_state state);
void qroce_hw_qp_destroy(struct qroce_hw_qp *qp);
void qroce_forget_object(struct qroce_dev *dev, struct xarray *objects,
			 u32 number);

/* qroce_netdev.c, qroce_ethtool.c */
extern const struct ethtool_ops qroce_ethtool_ops;
int qroce_netdev_register(struct qroce_dev *dev);
int qroce_netdev_attach(struct qroce_dev *dev);
void qroce_netdev_detach(struct qroce_dev *dev);
void qroce_netdev_unregister(struct qroce_dev *dev);
struct qroce_dev *qroce_netdev_owner(struct net_device *netdev);

/* qroce_ibdev.c */
int qroce_ibdev_register(struct qroce_dev *dev);
void qroce_ibdev_unregister(struct qroce_dev *dev);

/* qroce_counters.c */
extern const struct rdma_stat_desc qroce_counter_descs[QROCE_NUM_COUNTERS];
u64 qroce_read_hw_counter(struct qroce_dev *dev, enum qroce_counter counter);
void qroce_read_hw_counters(struct qroce_dev *dev, u64 *values);

/* qroce_port.c */
enum ib_mtu qroce_active_mtu(unsigned int netdev_mtu);
void qroce_update_status(struct qroce_dev *dev);
void qroce_status_work(struct work_struct *work);

/* qroce_flush.c */
void qroce_flush_work(struct work_struct *work);

/* qroce_odp.c */
void qroce_odp_queue_fault(struct qroce_hw_qp *qp,
			   const struct qroce_event *event);
void qroce_odp_fault_work(struct work_struct *work);

#endif
