/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Frames for the second node, which has requests outstanding and receives
 * posted on every connection. Lengths, checksum and ICRC are made right.
 */
#include "stage.h"
#include "stranger.h"

#define VICTIM (&nodes[1])
#define UDP_SIZE 8
#define ICRC_SIZE 4

enum {
    SEALED_FRAME,
    PLAIN_FRAME,
    WAIT,
    KINDS
};

static void put_length(uint8_t *field, size_t length)
{
    field[0] = length >> 8;
    field[1] = length;
}

static void seal(GByteArray *frame)
{
    size_t size = frame->len - ip_offset(frame);
    uint8_t *ip = frame->data + ip_offset(frame);
    bool ipv6 = ip[0] >> 4 == 6;
    size_t header = ipv6 ? 40 : 20;

    if (size >= header + UDP_SIZE + ICRC_SIZE) {
        put_length(ip + (ipv6 ? 4 : 2), ipv6 ? size - header : size);
        put_length(ip + header + 4, size - header);
        frame_seal(frame, true);
    }
}

static void run_frame(const Step *step)
{
    g_autoptr(GByteArray) frame = g_byte_array_sized_new(step->size + 1);

    g_byte_array_append(frame, step->data, step->size);
    if (step->kind == SEALED_FRAME && frame->len > 20) {
        seal(frame);
    }
    plug_inject(VICTIM->plug, frame->data, frame->len);
    /* Otherwise it comes in one batch with the next. */
    if (!(step->which & 1)) {
        stage_wait(0);
    }
}

static void run_wait(const Step *step)
{
    stage_wait(US << step->which % 24);
}

static void start(Connection connection, const char *faults)
{
    stage_init(false);
    set_faults(&nodes[0], "%s", faults);
    stage_post(connection, 0);
    stage_post(connection, 1);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    static StepHandler *const handlers[KINDS] = { run_frame, run_frame,
                                                  run_wait };
    const Region *region;

    if (!size) {
        return;
    }
    start(data[0] % CONNECTIONS, "none");
    nodes[0].paused = true;
    g_queue_clear_full(&VICTIM->plug->inbox, g_free);
    qroce_engine_observe(VICTIM->engine, data[0] >> 6);
    script_run(data + 1, size - 1, handlers, KINDS);
    stage_wait(MS);
    /* Nothing may change but what a key grants. */
    region = stage[1].sides[0].region;
    region_expect(region, 0, bytes_of(region, 0), STAGE_REGION_SIZE);
    region_expect(stage[1].secret, 0, NULL, 0);
    stage_end();
}

/* Lets both nodes run, and notes each frame on its way to the victim. */
static void record_frames(void)
{
    int64_t end = cable.now + 100 * US;
    uint64_t last = 0;

    do {
        for (const GList *l = VICTIM->plug->inbox.head; l; l = l->next) {
            const Frame *frame = l->data;

            if (frame->mark > last) {
                seed_step(&(Step){ SEALED_FRAME, l->next != NULL, frame->bytes,
                                   frame->length });
                last = frame->mark;
            }
        }
    } while (rig_step(end));
    g_assert_cmpuint(last, >, 0);
    g_assert_cmpuint(COUNT(VICTIM, RESP_REFUSALS), ==, 0);
}

void fuzz_make_seeds(void)
{
    static const char *const faults[] = { "none", "drop,nth=4",
                                          "ecn;duplicate=0.2" };

    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        for (int connection = 0; connection < CONNECTIONS; connection++) {
            seed_append(&connection, 1);
            start(connection, faults[i]);
            record_frames();
            seed_step(&(Step){ WAIT, 17 });
            stage_end();
            seed_end();
        }
    }
}
