/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The qroce PCI function: it connects the engine to QEMU, under the BQL. */
#include "qemu/osdep.h"
#include "crypto/random.h"
#include "hw/core/cpu.h"
#include "hw/pci/msix.h"
#include "hw/pci/pcie.h"
#include "net/eth.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/guest-random.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/cpus.h"
#include "system/runstate.h"
#include "system/system.h"
#include "system/tcg.h"
#include "qroce_compat.h"
#include "qroce_debug.h"
#include "qroce_dma.h"
#include "qroce_engine.h"
#include "qroce_fabric.h"
#include "qroce_migration.h"
#include "qroce_netdev.h"
#include "trace/trace-hw_net.h"

#define TYPE_QROCE "qroce"
OBJECT_DECLARE_SIMPLE_TYPE(QroceState, QROCE)

struct QroceState {
    PCIDevice parent_obj;

    QroceEngine *engine;
    /* Not runstate_is_running(), which turns false before the vCPUs stop. */
    bool running;
    bool in_engine;
    bool reset_pending;
    bool bh_scheduled;
    uint32_t pending_vectors;
    int64_t timer_deadline;
    QEMUBH *bh;
    QEMUTimer *timer;
    VMChangeStateEntry *vm_state;

    QroceDma dma;
    QroceFabric *fabric;
    Notifier exit;
    QroceNetdev netdev;
    QroceDebug debug;

    MemoryRegion regs_bar;
    MemoryRegion regs;
    MemoryRegion doorbells;
    MemoryRegion memory;

    MACAddr generated_mac;
    char *fabric_dir;
    OnOffAuto poll;
    bool exact_timeouts;
    bool strict;
};

/* Calling the engine */

static int64_t qroce_now(void)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void qroce_run_later(void *opaque)
{
    QroceState *s = opaque;

    /* From a vCPU, each qemu_bh_schedule() can be a system call. */
    if (s->running && !s->bh_scheduled) {
        s->bh_scheduled = true;
        qemu_bh_schedule(s->bh);
    }
}

/* A send can come back here, as a frame or as another NIC's DMA. */
static bool qroce_enter(QroceState *s)
{
    if (unlikely(!s->running || s->in_engine)) {
        return false;
    }
    s->in_engine = true;
    qroce_debug_check_events(&s->debug);
    /* It also makes the sections within dirty tracking nested, and so cheap. */
    rcu_read_lock();
    return true;
}

static void qroce_leave(QroceState *s)
{
    int64_t deadline;

    rcu_read_unlock();
    s->in_engine = false;
    if (unlikely(s->reset_pending)) {
        s->reset_pending = false;
        s->pending_vectors = 0;
        qroce_engine_reset(s->engine);
    }

    /* Moving the timer wakes the main loop, so it is left to fire early. */
    deadline = qroce_engine_deadline(s->engine);
    if (deadline == 0) {
        qroce_run_later(s);
    } else if (deadline < s->timer_deadline) {
        s->timer_deadline = deadline;
        timer_mod(s->timer, deadline);
    }

    /*
     * The guest can aim a message anywhere, even to unplug us. So they come
     * last, and not while the net layer is using our queue.
     */
    if (s->pending_vectors && s->netdev.receiving) {
        qroce_run_later(s);
        return;
    }
    while (s->pending_vectors) {
        unsigned vector = ctz32(s->pending_vectors);

        s->pending_vectors &= ~BIT(vector);
        trace_qroce_interrupt(s, vector);
        msix_notify(&s->parent_obj, vector);
    }
}

static void qroce_run(void *opaque)
{
    QroceState *s = opaque;

    trace_qroce_run(s);
    if (qroce_enter(s)) {
        qroce_engine_run(s->engine, qroce_now());
        qroce_leave(s);
    }
}

static void qroce_drain_and_run(QroceState *s)
{
    qroce_netdev_drain(&s->netdev);
    qroce_run(s);
}

static void qroce_bh(void *opaque)
{
    QroceState *s = opaque;

    s->bh_scheduled = false;
    qroce_drain_and_run(s);
}

static void qroce_timer(void *opaque)
{
    QroceState *s = opaque;

    s->timer_deadline = QROCE_NEVER;
    qroce_drain_and_run(s);
}

static void qroce_vm_state_changed(void *opaque, bool running, RunState state)
{
    QroceState *s = opaque;

    s->running = running;
    if (running) {
        qroce_engine_announce(s->engine);
        qroce_run_later(s);
    } else {
        qroce_engine_flush_log(s->engine);
    }
}

