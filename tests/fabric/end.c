/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <glib/gstdio.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "end.h"

#define MAX_FDS 1024
/* Only a test that has already failed waits this long. */
#define PATIENCE_MS 60000

typedef struct Watch {
    QroceFabricHandler *handler;
    void *arg;
} Watch;

const uint8_t broadcast[MAC_LEN] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
void (*on_listening)(void);

static Watch watches[MAX_FDS];
static int watch_limit;
static GList *ends;
static char *test_dir;

Mac mac_of(unsigned number)
{
    return (Mac){ { 0x02, 0, 0, number >> 16, number >> 8, number } };
}

const char *fabric_dir(void)
{
    return test_dir;
}

void make_fabric_dir(void)
{
    test_dir = g_dir_make_tmp("qroce-fabric-XXXXXX", NULL);
    g_assert_nonnull(test_dir);
}

/* It fails if an end has left its socket behind. */
void remove_fabric_dir(void)
{
    g_assert_no_errno(g_rmdir(test_dir));
    g_clear_pointer(&test_dir, g_free);
}

unsigned count_files(const char *dir)
{
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);
    unsigned count = 0;

    while (g_dir_read_name(listing)) {
        count++;
    }
    return count;
}

static void run_test(const void *test)
{
    unsigned descriptors = count_files("/proc/self/fd");

    make_fabric_dir();
    ((void (*)(void))test)();
    remove_fabric_dir();
    g_assert_cmpuint(count_files("/proc/self/fd"), ==, descriptors);
    for (int fd = 0; fd < watch_limit; fd++) {
        g_assert_null(watches[fd].handler);
    }
}

void add_fabric_test(const char *path, void (*test)(void))
{
    g_test_add_data_func(path, test, run_test);
}

static void host_watch(void *opaque, int fd, QroceFabricHandler *handler,
                       void *arg)
{
    void (*hook)(void) = on_listening;

    g_assert_cmpint(fd, <, MAX_FDS);
    watches[fd] = (Watch){ handler, arg };
    watch_limit = MAX(watch_limit, fd + 1);
    if (hook) {
        on_listening = NULL;
        hook();
    }
}

static void host_wake(void *opaque)
{
    ((End *)opaque)->wakes++;
}

static void host_warn(void *opaque, const char *message)
{
    g_string_append_printf(((End *)opaque)->warnings, "%s\n", message);
}

End *end_try_new(const char *dir, unsigned number, GError **error)
{
    static const QroceFabricHostOps ops = { host_watch, host_wake, host_warn };
    End *e = g_new0(End, 1);

    e->warnings = g_string_new(NULL);
    e->fabric = qroce_fabric_new(dir, &ops, e, error);
    if (!e->fabric) {
        end_free(e);
        return NULL;
    }
    e->link = qroce_fabric_link(e->fabric);
    e->ops = e->link->ops;
    memcpy(e->mac, mac_of(number).bytes, MAC_LEN);
    e->ops->announce(e->link, e->mac);
    ends = g_list_append(ends, e);
    return e;
}

End *end_new(unsigned number)
{
    GError *error = NULL;
    End *e = end_try_new(test_dir, number, &error);

    g_assert_no_error(error);
    return e;
}

void end_free(End *e)
{
    ends = g_list_remove(ends, e);
    g_clear_pointer(&e->fabric, qroce_fabric_free);
    g_string_free(e->warnings, true);
    g_free(e);
}

