/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Faults on purpose: matching the rules, and doing what they say. */
#include "injection.h"

/* Past this, frames that are to be held back are dropped. */
#define MAX_HELD_BYTES (16 << 20)
/* A frame that is to be overtaken waits this long for another. */
#define REORDER_WAIT (1 * QROCE_MS)
#define NO_ROOM_WAIT (100 * QROCE_US)
/* Timers are late, so a limited link may catch up by this much. */
#define RATE_BURST (2 * QROCE_MS)

/* What keeping a frame costs besides its bytes. */
#define HELD_OVERHEAD 128

#define INJECTED "fault '%s' was injected"

typedef struct Held {
    int64_t due;
    QroceDirection direction;
    size_t size;
    uint8_t data[];
} Held;

/* What a rule is matched against. */
typedef struct Subject {
    unsigned sites;
    const char *opcode;
    uint32_t qpn;
    uint32_t other_qpn;
    QroceDirection direction;
    const uint8_t *peer;
} Subject;

static bool matches(const QroceRule *rule, const Subject *s)
{
    return rule->site & s->sites &&
           (!s->direction || rule->directions & s->direction) &&
           (!rule->qpn || rule->qpn == s->qpn || rule->qpn == s->other_qpn) &&
           (!rule->opcode || qroce_opcode_matches(rule->opcode, s->opcode)) &&
           (!rule->has_peer ||
            (s->peer && !memcmp(rule->peer, s->peer, QROCE_GID_SIZE)));
}

static void blame(QroceEngine *e, const QroceRule *rule)
{
    qroce_set_cause(e, INJECTED, rule->text);
}

static void count_hit(QroceEngine *e, QroceRule *rule)
{
    rule->hits++;
    qroce_count(e, QROCE_COUNTER_INJECTED);
}

static bool hits(QroceEngine *e, QroceRule *rule, const Subject *s)
{
    if (rule->hits == rule->count || e->now < rule->starts ||
        !matches(rule, s) || ++rule->matches < rule->nth ||
        g_rand_double(rule->random) >= rule->chance) {
        return false;
    }
    count_hit(e, rule);
    return true;
}

/* The first rule that hits, with the cause set, or NULL. */
static QroceRule *first_hit(QroceEngine *e, const Subject *s)
{
    for (unsigned i = 0; e->injection.rules && i < e->injection.rules->len;
         i++) {
        QroceRule *rule = e->injection.rules->pdata[i];

        if (hits(e, rule, s)) {
            blame(e, rule);
            return rule;
        }
    }
    return NULL;
}

static void run_at(QroceEngine *e, int64_t time)
{
    QroceTimer *timer = &e->injection.timer;

    if (time != QROCE_NEVER && (!timer->deadline || time < timer->deadline)) {
        qroce_timer_start(e, timer, time - e->now);
    }
}

static int compare_due(const void *a, const void *b, void *unused)
{
    int64_t left = ((const Held *)a)->due;
    int64_t right = ((const Held *)b)->due;

    return (left > right) - (left < right);
}

static GSequenceIter *hold(QroceEngine *e, QroceDirection direction,
                           const uint8_t *data, size_t size, int64_t delay)
{
    QroceInjection *in = &e->injection;
    Held *held;

    if (in->held_bytes + size + HELD_OVERHEAD > MAX_HELD_BYTES) {
        qroce_set_cause(e, "injected faults already hold back %d MiB",
                        MAX_HELD_BYTES >> 20);
        qroce_report(e,
                     direction == QROCE_TX ? QROCE_COUNTER_TX_DISCARDS :
                                             QROCE_COUNTER_RX_DISCARDS,
                     "dropped a packet");
        QROCE_OBSERVE(frame, e, data, size, direction);
        return NULL;
    }
    held = g_malloc(sizeof(*held) + size);
    *held =
        (Held){ .due = e->now + delay, .direction = direction, .size = size };
    memcpy(held->data, data, size);
    in->held_bytes += size + HELD_OVERHEAD;
    run_at(e, held->due);
    /* Among equals, the new one goes last. */
    return g_sequence_insert_sorted(in->held, held, compare_due, NULL);
}

