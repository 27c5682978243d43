/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Cache control on x86-64. */
#include <emmintrin.h>

#include "fabric_internal.h"

void fabric_prefetch_room(const void *start, size_t size)
{
    /* For a baseline x86-64, the built-in only prefetches for reading. */
    for (size_t i = 0; i < size; i += FABRIC_CACHE_LINE) {
        __asm__("prefetchw %0" : : "m"(((const uint8_t *)start)[i]));
    }
}

void fabric_copy_past_caches(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size / sizeof(__m128i); i += 4) {
#pragma GCC unroll 4
        for (size_t j = i; j < i + 4; j++) {
            _mm_stream_si128((__m128i *)to + j,
                             _mm_loadu_si128((const __m128i *)from + j));
        }
    }
}

void fabric_copy_finish(void)
{
    _mm_sfence();
}
