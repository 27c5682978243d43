/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Saved states. One that is accepted then runs, with its peer and its RAM. */
#include "stage.h"

void fuzz_run(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    Node *node = &nodes[1];

    stage_init(false);
    stage_post(RC_KERNEL, 0);
    stage_post(RC_KERNEL, 1);
    if (qroce_engine_load(node->engine, data, size, cable.now, &error)) {
        g_variant_unref(qroce_engine_inspect(node->engine, cable.now));
        stage_wait(MS);
        node_migrate(node);
    } else {
        g_assert_false(reg_read(node, QROCE_REG_STATUS) & QROCE_STATUS_ENABLED);
    }
    stage_end();
}

void fuzz_make_seeds(void)
{
    for (unsigned connection = 0; connection < CONNECTIONS; connection++) {
        stage_init(false);
        cable.capacity = 4;
        stage_post(connection, 0);
        stage_post(connection, 1);
        for (unsigned moment = 0; moment < 3; moment++) {
            g_autoptr(GBytes) state = qroce_engine_save(nodes[1].engine);

            seed_append(g_bytes_get_data(state, NULL), g_bytes_get_size(state));
            seed_end();
            stage_wait(4 * US);
        }
        stage_end();
    }
}
