/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A user-space driver, written from docs/hardware.md: an RC QP sends one
 * message to itself. It only polls, and assumes a little-endian CPU.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "qroce_hw.h"

#define ENTRIES 4
#define PD 1
#define MTU_1K 3
#define MESSAGE "Hello from user space"

/* A request and one SGE, padded because a stride is a power of two. */
struct send_slot {
    _Alignas(128) struct qroce_send_wqe wqe;
    struct qroce_sge sge;
};

struct recv_slot {
    struct qroce_recv_wqe wqe;
    struct qroce_sge sge;
};

/* All that the device reaches. Each control block must follow its queue. */
static struct {
    _Alignas(4096) struct qroce_cmd cmds[QROCE_CMD_SLOTS];
    struct send_slot sq[ENTRIES];
    struct qroce_queue_control sq_control;
    struct recv_slot rq[ENTRIES];
    struct qroce_queue_control rq_control;
    struct qroce_cqe cq[ENTRIES];
    struct qroce_queue_control cq_control;
    struct qroce_event eq[ENTRIES];
    char data[2][64];
} dma;

/* The IOMMU lets us choose bus addresses: dma starts at BUS_BASE. */
#define BUS_BASE 0x100000
#define BUS(p) (BUS_BASE + ((char *)(p) - (char *)&dma))
#define QUEUE(q) { { .root = BUS(q) }, ENTRIES, sizeof((q)[0]) }

static volatile uint32_t *regs, *doorbells;
#define REG(name) regs[QROCE_REG_##name / 4]

static int check(int result, const char *what)
{
    if (result < 0) {
        err(1, "%s", what);
    }
    return result;
}

static off_t region_offset(int device, int index)
{
    struct vfio_region_info info = { .argsz = sizeof(info), .index = index };

    check(ioctl(device, VFIO_DEVICE_GET_REGION_INFO, &info), "find a region");
    return info.offset;
}

static void *map_bar(int device, int bar, size_t size)
{
    void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, device,
                   region_offset(device, bar));

    if (p == MAP_FAILED) {
        err(1, "map BAR %d", bar);
    }
    return p;
}

static void open_device(const char *group_path, const char *name)
{
    struct vfio_iommu_type1_dma_map map = {
        .argsz = sizeof(map),
        .flags = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
        .vaddr = (uintptr_t)&dma,
        .iova = BUS_BASE,
        .size = sizeof(dma),
    };
    uint16_t enable = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
    int vfio = check(open("/dev/vfio/vfio", O_RDWR), "/dev/vfio/vfio");
    int group = check(open(group_path, O_RDWR), group_path);
    int device;
    off_t config;

    check(ioctl(group, VFIO_GROUP_SET_CONTAINER, &vfio), "attach the group");
    check(ioctl(vfio, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU), "set the IOMMU");
    check(ioctl(vfio, VFIO_IOMMU_MAP_DMA, &map), "map memory for DMA");
    device = check(ioctl(group, VFIO_GROUP_GET_DEVICE_FD, name), name);
    config = region_offset(device, VFIO_PCI_CONFIG_REGION_INDEX);
    check(pwrite(device, &enable, 2, config + PCI_COMMAND), "enable DMA");
    regs = map_bar(device, QROCE_BAR_REGS, QROCE_REGS_SIZE);
    doorbells = map_bar(device, QROCE_BAR_DOORBELLS, QROCE_DOORBELL_PAGE);
}

/* Waits while a word keeps some bits. What it guards may then be read. */
static void await(volatile uint32_t *word, uint32_t mask, uint32_t old,
                  const char *what)
{
    for (int ms = 0; (*word & mask) == old; ms++) {
        if (ms == 5000) {
            errx(1, "%s timed out; STATUS is %#x", what, REG(STATUS));
        }
        usleep(1000);
    }
    atomic_thread_fence(memory_order_acquire);
}

static struct qroce_cmd *run(const char *name, struct qroce_cmd cmd)
{
    static uint32_t submitted;
    struct qroce_cmd *slot = &dma.cmds[submitted % QROCE_CMD_SLOTS];

    *slot = cmd;
    atomic_thread_fence(memory_order_release);
    REG(CMD_PRODUCER) = ++submitted;
    await(&slot->status, ~0U, QROCE_CMD_PENDING, name);
    if (slot->status != QROCE_CMD_OK) {
        errx(1, "%s failed with status %u", name, slot->status);
    }
    return slot;
}