static void qroce_set_link(void *opaque, bool up)
{
    QroceState *s = opaque;

    qroce_engine_set_link(s->engine, up);
    qroce_run_later(s);
}

/* What the engine and the links call */

static void *qroce_map(void *opaque, uint64_t addr, size_t *len, bool write)
{
    QroceState *s = opaque;

    return qroce_dma_map(&s->dma, addr, len, write);
}

static const char *qroce_map_refusal(void *opaque, uint64_t addr)
{
    QroceState *s = opaque;

    return qroce_dma_refusal(&s->dma, addr);
}

static void qroce_written(void *opaque, uint64_t addr, size_t len)
{
    QroceState *s = opaque;

    qroce_dma_written(&s->dma, addr, len);
}

static void qroce_memory_written(void *opaque, uint64_t offset, size_t len)
{
    QroceState *s = opaque;

    if (len) {
        qroce_ram_written(&s->dma, &s->memory, offset, len);
    }
}

static void qroce_interrupt(void *opaque, unsigned vector)
{
    QroceState *s = opaque;

    assert(vector < QROCE_NUM_EQS);
    s->pending_vectors |= BIT(vector);
}

static void qroce_log(void *opaque, const char *message)
{
    QroceState *s = opaque;

    trace_qroce_guest_error(s, message);
    qemu_log_mask(LOG_GUEST_ERROR, "%s: %s\n",
                  s->netdev.nic ? qemu_get_queue(s->netdev.nic)->name :
                                  TYPE_QROCE,
                  message);
}

/* Never true under KVM, whose vCPUs halt in the kernel. */
static bool qroce_guest_idle(void *opaque)
{
    return all_cpu_threads_idle();
}

static void qroce_frame(void *opaque, const uint8_t *data, size_t len,
                        bool sent, const char *note)
{
    QroceState *s = opaque;

    qroce_debug_frame(&s->debug, data, len, sent, note);
}

static void qroce_step(void *opaque, const QroceTrace *step)
{
    QroceState *s = opaque;

    qroce_debug_step(&s->debug, step);
}

static void qroce_yield_vcpu(CPUState *cpu, run_on_cpu_data unused)
{
    bql_unlock();
    g_thread_yield();
    bql_lock();
}

/* Not within the access: that would keep the BQL, or lose other accesses. */
static void qroce_yield(void *opaque)
{
    if (current_cpu) {
        async_run_on_cpu(current_cpu, qroce_yield_vcpu, RUN_ON_CPU_NULL);
    }
}

static const QroceHostOps qroce_host_ops = {
    .map = qroce_map,
    .map_refusal = qroce_map_refusal,
    .written = qroce_written,
    .device_memory_written = qroce_memory_written,
    .interrupt = qroce_interrupt,
    .log = qroce_log,
    .guest_idle = qroce_guest_idle,
    .frame = qroce_frame,
    .trace = qroce_step,
    .yield = qroce_yield,
};

static void qroce_watch(void *opaque, int fd, QroceFabricHandler *handler,
                        void *arg)
{
    qemu_set_fd_handler(fd, handler, NULL, arg);
}

static void qroce_warn(void *opaque, const char *message)
{
    warn_report(TYPE_QROCE ": %s", message);
}

static const QroceFabricHostOps qroce_fabric_ops = {
    .watch = qroce_watch,
    .wake = qroce_run,
    .warn = qroce_warn,
};

static const QroceNetdevOps qroce_netdev_ops = {
    .run = qroce_run,
    .run_later = qroce_run_later,
    .set_link = qroce_set_link,
};

/* The BARs */

static uint64_t qroce_reg_read(void *opaque, hwaddr offset, unsigned size)
{
    QroceState *s = opaque;
    uint64_t value = 0;

    /* A read does no DMA, so a debugger may look while the VM is stopped. */
    if (s->engine && !s->in_engine) {
        value = qroce_engine_reg_read(s->engine, offset, size);
    }
    trace_qroce_reg_read(s, offset, size, value);
    return value;
}

static void qroce_reg_write(void *opaque, hwaddr offset, uint64_t value,
                            unsigned size)
{
    QroceState *s = opaque;

    trace_qroce_reg_write(s, offset, size, value);
    if (qroce_enter(s)) {
        qroce_engine_reg_write(s->engine, offset, value, size, qroce_now());
        qroce_leave(s);
    }
}

