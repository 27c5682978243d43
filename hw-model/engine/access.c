/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reaching memory through keys: protection checks and page faults. */
#include "engine.h"

#define WRITING_RIGHTS                                      \
    (QROCE_ACCESS_LOCAL_WRITE | QROCE_ACCESS_REMOTE_WRITE | \
     QROCE_ACCESS_REMOTE_ATOMIC)

const char *qroce_right_name(uint32_t rights)
{
    static const char *const names[] = {
        "local write", "remote write", "remote read", "remote atomic",
        "bind",        "zero-based",   "on-demand",
    };
    unsigned bit = __builtin_ctz(rights);

    return bit < G_N_ELEMENTS(names) ? names[bit] : "flush";
}

/* Returns NULL, or why the QP may not use this key. */
static const char *key_fault(QroceEngine *e, const QroceKey *key,
                             const QroceAccess *access, uint32_t number)
{
    if (!key) {
        return qroce_table_has_used(&e->keys, number >> 8) ?
                   "names a region that was deregistered" :
                   "is no key of this device";
    }
    if (key->pd != access->pd) {
        return "is in another protection domain";
    }
    if (!key->valid) {
        return "was invalidated, or has not been registered or bound";
    }
    if (key->key != number) {
        return "has an outdated or wrong low byte";
    }
    switch (key->type) {
    case QROCE_KEY_PHYSICAL:
    case QROCE_KEY_FAST:
        return access->qp->flags & QROCE_QP_PRIVILEGED ?
                   NULL :
                   "serves only the kernel's QPs";
    case QROCE_KEY_WINDOW_1:
    case QROCE_KEY_WINDOW_2:
        if (!access->rights) {
            return "is a window, and so not a local key";
        }
        if (key->type == QROCE_KEY_WINDOW_2 && key->qpn != access->qp->number) {
            return "is a window that is bound to another QP";
        }
        return NULL;
    default:
        return NULL;
    }
}

QroceKey *qroce_access_key(QroceEngine *e, const QroceAccess *access,
                           uint32_t number)
{
    QroceKey *key = qroce_key_get(e, number);
    const char *fault = key_fault(e, key, access, number);

    if (fault) {
        return qroce_because(e, NULL, "key 0x%x %s", number, fault);
    }
    if (access->rights & ~key->access) {
        return qroce_because(e, NULL, "key 0x%x lacks %s access", number,
                             qroce_right_name(access->rights & ~key->access));
    }
    return key;
}

static void explain_range(QroceEngine *e, const QroceKey *key, uint64_t addr,
                          uint64_t length)
{
    bool early = addr < key->iova;
    uint64_t excess =
        early ? key->iova - addr : addr - key->iova + length - key->length;

    qroce_set_cause(e,
                    "%" PRIu64 " bytes at 0x%" PRIx64 " %s %" PRIu64
                    " bytes %s the region of key 0x%x, which has %" PRIu64
                    " bytes at 0x%" PRIx64,
                    length, addr, early ? "start" : "end", excess,
                    early ? "before" : "past", key->key, key->length,
                    key->iova);
}

bool qroce_access_grant(QroceEngine *e, const QroceAccess *access,
                        uint32_t number, uint64_t addr, uint64_t length,
                        QroceGrant *grant)
{
    const QroceKey *key = qroce_access_key(e, access, number);

    if (!key) {
        return false;
    }
    if (addr < key->iova || length > key->length ||
        addr - key->iova > key->length - length) {
        explain_range(e, key, addr, length);
        return false;
    }
    grant->region = key->region ? key->region : key;
    grant->offset = addr - key->iova + key->region_offset;
    grant->length = length;
    return true;
}

static void set_fault_pending(QroceEngine *e, QroceQp *qp, QroceRole role,
                              bool pending)
{
    if (role == QROCE_RESPONDER) {
        e->responder_faults += pending - qp->faults[role].pending;
    }
    qp->faults[role].pending = pending;
}