#define COMMAND(op, ...) \
    run(#op, (struct qroce_cmd){ .opcode = QROCE_CMD_##op, __VA_ARGS__ })

/* Returns the device's own address. */
static struct qroce_av bring_up(void)
{
    /* 192.0.2.1, as an IPv4-mapped GID. */
    struct qroce_cmd_gid gid = { .gid = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
                                 .vlan = QROCE_NO_VLAN };
    struct qroce_av av = { .hop_limit = 64 };

    if (REG(VERSION) != QROCE_HW_VERSION) {
        errx(1, "the device's version is not %d", QROCE_HW_VERSION);
    }
    REG(CONTROL) = QROCE_CONTROL_RESET;
    await(&REG(STATUS), QROCE_STATUS_ENABLED, QROCE_STATUS_ENABLED, "reset");
    REG(CMD_ADDR_LO) = BUS(dma.cmds);
    REG(CMD_ADDR_HI) = BUS(dma.cmds) >> 32;
    REG(CONTROL) = QROCE_CONTROL_ENABLE;

    memcpy(gid.mac, COMMAND(QUERY_DEVICE)->device.mac, sizeof(gid.mac));
    COMMAND(CREATE_EQ, .handle = QROCE_ASYNC_EQ, .eq = QUEUE(dma.eq));
    COMMAND(SET_GID, .handle = av.gid_index, .gid = gid);
    memcpy(av.dgid, gid.gid, sizeof(av.dgid));
    memcpy(av.dmac, gid.mac, sizeof(av.dmac));
    return av;
}

/* Both PSNs stay 0, and so agree. */
static uint32_t connect_to_self(struct qroce_av av)
{
    struct qroce_cmd_cq cq = { .queue = QUEUE(dma.cq), .eq = QROCE_ASYNC_EQ };
    struct qroce_cmd_qp qp = {
        .sq = QUEUE(dma.sq), .rq = QUEUE(dma.rq), .pd = PD, .type = QROCE_QP_RC
    };
    struct qroce_cmd_qp_attr attr = { .av = av, .mtu = MTU_1K };
    uint32_t qpn;

    qp.send_cq = qp.recv_cq = COMMAND(CREATE_CQ, .cq = cq)->handle;
    qpn = attr.dest_qpn = COMMAND(CREATE_QP, .qp = qp)->handle;

    attr.state = QROCE_QPS_INIT;
    attr.mask = QROCE_ATTR_STATE;
    COMMAND(MODIFY_QP, .handle = qpn, .qp_attr = attr);
    attr.state = QROCE_QPS_RTR;
    attr.mask |= QROCE_ATTR_AV | QROCE_ATTR_MTU | QROCE_ATTR_DEST_QPN;
    COMMAND(MODIFY_QP, .handle = qpn, .qp_attr = attr);
    attr.state = QROCE_QPS_RTS;
    attr.mask = QROCE_ATTR_STATE;
    COMMAND(MODIFY_QP, .handle = qpn, .qp_attr = attr);
    return qpn;
}

/* SGEs count from the region's iova, which is left 0. */
static uint32_t register_data(void)
{
    struct qroce_cmd_key key = { .pages.root = BUS(dma.data),
                                 .length = sizeof(dma.data),
                                 .pd = PD,
                                 .access = QROCE_ACCESS_LOCAL_WRITE,
                                 .type = QROCE_KEY_REGION };

    return COMMAND(CREATE_KEY, .key = key)->handle;
}

static void post(uint32_t qpn, uint32_t key)
{
    const size_t size = sizeof(dma.data[0]);

    strcpy(dma.data[0], MESSAGE);
    dma.rq[0].wqe.num_sge = 1;
    dma.rq[0].sge = (struct qroce_sge){ size, size, key };
    dma.sq[0].wqe.opcode = QROCE_WR_SEND;
    dma.sq[0].wqe.flags = QROCE_WR_SIGNALED;
    dma.sq[0].wqe.num_sge = 1;
    dma.sq[0].sge = (struct qroce_sge){ 0, sizeof(MESSAGE), key };

    /* The receive goes first, so that the message finds it. */
    atomic_thread_fence(memory_order_release);
    dma.rq_control.producer = 1;
    atomic_thread_fence(memory_order_release);
    dma.sq_control.producer = 1;
    atomic_thread_fence(memory_order_release);
    doorbells[QROCE_DB_QP / 4] = qpn;
}

int main(int argc, char **argv)
{
    uint32_t qpn, length = 0;

    if (argc != 3) {
        errx(2, "usage: send /dev/vfio/GROUP PCI-ADDRESS");
    }
    open_device(argv[1], argv[2]);
    qpn = connect_to_self(bring_up());
    post(qpn, register_data());

    /* The send and the receive complete, in either order. */
    for (int i = 0; i < 2; i++) {
        struct qroce_cqe *cqe = &dma.cq[i];

        /* On the first lap, a stamp is zero until it is QROCE_STAMP(i). */
        await(&cqe->stamp, ~0U, 0, "polling the CQ");
        if (cqe->status != QROCE_WC_SUCCESS) {
            errx(1, "a request failed with status %d", cqe->status);
        }
        if (cqe->opcode == QROCE_WC_RECV) {
            length = cqe->length;
        }
        dma.cq_control.consumer = i + 1;
    }
    if (length != sizeof(MESSAGE) || memcmp(dma.data[1], MESSAGE, length)) {
        errx(1, "the %u bytes that arrived are not those sent", length);
    }
    /* On exit VFIO resets the device, which frees every object. */
    printf("%u bytes arrived whole: %s\n", length, dma.data[1]);
    return 0;
}
