/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The registers and the doorbell pages. */
#include "engine.h"

#define REG_SIZE sizeof(uint32_t)
#define COUNTER_SIZE sizeof(uint64_t)

static bool running(const QroceEngine *e)
{
    return e->enabled && !e->fatal;
}

static void ignore_write(QroceEngine *e, const char *what, uint64_t offset)
{
    qroce_report(e, QROCE_COUNTER_BAD_DOORBELLS,
                 "ignored a write to %s 0x%" PRIx64, what, offset);
}

static bool check_write(QroceEngine *e, uint64_t offset, unsigned size)
{
    return (size == REG_SIZE && !(offset % REG_SIZE)) ||
           qroce_because(e, false, "it is not an aligned 32-bit write");
}

static bool check_running(QroceEngine *e)
{
    return running(e) || qroce_because(e, false, "the device is not running");
}

/* A 64-bit value may also be read as two halves. */
static uint64_t read_wide(uint64_t value, uint64_t offset, unsigned size)
{
    if (size < REG_SIZE || offset % size) {
        return 0;
    }
    return size == REG_SIZE ? (uint32_t)(value >> offset % 8 * 8) : value;
}

uint64_t qroce_engine_reg_read(QroceEngine *e, uint64_t offset, unsigned size)
{
    uint64_t counter = (offset - QROCE_REG_COUNTERS) / COUNTER_SIZE;

    if (counter < QROCE_NUM_COUNTERS) {
        return read_wide(e->counters[counter], offset, size);
    }
    if (size != REG_SIZE) {
        return 0;
    }
    switch (offset) {
    case QROCE_REG_VERSION:
        return QROCE_HW_VERSION;
    case QROCE_REG_STATUS:
        return (e->enabled ? QROCE_STATUS_ENABLED : 0) |
               (e->port.link_up ? QROCE_STATUS_LINK_UP : 0) |
               (e->fatal ? QROCE_STATUS_FATAL : 0);
    default:
        /* That is all QROCE_REG_SYNC needs, as no DMA outlasts a call. */
        return 0;
    }
}

static bool enable(QroceEngine *e)
{
    const struct qroce_queue_desc desc = {
        .pages.root = htole64(e->cmd_addr_latch),
        .entries = htole32(QROCE_CMD_SLOTS),
        .stride = htole32(sizeof(struct qroce_cmd)),
    };

    if (e->enabled) {
        return qroce_because(e, false, "the device is already enabled");
    }
    e->enabled = qroce_queue_init(e, &e->cmd_queue, &desc, QROCE_CMD_SLOTS, 0,
                                  sizeof(struct qroce_cmd));
    return e->enabled;
}

static bool write_reg(QroceEngine *e, uint64_t offset, uint32_t value)
{
    uint64_t eq = (offset - QROCE_REG_EQ_CONSUMER) / REG_SIZE;

    switch (offset) {
    case QROCE_REG_CONTROL:
        if (value == QROCE_CONTROL_RESET) {
            qroce_engine_reset(e);
            return true;
        }
        return value == QROCE_CONTROL_ENABLE ?
                   enable(e) :
                   qroce_because(e, false, "control %u is unknown", value);
    case QROCE_REG_CMD_ADDR_LO:
        e->cmd_addr_latch = e->cmd_addr_latch >> 32 << 32 | value;
        return true;
    case QROCE_REG_CMD_ADDR_HI:
        e->cmd_addr_latch = (uint64_t)value << 32 | (uint32_t)e->cmd_addr_latch;
        return true;
    case QROCE_REG_CMD_PRODUCER:
        if (!check_running(e)) {
            return false;
        }
        qroce_commands_run(e, value);
        return true;
    default:
        if (eq >= QROCE_NUM_EQS) {
            return qroce_because(e, false, "it is not writable");
        }
        qroce_events_consumed(e, eq, value);
        return true;
    }
}

void qroce_engine_reg_write(QroceEngine *e, uint64_t offset, uint64_t value,
                            unsigned size, int64_t now)
{
    e->now = now;
    if (!check_write(e, offset, size) || !write_reg(e, offset, value)) {
        ignore_write(e, "register", offset);
    }
    qroce_run_for_guest(e);
}

uint64_t qroce_engine_doorbell_read(QroceEngine *e, uint64_t offset,
                                    unsigned size, int64_t now)
{
    offset %= QROCE_DOORBELL_PAGE;
    if (offset == QROCE_DB_POLL) {
        e->now = now;
        return qroce_run_for_poll(e) ? QROCE_POLL_AGAIN : 0;
    }
    if (offset - QROCE_DB_CLOCK < sizeof(now)) {
        return read_wide(now, offset, size);
    }
    return 0;
}

static bool check_context(QroceEngine *e, uint32_t owner, uint64_t offset)
{
    return owner == offset / QROCE_DOORBELL_PAGE ||
           qroce_because(e, false, "the queue belongs to context %u", owner);
}

static bool ring(QroceEngine *e, uint64_t offset, uint32_t value)
{
    unsigned doorbell = offset % QROCE_DOORBELL_PAGE;
    QroceQp *qp;
    QroceCq *cq;

    switch (doorbell) {
    case QROCE_DB_QP:
        qp = qroce_table_find(e, &e->qps, value);
        if (!qp || !check_context(e, qp->context, offset)) {
            return false;
        }
        qroce_run_for_doorbell(e, qp);
        return true;
    case QROCE_DB_ARM:
    case QROCE_DB_ARM_SOLICITED:
        cq = qroce_table_find(e, &e->cqs, value);
        if (!cq || !check_context(e, cq->context, offset)) {
            return false;
        }
        qroce_cq_arm(e, cq,
                     doorbell == QROCE_DB_ARM ? QROCE_ARMED :
                                                QROCE_ARMED_SOLICITED);
        qroce_run_for_guest(e);
        return true;
    default:
        return qroce_because(e, false, "it is not writable");
    }
}

void qroce_engine_doorbell_write(QroceEngine *e, uint64_t offset,
                                 uint64_t value, unsigned size, int64_t now)
{
    e->now = now;
    if (!check_write(e, offset, size) || !check_running(e) ||
        !ring(e, offset, value)) {
        ignore_write(e, "doorbell", offset);
    }
}
