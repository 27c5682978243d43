/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef SPEED_H
#define SPEED_H

#include "end.h"

static inline void report(double figure)
{
    g_printerr("result: %f\n", figure);
}

static inline double seconds_since(gint64 start)
{
    return (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
}

#endif
