/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One end of a fabric with a poll() loop, standing in for QEMU and engine. */
#ifndef QROCE_TEST_END_H
#define QROCE_TEST_END_H

#include <sys/types.h>

#include "fabric_protocol.h"
#include "qroce_fabric.h"

#define MAC_LEN 6
/* A test frame: two addresses, a number, then bytes that follow from it. */
#define MIN_FRAME (2 * MAC_LEN + sizeof(uint32_t))

typedef struct End {
    QroceFabric *fabric;
    QroceLink *link;
    const QroceLinkOps *ops;
    uint8_t mac[MAC_LEN];
    /* How often the fabric asked for the engine to run. */
    unsigned wakes;
    GString *warnings;
    /* Of the last send. */
    uint64_t mark;
    QroceLinkStall stall;
} End;

typedef struct Mac {
    uint8_t bytes[MAC_LEN];
} Mac;

extern const uint8_t broadcast[MAC_LEN];
/* Called once, when the next end listens and has not looked for peers yet. */
extern void (*on_listening)(void);

Mac mac_of(unsigned number);

/* Adds a test that has a new, empty folder and must leave no descriptor. */
void add_fabric_test(const char *path, void (*test)(void));
const char *fabric_dir(void);
void make_fabric_dir(void);
void remove_fabric_dir(void);
unsigned count_files(const char *dir);

End *end_try_new(const char *dir, unsigned number, GError **error);
/* Joins fabric_dir() and announces mac_of(@number). */
End *end_new(unsigned number);
void end_free(End *e);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(End, end_free)

/* Serves the descriptors that are ready. Returns false if none was. */
bool serve(int timeout_ms);
/* Serves until nothing is left, and has every end drop what it has received. */
void settle(void);
/* Serves until @e has @count peers. */
void await_peers(End *e, unsigned count);
/* Returns when there may be a frame or room. */
void end_sleep(End *e);

/* These do not flush. The first returns false if it had to wait. */
bool end_send(End *e, const uint8_t *dmac, uint32_t number, size_t len);
bool end_send_or_drop(End *e, const uint8_t *dmac, uint32_t number, size_t len);
/* Sends frames from number 0 until there is no room, and returns how many. */
uint32_t end_fill(End *e, const uint8_t *dmac, size_t len);
void end_flush(End *e);

/* Checks the next frame's bytes. Returns its length, or 0 if there is none. */
size_t end_take(End *e, uint32_t *number);
void end_expect(End *e, uint32_t number, size_t len);
void end_expect_nothing(End *e);
/* Sends one frame and takes it. */
void assert_reaches(End *from, End *to);

/* Runs @body in a process that knows none of this one's ends. */
pid_t spawn(void (*body)(unsigned), unsigned arg);
void await_success(pid_t child);

#endif
