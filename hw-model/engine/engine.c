/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Making, resetting and freeing the engine. */
#include "engine.h"

static void free_qp(void *object)
{
    QroceQp *qp = object;

    g_free(qp->req.work);
    g_free(qp->resp.answers);
    g_free(qp->strict.digests);
    g_free(qp);
}

static void init_state(QroceEngine *e)
{
    e->timers = g_sequence_new(NULL);
    e->next_timer = QROCE_NEVER;
    e->enabled = false;
    e->fatal = false;
    e->cmd_addr_latch = 0;
    e->cmd_consumer = 0;
    e->eqs_to_serve = 0;
    e->num_windows = 0;
    e->num_sniffers = 0;
    e->responder_faults = 0;
    /* The next run asks the link for wake-ups. */
    e->wakeups = (QroceWakeups){ .run_again = true };
    memset(e->eqs, 0, sizeof(e->eqs));
    memset(e->counters, 0, sizeof(e->counters));
    qroce_sched_reset(e);
    qroce_port_reset(e);
    qroce_log_reset(e);
    qroce_injection_reset(e);
    g_queue_clear(&e->strict.held);
    g_queue_init(&e->strict.busy);
    e->strict.timer = (QroceTimer){ 0 };
    e->litter.timer = (QroceTimer){ 0 };
}

QroceEngine *qroce_engine_new(const QroceConfig *config,
                              const QroceHostOps *ops, void *opaque)
{
    QroceEngine *e = g_new0(QroceEngine, 1);

    e->config = *config;
    e->ops = *ops;
    e->opaque = opaque;
    e->port.link_up = true;
    if (config->link) {
        config->link->mac_moved = qroce_completer_mac_moved;
        config->link->engine = e;
    }
    qroce_table_init(&e->qps, "QP", config->seed, free_qp);
    qroce_table_init(&e->cqs, "CQ", config->seed, g_free);
    qroce_table_init(&e->srqs, "SRQ", config->seed, g_free);
    qroce_table_init(&e->flows, "flow", config->seed, g_free);
    qroce_table_init(&e->keys, "key", config->seed, g_free);
    e->groups = qroce_groups_new();
    e->log.folds = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    e->flows_by_priority = g_ptr_array_new();
    init_state(e);
    return e;
}

static void for_each_table(QroceEngine *e,
                           void (*action)(QroceEngine *e, QroceTable *table))
{
    action(e, &e->qps);
    action(e, &e->cqs);
    action(e, &e->srqs);
    action(e, &e->keys);
    action(e, &e->flows);
}

void qroce_engine_reset(QroceEngine *e)
{
    for_each_table(e, qroce_table_clear);
    qroce_litter_add_table(e, e->groups);
    e->groups = qroce_groups_new();
    qroce_litter_add_sequence(e, e->timers);
    g_ptr_array_set_size(e->flows_by_priority, 0);
    init_state(e);
    qroce_litter_sweep(e);
}

static void free_table(QroceEngine *e, QroceTable *table)
{
    g_hash_table_destroy(table->objects);
}

void qroce_engine_free(QroceEngine *e)
{
    if (e->config.link) {
        e->config.link->mac_moved = NULL;
    }
    g_sequence_free(e->timers);
    g_ptr_array_unref(e->flows_by_priority);
    for_each_table(e, free_table);
    g_hash_table_destroy(e->groups);
    qroce_litter_free(e);
    g_hash_table_destroy(e->log.folds);
    g_clear_pointer(&e->injection.rules, g_ptr_array_unref);
    g_sequence_free(e->injection.held);
    g_queue_clear(&e->strict.held);
    g_free(e->port.loopback);
    g_free(e->port.unmoved);
    g_free(e);
}
