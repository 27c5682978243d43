/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libFuzzer's entry points. The seeds go to the folder in QROCE_CORPUS. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void print_cpu_time(void)
{
    fprintf(stderr, "stat::cpu_time_sec:             %ld\n",
            clock() / CLOCKS_PER_SEC);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *corpus = g_getenv("QROCE_CORPUS");
    g_autoptr(GPtrArray) seeds = corpus ? fuzz_seeds() : g_ptr_array_new();

    for (unsigned i = 0; i < seeds->len; i++) {
        g_autofree char *path = g_strdup_printf("%s/seed-%u", corpus, i);
        const GByteArray *seed = seeds->pdata[i];
        g_autoptr(GError) error = NULL;

        g_file_set_contents_full(path, (const char *)seed->data, seed->len,
                                 G_FILE_SET_CONTENTS_NONE, 0644, &error);
        g_assert_no_error(error);
    }
    atexit(print_cpu_time);
    /* A critical message from glib is a misuse of it. */
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(data, size);
    return 0;
}
