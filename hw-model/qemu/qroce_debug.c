/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Faults, inspection and recording, as properties of the device. */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "qroce_debug.h"

void qroce_debug_update(QroceDebug *d)
{
    d->steps_traced = qroce_debug_steps_traced();
    if (d->engine) {
        qroce_engine_observe(
            d->engine,
            (d->frames.path ? QROCE_OBSERVE_FRAMES : 0) |
                (d->steps.path || d->steps_traced ? QROCE_OBSERVE_STEPS : 0));
    }
}

void qroce_debug_frame(QroceDebug *d, const uint8_t *data, size_t len,
                       bool sent, const char *note)
{
    if (d->frames.path) {
        qroce_record_frame(&d->frames, data, len, sent, note);
    }
}

void qroce_debug_step(QroceDebug *d, const QroceTrace *step)
{
    switch (step->kind) {
    case QROCE_TRACE_DOORBELL:
        trace_qroce_step_doorbell(d->dev, step->qpn);
        break;
    case QROCE_TRACE_REQUEST:
        trace_qroce_step_request(d->dev, step->qpn, step->opcode, step->wr_id,
                                 step->length, step->psn, step->packets);
        break;
    case QROCE_TRACE_SENT:
    case QROCE_TRACE_RECEIVED:
        trace_qroce_step_packet(
            d->dev, step->qpn,
            step->kind == QROCE_TRACE_SENT ? "sent" : "received", step->opcode,
            step->psn, step->length, step->peer_qpn);
        break;
    case QROCE_TRACE_COMPLETION:
        trace_qroce_step_completion(d->dev, step->qpn, step->opcode,
                                    step->wr_id, step->length, step->status);
        break;
    }
    if (d->steps.path) {
        qroce_record_step(&d->steps, step);
    }
}

/* Inspection */

static bool visit_variant(Visitor *v, const char *name, GVariant *value,
                          Error **errp);

static bool visit_children(Visitor *v, GVariant *parent, Error **errp)
{
    for (size_t i = 0; i < g_variant_n_children(parent); i++) {
        g_autoptr(GVariant) child = g_variant_get_child_value(parent, i);
        g_autoptr(GVariant) member = NULL;
        const char *name = NULL;

        if (g_variant_is_of_type(parent, G_VARIANT_TYPE_VARDICT)) {
            g_variant_get(child, "{&sv}", &name, &member);
        }
        if (!visit_variant(v, name, member ? member : child, errp)) {
            return false;
        }
    }
    return true;
}

static bool visit_variant(Visitor *v, const char *name, GVariant *value,
                          Error **errp)
{
    bool ok;

    if (g_variant_is_of_type(value, G_VARIANT_TYPE_UINT64)) {
        uint64_t number = g_variant_get_uint64(value);

        ok = visit_type_uint64(v, name, &number, errp);
    } else if (g_variant_is_of_type(value, G_VARIANT_TYPE_BOOLEAN)) {
        bool flag = g_variant_get_boolean(value);

        ok = visit_type_bool(v, name, &flag, errp);
    } else if (g_variant_is_of_type(value, G_VARIANT_TYPE_STRING)) {
        g_autofree char *text = g_variant_dup_string(value, NULL);

        ok = visit_type_str(v, name, &text, errp);
    } else if (g_variant_is_of_type(value, G_VARIANT_TYPE_VARDICT)) {
        if (!visit_start_struct(v, name, NULL, 0, errp)) {
            return false;
        }
        ok = visit_children(v, value, errp);
        visit_end_struct(v, NULL);
    } else {
        if (!visit_start_list(v, name, NULL, 0, errp)) {
            return false;
        }
        ok = visit_children(v, value, errp);
        visit_end_list(v, NULL);
    }
    return ok;
}

static GVariant *inspect(QroceEngine *engine)
{
    /* It reads the queues' indexes from guest memory. */
    RCU_READ_LOCK_GUARD();
    return qroce_engine_inspect(engine, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL));
}

static bool has_engine(QroceDebug *d, Error **errp)
{
    if (!d->engine) {
        error_setg(errp, "The device is not realized");
    }
    return d->engine;
}

static void get_inspect(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    QroceDebug *d = opaque;

    if (has_engine(d, errp)) {
        g_autoptr(GVariant) tree = inspect(d->engine);

        visit_variant(v, name, tree, errp);
    }
}

static void get_counters(Object *obj, Visitor *v, const char *name,
                         void *opaque, Error **errp)
{
    QroceDebug *d = opaque;

    if (has_engine(d, errp)) {
        g_autoptr(GVariant) tree = qroce_engine_counters(d->engine);

        visit_variant(v, name, tree, errp);
    }
}

/* Faults */

