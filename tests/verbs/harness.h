/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Runs each case in processes of its own. A case's path says how:
 *
 *   /local  one process, whose QPs are connected to themselves
 *   /final  the same, and it leaves the node unusable
 *   /qroce  a requester and a responder, on one node or on two
 *   /any    the same, and either of them may have rxe
 */
#ifndef VERBS_HARNESS_H
#define VERBS_HARNESS_H

#include <errno.h>
#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef void CaseFunc(const void *row);

void add_case(const char *path, CaseFunc *func, const void *row);

/* Adds a case for each row of a table, under the row's path. */
#define ADD_ROWS(rows, func)                             \
    for (size_t i_ = 0; i_ < G_N_ELEMENTS(rows); i_++) { \
        add_case((rows)[i_].path, func, &(rows)[i_]);    \
    }

/* Defines a case that needs no row. */
#define CASE(path, name)                                      \
    static void name(void);                                   \
    static void run_##name(const void *row)                   \
    {                                                         \
        name();                                               \
    }                                                         \
    static void __attribute__((constructor)) add_##name(void) \
    {                                                         \
        add_case(path, run_##name, NULL);                     \
    }                                                         \
    static void name(void)

#define CASE_TABLE(rows, func)                                \
    static void __attribute__((constructor)) add_##rows(void) \
    {                                                         \
        ADD_ROWS(rows, func)                                  \
    }

/* A single process is both. */
bool is_requester(void);
bool is_responder(void);
/* From 1, as in its addresses. */
int node_number(void);
int node_count(void);

/* Swaps values with the other side. A single process gets its own back. */
void exchange(const void *mine, void *theirs, size_t size);
uint64_t from_requester(uint64_t value);
uint64_t from_responder(uint64_t value);
/* Waits until the other side has come as far. */
void meet(void);
/* Whether the other side is waiting in meet(). */
bool peer_is_waiting(void);

void shell(const char *format, ...) G_GNUC_PRINTF(1, 2);
void assert_child_succeeds(pid_t child);

/* Long enough for a starved guest; only a failing case waits it out. */
#define PATIENCE_US (20 * G_USEC_PER_SEC)
/* How long to watch for something that must not happen. */
#define QUIET_US (50 * 1000)

/* Sleeps between tries, since the other side may need this CPU. */
#define WAIT_FOR(condition)                                       \
    for (gint64 deadline_ = g_get_monotonic_time() + PATIENCE_US; \
         !(condition); g_usleep(50)) {                            \
        if (g_get_monotonic_time() > deadline_) {                 \
            g_error(G_STRLOC ": still not true: %s", #condition); \
        }                                                         \
    }

#define assert_ok(call) g_assert_cmpint((call), ==, 0)

/* Yields the object that a call made, or fails with the call's errno. */
#define MUST(call)                                                  \
    ({                                                              \
        auto made_ = (call);                                        \
        if (!made_) {                                               \
            g_error(G_STRLOC ": %s: %s", #call, g_strerror(errno)); \
        }                                                           \
        made_;                                                      \
    })

#define assert_refused(call, expected)        \
    do {                                      \
        g_assert_null(call);                  \
        g_assert_cmpint(errno, ==, expected); \
    } while (0)

#endif
