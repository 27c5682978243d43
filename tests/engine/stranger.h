/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A peer that the test plays by hand. Its frames follow the RFCs and annex A17
 * of the InfiniBand specification, and share no code with the engine.
 */
#ifndef QROCE_TEST_STRANGER_H
#define QROCE_TEST_STRANGER_H

#include "pair.h"

/*
 * Transport headers are written in hexadecimal, with any spaces. Q stands for
 * the device's QP number, S for its SRQ, and V and K for its region's address
 * and key. The stranger's QP is 000abc, and both sides start at PSN 123451.
 * A payload is the first bytes of the client's region, with padding added.
 */
typedef struct Packet {
    const char *headers;
    size_t length;
    size_t offset;
} Packet;

/* Connects @side's QP, after pair_create(), with an MTU of 256. */
void stranger_connect(Side *side, unsigned gid_index);
GByteArray *stranger_frame(Packet packet);
/* Where the IP header starts. */
size_t ip_offset(const GByteArray *frame);
/* Makes the IPv4 checksum right, and with @icrc the ICRC too. */
void frame_seal(GByteArray *frame, bool icrc);
/* These two let no time pass. */
void stranger_send_frame(const GByteArray *frame);
void stranger_send(Packet packet);
/* Gives the device a moment, then takes and compares its next frame. */
void stranger_expect(Packet packet);
void stranger_expect_nothing(void);

#endif
