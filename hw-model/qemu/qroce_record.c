/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writing a device's frames and steps to files. */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qemu/timer.h"
#include "qroce_record.h"

/* pcapng, in the host's byte order. */
#define BLOCK_SECTION 0x0a0d0d0a
#define BLOCK_INTERFACE 1
#define BLOCK_PACKET 6
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define LINK_ETHERNET 1
#define OPTION_END 0
#define OPTION_COMMENT 1
#define OPTION_PACKET_FLAGS 2
#define OPTION_TIME_RESOLUTION 9
#define FLAG_INBOUND 1
#define FLAG_OUTBOUND 2
#define SNAP_LENGTH 65535

void qroce_record_close(QroceRecord *r)
{
    if (r->path) {
        qemu_close(r->fd);
        g_clear_pointer(&r->path, g_free);
    }
}

static void record_write(QroceRecord *r, const void *data, size_t len)
{
    if (qemu_write_full(r->fd, data, len) != len) {
        warn_report("qroce: recording to %s has stopped: %s", r->path,
                    strerror(errno));
        qroce_record_close(r);
    }
}

static bool record_open(QroceRecord *r, const char *path, const void *header,
                        size_t len, Error **errp)
{
    int fd = -1;

    if (path[0]) {
        /* It shows the guest's data. */
        fd = qemu_create(path, O_WRONLY | O_TRUNC | O_BINARY, 0600, errp);
        if (fd < 0) {
            return false;
        }
        if (qemu_write_full(fd, header, len) != len) {
            error_setg_errno(errp, errno, "Could not write to '%s'", path);
            qemu_close(fd);
            return false;
        }
    }
    qroce_record_close(r);
    *r = (QroceRecord){ .path = path[0] ? g_strdup(path) : NULL, .fd = fd };
    return true;
}

static void put_padded(GByteArray *out, const void *data, size_t len)
{
    static const uint8_t zeroes[3];

    g_byte_array_append(out, data, len);
    g_byte_array_append(out, zeroes, -len % 4);
}

static void put_word(GByteArray *out, uint32_t word)
{
    put_padded(out, &word, sizeof(word));
}

static void put_halves(GByteArray *out, uint16_t first, uint16_t second)
{
    const uint16_t halves[] = { first, second };

    put_padded(out, halves, sizeof(halves));
}

static void put_option(GByteArray *out, uint16_t code, const void *data,
                       uint16_t len)
{
    put_halves(out, code, len);
    put_padded(out, data, len);
}

/* Returns the block's offset, for end_block(). */
static size_t begin_block(GByteArray *out, uint32_t type)
{
    size_t start = out->len;

    put_word(out, type);
    put_word(out, 0);
    return start;
}

static void end_block(GByteArray *out, size_t start)
{
    put_halves(out, OPTION_END, 0);
    put_word(out, out->len + sizeof(uint32_t) - start);
    stl_he_p(out->data + start + sizeof(uint32_t), out->len - start);
}

bool qroce_record_frames_to(QroceRecord *r, const char *path, Error **errp)
{
    const int64_t unknown_length = -1;
    const uint8_t nanoseconds = 9;
    g_autoptr(GByteArray) out = g_byte_array_new();
    size_t start = begin_block(out, BLOCK_SECTION);

    put_word(out, BYTE_ORDER_MAGIC);
    put_halves(out, 1, 0); /* The version. */
    put_padded(out, &unknown_length, sizeof(unknown_length));
    end_block(out, start);

    start = begin_block(out, BLOCK_INTERFACE);
    put_halves(out, LINK_ETHERNET, 0);
    put_word(out, SNAP_LENGTH);
    put_option(out, OPTION_TIME_RESOLUTION, &nanoseconds, sizeof(nanoseconds));
    end_block(out, start);
    return record_open(r, path, out->data, out->len, errp);
}

void qroce_record_frame(QroceRecord *r, const uint8_t *data, size_t len,
                        bool sent, const char *note)
{
    const uint32_t flags = sent ? FLAG_OUTBOUND : FLAG_INBOUND;
    const size_t kept = MIN(len, SNAP_LENGTH);
    const uint64_t now = get_clock_realtime();
    g_autoptr(GByteArray) out = g_byte_array_new();
    size_t start = begin_block(out, BLOCK_PACKET);

    put_word(out, 0); /* The interface. */
    put_word(out, now >> 32);
    put_word(out, now);
    put_word(out, kept);
    put_word(out, len);
    put_padded(out, data, kept);
    put_option(out, OPTION_PACKET_FLAGS, &flags, sizeof(flags));
    if (note[0]) {
        g_autofree char *comment = g_utf8_make_valid(note, -1);

        put_option(out, OPTION_COMMENT, comment, strlen(comment));
    }
    end_block(out, start);
    record_write(r, out->data, out->len);
}

/* The format allows an array that never ends. */
bool qroce_record_steps_to(QroceRecord *r, const char *path, Error **errp)
{
    static const char header[] = "[\n";

    return record_open(r, path, header, strlen(header), errp);
}

/* The texts in a step are the engine's own names, and need no escapes. */
void qroce_record_step(QroceRecord *r, const QroceTrace *step)
{
    static const char *const kinds[] = {
        [QROCE_TRACE_DOORBELL] = "doorbell",
        [QROCE_TRACE_REQUEST] = "request",
        [QROCE_TRACE_SENT] = "sent",
        [QROCE_TRACE_RECEIVED] = "received",
        [QROCE_TRACE_COMPLETION] = "completion",
    };
    const char *kind = kinds[step->kind];
    int64_t now = get_clock();
    g_autofree char *line = g_strdup_printf(
        "{\"name\":\"%s%s%s\",\"cat\":\"%s\",\"ph\":\"X\",\"dur\":0,"
        "\"ts\":%" PRId64 ".%03d,\"pid\":1,\"tid\":%u,"
        "\"args\":{\"opcode\":\"%s\",\"length\":%u,\"wr_id\":\"0x%" PRIx64 "\","
        "\"index\":%u,\"status\":\"%s\",\"psn\":%u,\"packets\":%u,"
        "\"peer_qp\":%u}},\n",
        kind, step->opcode[0] ? " " : "", step->opcode, kind, now / SCALE_US,
        (int)(now % SCALE_US), step->qpn, step->opcode, step->length,
        step->wr_id, step->index, step->status, step->psn, step->packets,
        step->peer_qpn);

    record_write(r, line, strlen(line));
}
