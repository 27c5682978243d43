/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The command queue. */
#include "engine.h"

#define SPEED_MBPS 100000

static QroceCmdStatus query_device(QroceEngine *e, struct qroce_cmd *cmd)
{
    const uint8_t *mac = e->config.mac;
    /* The modified EUI-64, as in the link-local address. */
    const uint8_t guid[] = {
        mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5],
    };

    cmd->device = (struct qroce_cmd_device){
        .caps = htole32(e->config.poll ? QROCE_CAP_POLL : 0),
        .speed_mbps = htole32(SPEED_MBPS),
        .max_qp = htole32(QROCE_MAX_QP),
        .max_cq = htole32(QROCE_MAX_CQ),
        .max_srq = htole32(QROCE_MAX_SRQ),
        .max_regions = htole32(QROCE_MAX_REGIONS),
        .max_windows = htole32(QROCE_MAX_WINDOWS),
        .max_wqes = htole32(QROCE_MAX_WQES),
        .max_cqes = htole32(QROCE_MAX_CQES),
        .max_groups = htole32(QROCE_MAX_GROUPS),
        .max_group_qps = htole32(QROCE_MAX_GROUP_QPS),
        .max_flows = htole32(QROCE_MAX_FLOWS),
    };
    memcpy(&cmd->device.guid, guid, sizeof(guid));
    memcpy(cmd->device.mac, mac, QROCE_MAC_SIZE);
    return QROCE_CMD_OK;
}

#define ROW(opcode, handler) [QROCE_CMD_##opcode] = { #opcode, handler }

static const struct {
    const char *name;
    QroceCommand *run;
} commands[QROCE_CMD_OPCODES] = {
    ROW(QUERY_DEVICE, query_device),
    ROW(SET_PORT, qroce_set_port),
    ROW(SET_GID, qroce_set_gid),
    ROW(CREATE_EQ, qroce_create_eq),
    ROW(CREATE_KEY, qroce_create_key),
    ROW(MODIFY_KEY, qroce_modify_key),
    ROW(DESTROY_KEY, qroce_destroy_key),
    ROW(CREATE_CQ, qroce_create_cq),
    ROW(RESIZE_CQ, qroce_resize_cq),
    ROW(MODERATE_CQ, qroce_moderate_cq),
    ROW(DESTROY_CQ, qroce_destroy_cq),
    ROW(CREATE_SRQ, qroce_create_srq),
    ROW(RESIZE_SRQ, qroce_resize_srq),
    ROW(ARM_SRQ, qroce_arm_srq),
    ROW(QUERY_SRQ, qroce_query_srq),
    ROW(DESTROY_SRQ, qroce_destroy_srq),
    ROW(CREATE_QP, qroce_create_qp),
    ROW(MODIFY_QP, qroce_modify_qp),
    ROW(QUERY_QP, qroce_query_qp),
    ROW(QUERY_QP_COUNTERS, qroce_query_qp_counters),
    ROW(DESTROY_QP, qroce_destroy_qp),
    ROW(RESOLVE_FAULT, qroce_resolve_fault),
    ROW(ATTACH_GROUP, qroce_attach_group),
    ROW(DETACH_GROUP, qroce_detach_group),
    ROW(CREATE_FLOW, qroce_create_flow),
    ROW(QUERY_FLOW, qroce_query_flow),
    ROW(DESTROY_FLOW, qroce_destroy_flow),
};

const char *qroce_command_name(unsigned opcode)
{
    return opcode < QROCE_CMD_OPCODES ? commands[opcode].name : NULL;
}

static QroceCmdStatus execute(QroceEngine *e, struct qroce_cmd *cmd)
{
    unsigned opcode = le16toh(cmd->opcode);
    uint32_t handle = le32toh(cmd->handle);
    QroceCmdStatus status;

    if (!qroce_command_name(opcode)) {
        qroce_set_cause(e, "opcode %u is unknown", opcode);
        qroce_report(e, QROCE_COUNTER_BAD_COMMANDS, "refused a command");
        return QROCE_CMD_UNKNOWN;
    }
    status = qroce_inject_command(e, commands[opcode].name) ?
                 QROCE_CMD_LIMIT :
                 commands[opcode].run(e, cmd);
    if (status != QROCE_CMD_OK) {
        /* A precision of 0 prints nothing for the handle 0. */
        qroce_report(e, QROCE_COUNTER_BAD_COMMANDS, "%s %s%s%.0u",
                     e->injection.commands_hang ? "will never answer" :
                                                  "refused",
                     commands[opcode].name, handle ? " on " : "", handle);
    }
    return status;
}

static bool run_slot(QroceEngine *e, uint32_t index)
{
    const QrocePages *pages = &e->cmd_queue.pages;
    uint64_t slot = index % QROCE_CMD_SLOTS * sizeof(struct qroce_cmd);
    uint64_t results = slot + offsetof(struct qroce_cmd, handle);
    struct qroce_cmd cmd;
    QroceCmdStatus status;
    QroceMapping map;

    if (!qroce_queue_read(e, &e->cmd_queue, index, 0, &cmd, sizeof(cmd)) ||
        qroce_pages_map_word(e, pages,
                             slot + offsetof(struct qroce_cmd, status),
                             sizeof(cmd.status), true, &map) != QROCE_MEM_OK) {
        return false;
    }
    qroce_litter_sweep(e);
    if (e->config.strict) {
        qroce_strict_command(e, &cmd);
    }
    status = execute(e, &cmd);
    if (e->injection.commands_hang) {
        return true;
    }
    if (qroce_pages_copy(e, pages, &results,
                         (uint8_t *)&cmd + offsetof(struct qroce_cmd, handle),
                         sizeof(cmd) - offsetof(struct qroce_cmd, handle),
                         true) != QROCE_MEM_OK) {
        return false;
    }
    /* Pairs with the barrier after software reads the status. */
    __atomic_store_n((uint32_t *)map.host, htole32(status), __ATOMIC_RELEASE);
    qroce_mapping_written(e, &map);
    return true;
}

void qroce_commands_run(QroceEngine *e, uint32_t producer)
{
    if (producer - e->cmd_consumer > QROCE_CMD_SLOTS) {
        qroce_set_cause(e, "%u is more than %u past %u", producer,
                        QROCE_CMD_SLOTS, e->cmd_consumer);
        qroce_report(e, QROCE_COUNTER_BAD_DOORBELLS,
                     "ignored a command producer index");
        return;
    }
    while (e->cmd_consumer != producer && !e->injection.commands_hang) {
        if (!run_slot(e, e->cmd_consumer++)) {
            qroce_fatal(e);
            return;
        }
    }
}