/* A frame has passed, so the one that waited for that may follow. */
static void overtake(QroceEngine *e, QroceDirection direction)
{
    GSequenceIter *waiting = g_steal_pointer(&e->injection.waiting[direction]);

    if (waiting) {
        ((Held *)g_sequence_get(waiting))->due = e->now;
        g_sequence_sort_changed(waiting, compare_due, NULL);
        run_at(e, e->now);
    }
}

/* From the BTH's end to the UDP payload's, the ICRC covers every bit. */
static void corrupt(QroceRule *rule, const QroceFrame *frame, uint8_t *data)
{
    int size = (int)qroce_get_be(frame->headers + frame->ports_offset + 4, 2);
    int offset =
        g_rand_int_range(rule->random, QROCE_UDP_SIZE + QROCE_BTH_SIZE, size);

    data[frame->ports_offset + offset] ^=
        1 << g_rand_int_range(rule->random, 0, 8);
}

/* Returns false if the frame does not go on now. */
static bool apply(QroceEngine *e, QroceRule *rule, QroceDirection direction,
                  const QroceFrame *frame, uint8_t *data)
{
    qroce_note(e, INJECTED, rule->text);
    switch (rule->action) {
    case QROCE_CORRUPT:
        corrupt(rule, frame, data);
        return true;
    case QROCE_MARK:
        qroce_frame_mark(frame, data);
        return true;
    case QROCE_DUPLICATE:
        hold(e, direction, data, frame->length, 0);
        return true;
    case QROCE_REORDER:
        /* If all of them waited, they would stay in order. */
        if (e->injection.waiting[direction]) {
            return true;
        }
        e->injection.waiting[direction] =
            hold(e, direction, data, frame->length, REORDER_WAIT);
        return false;
    case QROCE_DELAY:
        hold(e, direction, data, frame->length, (int64_t)rule->value);
        return false;
    default:
        qroce_note(e, "dropped: " INJECTED, rule->text);
        QROCE_OBSERVE(frame, e, data, frame->length, direction);
        return false;
    }
}

bool qroce_inject_frame(QroceEngine *e, QroceDirection direction, uint8_t *data,
                        size_t size)
{
    Subject subject = { .direction = direction };
    QroceFrame frame;
    QrocePacket pkt;

    if (!qroce_frame_parse(&frame, data, size)) {
        return true;
    }
    /* No partition comes between a device and itself. */
    if (!qroce_port_owns_mac(
            e, frame.headers + (direction == QROCE_RX ? QROCE_MAC_SIZE : 0))) {
        subject.sites = QROCE_AT_FRAME;
    }
    if (frame.ip_version) {
        subject.peer = direction == QROCE_TX ? frame.dgid : frame.sgid;
    }
    if (qroce_frame_is_roce(&frame) && !qroce_packet_parse(&pkt, &frame)) {
        subject.sites |= QROCE_AT_PACKET;
        subject.opcode = qroce_packet_name(&pkt);
        subject.qpn = pkt.dest_qpn;
        subject.other_qpn = e->qp_in_hand ? e->qp_in_hand->number : 0;
    }
    for (unsigned i = 0; i < e->injection.rules->len; i++) {
        QroceRule *rule = e->injection.rules->pdata[i];

        if (hits(e, rule, &subject) &&
            !apply(e, rule, direction, &frame, data)) {
            return false;
        }
    }
    overtake(e, direction);
    return true;
}

