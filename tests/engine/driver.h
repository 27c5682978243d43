/* SPDX-License-Identifier: GPL-2.0-or-later */
/* As much of a driver as the tests need. Its objects last as long as the rig.
 */
#ifndef QROCE_TEST_DRIVER_H
#define QROCE_TEST_DRIVER_H

#include "rig.h"
#include "qroce_ring.h"

#define CONTEXT 3
#define PD 5
#define XRCD 7
#define QKEY 0x11223344
#define DEPTH 32
#define ACCESS(name) QROCE_ACCESS_##name
#define REMOTE_ACCESS                                                     \
    (ACCESS(REMOTE_WRITE) | ACCESS(REMOTE_READ) | ACCESS(REMOTE_ATOMIC) | \
     ACCESS(FLUSH_GLOBAL))
#define ALL_ACCESS (REMOTE_ACCESS | ACCESS(LOCAL_WRITE) | ACCESS(MW_BIND))

/* A CQ or an SRQ. */
typedef struct Queue {
    Node *node;
    uint32_t number;
    struct qroce_ring ring;
} Queue;

typedef struct Qp {
    Node *node;
    uint32_t number;
    uint8_t type;
    struct qroce_ring sq;
    struct qroce_ring rq;
} Qp;

typedef struct Region {
    Node *node;
    Memory *memory;
    /* Of the region in its memory, which has unregistered bytes either side. */
    size_t start;
    struct qroce_cmd_key desc;
    uint64_t iova;
    uint32_t key;
} Region;

typedef struct Wr {
    struct qroce_send_wqe wqe;
    struct ibv_sge sges[QROCE_MAX_SGE];
    /* With QROCE_WR_INLINE. */
    const void *data;
} Wr;

/* Allocates a queue's memory, and sets up @ring over it. */
struct qroce_queue_desc queue_memory(struct qroce_ring *ring,
                                     struct qroce_geometry geometry);

Queue *cq_new(Node *node, uint32_t entries);
/* Takes a completion, and frees the send slots that it stands for. */
bool cq_poll(Queue *cq, struct qroce_cqe *cqe);
/* It is for XRC if it has a @cq. */
Queue *srq_new(Node *node, uint32_t entries, const Queue *cq);

Qp *qp_new(const Queue *cq, uint8_t type, const Queue *srq, uint8_t flags);
/* Attributes that serve most tests, for a peer at @host. */
struct qroce_cmd_qp_attr usual_attr(uint8_t host, uint32_t dest_qpn);
/* Takes it from RESET towards @state, and no further than RTS. */
void qp_connect(Qp *qp, struct qroce_cmd_qp_attr attr, uint8_t state);
enum qroce_cmd_status qp_try_move(Qp *qp, uint8_t state);
void qp_move(Qp *qp, uint8_t state);
uint8_t qp_state(const Qp *qp);

/* Publishes the request, without ringing. */
void queue_send(Qp *qp, const Wr *wr);
/* Rings for the requests from index @start on, if the device wants that. */
void submit(Qp *qp, uint32_t start);
void post_send(Qp *qp, const Wr *wr);
void queue_receive(struct qroce_ring *rq, uint64_t wr_id,
                   const struct ibv_sge *sges, unsigned count);

/* Holds noise(@key) at first, in all of its memory. */
Region *region_new(Node *node, size_t length, uint32_t access);
struct ibv_sge sge_of(const Region *region, size_t offset, uint32_t length);
uint8_t *bytes_of(const Region *region, size_t offset);
/* The region holds @data at @offset, and is untouched around that. */
void region_expect(const Region *region, size_t offset, const void *data,
                   size_t size);
/* Maps the page that a fault event asks for, and tells the device. */
void resolve_fault(const Region *region, const struct qroce_event *event);

#endif