static uint64_t qroce_doorbell_read(void *opaque, hwaddr offset, unsigned size)
{
    QroceState *s = opaque;
    uint64_t value = 0;

    if (qroce_enter(s)) {
        value =
            qroce_engine_doorbell_read(s->engine, offset, size, qroce_now());
        qroce_leave(s);
    }
    return value;
}

static void qroce_doorbell_write(void *opaque, hwaddr offset, uint64_t value,
                                 unsigned size)
{
    QroceState *s = opaque;

    trace_qroce_doorbell_write(s, offset, size, value);
    if (qroce_enter(s)) {
        qroce_engine_doorbell_write(s->engine, offset, value, size,
                                    qroce_now());
        qroce_leave(s);
    }
}

#define QROCE_ANY_ACCESS \
    { .min_access_size = 1, .max_access_size = 8, .unaligned = true }

static const MemoryRegionOps qroce_regs_ops = {
    .read = qroce_reg_read,
    .write = qroce_reg_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = QROCE_ANY_ACCESS,
    .impl = QROCE_ANY_ACCESS,
};

static const MemoryRegionOps qroce_doorbells_ops = {
    .read = qroce_doorbell_read,
    .write = qroce_doorbell_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = QROCE_ANY_ACCESS,
    .impl = QROCE_ANY_ACCESS,
};

/* Life cycle */

static bool qroce_check_properties(QroceState *s, Error **errp)
{
    const NICConf *conf = &s->netdev.conf;

    if (s->fabric_dir && conf->peers.queues) {
        error_setg(errp, "'fabric' and 'netdev' cannot be used together");
    } else if (s->fabric_dir && !s->fabric_dir[0]) {
        error_setg(errp, "'fabric' needs the name of a folder");
    } else if (conf->peers.queues > 1) {
        error_setg(errp, "'netdev' needs a back end with one queue");
    } else if (is_multicast_ether_addr(conf->macaddr.a) ||
               !memcmp(&conf->macaddr, &(MACAddr){}, sizeof(MACAddr))) {
        error_setg(errp, "'mac' needs a unicast address that is not zero");
    } else {
        return true;
    }
    return false;
}

static bool qroce_init_pci(QroceState *s, Error **errp)
{
    const uint8_t bar_type =
        PCI_BASE_ADDRESS_SPACE_MEMORY | PCI_BASE_ADDRESS_MEM_TYPE_64;
    PCIDevice *pci = PCI_DEVICE(s);
    Object *owner = OBJECT(s);

    memory_region_init(&s->regs_bar, owner, "qroce-bar0", QROCE_REGS_BAR_SIZE);
    memory_region_init_io(&s->regs, owner, &qroce_regs_ops, s, "qroce-regs",
                          QROCE_REGS_SIZE);
    memory_region_add_subregion(&s->regs_bar, 0, &s->regs);
    memory_region_init_io(&s->doorbells, owner, &qroce_doorbells_ops, s,
                          "qroce-doorbells", QROCE_DOORBELLS_SIZE);
    if (msix_init(pci, QROCE_NUM_EQS, &s->regs_bar, QROCE_BAR_REGS,
                  QROCE_MSIX_TABLE, &s->regs_bar, QROCE_BAR_REGS,
                  QROCE_MSIX_PBA, 0, errp) < 0) {
        return false;
    }
    if (!memory_region_init_ram(&s->memory, owner, "qroce-memory",
                                QROCE_MEMORY_SIZE, errp)) {
        msix_uninit(pci, &s->regs_bar, &s->regs_bar);
        return false;
    }
    for (unsigned vector = 0; vector < QROCE_NUM_EQS; vector++) {
        msix_vector_use(pci, vector);
    }
    pcie_endpoint_cap_init(pci, 0);
    pcie_cap_flr_init(pci);

    pci_register_bar(pci, QROCE_BAR_REGS, bar_type, &s->regs_bar);
    pci_register_bar(pci, QROCE_BAR_DOORBELLS, bar_type, &s->doorbells);
    pci_register_bar(pci, QROCE_BAR_MEMORY,
                     bar_type | PCI_BASE_ADDRESS_MEM_PREFETCH, &s->memory);
    return true;
}

static void qroce_process_exits(Notifier *notifier, void *data)
{
    qroce_fabric_unlink(container_of(notifier, QroceState, exit)->fabric);
}