bool qroce_inject_rate(QroceEngine *e, size_t size)
{
    QroceInjection *in = &e->injection;
    QroceRule *slowest = NULL;

    if (e->now < in->link_free) {
        run_at(e, in->link_free);
        return false;
    }
    for (unsigned i = 0; i < in->rules->len; i++) {
        QroceRule *rule = in->rules->pdata[i];

        if (rule->action == QROCE_LIMIT_RATE && e->now >= rule->starts &&
            (!slowest || rule->value < slowest->value)) {
            slowest = rule;
        }
    }
    if (slowest) {
        in->link_free = MAX(in->link_free, e->now - RATE_BURST) +
                        (int64_t)(size * 8 * 1000 * QROCE_MS / slowest->value);
        if (e->now < in->link_free) {
            count_hit(e, slowest);
        }
    }
    return true;
}

void qroce_inject_completion(QroceEngine *e, QroceQp *qp, QroceCq *cq,
                             struct qroce_cqe *cqe)
{
    const Subject subject = {
        .sites = QROCE_AT_COMPLETION,
        .opcode = qroce_completion_name(cqe->opcode),
        .qpn = qp->number,
    };
    /* Programs are the target, and not the guest's own plumbing. */
    const QroceRule *rule =
        qp->type == QROCE_QP_GSI || qp->number == e->port.ethernet_qpn ?
            NULL :
            first_hit(e, &subject);

    if (rule && rule->action == QROCE_OVERRUN_CQ) {
        qroce_cq_break(e, cq);
    } else if (rule) {
        cqe->status = rule->value;
        qroce_report_failure(e, qp, subject.opcode, le64toh(cqe->wr_id),
                             cqe->status, cqe->opcode >= QROCE_WC_RECV);
    }
}

bool qroce_inject_command(QroceEngine *e, const char *name)
{
    const Subject subject = { .sites = QROCE_AT_COMMAND, .opcode = name };
    const QroceRule *rule = first_hit(e, &subject);

    e->injection.commands_hang = rule && rule->action == QROCE_HANG_COMMAND;
    return rule;
}

bool qroce_inject_interrupt(QroceEngine *e)
{
    const Subject subject = { .sites = QROCE_AT_INTERRUPT };

    return first_hit(e, &subject);
}

static void fail_qps(QroceEngine *e, const QroceRule *rule)
{
    GHashTableIter iter;
    void *object;

    g_hash_table_iter_init(&iter, e->qps.objects);
    while (g_hash_table_iter_next(&iter, NULL, &object)) {
        QroceQp *qp = object;

        if (rule->qpn ? rule->qpn == qp->number :
                        qroce_qp_receives(qp) && qp->type != QROCE_QP_GSI &&
                            qp->number != e->port.ethernet_qpn) {
            blame(e, rule);
            qroce_qp_fatal(e, qp);
        }
    }
}

static void act_once(QroceEngine *e)
{
    QroceInjection *in = &e->injection;

    for (unsigned i = 0; in->rules && i < in->rules->len; i++) {
        QroceRule *rule = in->rules->pdata[i];

        if (rule->site != QROCE_AT_ONCE || rule->hits) {
            continue;
        }
        if (e->now < rule->starts) {
            run_at(e, rule->starts);
            continue;
        }
        count_hit(e, rule);
        if (rule->action == QROCE_FLAP_LINK) {
            in->link_down_until = e->now + (int64_t)rule->value + 1;
        } else if (rule->action == QROCE_FAIL_QP) {
            fail_qps(e, rule);
        } else {
            blame(e, rule);
            qroce_fatal(e);
        }
    }
}

