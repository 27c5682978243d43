/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The life of memory keys: regions and windows. access.c puts them to use. */
#include "engine.h"

#define KEY_TAG 0xffU
#define REMOTE_CHANGES (QROCE_ACCESS_REMOTE_WRITE | QROCE_ACCESS_REMOTE_ATOMIC)
#define REMOTE_RIGHTS \
    (REMOTE_CHANGES | QROCE_ACCESS_REMOTE_READ | QROCE_ACCESS_FLUSH_GLOBAL)
#define REGION_RIGHTS \
    (REMOTE_RIGHTS | QROCE_ACCESS_LOCAL_WRITE | QROCE_ACCESS_MW_BIND)

static bool is_window(uint8_t type)
{
    return type == QROCE_KEY_WINDOW_1 || type == QROCE_KEY_WINDOW_2;
}

static uint32_t with_tag(const QroceKey *key, uint32_t tag)
{
    return (key->key & ~KEY_TAG) | (tag & KEY_TAG);
}

static QroceKey *find_key(QroceEngine *e, uint32_t number)
{
    QroceKey *key = qroce_key_get(e, number);

    if (!key) {
        qroce_set_cause(e, "there is no key 0x%x", number);
    }
    return key;
}

static bool check_rights(QroceEngine *e, uint32_t rights, uint32_t allowed)
{
    if (rights & ~allowed) {
        return qroce_because(e, false, "access flags 0x%x are not supported",
                             rights & ~allowed);
    }
    return !(rights & REMOTE_CHANGES) || rights & QROCE_ACCESS_LOCAL_WRITE ||
           qroce_because(e, false, "remote writes need local write access");
}

static bool check_extent(QroceEngine *e, const QroceKey *key)
{
    if (key->length && (key->iova + key->length - 1 < key->iova ||
                        key->pages.offset + key->length < key->length)) {
        return qroce_because(e, false,
                             "%" PRIu64 " bytes at 0x%" PRIx64 " wrap around",
                             key->length, key->iova);
    }
    return true;
}

static bool check_device_memory(QroceEngine *e, const QroceKey *key)
{
    if (key->pages.levels || key->pages.root > QROCE_MEMORY_SIZE ||
        key->length > QROCE_MEMORY_SIZE ||
        key->pages.root + key->pages.offset + key->length > QROCE_MEMORY_SIZE) {
        return qroce_because(e, false,
                             "%" PRIu64 " bytes at 0x%" PRIx64
                             " are not in device memory",
                             key->length, key->pages.root);
    }
    return true;
}

static bool describe_region(QroceEngine *e, QroceKey *key,
                            const struct qroce_cmd_key *desc, uint32_t allowed)
{
    key->iova = le64toh(desc->iova);
    key->length = le64toh(desc->length);
    key->access = le32toh(desc->access);
    key->valid = true;
    return check_rights(e, key->access, allowed) &&
           qroce_pages_init(e, &key->pages, &desc->pages) &&
           check_extent(e, key);
}

static bool describe_key(QroceEngine *e, QroceKey *key,
                         const struct qroce_cmd_key *desc)
{
    *key = (QroceKey){ .pd = le32toh(desc->pd), .type = desc->type };
    switch (desc->type) {
    case QROCE_KEY_REGION:
        return describe_region(e, key, desc,
                               REGION_RIGHTS | QROCE_ACCESS_ON_DEMAND);
    case QROCE_KEY_DEVICE_MEMORY:
        if (!describe_region(e, key, desc, REGION_RIGHTS)) {
            return false;
        }
        key->pages.device_memory = true;
        return check_device_memory(e, key);
    case QROCE_KEY_PHYSICAL:
        key->length = UINT64_MAX;
        key->access = le32toh(desc->access);
        key->valid = true;
        return check_rights(e, key->access,
                            REMOTE_RIGHTS | QROCE_ACCESS_LOCAL_WRITE);
    case QROCE_KEY_FAST:
    case QROCE_KEY_WINDOW_1:
    case QROCE_KEY_WINDOW_2:
        return true;
    default:
        return qroce_because(e, false, "key type %u is unknown", desc->type);
    }
}

static bool check_no_windows(QroceEngine *e, const QroceKey *key)
{
    return !key->windows ||
           qroce_because(e, false, "%u windows are bound to key 0x%x",
                         key->windows, key->key);
}

static void invalidate(QroceKey *key)
{
    if (key->region) {
        key->region->windows--;
        key->region = NULL;
    }
    key->valid = false;
}