static bool qroce_join_fabric(QroceState *s, Error **errp)
{
    g_autoptr(GError) error = NULL;

    s->fabric = qroce_fabric_new(s->fabric_dir, &qroce_fabric_ops, s, &error);
    if (!s->fabric) {
        error_setg(errp, "'fabric': %s", error->message);
        return false;
    }
    s->exit.notify = qroce_process_exits;
    qemu_add_exit_notifier(&s->exit);
    return true;
}

static void qroce_leave_fabric(QroceState *s)
{
    if (s->fabric) {
        qemu_remove_exit_notifier(&s->exit);
        g_clear_pointer(&s->fabric, qroce_fabric_free);
    }
}

static void qroce_create_engine(QroceState *s)
{
    QroceConfig config = {
        /* Under KVM, the exit that a poll takes costs more than it saves. */
        .poll = s->poll == ON_OFF_AUTO_AUTO ? tcg_enabled() :
                                              s->poll == ON_OFF_AUTO_ON,
        .mac_generated = !memcmp(&s->netdev.conf.macaddr, &s->generated_mac,
                                 sizeof(MACAddr)),
        .exact_timeouts = s->exact_timeouts,
        .strict = s->strict,
        .device_memory = memory_region_get_ram_ptr(&s->memory),
    };

    memcpy(config.mac, s->netdev.conf.macaddr.a, sizeof(config.mac));
    qemu_guest_getrandom_nofail(&config.seed, sizeof(config.seed));
    if (s->fabric) {
        config.link = qroce_fabric_link(s->fabric);
    } else if (s->netdev.conf.peers.queues) {
        config.link = &s->netdev.link;
    }
    s->engine = qroce_engine_new(&config, &qroce_host_ops, s);
    qroce_debug_attach(&s->debug, s->engine);
}

static void qroce_realize(PCIDevice *pci, Error **errp)
{
    QroceState *s = QROCE(pci);
    DeviceState *dev = DEVICE(pci);

    if (!qroce_check_properties(s, errp) ||
        (s->fabric_dir && !qroce_join_fabric(s, errp))) {
        return;
    }
    if (!qroce_init_pci(s, errp)) {
        qroce_leave_fabric(s);
        return;
    }
    s->bh = qemu_bh_new_guarded(qroce_bh, s, &dev->mem_reentrancy_guard);
    s->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, qroce_timer, s);
    s->timer_deadline = QROCE_NEVER;
    qroce_dma_init(&s->dma, pci);
    qroce_netdev_init(&s->netdev, dev, &qroce_netdev_ops);
    qroce_create_engine(s);
    s->vm_state = qemu_add_vm_change_state_handler(qroce_vm_state_changed, s);
    qroce_vm_state_changed(s, runstate_is_live(runstate_get()), runstate_get());
}

static void qroce_exit(PCIDevice *pci)
{
    QroceState *s = QROCE(pci);

    s->running = false;
    s->pending_vectors = 0;
    qemu_del_vm_change_state_handler(s->vm_state);
    qroce_netdev_cleanup(&s->netdev);
    qroce_debug_attach(&s->debug, NULL);
    g_clear_pointer(&s->engine, qroce_engine_free);
    qroce_leave_fabric(s);
    qroce_dma_cleanup(&s->dma);
    timer_free(s->timer);
    qemu_bh_delete(s->bh);

    vmstate_unregister_ram(&s->memory, DEVICE(s));
    pcie_cap_exit(pci);
    msix_unuse_all_vectors(pci);
    msix_uninit(pci, &s->regs_bar, &s->regs_bar);
}

static void qroce_reset_hold(Object *obj, ResetType type)
{
    QroceState *s = QROCE(obj);

    trace_qroce_reset(s);
    if (s->in_engine) {
        s->reset_pending = true;
    } else if (s->engine) {
        qroce_engine_reset(s->engine);
        s->pending_vectors = 0;
        qroce_netdev_reset(&s->netdev);
        qroce_run_later(s);
    }
}

static void qroce_write_config(PCIDevice *pci, uint32_t addr, uint32_t value,
                               int len)
{
    pci_default_write_config(pci, addr, value, len);
    pcie_cap_flr_write_config(pci, addr, value, len);
}

