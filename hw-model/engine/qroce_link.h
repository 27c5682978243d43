/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the engine needs of the thing that carries its Ethernet frames. Only
 * the engine calls these, and none of them may block or run the engine.
 */
#ifndef QROCE_LINK_H
#define QROCE_LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A link has lanes that fill up independently: on the fabric, one per peer. */
#define QROCE_LINK_LANES 256

typedef struct QroceLink QroceLink;

/* Why a frame cannot be sent now. */
typedef struct QroceLinkStall {
    unsigned lane;
    /* Changes whenever the lane's far end takes a frame. */
    uint64_t progress;
} QroceLinkStall;

typedef enum QrocePeerState {
    /* It is alive, and has not taken the frame yet. */
    QROCE_PEER_BEHIND,
    /* An answer may still be on its way, or the link cannot tell. */
    QROCE_PEER_UNSURE,
    /* It took the frame and owes nothing, or there is no such peer. */
    QROCE_PEER_SILENT,
    /* The frame went to an earlier owner of the MAC. */
    QROCE_PEER_MOVED,
} QrocePeerState;

typedef struct QroceLinkOps {
    /*
     * Room for one frame of @len bytes, at most QROCE_MAX_FRAME, to @dmac. If
     * there is none, returns NULL, fills @stall, and has the engine run again
     * once there is. With @stall NULL it never fails, and commit() drops the
     * frame wherever there is no room. A reservation that is not committed
     * lapses at the next one. A peer may be able to write to the buffer.
     */
    uint8_t *(*reserve)(QroceLink *link, const uint8_t *dmac, size_t len,
                        QroceLinkStall *stall);
    /*
     * Sends the reserved frame, and sets @mark for peer_state(). Returns false
     * if it was dropped for lack of room. The buffer stays readable until the
     * next call.
     */
    bool (*commit)(QroceLink *link, uint64_t *mark);
    /*
     * Takes the next frame, or returns NULL. It is valid, also across
     * reserve() and commit(), until the next receive() or flush(). It may have
     * any length, and a peer may change it meanwhile.
     */
    const uint8_t *(*receive)(QroceLink *link, size_t *len);
    /*
     * Publishes what was sent, then what was taken, and wakes the peers that
     * sleep. @owing says that the engine has work left, which may include
     * answers to frames that it took. Ends every engine call, so it must be
     * nearly free when nothing has changed.
     */
    void (*flush)(QroceLink *link, bool owing);
    /*
     * Whether arriving frames and freed room should have the engine run. A
     * wake-up may use this up, so the engine asks again after every call.
     * Turning it on returns true if either has already happened. Nearly free
     * when nothing changes.
     */
    bool (*want_wakeups)(QroceLink *link, bool wanted);
    /* What became of the frame to @dmac for which commit() gave @mark. */
    QrocePeerState (*peer_state)(QroceLink *link, const uint8_t *dmac,
                                 uint64_t mark);
    /* Tells the link's other ends that @mac is here. */
    void (*announce)(QroceLink *link, const uint8_t *mac);
} QroceLinkOps;

/* The first member of each kind of link. */
struct QroceLink {
    const QroceLinkOps *ops;
    /* Frames come only from another thread, so a poll cannot take them. */
    bool pushes;
    /* If the engine sets it, the link calls it when a MAC has a new owner. */
    void (*mac_moved)(void *engine);
    void *engine;
};

#endif
