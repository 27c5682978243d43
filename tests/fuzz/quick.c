/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The seeds, and the same few mutations of them in every run. Needs no clang.
 */
#include "fuzz.h"

#define MUTATIONS 300

static void mutate(GRand *random, uint8_t *data, size_t size)
{
    static const uint8_t edges[] = { 0, 1, 2, 0x10, 0x7f, 0x80, 0xff };

    for (int changes = 1 << g_rand_int_range(random, 0, 5); changes;
         changes--) {
        uint8_t *byte = &data[g_rand_int(random) % size];

        if (g_rand_boolean(random)) {
            *byte ^= 1 << g_rand_int_range(random, 0, 8);
        } else {
            *byte = edges[g_rand_int(random) % sizeof(edges)];
        }
    }
}

static void test_quick(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) seeds = fuzz_seeds();

    for (unsigned i = 0; i < seeds->len + MUTATIONS; i++) {
        const GByteArray *seed = seeds->pdata[i % seeds->len];
        g_autofree uint8_t *input = g_memdup2(seed->data, seed->len);

        if (i >= seeds->len) {
            mutate(random, input, seed->len);
        }
        fuzz_run(input, seed->len);
    }
}

int main(int argc, char **argv)
{
    g_autofree char *name = g_path_get_basename(argv[0]);
    g_autofree char *path = g_strconcat("/", name, NULL);

    g_test_init(&argc, &argv, NULL);
    g_test_add_func(path, test_quick);
    return g_test_run();
}