static void qroce_instance_init(Object *obj)
{
    uint8_t *mac = QROCE(obj)->netdev.conf.macaddr.a;

    /* QEMU's usual default is the same in every process. */
    qcrypto_random_bytes(mac, ETH_ALEN, &error_fatal);
    /* Unicast, locally administered. */
    mac[0] = (mac[0] & 0xfc) | 0x02;
    memcpy(&QROCE(obj)->generated_mac, mac, ETH_ALEN);
    qroce_debug_init(&QROCE(obj)->debug, obj, qroce_run_later);
}

static int qroce_post_load(void *opaque, int version_id)
{
    QroceState *s = opaque;
    uint32_t status = qroce_engine_reg_read(s->engine, QROCE_REG_STATUS, 4);

    if (s->pending_vectors >> QROCE_NUM_EQS) {
        error_report(TYPE_QROCE
                     ": cannot load the saved state: "
                     "it has an interrupt for a vector that does not exist");
        s->pending_vectors = 0;
        return -EINVAL;
    }
    /* The clock has been set, and starting the VM runs the engine anyway. */
    timer_del(s->timer);
    s->timer_deadline = QROCE_NEVER;
    qroce_netdev_loaded(&s->netdev, qroce_engine_mac(s->engine),
                        status & QROCE_STATUS_LINK_UP);
    return 0;
}

static bool qroce_has_pending_vectors(void *opaque)
{
    return ((QroceState *)opaque)->pending_vectors;
}

static const VMStateDescription qroce_vmstate_pending_vectors = {
    .name = TYPE_QROCE "/pending-vectors",
    .version_id = 1,
    .minimum_version_id = 1,
    .needed = qroce_has_pending_vectors,
    .fields =
        (const VMStateField[]){
            VMSTATE_UINT32(pending_vectors, QroceState),
            VMSTATE_END_OF_LIST(),
        },
};

static const VMStateDescription *const qroce_vmstate_subsections[] = {
    &qroce_vmstate_pending_vectors,
    NULL,
};

/* Device memory migrates as RAM. */
static const VMStateDescription qroce_vmstate = {
    .name = TYPE_QROCE,
    .version_id = 1,
    .minimum_version_id = 1,
    .post_load = qroce_post_load,
    .fields =
        (const VMStateField[]){
            VMSTATE_PCI_DEVICE(parent_obj, QroceState),
            VMSTATE_MSIX(parent_obj, QroceState),
            VMSTATE_QROCE_ENGINE(engine, QroceState),
            VMSTATE_END_OF_LIST(),
        },
    .subsections = qroce_vmstate_subsections,
};

static const Property qroce_properties[] = {
    DEFINE_NIC_PROPERTIES(QroceState, netdev.conf),
    DEFINE_PROP_STRING("fabric", QroceState, fabric_dir),
    DEFINE_PROP_ON_OFF_AUTO("poll", QroceState, poll, ON_OFF_AUTO_AUTO),
    DEFINE_PROP_BOOL("exact-timeouts", QroceState, exact_timeouts, false),
    DEFINE_PROP_BOOL("strict", QroceState, strict, false),
};

static void qroce_class_init(ObjectClass *oc, QroceClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(oc);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(oc);

    pc->realize = qroce_realize;
    pc->exit = qroce_exit;
    pc->config_write = qroce_write_config;
    pc->vendor_id = QROCE_PCI_VENDOR;
    pc->device_id = QROCE_PCI_DEVICE;
    pc->class_id = PCI_CLASS_NETWORK_ETHERNET;
    RESETTABLE_CLASS(oc)->phases.hold = qroce_reset_hold;

    dc->desc = "RoCEv2 RDMA network card";
    dc->vmsd = &qroce_vmstate;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, qroce_properties);
    object_class_property_set_description(
        oc, "fabric",
        "Folder in which the devices of one host find each other");
    object_class_property_set_description(
        oc, "poll",
        "Let a guest that polls take frames on its own vCPU (on/off/auto)");
    object_class_property_set_description(
        oc, "exact-timeouts",
        "Let ACK time-outs run even while the host holds the peer up");
    object_class_property_set_description(
        oc, "strict", "Also report mistakes that hardware lets pass");
}

static const TypeInfo qroce_types[] = {
    {
        .name = TYPE_QROCE,
        .parent = TYPE_PCI_DEVICE,
        .instance_size = sizeof(QroceState),
        .instance_init = qroce_instance_init,
        .class_init = qroce_class_init,
        .interfaces = (InterfaceInfo[]){ { INTERFACE_PCIE_DEVICE }, {} },
    },
};

DEFINE_TYPES(qroce_types)
