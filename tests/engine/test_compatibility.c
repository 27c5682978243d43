/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * States that earlier releases stored still load. This does without the rig,
 * whose addresses may change while those in saved/version-1.state cannot.
 *
 * That is a device with two RC QPs connected to each other. The first has
 * done a READ, and has started a SEND that the second's SRQ has no receive
 * for, and behind it a WRITE through a window. A UD QP is in a group, and a
 * raw QP has a flow.
 */
#include "saved.h"

enum {
    COMMANDS = 0x0000,
    EVENTS = 0x1000,
    COMPLETIONS = 0x2000,
    SENDS = 0x3000,
    RECEIVES = 0x4000,
    SOURCE = 0x5000,
    RECEIVED = 0x6000,
    WRITTEN = 0x7000,
    RAM_SIZE = 0x8000,
};

#define SLOTS 8
#define LENGTH 700
#define REGION_KEY 0x10000
#define WINDOW_KEY 0x10142
#define RECEIVE_ID 9

typedef struct SendSlot {
    struct qroce_send_wqe header;
    struct qroce_sge sges[4];
} SendSlot;

typedef struct ReceiveSlot {
    struct qroce_recv_wqe header;
    struct qroce_sge sge;
} ReceiveSlot;

static _Alignas(64) uint8_t ram[RAM_SIZE];
static _Alignas(64) uint8_t device_memory[QROCE_MEMORY_SIZE];
static unsigned interrupts;

static void *map(void *opaque, uint64_t addr, size_t *len, bool write)
{
    if (addr >= RAM_SIZE) {
        return NULL;
    }
    *len = MIN(*len, RAM_SIZE - addr);
    return ram + addr;
}

static void written(void *opaque, uint64_t addr, size_t len)
{
}

static void interrupt(void *opaque, unsigned vector)
{
    interrupts++;
}

static void log_line(void *opaque, const char *message)
{
}

static bool guest_idle(void *opaque)
{
    return false;
}

static QroceEngine *device_new(void)
{
    static const QroceHostOps ops = {
        .map = map,
        .written = written,
        .device_memory_written = written,
        .interrupt = interrupt,
        .log = log_line,
        .guest_idle = guest_idle,
    };
    const QroceConfig config = {
        .mac = { 2, 0, 0, 0, 0, 1 },
        .seed = REGION_KEY >> 8,
        .device_memory = device_memory,
    };

    return qroce_engine_new(&config, &ops, NULL);
}

/* What the guest had written by then, and the receive that was missing. */
static void fill_ram(void)
{
    const SendSlot sends[SLOTS] = {
        [2] = { { 2, QROCE_WR_SEND, QROCE_WR_SIGNALED, 1 },
                { { SOURCE, LENGTH, REGION_KEY } } },
        [3] = { { 3, QROCE_WR_WRITE, QROCE_WR_SIGNALED, 1,
                  .rdma = { WRITTEN, WINDOW_KEY } },
                { { SOURCE, LENGTH, REGION_KEY } } },
    };
    const ReceiveSlot receives[SLOTS] = {
        { { RECEIVE_ID, 1 }, { RECEIVED, LENGTH, REGION_KEY } },
    };

    memset(ram, 0, sizeof(ram));
    memcpy(ram + SENDS, sends, sizeof(sends));
    ram[SENDS + sizeof(sends)] = 4;
    memcpy(ram + RECEIVES, receives, sizeof(receives));
    ram[RECEIVES + sizeof(receives)] = 1;
    for (unsigned i = 0; i < LENGTH; i++) {
        ram[SOURCE + i] = i % 251;
    }
}

static void run(QroceEngine *e, int64_t *now)
{
    for (unsigned i = 0; i < 20 && qroce_engine_deadline(e) != QROCE_NEVER;
         i++) {
        *now = MAX(*now, qroce_engine_deadline(e));
        qroce_engine_run(e, *now);
    }
}

static char *read_file(const char *name, size_t *size)
{
    g_autoptr(GError) error = NULL;
    char *contents;

    g_file_get_contents(g_test_get_filename(G_TEST_DIST, "saved", name, NULL),
                        &contents, size, &error);
    g_assert_no_error(error);
    return contents;
}