static void release_frames(QroceEngine *e)
{
    QroceInjection *in = &e->injection;

    while (!g_sequence_is_empty(in->held) && !e->fatal) {
        GSequenceIter *first = g_sequence_get_begin_iter(in->held);
        const Held *held = g_sequence_get(first);

        if (held->due > e->now || e->sched.budget-- <= 0) {
            run_at(e, held->due);
            return;
        }
        qroce_note(e, "held back or repeated by an injected fault");
        if (held->direction == QROCE_RX && !qroce_port_connected(e) &&
            !qroce_port_owns_mac(e, held->data + QROCE_MAC_SIZE)) {
            qroce_ingress_discard(e, held->data, held->size);
        } else if (held->direction == QROCE_RX) {
            qroce_ingress_frame(e, held->data, held->size);
        } else if (!qroce_port_send_copy(e, held->data, held->size)) {
            run_at(e, e->now + NO_ROOM_WAIT);
            return;
        }
        if (in->waiting[held->direction] == first) {
            in->waiting[held->direction] = NULL;
        }
        in->held_bytes -= held->size + HELD_OVERHEAD;
        g_sequence_remove(first);
    }
}

static void expire(QroceEngine *e, QroceTimer *timer)
{
    QroceInjection *in = &e->injection;

    act_once(e);
    if (e->now < in->link_free) {
        run_at(e, in->link_free);
    }
    if (e->now < in->link_down_until) {
        run_at(e, in->link_down_until);
    } else {
        in->link_down_until = 0;
    }
    qroce_port_update_link(e);
    release_frames(e);
}

void qroce_injection_reset(QroceEngine *e)
{
    QroceInjection *in = &e->injection;

    /* The rules are the user's, so they outlast the guest's resets. */
    g_clear_pointer(&in->held, g_sequence_free);
    *in = (QroceInjection){
        .rules = in->rules,
        .link_down_until = in->link_down_until,
        .held = g_sequence_new(g_free),
        .timer.expire = expire,
    };
    if (in->rules || in->link_down_until) {
        run_at(e, e->now);
    }
}

static void make_due(void *held, void *unused)
{
    ((Held *)held)->due = 0;
}

bool qroce_engine_set_faults(QroceEngine *e, const char *spec, int64_t now,
                             GError **error)
{
    g_autoptr(GPtrArray) rules = qroce_rules_parse(spec, error);
    QroceInjection *in = &e->injection;

    if (!rules) {
        return false;
    }
    e->now = now;
    for (unsigned i = 0; i < rules->len; i++) {
        QroceRule *rule = rules->pdata[i];

        rule->starts = now + (int64_t)rule->after;
    }
    g_clear_pointer(&in->rules, g_ptr_array_unref);
    in->rules = rules->len ? g_steal_pointer(&rules) : NULL;
    /* What the old rules began ends with them. */
    in->link_free = 0;
    in->link_down_until = 0;
    g_sequence_foreach(in->held, make_due, NULL);
    run_at(e, now);
    return true;
}

#define PROGRESS "(xtt)"

char *qroce_engine_fault_progress(const QroceEngine *e)
{
    const GPtrArray *rules = e->injection.rules;
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" PROGRESS));
    g_autoptr(GVariant) progress = NULL;

    for (unsigned i = 0; rules && i < rules->len; i++) {
        const QroceRule *rule = rules->pdata[i];

        g_variant_builder_add(&list, PROGRESS, rule->starts, rule->matches,
                              rule->hits);
    }
    progress = g_variant_ref_sink(g_variant_builder_end(&list));
    return g_variant_print(progress, false);
}

bool qroce_engine_set_fault_progress(QroceEngine *e, const char *text)
{
    const GPtrArray *rules = e->injection.rules;
    g_autoptr(GVariant) progress =
        g_variant_parse(G_VARIANT_TYPE("a" PROGRESS), text, NULL, NULL, NULL);

    if (!progress ||
        g_variant_n_children(progress) != (rules ? rules->len : 0)) {
        return false;
    }
    for (unsigned i = 0; rules && i < rules->len; i++) {
        QroceRule *rule = rules->pdata[i];

        g_variant_get_child(progress, i, PROGRESS, &rule->starts,
                            &rule->matches, &rule->hits);
        rule->hits = MIN(rule->hits, rule->count);
    }
    run_at(e, e->now);
    return true;
}