bool serve(int timeout_ms)
{
    static struct pollfd fds[MAX_FDS];
    int count = 0, ready;

    for (int fd = 0; fd < watch_limit; fd++) {
        if (watches[fd].handler) {
            fds[count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
        }
    }
    /* libFuzzer has a timer signal. */
    ready = TEMP_FAILURE_RETRY(poll(fds, count, timeout_ms));
    g_assert_cmpint(ready, >=, 0);
    for (int i = 0; i < count; i++) {
        Watch *watch = &watches[fds[i].fd];

        if (fds[i].revents && watch->handler) {
            watch->handler(watch->arg);
        }
    }
    return ready > 0;
}

void settle(void)
{
    size_t len;

    while (serve(0)) {
    }
    for (GList *item = ends; item; item = item->next) {
        End *e = item->data;

        while (e->ops->receive(e->link, &len)) {
        }
        end_flush(e);
        e->wakes = 0;
    }
}

void await_peers(End *e, unsigned count)
{
    while (qroce_fabric_peer_count(e->fabric) != count) {
        g_assert_true(serve(PATIENCE_MS));
    }
}

void end_sleep(End *e)
{
    end_flush(e);
    if (!e->ops->want_wakeups(e->link, true)) {
        g_assert_true(serve(PATIENCE_MS));
    }
    e->ops->want_wakeups(e->link, false);
}

static bool send_frame(End *e, const uint8_t *dmac, uint32_t number, size_t len,
                       QroceLinkStall *stall)
{
    uint8_t *frame = e->ops->reserve(e->link, dmac, len, stall);

    if (!frame) {
        g_assert_nonnull(stall);
        return false;
    }
    memcpy(frame, dmac, MAC_LEN);
    memcpy(frame + MAC_LEN, e->mac, MAC_LEN);
    memcpy(frame + 2 * MAC_LEN, &number, sizeof(number));
    for (size_t i = MIN_FRAME; i < len; i++) {
        frame[i] = number + i;
    }
    return e->ops->commit(e->link, &e->mark);
}

bool end_send(End *e, const uint8_t *dmac, uint32_t number, size_t len)
{
    return send_frame(e, dmac, number, len, &e->stall);
}

bool end_send_or_drop(End *e, const uint8_t *dmac, uint32_t number, size_t len)
{
    return send_frame(e, dmac, number, len, NULL);
}

uint32_t end_fill(End *e, const uint8_t *dmac, size_t len)
{
    uint32_t count = 0;

    while (end_send(e, dmac, count, len)) {
        count++;
        g_assert_cmpuint(count * len, <=, FABRIC_RING_SIZE);
    }
    end_flush(e);
    return count;
}

void end_flush(End *e)
{
    e->ops->flush(e->link, false);
}

size_t end_take(End *e, uint32_t *number)
{
    size_t len;
    const uint8_t *frame = e->ops->receive(e->link, &len);

    if (!frame) {
        return 0;
    }
    g_assert_cmpuint(len, >=, MIN_FRAME);
    memcpy(number, frame + 2 * MAC_LEN, sizeof(*number));
    for (size_t i = MIN_FRAME; i < len; i++) {
        g_assert_cmpuint(frame[i], ==, (uint8_t)(*number + i));
    }
    return len;
}

void end_expect(End *e, uint32_t number, size_t len)
{
    uint32_t found = 0;

    g_assert_cmpuint(end_take(e, &found), ==, len);
    g_assert_cmpuint(found, ==, number);
}

void end_expect_nothing(End *e)
{
    size_t len;

    g_assert_null(e->ops->receive(e->link, &len));
}

void assert_reaches(End *from, End *to)
{
    g_assert_true(end_send(from, to->mac, 77, 100));
    end_flush(from);
    end_expect(to, 77, 100);
    end_expect_nothing(to);
    end_flush(to);
}

pid_t spawn(void (*body)(unsigned), unsigned arg)
{
    pid_t child = fork();

    g_assert_cmpint(child, >=, 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int fd = 0; fd < watch_limit; fd++) {
            if (watches[fd].handler) {
                watches[fd].handler = NULL;
                close(fd);
            }
        }
        ends = NULL;
        body(arg);
        _exit(0);
    }
    return child;
}

void await_success(pid_t child)
{
    int status;

    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    g_assert_cmpint(status, ==, 0);
}
