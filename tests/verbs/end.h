/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One end of a connection: its objects, its memory and a model of that. */
#ifndef VERBS_END_H
#define VERBS_END_H

#include <infiniband/verbs.h>

#include "harness.h"

#define KIB 1024
#define MIB (1024 * KIB)
#define PAGE 4096
#define HUGE_PAGE (2 * MIB)
#define GRH_SIZE 40
#define MAX_SGES 32
#define MAX_INLINE 512
#define QKEY 0x1234567
#define IMMEDIATE 0x0badcafe
#define SL_IPV6 1
#define SL_IPV4 2
#define IPV4 "::ffff:192.0.2."
#define IPV6 "2001:db8::"

#define REMOTE_ACCESS                                   \
    (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

typedef enum Memory {
    MEMORY_PINNED,
    MEMORY_HUGE,
    MEMORY_CHOSEN_IOVA,
    MEMORY_ON_DEMAND,
    MEMORY_IMPLICIT,
    MEMORY_DMABUF,
    MEMORY_DEVICE,
} Memory;

/* Zero is the usual choice for each. */
typedef struct Options {
    /* IBV_QPT_XRC_SEND brings a target QP and an SRQ with it. */
    enum ibv_qp_type type;
    /* The GID, without the node's number. */
    const char *subnet;
    enum ibv_mtu mtu;
    uint32_t psn;
    uint32_t depth;
    uint32_t cqe;
    uint32_t sges;
    uint32_t max_inline;
    uint8_t timeout;
    bool srq;
    bool wr_api;
    bool no_receives;
    bool no_rnr_retry;
    bool responder_stays_in_rtr;
    Memory memory;
    size_t size;
    /* Access beside FULL_ACCESS, and what the responder withholds. */
    int extra_access;
    int mr_denies;
    int qp_denies;
} Options;

typedef struct Address {
    union ibv_gid gid;
    uint64_t guid;
    uint64_t iova;
    uint32_t rkey;
    uint32_t qpn;
    uint32_t target_qpn;
    uint32_t srqn;
} Address;

typedef struct End {
    Options options;
    struct ibv_context *context;
    struct ibv_device_attr_ex device;
    bool is_qroce;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq;
    struct ibv_cq *recv_cq;
    struct ibv_xrcd *xrcd;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_qp *target_qp;
    struct ibv_qp_cap cap;
    struct ibv_ah *ah;
    struct ibv_dm *dm;
    struct ibv_mr *mr;
    uint8_t *memory;
    /* What the memory should hold. */
    uint8_t *model;
    Address local;
    Address remote;
} End;

#define OPTIONS(...) (&(const Options){ __VA_ARGS__ })

/* A device, PD, memory and CQs. The steps below may use others instead. */
End *end_open(const Options *options);
struct ibv_qp_init_attr_ex end_qp_attr(const End *end);
void end_create_qp(End *end);
/* From any state to RTS, together with the other side. */
void end_connect(End *end);
/* All three. */
End *end_new(const Options *options);

struct ibv_srq *end_create_srq(End *end);
void end_advance_qp(End *end, struct ibv_qp *qp, enum ibv_qp_state state);
void set_state(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state query_state(struct ibv_qp *qp);

union ibv_gid subnet_gid(const char *subnet, int node);
/* Returns -1 if the port lacks it. */
int find_gid(const End *end, const union ibv_gid *gid);
/* From this node's address in the subnet. */
struct ibv_ah_attr end_path(const End *end, const char *subnet,
                            const union ibv_gid *to);
uint64_t end_counter(const End *end, const char *name);

/* end-memory.c */

/* Bytes of an end's memory, split into pieces with gaps between them. */
typedef struct Span {
    size_t offset;
    size_t length;
    uint32_t pieces;
} Span;

#define SPAN(...) ((Span){ __VA_ARGS__ })

void end_register(End *end);
void *map_memory(size_t size, int flags, int fd);
void reserve_huge_pages(void);
/* Returns the number of SGEs. */
int span_sges(const End *end, Span span, struct ibv_sge *sges);
/* The same for the same seed, on every node, up to MAX_PATTERN bytes. */
#define MAX_PATTERN HUGE_PAGE
const uint8_t *pattern(unsigned seed);
/* Writes to the memory and to the model. */
void end_store(End *end, Span span, const void *data);
/* Writes to the model only: the device is to do the rest. */
void end_expect(End *end, Span span, const void *data);
void assert_memory_at(const char *where, End *end);
#define assert_memory(end) assert_memory_at(G_STRLOC, end)

/* end-work.c */

typedef struct Request {
    enum ibv_wr_opcode opcode;
    Span local;
    int64_t remote_offset;
    /* Each is the end's own unless it is set. */
    uint32_t lkey;
    uint32_t rkey;
    uint32_t qkey;
    uint32_t qpn;
    struct ibv_ah *ah;
    unsigned flags;
    bool unsignaled;
    uint64_t wr_id;
    uint32_t invalidate;
    uint64_t compare_add;
    uint64_t swap;
} Request;

#define REQUEST(...) (&(const Request){ __VA_ARGS__ })

/* Fills in a work request; sges has room for MAX_SGES + 1. */
struct ibv_send_wr end_send_wr(End *end, const Request *request,
                               struct ibv_sge *sges);
int try_post(End *end, const Request *request);
int try_receive(End *end, Span span, uint64_t wr_id);
#define post(end, ...) assert_ok(try_post(end, REQUEST(__VA_ARGS__)))
#define receive(end, ...) assert_ok(try_receive(end, SPAN(__VA_ARGS__), 0))

struct ibv_wc expect_at(const char *where, struct ibv_cq *cq,
                        enum ibv_wc_status status);
#define expect(cq, status) expect_at(G_STRLOC, cq, status)
#define expect_sent(end) expect((end)->send_cq, IBV_WC_SUCCESS)
#define expect_received(end) expect((end)->recv_cq, IBV_WC_SUCCESS)
void assert_cq_stays_empty(struct ibv_cq *cq);

struct ibv_async_event wait_for_event(End *end);
/* The next event is this one, for this object. */
void expect_event(End *end, enum ibv_event_type type, const void *object);
/* The port and its GIDs may go first. */
void expect_device_fatal(End *end);
void assert_no_event(End *end);
bool is_readable(int fd);
void expect_notification(End *end, struct ibv_cq *cq);

/* Both sides call it: one request, with its completions and data checked. */
void transfer(End *end, enum ibv_wr_opcode opcode, size_t length,
              unsigned flags);

#endif
