/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <string.h>

#include "fuzz.h"

typedef struct Header {
    uint8_t kind;
    uint8_t which;
    uint16_t size;
} Header;

static GPtrArray *seeds;
static GByteArray *seed;

GPtrArray *fuzz_seeds(void)
{
    seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    fuzz_make_seeds();
    g_assert_cmpuint(seeds->len, >, 0);
    return g_steal_pointer(&seeds);
}

void seed_append(const void *data, size_t size)
{
    seed = g_byte_array_append(seed ? seed : g_byte_array_new(), data, size);
}

void seed_end(void)
{
    g_assert(seed);
    g_ptr_array_add(seeds, g_steal_pointer(&seed));
}

void seed_step(const Step *step)
{
    const Header header = { step->kind, step->which, step->size };

    seed_append(&header, sizeof(header));
    seed_append(step->data, step->size);
}

Step step_read(const Step *step, void *out, size_t size)
{
    size_t taken = MIN(step->size, size);

    memset(out, 0, size);
    if (!taken) {
        return *step;
    }
    memcpy(out, step->data, taken);
    return (Step){ step->kind, step->which, step->data + taken,
                   step->size - taken };
}

void script_run(const uint8_t *data, size_t size, StepHandler *const *handlers,
                size_t num_handlers)
{
    Step rest = { .data = data, .size = size };

    while (rest.size) {
        Header header;
        Step step;

        rest = step_read(&rest, &header, sizeof(header));
        step = (Step){ header.kind % num_handlers, header.which, rest.data,
                       MIN(header.size, rest.size) };
        handlers[step.kind](&step);
        rest.data += step.size;
        rest.size -= step.size;
    }
}
