/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fault specifications. One that is accepted is then let loose on traffic. */
#include "stage.h"

void fuzz_run(const uint8_t *data, size_t size)
{
    g_autofree char *spec = g_strndup(size ? (const char *)data : "", size);
    g_autoptr(GError) error = NULL;

    if (!qroce_faults_check(spec, &error)) {
        g_assert_true(g_utf8_validate(error->message, -1, NULL));
        g_assert_null(strchr(error->message, '\n'));
        return;
    }
    stage_init(false);
    for (Node *node = nodes; node < nodes + NUM_PLUGS; node++) {
        set_faults(node, "%s", spec);
        qroce_engine_observe(node->engine, QROCE_OBSERVE_FRAMES);
        ring(node, CONTEXT, QROCE_DB_ARM,
             stage[node - nodes].sides[0].cq->number);
        CMD(node, CREATE_QP, 0);
    }
    stage_post(RC_KERNEL, 0);
    stage_post(UD, 1);
    stage_wait(MS);
    g_variant_unref(qroce_engine_inspect(nodes[0].engine, cable.now));
    set_faults(&nodes[0], "none");
    stage_end();
}

void fuzz_make_seeds(void)
{
    static const char *const specs[] = {
        "drop=0.02,seed=7",
        "drop,opcode=ack,nth=3,count=all",
        "delay=5ms,chance=10%; corrupt=0.3,dir=both",
        "duplicate=50%,qp=0x2,dir=rx\nreorder,peer=192.0.2.2,count=3",
        "ecn; rate=100mbit,after=2us",
        "partition,peer=2001:db8::1,dir=tx",
        "status=rem_access_err,opcode=write,nth=2",
        "cq-overrun,opcode=recv; lose-interrupt",
        "command-fail,opcode=create_qp; command-hang=0.5",
        "link-flap=2s,after=3us; qp-error,after=5us; fatal,after=1ms",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(specs); i++) {
        g_assert_true(qroce_faults_check(specs[i], NULL));
        seed_append(specs[i], strlen(specs[i]));
        seed_end();
    }
}
