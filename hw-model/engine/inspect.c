/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A snapshot of the device for people. It changes nothing. */
#include "injection.h"

typedef GVariant *Describe(QroceEngine *e, void *object);

static void put(GVariantBuilder *to, const char *name, GVariant *value)
{
    g_variant_builder_add(to, "{sv}", name, value);
}

static void put_number(GVariantBuilder *to, const char *name, uint64_t value)
{
    put(to, name, g_variant_new_uint64(value));
}

static void put_text(GVariantBuilder *to, const char *name, const char *text)
{
    put(to, name, g_variant_new_take_string(g_utf8_make_valid(text, -1)));
}

static void put_flag(GVariantBuilder *to, const char *name, bool value)
{
    put(to, name, g_variant_new_boolean(value));
}

#define RECORD G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT)
#define LIST G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"))

/* What software has written, or else @otherwise. */
static uint32_t peek(QroceEngine *e, const QroceQueue *queue, size_t field,
                     uint32_t otherwise)
{
    if (queue->entries) {
        qroce_queue_load(e, queue, field, &otherwise);
    }
    return otherwise;
}

static uint32_t sends_posted(QroceEngine *e, const QroceRequester *req)
{
    return peek(e, &req->queue, QROCE_CONTROL(producer), req->producer) -
           req->completed;
}

static uint32_t receives_posted(QroceEngine *e, const QroceRecvQueue *rq)
{
    return peek(e, &rq->queue, QROCE_CONTROL(producer), rq->producer) -
           rq->consumer;
}

enum qroce_wait qroce_qp_waits_for(QroceEngine *e, const QroceQp *qp)
{
    const QroceRequester *req = &qp->req;

    if (!qroce_qp_receives(qp)) {
        return qp->state != QROCE_QPS_ERR && sends_posted(e, req) ?
                   QROCE_WAIT_STATE :
                   QROCE_WAIT_NOTHING;
    }
    if (qp->faults[QROCE_REQUESTER].pending ||
        qp->faults[QROCE_RESPONDER].pending) {
        return QROCE_WAIT_PAGE;
    }
    if (qp->line && qp->line != &e->sched.ready) {
        return QROCE_WAIT_LINK;
    }
    if (req->rnr_seen) {
        return QROCE_WAIT_PEER_RECEIVE;
    }
    if (qp->congestion.timer.deadline) {
        return QROCE_WAIT_CONGESTION;
    }
    if (req->unacked_psn != req->unsent_psn) {
        return qroce_work_info(qroce_work_at(req, req->completed)->opcode)
                       ->answer ?
                   QROCE_WAIT_ANSWER :
                   QROCE_WAIT_ACK;
    }
    if (qp->resp.lacks_receive && qroce_qp_reliable(qp) &&
        !receives_posted(e, qp->srq ? &qp->srq->rq : &qp->rq)) {
        return QROCE_WAIT_RECEIVE;
    }
    if (sends_posted(e, req) && !qp->line && !qp->strict.holding) {
        return qp->state == QROCE_QPS_RTS ? QROCE_WAIT_DOORBELL :
                                            QROCE_WAIT_STATE;
    }
    return QROCE_WAIT_NOTHING;
}

#define COUNTER_NAME(id, name) "" #name,

static GVariant *describe_counters(const uint64_t *counters, bool zeroes)
{
    static const char *const names[] = { QROCE_COUNTERS(COUNTER_NAME) };
    GVariantBuilder out = RECORD;

    for (unsigned i = 0; i < QROCE_NUM_COUNTERS; i++) {
        if (zeroes || counters[i]) {
            put_number(&out, names[i], counters[i]);
        }
    }
    return g_variant_builder_end(&out);
}

#define WAIT_TEXT(id, text) "" text,

static GVariant *describe_qp(QroceEngine *e, void *object)
{
    static const char *const waits[] = { QROCE_WAITS(WAIT_TEXT) };
    static const char *const types[QROCE_QP_TYPES] = {
        "RC", "UC", "UD", "GSI", "XRC_SEND", "XRC_RECV", "RAW",
    };
    const QroceQp *qp = object;
    const QroceRequester *req = &qp->req;
    GVariantBuilder out = RECORD;

    put_number(&out, "qp", qp->number);
    put_text(&out, "type", types[qp->type]);
    put_text(&out, "state", qroce_qp_state_name(qp->state));
    put_flag(&out, "kernel", qp->flags & QROCE_QP_PRIVILEGED);
    put_number(&out, "context", qp->context);
    put_number(&out, "pd", qp->pd);
    if (qp->attr.mtu && qp->source.valid &&
        qp->transport != QROCE_TRANSPORT_UD) {
        put_text(&out, "peer", qroce_gid_text(qp->attr.av.dgid).text);
        put_number(&out, "peer-qp", qp->attr.dest_qpn);
        put_number(&out, "mtu", 1U << qroce_mtu_shift(qp->attr.mtu));
    }
    put_number(&out, "next-psn", req->unsent_psn & QROCE_24_BITS);
    put_number(&out, "unacked-psn", req->unacked_psn & QROCE_24_BITS);
    put_number(&out, "expected-psn", qp->resp.psn);
    put_number(&out, "retries", req->retries);
    put_number(&out, "sends-posted", sends_posted(e, req));
    put_number(&out, "send-slots", req->queue.entries);
    put_number(&out, "receives-posted", receives_posted(e, &qp->rq));
    put_number(&out, "receive-slots", qp->rq.queue.entries);
    put_number(&out, "send-cq", req->cq ? req->cq->number : 0);
    put_number(&out, "receive-cq", qp->recv_cq ? qp->recv_cq->number : 0);
    put_number(&out, "srq", qp->srq ? qp->srq->number : 0);
    put_text(&out, "waits-for", waits[qroce_qp_waits_for(e, qp)]);
    put(&out, "counters", describe_counters(qp->counters, false));
    return g_variant_builder_end(&out);
}

