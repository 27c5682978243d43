/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "harness.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEETING_PORT "18600"
#define CASE_SECONDS 240

typedef enum Role {
    REQUESTER = 1,
    RESPONDER = 2,
    BOTH = REQUESTER | RESPONDER,
} Role;

typedef struct Case {
    const char *path;
    CaseFunc *func;
    const void *row;
} Case;

static GSList *cases;
static Role role;
static int peer = -1;

void add_case(const char *path, CaseFunc *func, const void *row)
{
    Case added = { path, func, row };

    cases = g_slist_append(cases, g_memdup2(&added, sizeof(added)));
}

bool is_requester(void)
{
    return role & REQUESTER;
}

bool is_responder(void)
{
    return role & RESPONDER;
}

static int variable(const char *name)
{
    return g_ascii_strtoll(MUST(g_getenv(name)), NULL, 10);
}

int node_count(void)
{
    return variable("QROCE_NODES");
}

int node_number(void)
{
    return variable("QROCE_NODE") + 1;
}

void exchange(const void *mine, void *theirs, size_t size)
{
    if (role == BOTH) {
        memmove(theirs, mine, size);
    } else if (send(peer, mine, size, MSG_NOSIGNAL) != (ssize_t)size ||
               recv(peer, theirs, size, MSG_WAITALL) != (ssize_t)size) {
        g_error("the other side has ended");
    }
}

static uint64_t from(Role sender, uint64_t value)
{
    uint64_t theirs;

    exchange(&value, &theirs, sizeof(value));
    return role & sender ? value : theirs;
}

uint64_t from_requester(uint64_t value)
{
    return from(REQUESTER, value);
}

uint64_t from_responder(uint64_t value)
{
    return from(RESPONDER, value);
}

void meet(void)
{
    from(BOTH, 0);
}

bool peer_is_waiting(void)
{
    return poll(&(struct pollfd){ .fd = peer, .events = POLLIN }, 1, 0) == 1;
}

void shell(const char *format, ...)
{
    g_autofree char *command = NULL;
    g_autoptr(GError) error = NULL;
    va_list args;
    int status;

    va_start(args, format);
    command = g_strdup_vprintf(format, args);
    va_end(args);

    if (!g_spawn_sync(NULL, (char *[]){ "/bin/sh", "-ec", command, NULL }, NULL,
                      0, NULL, NULL, NULL, NULL, &status, &error) ||
        !g_spawn_check_wait_status(status, &error)) {
        g_error("%s: %s", command, error->message);
    }
}

static int wait_status(pid_t child)
{
    int status;

    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    return status;
}

void assert_child_succeeds(pid_t child)
{
    assert_ok(wait_status(child));
}

static int opened(int fd)
{
    if (fd < 0) {
        g_error("no file descriptor: %s", g_strerror(errno));
    }
    return fd;
}

/* Nodes work in pairs, of which the first is the requester. */
static bool is_first_of_pair(void)
{
    return node_number() % 2;
}

/* A new connection for each case, so that a failed one leaves nothing. */
static int connect_nodes(void)
{
    static int listener = -1;
    g_autofree char *name = g_strdup_printf("node%d", (node_number() - 1) & ~1);
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *first;
    int fd;

    assert_ok(getaddrinfo(name, MEETING_PORT, &hints, &first));
    if (listener < 0 && is_first_of_pair()) {
        listener = opened(socket(first->ai_family, SOCK_STREAM, 0));
        assert_ok(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 },
                             sizeof(int)));
        assert_ok(bind(listener, first->ai_addr, first->ai_addrlen));
        assert_ok(listen(listener, 1));
    }
    if (listener >= 0) {
        fd = opened(accept(listener, NULL, NULL));
    } else {
        fd = opened(socket(first->ai_family, SOCK_STREAM, 0));
        WAIT_FOR(!connect(fd, first->ai_addr, first->ai_addrlen));
    }
    freeaddrinfo(first);
    assert_ok(
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
    return fd;
}

/* Takes the connection. The side's own TAP output would confuse ours. */
static pid_t start_side(const Case *c, Role side, int connection, int other,
                        int log)
{
    pid_t child = fork();

    g_assert_cmpint(child, >=, 0);
    if (!child) {
        role = side;
        peer = connection;
        close(other);
        dup2(opened(open("/dev/null", O_WRONLY)), STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        g_log_set_default_handler(g_log_default_handler, NULL);
        alarm(CASE_SECONDS);
        c->func(c->row);
        /* Neither side takes its QPs away while the other needs them. */
        meet();
        _exit(0);
    }
    close(connection);
    return child;
}

static void finish_side(pid_t child, int log)
{
    int status = wait_status(child);
    g_autoptr(GMappedFile) text = NULL;

    if (status || g_test_verbose()) {
        text = MUST(g_mapped_file_new_from_fd(log, false, NULL));
        g_test_message("%.*s", (int)g_mapped_file_get_length(text),
                       g_mapped_file_get_contents(text) ?: "");
        assert_ok(ftruncate(log, 0));
    }
    if (status) {
        g_test_message("wait status %#x", status);
        g_test_fail();
    }
}

static void run_case(const void *data)
{
    const Case *c = data;
    int log = opened(memfd_create("log", 0));
    pid_t requester;
    int ends[2];

    assert_ok(fcntl(log, F_SETFL, O_APPEND));
    if (g_str_has_prefix(c->path, "/local") ||
        g_str_has_prefix(c->path, "/final")) {
        finish_side(start_side(c, BOTH, -1, -1, log), log);
    } else if (node_count() > 1) {
        finish_side(start_side(c, is_first_of_pair() ? REQUESTER : RESPONDER,
                               connect_nodes(), -1, log),
                    log);
    } else {
        assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        requester = start_side(c, REQUESTER, ends[0], ends[1], log);
        finish_side(start_side(c, RESPONDER, ends[1], -1, log), log);
        finish_side(requester, log);
    }
    close(log);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (GSList *item = cases; item; item = item->next) {
        Case *c = item->data;

        g_test_add_data_func(c->path, c, run_case);
    }
    return g_test_run();
}
