/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Ends that come, stop, leave and die, and the folder they meet in. */
#include <glib/gstdio.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "end.h"

#define CROWD 12

static void test_everyone_meets(void)
{
    End *all[CROWD];

    for (unsigned i = 0; i < CROWD; i++) {
        all[i] = end_new(i);
        if (i % 3 == 0) {
            serve(0);
        }
    }
    settle();
    for (unsigned i = 0; i < CROWD; i++) {
        g_assert_cmpuint(qroce_fabric_peer_count(all[i]->fabric), ==,
                         CROWD - 1);
        for (unsigned j = 1; j < CROWD; j++) {
            assert_reaches(all[i], all[(i + j) % CROWD]);
        }
    }
    for (unsigned i = 0; i < CROWD; i++) {
        end_free(all[i]);
    }
}

static End *rival;

static void start_rival(void)
{
    rival = end_new(2);
}

/* IDs are random, so either end's call wins in about half of the rounds. */
static void test_both_call_at_once(void)
{
    for (unsigned round = 0; round < 32; round++) {
        g_autoptr(End) a = NULL;

        on_listening = start_rival;
        a = end_new(1);
        settle();
        g_assert_cmpuint(qroce_fabric_peer_count(a->fabric), ==, 1);
        g_assert_cmpuint(qroce_fabric_peer_count(rival->fabric), ==, 1);
        end_send(a, broadcast, 1, 60);
        end_flush(a);
        end_expect(rival, 1, 60);
        assert_reaches(a, rival);
        assert_reaches(rival, a);
        g_assert_cmpstr(a->warnings->str, ==, "");
        g_assert_cmpstr(rival->warnings->str, ==, "");
        end_free(rival);
    }
}

/* Its own frames tell the others that this end has met them all. */
static void greet_crowd(unsigned number)
{
    g_autoptr(End) e = end_new(number);
    uint32_t heard = 1u << number, other;

    await_peers(e, CROWD - 1);
    end_send(e, broadcast, number, 60);
    while (heard != (1u << CROWD) - 1) {
        end_sleep(e);
        while (end_take(e, &other)) {
            g_assert_false(heard & 1u << other);
            heard |= 1u << other;
        }
    }
    end_flush(e);
    g_assert_cmpstr(e->warnings->str, ==, "");
}

static void test_processes_start_together(void)
{
    pid_t children[CROWD];

    for (unsigned round = 0; round < 10; round++) {
        for (unsigned i = 0; i < CROWD; i++) {
            children[i] = spawn(greet_crowd, i);
        }
        for (unsigned i = 0; i < CROWD; i++) {
            await_success(children[i]);
        }
    }
}

static void test_frames_before_the_answer(void)
{
    g_autoptr(End) a = end_new(1);
    g_autoptr(End) b = end_new(2);

    end_send(b, broadcast, 1, 60);
    end_flush(b);
    await_peers(a, 1);
    end_expect(a, 1, 60);

    /* A sleeps, and B has not seen its ring, and so its ticket, yet. */
    g_assert_cmpuint(qroce_fabric_peer_count(b->fabric), ==, 0);
    g_assert_false(a->ops->want_wakeups(a->link, true));
    end_send(b, broadcast, 2, 60);
    end_flush(b);
    a->wakes = 0;
    while (serve(0)) {
    }
    g_assert_cmpuint(a->wakes, ==, 1);
    end_expect(a, 2, 60);
}

static void test_last_frames_arrive(void)
{
    g_autoptr(End) a = end_new(1);
    End *b = end_new(2);
    Mac mac = mac_of(2);
    uint32_t count;

    settle();
    count = end_fill(b, a->mac, 1000);
    end_free(b);
    await_peers(a, 0);
    for (uint32_t i = 0; i < count; i++) {
        end_expect(a, i, 1000);
        end_flush(a);
    }
    g_assert_false(a->ops->want_wakeups(a->link, true));
    end_send(a, mac.bytes, 1, 60);
    g_assert_cmpint(a->ops->peer_state(a->link, mac.bytes, a->mark), ==,
                    QROCE_PEER_SILENT);
}

static void join_and_stop(unsigned peers)
{
    End *e = end_new(9);

    await_peers(e, peers);
    raise(SIGSTOP);
    for (;;) {
        settle();
        end_sleep(e);
    }
}

static void await_stop(pid_t child)
{
    int status;

    g_assert_cmpint(waitpid(child, &status, WUNTRACED), ==, child);
    g_assert_true(WIFSTOPPED(status));
}

static void kill_and_reap(pid_t child)
{
    kill(child, SIGKILL);
    g_assert_cmpint(waitpid(child, NULL, 0), ==, child);
}

static void test_stopped_then_killed(void)
{
    g_autoptr(End) a = end_new(1);
    g_autoptr(End) b = NULL;
    pid_t child = spawn(join_and_stop, 1);
    Mac stopped = mac_of(9);

    await_peers(a, 1);
    await_stop(child);
    b = end_new(2);
    settle();
    end_fill(a, stopped.bytes, 1000);
    g_assert_cmpint(a->ops->peer_state(a->link, stopped.bytes, a->mark), ==,
                    QROCE_PEER_BEHIND);
    assert_reaches(a, b);
    assert_reaches(b, a);

    g_assert_false(a->ops->want_wakeups(a->link, true));
    kill(child, SIGKILL);
    await_peers(a, 1);
    g_assert_cmpuint(a->wakes, >, 0);
    g_assert_cmpint(a->ops->peer_state(a->link, stopped.bytes, a->mark), ==,
                    QROCE_PEER_SILENT);
    g_assert_true(end_send(a, stopped.bytes, 0, 1000));
    kill_and_reap(child);
    settle();
    g_assert_cmpuint(count_files(fabric_dir()), ==, 2);
}

