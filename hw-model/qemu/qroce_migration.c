/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The engine's state in QEMU's migration stream: its size, then its bytes. */
#include "qemu/osdep.h"
#include "migration/qemu-file-types.h"
#include "qemu/error-report.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "qroce_migration.h"

static int put_engine(QEMUFile *f, void *opaque, size_t unused,
                      const VMStateField *field, JSONWriter *description)
{
    g_autoptr(GBytes) state = qroce_engine_save(*(QroceEngine **)opaque);

    qemu_put_be32(f, g_bytes_get_size(state));
    qemu_put_buffer(f, g_bytes_get_data(state, NULL), g_bytes_get_size(state));
    return 0;
}

/* Piece by piece, so that a wrong size alone takes no memory. */
static bool read_state(QEMUFile *f, GByteArray *state, uint32_t size)
{
    while (state->len < size) {
        size_t start = state->len;
        size_t piece = MIN(size - start, 1 * MiB);

        g_byte_array_set_size(state, start + piece);
        if (qemu_get_buffer(f, state->data + start, piece) != piece) {
            return false;
        }
    }
    return true;
}

static int get_engine(QEMUFile *f, void *opaque, size_t unused,
                      const VMStateField *field)
{
    g_autoptr(GByteArray) state = g_byte_array_new();
    g_autoptr(GError) error = NULL;
    uint32_t size = qemu_get_be32(f);

    if (size > QROCE_MAX_SAVED || !read_state(f, state, size)) {
        error_report("qroce: cannot load the saved state: "
                     "it is cut short, or its size of %u is wrong",
                     size);
        return -EINVAL;
    }
    if (!qroce_engine_load(*(QroceEngine **)opaque, state->data, size,
                           qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL), &error)) {
        error_report("qroce: cannot load the saved state: %s", error->message);
        return -EINVAL;
    }
    return 0;
}

const VMStateInfo qroce_vmstate_info_engine = {
    .name = "qroce-engine",
    .get = get_engine,
    .put = put_engine,
};
