/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A guest's process 1. It runs the launcher's jobs and sends back their output
 * and status. scripts/launcher/agent.py is the other end.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUEST_FIFO "/run/qroce-requests"
#define MAX_STREAMS 512
#define CHUNK 32000

typedef enum Kind {
    RUN,
    KILL,
    READY,
    STDOUT,
    STDERR,
    EXIT,
    REQUEST
} Kind;

typedef struct Header {
    uint32_t kind;
    uint32_t job;
    uint32_t length;
} Header;

/* A pipe to forward. It outlives its job if a background process holds it. */
typedef struct Stream {
    Kind kind;
    uint32_t job;
} Stream;

typedef struct Job {
    uint32_t id;
    pid_t pid;
    struct Job *next;
} Job;

enum {
    PORT,
    SIGNALS,
    FIRST_STREAM
};

static struct pollfd fds[MAX_STREAMS];
static Stream streams[MAX_STREAMS];
static int fd_count = FIRST_STREAM;
static Job *jobs;

static long check(long result, const char *what)
{
    if (result < 0) {
        err(1, "%s", what);
    }
    return result;
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory) {
        err(1, "calloc");
    }
    return memory;
}

static void receive_all(void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        long got = read(fds[PORT].fd, (char *)data + done, length - done);

        if (got <= 0) {
            errx(1, "the launcher is gone");
        }
        done += got;
    }
}

static void send_message(Kind kind, uint32_t job, const void *data,
                         uint32_t length)
{
    static char message[sizeof(Header) + CHUNK];
    Header header = { kind, job, length };
    size_t size = sizeof(header) + length;

    memcpy(mempcpy(message, &header, sizeof(header)), data, length);
    for (size_t done = 0; done < size;) {
        done += check(write(fds[PORT].fd, message + done, size - done), "port");
    }
}

static void add_stream(int fd, Kind kind, uint32_t job)
{
    if (fd_count == MAX_STREAMS) {
        errx(1, "too many jobs");
    }
    streams[fd_count] = (Stream){ kind, job };
    fds[fd_count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

static void remove_stream(int index)
{
    close(fds[index].fd);
    fds[index] = fds[--fd_count];
    streams[index] = streams[fd_count];
}

static long forward(int index)
{
    static char data[CHUNK];
    long got = check(read(fds[index].fd, data, sizeof(data)), "pipe");

    if (got) {
        send_message(streams[index].kind, streams[index].job, data, got);
    }
    return got;
}

/* The strings are the folder, the variables, an empty one, the arguments. */
static void become_job(char *strings, size_t length)
{
    char **argv = allocate(length + 1, sizeof(*argv));
    char *word = strchr(strings, 0) + 1;
    sigset_t none;

    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    check(chdir(strings), strings);
    clearenv();
    for (; *word; word = strchr(word, 0) + 1) {
        putenv(word);
    }
    word++;
    for (int i = 0; word < strings + length; word = strchr(word, 0) + 1) {
        argv[i++] = word;
    }
    if (!argv[0]) {
        errx(1, "the job has no command");
    }
    execvp(argv[0], argv);
    program_invocation_short_name = "qroce";
    err(errno == ENOENT ? 127 : 126, "%s", argv[0]);
}

static void start_job(uint32_t id, char *strings, size_t length)
{
    Job *job = allocate(1, sizeof(*job));
    int out[2], errors[2];

    check(pipe2(out, O_CLOEXEC), "pipe");
    check(pipe2(errors, O_CLOEXEC), "pipe");
    *job = (Job){ id, (pid_t)check(fork(), "fork"), jobs };
    if (!job->pid) {
        int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

        dup2((int)check(null, "/dev/null"), STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
        become_job(strings, length);
    }
    jobs = job;
    close(out[1]);
    close(errors[1]);
    add_stream(out[0], STDOUT, id);
    add_stream(errors[0], STDERR, id);
}

static void kill_job(uint32_t id)
{
    for (Job *job = jobs; job; job = job->next) {
        if (job->id == id) {
            /* A job that has only just forked has no group yet. */
            kill(job->pid, SIGKILL);
            kill(-job->pid, SIGKILL);
        }
    }
}

static void serve_launcher(void)
{
    Header header;
    char *body;

    receive_all(&header, sizeof(header));
    body = allocate(header.length + 1, 1);
    receive_all(body, header.length);
    if (header.kind == RUN) {
        start_job(header.job, body, header.length);
    } else {
        kill_job(header.job);
    }
    free(body);
}

/* All that the job wrote goes out ahead of its status. */
static void finish_job(uint32_t id, int status)
{
    uint8_t code =
        WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);

    for (int i = FIRST_STREAM; i < fd_count; i++) {
        int waiting = 0;

        if (streams[i].job == id) {
            ioctl(fds[i].fd, FIONREAD, &waiting);
        }
        for (long left = waiting; left > 0;) {
            left -= forward(i);
        }
    }
    send_message(EXIT, id, &code, 1);
}

static void reap(void)
{
    struct signalfd_siginfo info;
    int status;
    pid_t pid;

    check(read(fds[SIGNALS].fd, &info, sizeof(info)), "signalfd");
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        for (Job **link = &jobs; *link; link = &(*link)->next) {
            Job *job = *link;

            if (job->pid == pid) {
                finish_job(job->id, status);
                *link = job->next;
                free(job);
                break;
            }
        }
    }
}

static void open_channels(const char *port)
{
    sigset_t children;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    fds[SIGNALS].fd =
        (int)check(signalfd(-1, &children, SFD_CLOEXEC), "signals");
    fds[PORT].fd = (int)check(open(port, O_RDWR | O_CLOEXEC), port);
    fds[SIGNALS].events = fds[PORT].events = POLLIN;

    check(mkfifo(REQUEST_FIFO, 0600), REQUEST_FIFO);
    add_stream((int)check(open(REQUEST_FIFO, O_RDWR | O_CLOEXEC), REQUEST_FIFO),
               REQUEST, 0);
}

int main(int argc, char **argv)
{
    const struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

    if (argc != 2) {
        errx(1, "usage: agent PORT");
    }
    check(setrlimit(RLIMIT_MEMLOCK, &unlimited), "setrlimit");
    open_channels(argv[1]);
    send_message(READY, 0, "", 0);
    for (;;) {
        check(poll(fds, fd_count, -1), "poll");
        for (int i = fd_count - 1; i >= FIRST_STREAM; i--) {
            if (fds[i].revents && !forward(i)) {
                remove_stream(i);
            }
        }
        if (fds[SIGNALS].revents) {
            reap();
        }
        if (fds[PORT].revents) {
            serve_launcher();
        }
    }
}
