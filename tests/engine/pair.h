/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The usual scene: one QP, CQ and region on each node. */
#ifndef QROCE_TEST_PAIR_H
#define QROCE_TEST_PAIR_H

#include "driver.h"

#define REGION_SIZE 0x10000
#define RECEIVE_ID 0x7ec
#define IMM 0xc4c3c2c1
/* The time-out that usual_attr() gives. */
#define TIMEOUT (4096LL << 14)
#define QP(name) QROCE_QP_##name
#define QPS(name) QROCE_QPS_##name
#define WR(name) QROCE_WR_##name
#define WC(name) QROCE_WC_##name

typedef struct Side {
    Node *node;
    Queue *cq;
    Queue *srq;
    Qp *qp;
    Region *region;
    /* What pair_connect() will give the QP. */
    struct qroce_cmd_qp_attr attr;
} Side;

extern Side client, server;

/* An XRC client has the sending QP. Its server has an SRQ in any case. */
void pair_create(uint8_t type, bool server_srq, uint8_t flags);
void pair_connect(void);
/* Both of those, plainly. */
void pair_init(uint8_t type);

/* Signaled, from the start of the client's region to that of the server's. */
Wr request(uint8_t opcode, uint32_t length);
void post_wr(Wr wr);
void post(uint8_t opcode, uint32_t length);
void post_sge(Side *side, struct ibv_sge sge);
/* At the start of the side's region. */
void post_receive(Side *side, uint32_t length);

/* These two settle first. */
struct qroce_cqe expect_completion(Side *side, uint8_t status);
void expect_no_completion(Side *side);
/* The QP is in @state, and has had these events and no other. */
void expect_qp(Side *side, uint8_t state, uint32_t events);
void expect_untouched(const Side *side);
/* A message gets through. */
void expect_working(void);
/* Takes the side's QP to RESET. */
void side_reset(Side *side);

#endif