static void test_stopped_before_answering(void)
{
    pid_t child = spawn(join_and_stop, 0);
    g_autoptr(End) a = NULL;
    g_autoptr(End) b = NULL;
    Mac stopped = mac_of(9), dead = mac_of(3);
    End *dying;

    await_stop(child);
    a = end_new(1);
    b = end_new(2);
    dying = end_new(3);
    settle();
    end_free(dying);
    settle();
    assert_reaches(a, b);
    /* A VM that has just migrated knows no more of its peers than this. */
    g_assert_cmpint(a->ops->peer_state(a->link, stopped.bytes, 0), ==,
                    QROCE_PEER_BEHIND);
    g_assert_cmpint(a->ops->peer_state(a->link, dead.bytes, 0), ==,
                    QROCE_PEER_SILENT);
    kill(child, SIGCONT);
    await_peers(a, 2);
    await_peers(b, 2);
    kill_and_reap(child);
    settle();
    g_assert_cmpuint(count_files(fabric_dir()), ==, 2);
}

static void test_only_stale_sockets_are_removed(void)
{
    g_autofree char *file = g_build_filename(
        fabric_dir(), "0123456789abcdef" FABRIC_SOCKET_SUFFIX, NULL);
    pid_t child = spawn(join_and_stop, 0);

    await_stop(child);
    kill_and_reap(child);
    g_assert_true(g_file_set_contents(file, "mine", -1, NULL));
    g_assert_cmpuint(count_files(fabric_dir()), ==, 2);
    end_free(end_new(1));
    g_assert_no_errno(g_unlink(file));
    g_assert_cmpuint(count_files(fabric_dir()), ==, 0);
}

static void test_lanes_are_reused(void)
{
    g_autoptr(End) a = end_new(1);

    /* A's VM is stopped: it takes none of the frames that they leave. */
    for (unsigned i = 0; i < QROCE_LINK_LANES + 10; i++) {
        g_autoptr(End) b = end_new(2);

        await_peers(b, 1);
    }
    settle();
    g_assert_cmpstr(a->warnings->str, ==, "");
}

static void test_long_new_path(void)
{
    g_autofree char *name = g_strnfill(200, 'x');
    g_autofree char *parent = g_build_filename(fabric_dir(), name, NULL);
    g_autofree char *dir = g_build_filename(parent, "a b,\"c\" é", NULL);
    End *a = end_try_new(dir, 1, NULL), *b = end_try_new(dir, 2, NULL);
    GStatBuf st;

    g_assert_no_errno(g_stat(dir, &st));
    g_assert_cmpint(st.st_mode & 0777, ==, 0700);
    settle();
    assert_reaches(a, b);
    end_free(a);
    end_free(b);
    g_assert_no_errno(g_rmdir(dir));
    g_assert_no_errno(g_rmdir(parent));
}

static void test_folder_is_a_file(void)
{
    g_autofree char *file = g_build_filename(fabric_dir(), "file", NULL);
    g_autoptr(GError) error = NULL;

    g_assert_true(g_file_set_contents(file, "", 0, NULL));
    g_assert_null(end_try_new(file, 1, &error));
    g_assert_error(error, G_FILE_ERROR, G_FILE_ERROR_NOTDIR);
    g_assert_nonnull(strstr(error->message, file));
    g_assert_no_errno(g_unlink(file));
}

static void test_out_of_descriptors(void)
{
    g_autoptr(End) a = end_new(1);
    g_autoptr(End) b = end_new(2);
    g_autoptr(End) c = NULL;
    int lowest_free = dup(STDIN_FILENO);
    struct rlimit usual, tight;

    close(lowest_free);
    g_assert_no_errno(getrlimit(RLIMIT_NOFILE, &usual));
    tight = (struct rlimit){ lowest_free, usual.rlim_max };
    g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &tight));
    g_assert_true(serve(0));
    g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &usual));
    g_assert_nonnull(strstr(a->warnings->str, "Too many open files"));

    c = end_new(3);
    settle();
    assert_reaches(c, a);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_fabric_test("/join/everyone", test_everyone_meets);
    add_fabric_test("/join/both-call", test_both_call_at_once);
    add_fabric_test("/join/processes", test_processes_start_together);
    add_fabric_test("/join/early-frames", test_frames_before_the_answer);
    add_fabric_test("/join/stopped-peer", test_stopped_before_answering);
    add_fabric_test("/join/no-descriptors", test_out_of_descriptors);
    add_fabric_test("/leave/last-frames", test_last_frames_arrive);
    add_fabric_test("/leave/stopped-then-killed", test_stopped_then_killed);
    add_fabric_test("/leave/lanes-are-reused", test_lanes_are_reused);
    add_fabric_test("/folder/stale", test_only_stale_sockets_are_removed);
    add_fabric_test("/folder/long-new-path", test_long_new_path);
    add_fabric_test("/folder/is-a-file", test_folder_is_a_file);
    return g_test_run();
}
