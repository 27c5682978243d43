/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Everything that the device remembers. */
#ifndef QROCE_STATE_H
#define QROCE_STATE_H

#include <endian.h>
#include <inttypes.h>

#include "qroce_engine.h"
#include "wire.h"

/* These bound the host memory that a guest can make the device hold. */
#define QROCE_MAX_QP 16384
#define QROCE_MAX_CQ 16384
#define QROCE_MAX_SRQ 4096
#define QROCE_MAX_REGIONS 131072
#define QROCE_MAX_WINDOWS 65536
#define QROCE_MAX_WQES 16384
#define QROCE_MAX_CQES 262144
#define QROCE_MAX_EVENTS 65536
#define QROCE_MAX_GROUPS 1024
#define QROCE_MAX_GROUP_QPS 64
#define QROCE_MAX_FLOWS 256
/* Requests of one QP that have started and not completed. */
#define QROCE_MAX_STARTED 256

#define QROCE_US 1000LL
#define QROCE_MS (1000 * QROCE_US)

#define QROCE_OWNER(pointer, type, member) \
    ((type *)((char *)(pointer) - offsetof(type, member)))

typedef struct QroceQp QroceQp;
typedef struct QroceTimer QroceTimer;

/* Objects of one kind, by their 24-bit number. */
typedef struct QroceTable {
    GHashTable *objects;
    GDestroyNotify free_object;
    const char *kind;
    uint32_t first;
    uint64_t passed; /* how many numbers from there on */
} QroceTable;

struct QroceTimer {
    void (*expire)(QroceEngine *e, QroceTimer *timer);
    int64_t deadline; /* 0 while stopped */
    /* Its place among the timers, which may be earlier than the deadline. */
    GSequenceIter *place;
    int64_t placed_at;
};

typedef struct QrocePages {
    uint64_t root;
    uint32_t offset;
    uint8_t levels;
    uint8_t page_shift;
    bool device_memory;
} QrocePages;

typedef struct QroceQueue {
    QrocePages pages;
    uint32_t entries; /* 0 if there is no such queue */
    uint32_t stride;
} QroceQueue;

/* An object's events that its queue has had no room for. None is ever lost. */
typedef struct QroceEventSource {
    GList link;
    uint32_t pending; /* a bit for each enum qroce_event_type */
    uint32_t handle;
    uint8_t eq;
} QroceEventSource;

typedef struct QroceEq {
    QroceQueue queue;
    uint32_t producer;
    uint32_t consumer;
    GQueue backlog;
} QroceEq;

typedef struct QroceKey {
    uint32_t key;
    uint32_t pd;
    uint32_t access;
    uint8_t type;
    bool valid;
    uint64_t iova;
    uint64_t length;
    /* Regions */
    QrocePages pages;
    uint32_t windows;
    /* Bound windows */
    struct QroceKey *region;
    uint64_t region_offset;
    uint32_t qpn; /* type 2 */
} QroceKey;

typedef enum QroceArm {
    QROCE_UNARMED,
    QROCE_ARMED_SOLICITED,
    QROCE_ARMED,
} QroceArm;

typedef struct QroceCq {
    uint32_t number;
    uint32_t context;
    uint32_t users;
    QroceQueue queue;
    uint32_t producer;
    uint32_t consumer; /* as last read */
    bool broken;
    QroceArm arm;
    /* Moderation: the event waits for so many completions, or so long. */
    uint16_t hold_count;
    uint16_t hold_usecs;
    uint32_t held;
    QroceTimer hold_timer;
    QroceEventSource completion_events;
    QroceEventSource error_events;
} QroceCq;

typedef struct QroceRecvQueue {
    QroceQueue queue;
    uint32_t producer; /* as last read */
    uint32_t consumer;
} QroceRecvQueue;

typedef struct QroceSrq {
    uint32_t number;
    uint32_t pd;
    uint32_t users;
    uint32_t limit;
    bool broken;
    QroceRecvQueue rq;
    QroceEventSource events;
    /* XRC */
    QroceCq *cq;
    uint32_t xrcd;
    uint64_t cookie;
} QroceSrq;

