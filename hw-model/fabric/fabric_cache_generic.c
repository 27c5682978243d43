/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Cache control on other hosts, where no write goes past the caches. */
#include <string.h>

#include "fabric_internal.h"

void fabric_prefetch_room(const void *start, size_t size)
{
    for (size_t i = 0; i < size; i += FABRIC_CACHE_LINE) {
        __builtin_prefetch((const uint8_t *)start + i, 1);
    }
}

void fabric_copy_past_caches(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

void fabric_copy_finish(void)
{
}
