/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Multicast groups: which QPs have joined which GID. */
#include "engine.h"

GHashTable *qroce_groups_new(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                 (GDestroyNotify)g_bytes_unref,
                                 (GDestroyNotify)g_ptr_array_unref);
}

GPtrArray *qroce_group_members(QroceEngine *e, const uint8_t *gid)
{
    g_autoptr(GBytes) key = g_bytes_new_static(gid, QROCE_GID_SIZE);

    return g_hash_table_lookup(e->groups, key);
}

static bool is_multicast(const uint8_t *gid)
{
    return qroce_gid_is_ipv4(gid) ? gid[12] >> 4 == 0xe : gid[0] == 0xff;
}

QroceCmdStatus qroce_attach_group(QroceEngine *e, struct qroce_cmd *cmd)
{
    QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));
    GPtrArray *members = qroce_group_members(e, cmd->gid.gid);

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    if (qp->type != QROCE_QP_UD) {
        return qroce_invalid(e, "QP %u is not UD", qp->number);
    }
    if (!is_multicast(cmd->gid.gid)) {
        return qroce_invalid(e, "%s is not a multicast address",
                             qroce_gid_text(cmd->gid.gid).text);
    }
    if (!members) {
        if (!qroce_below_limit(e, g_hash_table_size(e->groups),
                               QROCE_MAX_GROUPS)) {
            return QROCE_CMD_LIMIT;
        }
        members = g_ptr_array_new();
        g_hash_table_insert(e->groups,
                            g_bytes_new(cmd->gid.gid, QROCE_GID_SIZE), members);
    }
    if (g_ptr_array_find(members, qp, NULL)) {
        return QROCE_CMD_OK;
    }
    if (!qroce_below_limit(e, members->len, QROCE_MAX_GROUP_QPS)) {
        return QROCE_CMD_LIMIT;
    }
    g_ptr_array_add(members, qp);
    qp->users++;
    return QROCE_CMD_OK;
}

QroceCmdStatus qroce_detach_group(QroceEngine *e, struct qroce_cmd *cmd)
{
    g_autoptr(GBytes) key = g_bytes_new_static(cmd->gid.gid, QROCE_GID_SIZE);
    QroceQp *qp = qroce_table_find(e, &e->qps, le32toh(cmd->handle));
    GPtrArray *members = g_hash_table_lookup(e->groups, key);

    if (!qp) {
        return QROCE_CMD_INVALID;
    }
    if (!members || !g_ptr_array_remove(members, qp)) {
        return qroce_invalid(e, "QP %u has not joined %s", qp->number,
                             qroce_gid_text(cmd->gid.gid).text);
    }
    if (!members->len) {
        g_hash_table_remove(e->groups, key);
    }
    qp->users--;
    return QROCE_CMD_OK;
}