/* The copy of the receive that the current message goes to. */
typedef struct QroceReceive {
    bool held;
    uint32_t srqn; /* XRC */
    uint32_t pd;
    uint64_t capacity;
    struct {
        struct qroce_recv_wqe header;
        struct qroce_sge sges[QROCE_MAX_SGE];
    } wqe;
} QroceReceive;

/* The copy of one send queue entry. */
typedef struct QroceSendWqe {
    bool valid;
    uint32_t index;
    uint32_t length;
    struct {
        struct qroce_send_wqe header;
        union {
            struct qroce_sge sges[QROCE_MAX_SGE];
            uint8_t data[QROCE_MAX_INLINE];
        };
    } wqe;
} QroceSendWqe;

/* A request that has started. Resending reads its entry again. */
typedef struct QroceWork {
    uint64_t wr_id;
    uint32_t first_psn;
    uint32_t packets; /* PSNs that it takes; none for a local operation */
    uint32_t length;
    uint8_t opcode;
    uint8_t status;
    bool signaled;
} QroceWork;

/* PSNs here run through 32 bits; the wire carries the low 24. */
typedef struct QroceRequester {
    QroceQueue queue;
    QroceCq *cq;
    QroceWork *work;
    /* Queue indexes: completed <= sending <= started <= producer. */
    uint32_t completed;
    uint32_t sending;
    uint32_t started;
    uint32_t producer;
    /* unacked_psn <= send_psn <= unsent_psn <= next_psn */
    uint32_t unacked_psn;
    uint32_t send_psn;
    uint32_t unsent_psn;
    uint32_t next_psn; /* of the next request to start */
    uint32_t window;   /* packets in flight, times QROCE_WINDOW_UNIT */
    uint8_t awaiting_answers;
    uint8_t retries;
    uint8_t rnr_retries;
    uint8_t backoff;
    bool rnr_wait;
    bool rnr_seen; /* since the last progress */
    /* Until there is progress, the PSN that stray answers ask for, plus 1. */
    uint32_t peer_expects;
    bool progressed;
    /* It has gone back to unacked_psn, and ignores more signs of that loss. */
    bool recovering;
    /* The link has lost packets lately; early looks at it since progress. */
    bool lossy;
    uint8_t probes;
    bool draining;
    bool notify_drained;
    int64_t silent_since;
    uint64_t link_mark;
    QroceTimer timer;
    QroceSendWqe source; /* being sent */
    QroceSendWqe sink;   /* being answered */
} QroceRequester;

/* What a READ, atomic or FLUSH is owed. Kept, to answer a duplicate. */
typedef struct QroceAnswer {
    uint8_t operation;
    bool owed;
    bool unsent; /* it has never been sent to its end */
    uint32_t psn;
    uint32_t packets;
    uint32_t first; /* the packet that this pass began with */
    uint32_t next;
    uint32_t msn;
    uint32_t pd;
    uint32_t rkey;
    uint32_t length;
    uint64_t va;
    uint64_t original;
} QroceAnswer;

/* Spots a packet that keeps coming, although it keeps being dropped. */
typedef struct QroceStray {
    uint32_t qpn;
    uint32_t psn;
    uint64_t seen;
    int64_t since;
} QroceStray;

/* A message that met no receive, and whose sender may be about to give up. */
typedef struct QroceTurnedAway {
    uint32_t psn;
    uint32_t tries;
    QroceTimer timer;
} QroceTurnedAway;

typedef struct QroceResponder {
    uint32_t psn; /* the one expected, in 24 bits */
    uint32_t msn;
    bool established;
    bool lacks_receive;
    QroceStray stray;
    /* The message in progress. */
    uint8_t operation;
    uint32_t received;
    uint32_t rkey;
    uint32_t length;
    uint64_t va;
    /* The ACK or NAK that is owed once no answer is; 0 for none. */
    uint8_t reply;
    /* A NAK has asked for psn, so later packets are dropped in silence. */
    bool nak_pending;
    /* The reply is a fatal NAK; then the QP fails, with this event or 0. */
    bool failing;
    uint8_t failure_event;
    uint32_t answered;  /* the next answer's slot, running freely */
    uint32_t owed_from; /* no earlier one is owed */
    uint32_t answers_owed;
    QroceAnswer *answers; /* QROCE_MAX_RD_ATOMIC, once there is one */
} QroceResponder;

