/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The engine's state in QEMU's migration stream. */
#ifndef HW_NET_QROCE_MIGRATION_H
#define HW_NET_QROCE_MIGRATION_H

#include "migration/vmstate.h"
#include "qroce_engine.h"

extern const VMStateInfo qroce_vmstate_info_engine;

#define VMSTATE_QROCE_ENGINE(field, state) \
    VMSTATE_SINGLE(field, state, 0, qroce_vmstate_info_engine, QroceEngine *)

#endif