static void test_version_1(void)
{
    const struct qroce_cqe *cqes = (struct qroce_cqe *)(ram + COMPLETIONS);
    const uint64_t ids[] = { RECEIVE_ID, 2, 3 };
    size_t size;
    g_autofree uint8_t *state = (uint8_t *)read_file("version-1.state", &size);
    g_autoptr(GError) error = NULL;
    QroceEngine *e = device_new();
    int64_t now = 1;

    fill_ram();
    qroce_engine_load(e, state, size, now, &error);
    g_assert_no_error(error);
    run(e, &now);
    for (unsigned i = 0; i < G_N_ELEMENTS(ids); i++) {
        g_assert_cmphex(cqes[i].stamp, ==, QROCE_STAMP(i));
        g_assert_cmpuint(cqes[i].status, ==, QROCE_WC_SUCCESS);
        g_assert_cmpuint(cqes[i].wr_id, ==, ids[i]);
    }
    g_assert_cmphex(cqes[G_N_ELEMENTS(ids)].stamp, ==, 0);
    g_assert_cmpmem(ram + RECEIVED, LENGTH, ram + SOURCE, LENGTH);
    g_assert_cmpmem(ram + WRITTEN, LENGTH, ram + SOURCE, LENGTH);
    /* The CQ was armed. */
    g_assert_cmpuint(interrupts, ==, 1);
    qroce_engine_free(e);
}

/* Whatever loads must run, and give a state that loads again. */
static void test_each_byte_changed(void)
{
    static const uint8_t changes[] = { 0x01, 0x82 };
    size_t size;
    g_autofree uint8_t *state = (uint8_t *)read_file("version-1.state", &size);
    QroceEngine *e = device_new();
    unsigned loaded = 0;
    int64_t now = 1;

    for (size_t i = 0; i < size * sizeof(changes); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) again = NULL;

        state[i % size] ^= changes[i / size];
        if (qroce_engine_load(e, state, size, now, NULL)) {
            loaded++;
            fill_ram();
            run(e, &now);
            again = qroce_engine_save(e);
            qroce_engine_load(e, g_bytes_get_data(again, NULL),
                              g_bytes_get_size(again), now, &error);
            g_assert_no_error(error);
        }
        state[i % size] ^= changes[i / size];
    }
    g_assert_cmpuint(loaded, >, 100);
    qroce_engine_free(e);
}

static void add_names(GString *names, const char *kind,
                      const QroceRecord *record)
{
    g_string_append_printf(names, "%s:", kind);
    for (size_t i = 0; i < record->num_fields; i++) {
        if (record->fields[i].name) {
            g_string_append_printf(names, " %s", record->fields[i].name);
        }
    }
    g_string_append_c(names, '\n');
}

#define ADD_NAMES(type, kind) add_names(names, #kind, &qroce_##kind##_record);

/* Add a new field's name to that file, and never take one out. */
static void test_names(void)
{
    g_autofree char *promised = read_file("version-1.names", NULL);
    g_autoptr(GString) names = g_string_new(NULL);

    QROCE_RECORDS(ADD_NAMES)
    g_assert_cmpstr(names->str, ==, promised);
}

#if __has_builtin(__builtin_clear_padding)
/* @bytes is nonzero wherever the structure has a member. */
static void expect_rows(const char *type, const QroceRecord *record,
                        uint8_t *bytes)
{
    for (size_t i = 0; i < record->num_fields; i++) {
        const QroceField *field = &record->fields[i];

        memset(bytes + field->offset, 0, field->size * field->count);
    }
    for (size_t i = 0; i < record->size; i++) {
        if (bytes[i]) {
            g_error("saved_fields.c must say whether the member of %s at "
                    "offset %zu is saved",
                    type, i);
        }
    }
}

#define EXPECT_ROWS(type, kind)                             \
    {                                                       \
        g_autofree void *object = g_malloc(sizeof(type));   \
                                                            \
        memset(object, 0xff, sizeof(type));                 \
        __builtin_clear_padding((type *)object);            \
        expect_rows(#type, &qroce_##kind##_record, object); \
    }

static void test_every_member(void)
{
    QROCE_RECORDS(EXPECT_ROWS)
}
#else
static void test_every_member(void)
{
    g_test_skip("only GCC tells padding from members");
}
#endif

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/compatibility/every-member", test_every_member);
    g_test_add_func("/compatibility/names", test_names);
    g_test_add_func("/compatibility/version-1", test_version_1);
    g_test_add_func("/compatibility/each-byte-changed", test_each_byte_changed);
    return g_test_run();
}