/* The page at @offset in the granted region is absent. */
static QroceMemResult page_fault(QroceEngine *e, const QroceAccess *access,
                                 const QroceGrant *grant, uint64_t offset)
{
    QroceFault *fault = &access->qp->faults[access->role];
    const QroceKey *region = grant->region;
    uint64_t iova = region->iova + offset;

    if (!(region->access & QROCE_ACCESS_ON_DEMAND) || access->peek) {
        return QROCE_MEM_DENIED;
    }
    if (fault->pending) {
        return QROCE_MEM_ABSENT;
    }
    if (fault->failed && fault->key == region->key && fault->iova == iova) {
        fault->failed = false;
        return qroce_because(e, QROCE_MEM_DENIED,
                             "on-demand key 0x%x has no usable memory at "
                             "0x%" PRIx64,
                             region->key, iova);
    }
    *fault = (QroceFault){
        .write = access->rights & WRITING_RIGHTS,
        .key = region->key,
        .length = grant->offset + grant->length - offset,
        .iova = iova,
    };
    set_fault_pending(e, access->qp, access->role, true);
    qroce_count(e, QROCE_COUNTER_PAGE_FAULTS);
    qroce_event_raise(e, &access->qp->events,
                      QROCE_EVENT_REQUESTER_FAULT + access->role);
    return QROCE_MEM_ABSENT;
}

QroceCmdStatus qroce_resolve_fault(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));
    unsigned role = cmd->fault.event - QROCE_EVENT_REQUESTER_FAULT;

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    if (role >= QROCE_ROLES) {
        return qroce_invalid(e, "event %u is not a fault", cmd->fault.event);
    }
    /* The QP may have been reset since it asked. */
    if (qp->faults[role].pending) {
        set_fault_pending(e, qp, role, false);
        qp->faults[role].failed = cmd->fault.failed;
        qroce_sched_wake(e, qp);
    }
    return QROCE_CMD_OK;
}

void qroce_faults_forget(QroceEngine *e, QroceQp *qp)
{
    for (unsigned role = 0; role < QROCE_ROLES; role++) {
        set_fault_pending(e, qp, role, false);
        qp->faults[role].failed = false;
    }
}

QroceMemResult qroce_access_copy(QroceEngine *e, const QroceAccess *access,
                                 uint32_t key, uint64_t addr, uint64_t length,
                                 const uint8_t *buffer, size_t size)
{
    QroceMemResult result;
    QroceGrant grant;
    uint64_t offset;

    if (!length) {
        return QROCE_MEM_OK;
    }
    if (!qroce_access_grant(e, access, key, addr, length, &grant)) {
        return QROCE_MEM_DENIED;
    }
    offset = grant.offset;
    result =
        qroce_pages_copy(e, &grant.region->pages, &offset, (uint8_t *)buffer,
                         size, access->rights & WRITING_RIGHTS);
    return result == QROCE_MEM_ABSENT ? page_fault(e, access, &grant, offset) :
                                        result;
}

QroceMemResult qroce_access_word(QroceEngine *e, const QroceAccess *access,
                                 uint32_t key, uint64_t addr, QroceMapping *map)
{
    QroceMemResult result;
    QroceGrant grant;

    if (!qroce_access_grant(e, access, key, addr, QROCE_ATOMIC_SIZE, &grant)) {
        return QROCE_MEM_DENIED;
    }
    result = qroce_pages_map_word(e, &grant.region->pages, grant.offset,
                                  QROCE_ATOMIC_SIZE, true, map);
    return result == QROCE_MEM_ABSENT ?
               page_fault(e, access, &grant, grant.offset) :
               result;
}

uint64_t qroce_sges_length(const struct qroce_sge *sges, unsigned count)
{
    uint64_t length = 0;

    for (unsigned i = 0; i < count; i++) {
        length += le32toh(sges[i].length);
    }
    return length;
}

bool qroce_sges_check(QroceEngine *e, const QroceAccess *access,
                      const struct qroce_sge *sges, unsigned count)
{
    QroceGrant grant;

    for (const struct qroce_sge *sge = sges; sge < sges + count; sge++) {
        if (sge->length && !qroce_access_grant(e, access, le32toh(sge->key),
                                               le64toh(sge->addr),
                                               le32toh(sge->length), &grant)) {
            return false;
        }
    }
    return true;
}

QroceMemResult qroce_sges_copy(QroceEngine *e, const QroceAccess *access,
                               const struct qroce_sge *sges, uint64_t offset,
                               const uint8_t *buffer, size_t size)
{
    for (const struct qroce_sge *sge = sges; size; sge++) {
        uint32_t length = le32toh(sge->length);
        QroceMemResult result;
        size_t part;

        if (offset >= length) {
            offset -= length;
            continue;
        }
        part = MIN(size, length - offset);
        result = qroce_access_copy(e, access, le32toh(sge->key),
                                   le64toh(sge->addr) + offset, length - offset,
                                   buffer, part);
        if (result != QROCE_MEM_OK) {
            return result;
        }
        offset = 0;
        buffer += part;
        size -= part;
    }
    return QROCE_MEM_OK;
}
