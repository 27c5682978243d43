/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * The qroce hardware interface, shared by device, driver and provider and
 * described in docs/hardware.md. Everything is little-endian unless its type
 * says otherwise, and reserved fields are written as zero.
 */
#ifndef QROCE_HW_H
#define QROCE_HW_H

#include "qroce_cmd.h"
#include "qroce_counters.h"
#include "qroce_queue.h"
#include "qroce_regs.h"

#endif
