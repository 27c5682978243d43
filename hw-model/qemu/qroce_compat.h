/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What differs between QEMU's versions. */
#ifndef QROCE_COMPAT_H
#define QROCE_COMPAT_H

#if QEMU_VERSION_MAJOR >= 11
#include "hw/core/qdev.h"
#include "hw/core/qdev-properties.h"
#include "system/memory_cached.h"
#else
#include "hw/qdev-core.h"
#include "hw/qdev-properties.h"
#endif

/* What the last argument of a class_init points to. */
#if QEMU_VERSION_MAJOR == 10 && QEMU_VERSION_MINOR == 0
typedef void QroceClassData;
#else
typedef const void QroceClassData;
#endif

#endif