static GVariant *describe_cq(QroceEngine *e, void *object)
{
    static const char *const arms[] = { "no", "solicited", "yes" };
    const QroceCq *cq = object;
    GVariantBuilder out = RECORD;

    put_number(&out, "cq", cq->number);
    put_number(&out, "context", cq->context);
    put_number(&out, "slots", cq->queue.entries);
    put_number(&out, "unpolled",
               cq->producer -
                   peek(e, &cq->queue, QROCE_CONTROL(consumer), cq->consumer));
    put_text(&out, "armed", arms[cq->arm]);
    put_flag(&out, "broken", cq->broken);
    return g_variant_builder_end(&out);
}

static GVariant *describe_srq(QroceEngine *e, void *object)
{
    const QroceSrq *srq = object;
    GVariantBuilder out = RECORD;

    put_number(&out, "srq", srq->number);
    put_number(&out, "pd", srq->pd);
    put_number(&out, "slots", srq->rq.queue.entries);
    put_number(&out, "posted", receives_posted(e, &srq->rq));
    put_number(&out, "limit", srq->limit);
    put_flag(&out, "broken", srq->broken);
    return g_variant_builder_end(&out);
}

static GVariant *describe_key(QroceEngine *e, void *object)
{
    static const char *const types[] = {
        "region", "device memory", "physical", "fast", "window 1", "window 2",
    };
    const QroceKey *key = object;
    GVariantBuilder rights = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("as"));
    GVariantBuilder out = RECORD;

    for (uint32_t left = key->access; left; left &= left - 1) {
        g_variant_builder_add(&rights, "s", qroce_right_name(left));
    }
    put_number(&out, "key", key->key);
    put_text(&out, "type", types[key->type]);
    put_flag(&out, "valid", key->valid);
    put_number(&out, "pd", key->pd);
    put_number(&out, "address", key->iova);
    put_number(&out, "length", key->length);
    put(&out, "access", g_variant_builder_end(&rights));
    return g_variant_builder_end(&out);
}

static int compare_numbers(const void *a, const void *b)
{
    return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

static GVariant *describe_table(QroceEngine *e, const QroceTable *table,
                                Describe *describe)
{
    g_autoptr(GList) numbers =
        g_list_sort(g_hash_table_get_keys(table->objects), compare_numbers);
    GVariantBuilder out = LIST;

    for (const GList *n = numbers; n; n = n->next) {
        g_variant_builder_add_value(
            &out, describe(e, g_hash_table_lookup(table->objects, n->data)));
    }
    return g_variant_builder_end(&out);
}

static GVariant *describe_errors(const QroceLog *log, int64_t now)
{
    GVariantBuilder out = LIST;

    for (uint64_t i = log->count - MIN(log->count, QROCE_RECENT_ERRORS);
         i < log->count; i++) {
        const QroceLogEntry *entry = &log->recent[i % QROCE_RECENT_ERRORS];
        GVariantBuilder one = RECORD;

        put_number(&one, "age-ms", (now - entry->time) / QROCE_MS);
        put_number(&one, "times", entry->repeats);
        put_text(&one, "message", entry->line);
        g_variant_builder_add_value(&out, g_variant_builder_end(&one));
    }
    return g_variant_builder_end(&out);
}

static GVariant *describe_rules(const GPtrArray *rules)
{
    GVariantBuilder out = LIST;

    for (unsigned i = 0; rules && i < rules->len; i++) {
        const QroceRule *rule = rules->pdata[i];
        GVariantBuilder one = RECORD;

        put_text(&one, "fault", rule->text);
        put_number(&one, "hits", rule->hits);
        g_variant_builder_add_value(&out, g_variant_builder_end(&one));
    }
    return g_variant_builder_end(&out);
}

GVariant *qroce_engine_counters(const QroceEngine *e)
{
    return g_variant_ref_sink(describe_counters(e->counters, true));
}

GVariant *qroce_engine_inspect(QroceEngine *e, int64_t now)
{
    GVariantBuilder out = RECORD;

    put_flag(&out, "enabled", e->enabled);
    put_flag(&out, "fatal", e->fatal);
    put_flag(&out, "link-up", e->port.link_up);
    put(&out, "qps", describe_table(e, &e->qps, describe_qp));
    put(&out, "cqs", describe_table(e, &e->cqs, describe_cq));
    put(&out, "srqs", describe_table(e, &e->srqs, describe_srq));
    put(&out, "regions", describe_table(e, &e->keys, describe_key));
    put(&out, "faults", describe_rules(e->injection.rules));
    put(&out, "errors", describe_errors(&e->log, now));
    return g_variant_ref_sink(g_variant_builder_end(&out));
}