typedef enum QroceRole {
    QROCE_REQUESTER,
    QROCE_RESPONDER,
    QROCE_ROLES
} QroceRole;

/* A page of an on-demand region that the driver has been asked for. */
typedef struct QroceFault {
    bool pending;
    bool failed;
    bool write;
    uint32_t key;
    uint32_t length;
    uint64_t iova;
} QroceFault;

typedef struct QroceQpAttr {
    struct qroce_av av;
    uint32_t access;
    uint32_t qkey;
    uint32_t dest_qpn;
    uint8_t mtu;
    uint8_t timeout;
    uint8_t retry;
    uint8_t rnr_retry;
    uint8_t min_rnr_timer;
    uint8_t max_rd_atomic;
    uint8_t max_dest_rd_atomic;
} QroceQpAttr;

typedef struct QroceCongestion {
    bool cnp_owed;
    int64_t next_cnp;
    int64_t gap; /* between packets; 0 at full speed */
    int64_t next_packet;
    int64_t quiet_since;
    QroceTimer timer;
} QroceCongestion;

/* All zeroes is right at any moment: the checks then start afresh. */
typedef struct QroceStrictQp {
    uint32_t *digests; /* of each started or watched request's buffer, or 0 */
    uint32_t watched;  /* the next index to look at */
    uint32_t producer; /* as last read */
    uint32_t past_fence;
    uint32_t unsignaled;
    uint32_t keys_lost; /* the engine's count, when receives were checked */
    bool holding;
    GList busy;
} QroceStrictQp;

struct QroceQp {
    uint32_t number;
    uint32_t context;
    uint32_t pd;
    uint32_t users; /* groups and flows */
    uint64_t cookie;
    uint8_t type;
    uint8_t transport;
    uint8_t flags;
    uint8_t state;
    bool requester_first;
    QroceQpAttr attr;
    QroceGid source;
    QrocePath path;
    /* The line in which it waits for its turn, if any. */
    GQueue *line;
    GList link;
    QroceEventSource events;
    QroceFault faults[QROCE_ROLES];
    QroceCq *recv_cq;
    QroceSrq *srq;
    QroceRecvQueue rq;
    QroceRequester req;
    QroceResponder resp;
    QroceReceive receive;
    QroceCongestion congestion;
    QroceStrictQp strict;
    QroceTurnedAway turned_away;
    uint64_t counters[QROCE_NUM_COUNTERS];
};

typedef struct QroceFlow {
    uint32_t number;
    struct qroce_cmd_flow rule;
    QroceQp *qps[QROCE_MAX_RSS_QUEUES];
    uint64_t packets;
    uint64_t bytes;
} QroceFlow;

typedef struct QrocePort {
    uint8_t mac[QROCE_MAC_SIZE];
    uint8_t mtu;
    bool promiscuous;
    bool disabled;
    bool unplugged; /* by the host */
    bool link_up;
    bool other_macs; /* some GID has a MAC of its own */
    uint32_t ethernet_qpn;
    QroceGid gids[QROCE_NUM_GIDS];
    QroceEventSource events;
    QroceStray strays[16]; /* by QP number */
    QroceTimer moves;
    /* The numbers of the QPs that have yet to learn of a MAC's new owner. */
    void **unmoved;
    unsigned num_unmoved;
    QroceLink *loopback;
    /* Where frames are built that have nowhere to go. */
    uint8_t discard[QROCE_MAX_FRAME];
} QrocePort;

/* The QPs that wait for room in one lane of a link. */
typedef struct QroceLane {
    GQueue line;
    bool listed;
    uint64_t progress;
    int64_t stalled_since;
    QroceTimer patience;
} QroceLane;

