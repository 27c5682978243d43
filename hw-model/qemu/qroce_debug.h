/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The properties and trace events through which the host debugs a device. */
#ifndef HW_NET_QROCE_DEBUG_H
#define HW_NET_QROCE_DEBUG_H

#include "qom/object.h"
#include "qroce_record.h"
#include "trace/trace-hw_net.h"

typedef struct QroceDebug {
    Object *dev;
    /* Has the engine run from the main loop. It is given @dev. */
    void (*run_later)(void *opaque);
    /* NULL unless the device is realized. */
    QroceEngine *engine;
    char *fault;
    QroceRecord frames;
    QroceRecord steps;
    /* Whether the engine reports its steps for the sake of trace events. */
    bool steps_traced;
} QroceDebug;

/* Adds the properties to @dev, whose end also frees what @d holds. */
void qroce_debug_init(QroceDebug *d, Object *dev, void (*run_later)(void *));
/* Applies the properties to a new engine. NULL says that it is gone. */
void qroce_debug_attach(QroceDebug *d, QroceEngine *engine);
/* Tells the engine what is being observed. */
void qroce_debug_update(QroceDebug *d);

/* For QroceHostOps. */
void qroce_debug_frame(QroceDebug *d, const uint8_t *data, size_t len,
                       bool sent, const char *note);
void qroce_debug_step(QroceDebug *d, const QroceTrace *step);

static inline bool qroce_debug_steps_traced(void)
{
    return trace_event_get_state_backends(TRACE_QROCE_STEP_DOORBELL) ||
           trace_event_get_state_backends(TRACE_QROCE_STEP_REQUEST) ||
           trace_event_get_state_backends(TRACE_QROCE_STEP_PACKET) ||
           trace_event_get_state_backends(TRACE_QROCE_STEP_COMPLETION);
}

/* Call it before the engine: nothing announces that an event was switched. */
static inline void qroce_debug_check_events(QroceDebug *d)
{
    if (unlikely(qroce_debug_steps_traced() != d->steps_traced)) {
        qroce_debug_update(d);
    }
}

#endif