QroceCmdStatus qroce_create_key(QroceEngine *e, struct qroce_cmd *cmd)
{
    uint32_t regions = qroce_table_size(&e->keys) - e->num_windows;
    bool window = is_window(cmd->key.type);
    QroceKey described;
    QroceKey *key;

    if (!describe_key(e, &described, &cmd->key)) {
        return QROCE_CMD_INVALID;
    }
    if (window ? !qroce_below_limit(e, e->num_windows, QROCE_MAX_WINDOWS) :
                 !qroce_below_limit(e, regions, QROCE_MAX_REGIONS)) {
        return QROCE_CMD_LIMIT;
    }
    key = g_memdup2(&described, sizeof(described));
    key->key = qroce_table_add(&e->keys, key) << 8;
    e->num_windows += window;
    cmd->handle = htole32(key->key);
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_modify_key(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceKey *key = find_key(e, le32toh(cmd->handle));
    QroceKey described;

    if (!key || !describe_key(e, &described, &cmd->key)) {
        return QROCE_CMD_INVALID;
    }
    if (key->type > QROCE_KEY_DEVICE_MEMORY ||
        described.type > QROCE_KEY_DEVICE_MEMORY) {
        return qroce_invalid(e, "only a region can be modified");
    }
    if (!check_no_windows(e, key)) {
        return QROCE_CMD_BUSY;
    }
    described.key = key->key;
    *key = described;
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_destroy_key(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceKey *key = find_key(e, le32toh(cmd->handle));

    if (!key) {
        return QROCE_CMD_INVALID;
    }
    if (!check_no_windows(e, key)) {
        return QROCE_CMD_BUSY;
    }
    if (e->config.strict && !cmd->destroy.abandoned) {
        qroce_strict_deregistering(e, key);
    }
    invalidate(key);
    e->num_windows -= is_window(key->type);
    qroce_table_remove(&e->keys, key->key >> 8);
    return QROCE_CMD_OK;
}

/* Finds a key that a work request may change. */
static QroceKey *find_own_key(QroceEngine *e, uint32_t pd, uint32_t number)
{
    QroceKey *key = find_key(e, number);

    if (key && key->pd != pd) {
        return qroce_because(
            e, NULL, "key 0x%x is in another protection domain", number);
    }
    return key;
}

bool qroce_key_register(QroceEngine *e, QroceQp *qp,
                        const struct qroce_send_wqe *wqe)
{
    QroceKey *key = find_own_key(e, qp->pd, le32toh(wqe->reg.key));
    const struct qroce_cmd_key desc = {
        .pages = wqe->reg.pages,
        .iova = wqe->reg.iova,
        .length = wqe->reg.length,
        .access = wqe->reg.access,
    };
    QroceKey described;

    if (!(qp->flags & QROCE_QP_PRIVILEGED)) {
        return qroce_because(e, false, "the QP is not privileged");
    }
    if (!key) {
        return false;
    }
    if (key->type != QROCE_KEY_FAST || key->valid) {
        return qroce_because(
            e, false, "key 0x%x is not a free fast-registration key", key->key);
    }
    described = *key;
    described.key = with_tag(key, le32toh(wqe->reg.key));
    if (!describe_region(e, &described, &desc, REGION_RIGHTS)) {
        return false;
    }
    *key = described;
    return true;
}

static bool check_window(QroceEngine *e, const QroceKey *window,
                         const struct qroce_send_wqe *wqe)
{
    unsigned type = window->type - QROCE_KEY_WINDOW_1 + 1;
    uint32_t rights = le32toh(wqe->bind.access);

    if (!is_window(window->type) || wqe->bind.window_type != type) {
        return qroce_because(e, false, "key 0x%x is not a window of type %u",
                             window->key, wqe->bind.window_type);
    }
    if (type == 1 && rights & QROCE_ACCESS_ZERO_BASED) {
        return qroce_because(e, false, "a type 1 window is never zero-based");
    }
    if (type == 2 && window->valid) {
        return qroce_because(e, false, "window 0x%x is still bound",
                             window->key);
    }
    if (type == 2 && !wqe->bind.length) {
        return qroce_because(e, false, "a type 2 window cannot be empty");
    }
    return true;
}

bool qroce_key_bind(QroceEngine *e, QroceQp *qp,
                    const struct qroce_send_wqe *wqe)
{
    QroceKey *window = find_own_key(e, qp->pd, le32toh(wqe->bind.window_key));
    uint32_t rights = le32toh(wqe->bind.access);
    uint64_t addr = le64toh(wqe->bind.addr);
    uint64_t length = le64toh(wqe->bind.length);
    const QroceAccess access = {
        .qp = qp,
        .pd = qp->pd,
        .rights = QROCE_ACCESS_MW_BIND |
                  (rights & REMOTE_CHANGES ? QROCE_ACCESS_LOCAL_WRITE : 0),
    };
    QroceGrant grant;

    if (!window || !check_window(e, window, wqe) ||
        (length &&
         !qroce_access_grant(e, &access, le32toh(wqe->bind.region_key), addr,
                             length, &grant))) {
        return false;
    }
    invalidate(window);
    window->key = with_tag(window, le32toh(wqe->bind.new_key));
    if (length) {
        window->region = qroce_key_get(e, grant.region->key);
        window->region->windows++;
        window->region_offset = grant.offset;
        window->iova = rights & QROCE_ACCESS_ZERO_BASED ? 0 : addr;
        window->length = length;
        window->access = rights & REMOTE_RIGHTS;
        window->qpn = qp->number;
        window->valid = true;
    }
    return true;
}

bool qroce_key_invalidate(QroceEngine *e, QroceQp *qp, uint32_t pd,
                          uint32_t number, QroceRole role)
{
    QroceKey *key = find_own_key(e, pd, number);

    if (!key) {
        return false;
    }
    if (key->type != QROCE_KEY_WINDOW_2 &&
        !(key->type == QROCE_KEY_FAST && qp->flags & QROCE_QP_PRIVILEGED)) {
        return qroce_because(e, false, "key 0x%x cannot be invalidated",
                             number);
    }
    if (key->valid && key->key != number) {
        return qroce_because(e, false, "key 0x%x has become 0x%x", number,
                             key->key);
    }
    if (key->valid && role == QROCE_RESPONDER) {
        if (key->type == QROCE_KEY_WINDOW_2 && key->qpn != qp->number) {
            return qroce_because(e, false, "window 0x%x is bound to QP %u",
                                 number, key->qpn);
        }
        if (key->type == QROCE_KEY_FAST && !(key->access & REMOTE_RIGHTS)) {
            return qroce_because(e, false, "key 0x%x has no remote access",
                                 number);
        }
    }
    if (!check_no_windows(e, key)) {
        return false;
    }
    invalidate(key);
    return true;
}