#define QROCE_LOOPBACK_LANE QROCE_LINK_LANES
/* For QPs that wait because of an injected limit on the rate. */
#define QROCE_RATE_LANE (QROCE_LINK_LANES + 1)
#define QROCE_LANES (QROCE_LINK_LANES + 2)

typedef struct QroceScheduler {
    GQueue ready;
    QroceLane lanes[QROCE_LANES];
    /* The lanes that may have waiters. */
    uint16_t stalled[QROCE_LANES];
    unsigned num_stalled;
    /* Where the QP being served found no room. */
    QroceLane *full_lane;
    /* Packets and entries left in this turn. */
    int budget;
    /* In this call, one frame has gone to many QPs. */
    bool overspent;
    bool input_left;
    bool output_left;
} QroceScheduler;

/* Who runs the engine next: a polling guest, the host, or a wake-up. */
typedef struct QroceWakeups {
    int64_t lease_until;
    int64_t linger_until;
    int64_t distrust_until;
    int64_t distrust;
    int64_t last_doorbell;
    unsigned doorbells; /* in a row */
    /* The QP that had the last ones, and how many since the last poll. */
    uint32_t stream_qpn;
    unsigned stream_doorbells;
    bool batching;
    /* Polls have come without a pause, and found nothing, since then. */
    int64_t spinning_since;
    int64_t last_poll;
    /* The guest posts a WRITE, polls for it, then watches memory for one. */
    bool watches_memory;
    bool wrote;
    int64_t write_due; /* until when a WRITE would be the answer */
    bool completed;    /* something, in this call */
    bool run_again;
} QroceWakeups;

#define QROCE_LINE_SIZE 320
#define QROCE_RECENT_ERRORS 32

typedef struct QroceLogEntry {
    int64_t time;
    uint64_t repeats;
    const char *kind;
    char line[QROCE_LINE_SIZE];
} QroceLogEntry;

typedef struct QroceLog {
    uint64_t count;
    QroceLogEntry recent[QROCE_RECENT_ERRORS];
    /* Why the last check failed, for whoever reports the consequence. */
    char cause[QROCE_LINE_SIZE * 2 / 3];
    const char *cause_kind;
    /* What befell the frame in hand. */
    char note[QROCE_LINE_SIZE];
    GHashTable *folds;
    QroceTimer fold_timer;
} QroceLog;

typedef enum QroceDirection {
    QROCE_TX = 1,
    QROCE_RX = 2,
} QroceDirection;

typedef struct QroceInjection {
    GPtrArray *rules; /* NULL if there are none */
    QroceTimer timer;
    /* Frames that are held back, and those that wait to be overtaken. */
    GSequence *held;
    size_t held_bytes;
    GSequenceIter *waiting[QROCE_RX + 1];
    int64_t link_free;
    int64_t link_down_until;
    bool commands_hang;
} QroceInjection;

struct QroceEngine {
    QroceConfig config;
    QroceHostOps ops;
    void *opaque;
    int64_t now;
    bool enabled;
    bool fatal;

    uint64_t cmd_addr_latch;
    QroceQueue cmd_queue;
    uint32_t cmd_consumer;

    QroceEq eqs[QROCE_NUM_EQS];
    uint32_t eqs_to_serve;

    QroceTable qps;
    QroceTable cqs;
    QroceTable srqs;
    QroceTable keys;
    QroceTable flows;
    uint32_t num_windows;
    uint32_t responder_faults;
    GHashTable *groups;
    GPtrArray *flows_by_priority;
    uint32_t num_sniffers;

    GSequence *timers;
    int64_t next_timer;
    QroceScheduler sched;
    QroceWakeups wakeups;

    uint64_t counters[QROCE_NUM_COUNTERS];
    /* What is counted now is also counted for this QP, if any. */
    QroceQp *qp_in_hand;
    unsigned observed;
    QroceInjection injection;
    struct {
        GQueue held;
        GQueue busy; /* QPs that may have requests, the latest first */
        uint32_t keys_lost;
        QroceTimer timer;
    } strict;
    struct {
        GQueue heaps;
        QroceTimer timer;
    } litter;
    QroceLog log;
    QrocePort port;
};

#endif
