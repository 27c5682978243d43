/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Telling the user what went wrong, and why. */
#include "engine.h"

void qroce_set_cause(QroceEngine *e, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_vsnprintf(e->cause, sizeof(e->cause), format, args);
    va_end(args);
}

void qroce_report(QroceEngine *e, enum qroce_counter counter,
                  const char *format, ...)
{
    char line[2 * sizeof(e->cause)];
    va_list args;

    qroce_count(e, counter);
    va_start(args, format);
    g_vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    g_strlcat(line, ": ", sizeof(line));
    g_strlcat(line, e->cause, sizeof(line));
    e->ops.log(e->opaque, line);
}

void qroce_fatal(QroceEngine *e, const char *what)
{
    qroce_report(e, QROCE_COUNTER_QUEUE_ERRORS,
                 "the device has stopped, as its %s is broken", what);
    e->fatal = true;
    e->ops.interrupt(e->opaque, QROCE_ASYNC_EQ);
}
