/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fuzz target is linked with libfuzzer.c for a real search, and with
 * quick.c for the short pass in the tests.
 */
#ifndef QROCE_TEST_FUZZ_H
#define QROCE_TEST_FUZZ_H

#include <glib.h>
#include <stdint.h>

/* Each target has these two. The second makes inputs out of real traffic. */
void fuzz_run(const uint8_t *data, size_t size);
void fuzz_make_seeds(void);

/* Runs fuzz_make_seeds(), and returns a GByteArray for each seed. */
GPtrArray *fuzz_seeds(void);
/* The seed that is being made grows, or is complete. */
void seed_append(const void *data, size_t size);
void seed_end(void);

/* An input may be a script: a row of steps, each with its own bytes. */
typedef struct Step {
    uint8_t kind;
    uint8_t which;
    const uint8_t *data;
    size_t size;
} Step;

typedef void StepHandler(const Step *step);

void script_run(const uint8_t *data, size_t size, StepHandler *const *handlers,
                size_t num_handlers);
void seed_step(const Step *step);
/* Fills @out from the step's bytes, then with zeroes. Returns the rest. */
Step step_read(const Step *step, void *out, size_t size);

#endif