/* Returns the specification, or NULL unless it is a good one. */
static char *visit_fault(Visitor *v, const char *name, Error **errp)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *spec = NULL;

    if (!visit_type_str(v, name, &spec, errp)) {
        return NULL;
    }
    if (!qroce_faults_check(spec, &error)) {
        error_setg(errp, "Bad fault: %s", error->message);
        return NULL;
    }
    return g_steal_pointer(&spec);
}

static void apply_fault(QroceDebug *d)
{
    if (d->engine && d->fault) {
        qroce_engine_set_faults(d->engine, d->fault,
                                qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL), NULL);
        d->run_later(d->dev);
    }
}

static void set_fault(Object *obj, Visitor *v, const char *name, void *opaque,
                      Error **errp)
{
    QroceDebug *d = opaque;
    char *spec = visit_fault(v, name, errp);

    if (spec) {
        g_free(d->fault);
        d->fault = spec;
        apply_fault(d);
    }
}

static void check_fault(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    g_free(visit_fault(v, name, errp));
}

static void visit_text(Visitor *v, const char *name, const char *text,
                       Error **errp)
{
    g_autofree char *copy = g_strdup(text ? text : "");

    visit_type_str(v, name, &copy, errp);
}

static void get_fault(Object *obj, Visitor *v, const char *name, void *opaque,
                      Error **errp)
{
    visit_text(v, name, ((QroceDebug *)opaque)->fault, errp);
}

static void get_fault_progress(Object *obj, Visitor *v, const char *name,
                               void *opaque, Error **errp)
{
    QroceDebug *d = opaque;

    if (has_engine(d, errp)) {
        g_autofree char *text = qroce_engine_fault_progress(d->engine);

        visit_type_str(v, name, &text, errp);
    }
}

static void set_fault_progress(Object *obj, Visitor *v, const char *name,
                               void *opaque, Error **errp)
{
    QroceDebug *d = opaque;
    g_autofree char *text = NULL;

    if (!has_engine(d, errp) || !visit_type_str(v, name, &text, errp)) {
        return;
    }
    if (!qroce_engine_set_fault_progress(d->engine, text)) {
        error_setg(errp, "This is not the progress of the device's faults");
    }
    d->run_later(d->dev);
}

/* Recording */

static void get_capture(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    visit_text(v, name, ((QroceDebug *)opaque)->frames.path, errp);
}

static void set_capture(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    QroceDebug *d = opaque;
    g_autofree char *path = NULL;

    if (visit_type_str(v, name, &path, errp) &&
        qroce_record_frames_to(&d->frames, path, errp)) {
        qroce_debug_update(d);
    }
}

static void get_trace(Object *obj, Visitor *v, const char *name, void *opaque,
                      Error **errp)
{
    visit_text(v, name, ((QroceDebug *)opaque)->steps.path, errp);
}

static void set_trace(Object *obj, Visitor *v, const char *name, void *opaque,
                      Error **errp)
{
    QroceDebug *d = opaque;
    g_autofree char *path = NULL;

    if (visit_type_str(v, name, &path, errp) &&
        qroce_record_steps_to(&d->steps, path, errp)) {
        qroce_debug_update(d);
    }
}

/* Life cycle */

void qroce_debug_attach(QroceDebug *d, QroceEngine *engine)
{
    d->engine = engine;
    qroce_debug_update(d);
    apply_fault(d);
}

/* Each property calls it, so it must bear repeating. */
static void release(Object *obj, const char *name, void *opaque)
{
    QroceDebug *d = opaque;

    g_clear_pointer(&d->fault, g_free);
    qroce_record_close(&d->frames);
    qroce_record_close(&d->steps);
}

void qroce_debug_init(QroceDebug *d, Object *dev, void (*run_later)(void *))
{
    static const struct {
        const char *name;
        const char *type;
        ObjectPropertyAccessor *get;
        ObjectPropertyAccessor *set;
        const char *description;
    } properties[] = {
        { "fault", "str", get_fault, set_fault,
          "Faults to inject, such as drop=0.02" },
        { "check-fault", "str", NULL, check_fault,
          "Refuses what 'fault' would refuse, and changes nothing" },
        { "fault-progress", "str", get_fault_progress, set_fault_progress,
          "How far the faults have got, for a migration's destination" },
        { "capture", "str", get_capture, set_capture,
          "File for the device's frames, as pcapng" },
        { "trace", "str", get_trace, set_trace,
          "File for the steps of each request, for Perfetto" },
        { "counters", "any", get_counters, NULL, "The device's counters" },
        { "inspect", "any", get_inspect, NULL,
          "The device's objects, faults and recent errors" },
    };

    d->dev = dev;
    d->run_later = run_later;
    for (size_t i = 0; i < ARRAY_SIZE(properties); i++) {
        object_property_add(dev, properties[i].name, properties[i].type,
                            properties[i].get, properties[i].set, release, d);
        object_property_set_description(dev, properties[i].name,
                                        properties[i].description);
    }
}
