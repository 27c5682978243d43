/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Ethernet, IP and RoCEv2 headers: parsing and building. Holds no state. */
#ifndef QROCE_WIRE_H
#define QROCE_WIRE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "qroce_hw.h"

/* For a packet's buffer that is filled before use: QEMU's build zeroes all. */
#define QROCE_UNINITIALIZED __attribute__((uninitialized))

#define QROCE_MAC_SIZE 6
#define QROCE_GID_SIZE 16
#define QROCE_ETH_SIZE 14
#define QROCE_UDP_SIZE 8
#define QROCE_BTH_SIZE 12
#define QROCE_IPV4_SIZE 20
#define QROCE_IPV6_SIZE 40
#define QROCE_UDP_PORT 4791
#define QROCE_ETHERTYPE_VLAN 0x8100
#define QROCE_ETHERTYPE_IPV4 0x0800
#define QROCE_ETHERTYPE_IPV6 0x86dd
#define QROCE_PROTOCOL_TCP 6
#define QROCE_PROTOCOL_UDP 17
#define QROCE_VLAN_ID_MASK 0xfff
#define QROCE_VLAN_PRIORITY_SHIFT 13
#define QROCE_24_BITS 0xffffffU
#define QROCE_PSN_HALF 0x800000U
#define QROCE_MULTICAST_QPN 0xffffffU
#define QROCE_DEFAULT_PKEY 0xffff
#define QROCE_ATOMIC_SIZE 8
/* Room for the longest run of headers that the device looks at. */
#define QROCE_HEADERS_SIZE 128

static inline uint64_t qroce_get_be(const uint8_t *p, unsigned size)
{
    uint64_t value = 0;

    memcpy(&value, p, size);
    return GUINT64_FROM_BE(value) >> (64 - 8 * size);
}

static inline void qroce_put_be(uint8_t *p, unsigned size, uint64_t value)
{
    value = GUINT64_TO_BE(value << (64 - 8 * size));
    memcpy(p, &value, size);
}

static inline bool qroce_mac_is_group(const uint8_t *mac)
{
    return mac[0] & 1;
}

/* A received frame. Decisions rest on the copy, as a peer can change @data. */
typedef struct QroceFrame {
    const uint8_t *data;
    size_t length;
    uint8_t headers[QROCE_HEADERS_SIZE];
    uint16_t vlan_tci;
    uint16_t vlan; /* the ID, or QROCE_NO_VLAN */
    uint16_t ethertype;
    uint8_t ip_version; /* 0 if it is not IP; the rest is then unset */
    uint8_t protocol;
    uint8_t ip_offset;
    uint8_t ports_offset; /* 0 if there is no TCP or UDP header */
    uint8_t sgid[QROCE_GID_SIZE];
    uint8_t dgid[QROCE_GID_SIZE];
} QroceFrame;

/* One of the port's own addresses. */
typedef struct QroceGid {
    uint8_t gid[QROCE_GID_SIZE];
    uint8_t mac[QROCE_MAC_SIZE];
    uint16_t vlan;
    bool valid;
} QroceGid;

/* The headers through UDP for one destination, less lengths and checksum. */
typedef struct QrocePath {
    uint8_t headers[QROCE_ETH_SIZE + 4 + QROCE_IPV6_SIZE + QROCE_UDP_SIZE];
    uint8_t size;
    uint8_t ip_offset;
    bool ipv4;
} QrocePath;

/* The top three bits of an opcode. */
typedef enum QroceTransport {
    QROCE_TRANSPORT_RC = 0,
    QROCE_TRANSPORT_UC = 1,
    QROCE_TRANSPORT_UD = 3,
    QROCE_TRANSPORT_CNP = 4,
    QROCE_TRANSPORT_XRC = 5,
    QROCE_TRANSPORT_NONE = 8,
} QroceTransport;

/* The low five. */
typedef enum QroceOpcode {
    QROCE_OP_SEND_FIRST = 0x00,
    QROCE_OP_SEND_MIDDLE,
    QROCE_OP_SEND_LAST,
    QROCE_OP_SEND_LAST_IMM,
    QROCE_OP_SEND_ONLY,
    QROCE_OP_SEND_ONLY_IMM,
    QROCE_OP_WRITE_FIRST,
    QROCE_OP_WRITE_MIDDLE,
    QROCE_OP_WRITE_LAST,
    QROCE_OP_WRITE_LAST_IMM,
    QROCE_OP_WRITE_ONLY,
    QROCE_OP_WRITE_ONLY_IMM,
    QROCE_OP_READ,
    QROCE_OP_RESPONSE_FIRST,
    QROCE_OP_RESPONSE_MIDDLE,
    QROCE_OP_RESPONSE_LAST,
    QROCE_OP_RESPONSE_ONLY,
    QROCE_OP_ACK,
    QROCE_OP_ATOMIC_ACK,
    QROCE_OP_COMPARE_SWAP,
    QROCE_OP_FETCH_ADD,
    QROCE_OP_SEND_LAST_INV = 0x16,
    QROCE_OP_SEND_ONLY_INV,
    QROCE_OP_FLUSH = 0x1c,
    QROCE_OP_ATOMIC_WRITE,
    QROCE_OPCODES = 0x20,
    /* The one opcode of QROCE_TRANSPORT_CNP. */
    QROCE_OP_CNP = 0x01,
} QroceOpcode;

typedef enum QroceOperation {
    QROCE_NO_OPERATION,
    QROCE_SEND,
    QROCE_WRITE,
    QROCE_READ,
    QROCE_ATOMIC,
    QROCE_FLUSH,
    QROCE_ATOMIC_WRITE,
    /* From here on, what a responder sends. */
    QROCE_READ_RESPONSE,
    QROCE_ATOMIC_ACK,
    QROCE_ACK,
} QroceOperation;

/* Extension headers are in their order on the wire. */
enum {
    QROCE_HAS_DETH = 1 << 0,
    QROCE_HAS_XRCETH = 1 << 1,
    QROCE_HAS_FETH = 1 << 2,
    QROCE_HAS_RETH = 1 << 3,
    QROCE_HAS_ATOMICETH = 1 << 4,
    QROCE_HAS_AETH = 1 << 5,
    QROCE_HAS_ATOMICACKETH = 1 << 6,
    QROCE_HAS_IMM = 1 << 7,
    QROCE_HAS_IETH = 1 << 8,
    QROCE_HAS_PAYLOAD = 1 << 9,
    QROCE_IS_FIRST = 1 << 10,
    QROCE_IS_LAST = 1 << 11,
};

typedef struct QroceOpcodeInfo {
    const char *name;
    QroceOperation operation;
    uint16_t traits;
    uint8_t transports; /* a bit for each QroceTransport that has it */
} QroceOpcodeInfo;

extern const QroceOpcodeInfo qroce_opcodes[QROCE_OPCODES];

/* AETH syndromes. The low five bits are credits, an RNR delay or a code. */
enum {
    QROCE_AETH_KIND = 0x60,
    QROCE_AETH_VALUE = 0x1f,
    QROCE_AETH_ACK = 0x00,
    QROCE_AETH_RNR = 0x20,
    QROCE_AETH_NAK = 0x60,
    QROCE_ACK_UNLIMITED = QROCE_AETH_ACK | 0x1f,
    QROCE_NAK_SEQUENCE = QROCE_AETH_NAK | 0,
    QROCE_NAK_INVALID = QROCE_AETH_NAK | 1,
    QROCE_NAK_ACCESS = QROCE_AETH_NAK | 2,
    QROCE_NAK_OPERATION = QROCE_AETH_NAK | 3,
};

#define QROCE_FLUSH_TYPE_MASK 0xf
#define QROCE_FLUSH_LEVEL_SHIFT 4
#define QROCE_FLUSH_LEVEL_MASK 3

/* The transport headers. Only the fields that the opcode has are used. */
typedef struct QrocePacket {
    uint8_t transport;
    uint8_t opcode;
    bool solicited;
    bool ack_request;
    uint16_t pkey; /* received only */
    uint8_t syndrome;
    uint8_t flush; /* the level and type of a FLUSH */
    uint32_t dest_qpn;
    uint32_t psn;
    uint32_t qkey;
    uint32_t src_qpn;
    uint32_t srqn;
    uint32_t msn;
    uint32_t imm; /* or the key to invalidate */
    uint32_t rkey;
    uint32_t dma_length;
    uint32_t length; /* of the payload */
    uint64_t va;
    uint64_t swap_add; /* or the original value, in an acknowledgement */
    uint64_t compare;
    const uint8_t *payload; /* received only */
} QrocePacket;

static inline QroceOperation qroce_packet_operation(const QrocePacket *pkt)
{
    return qroce_opcodes[pkt->opcode].operation;
}

static inline bool qroce_packet_has(const QrocePacket *pkt, unsigned traits)
{
    return qroce_opcodes[pkt->opcode].traits & traits;
}

static inline const char *qroce_packet_name(const QrocePacket *pkt)
{
    return pkt->transport == QROCE_TRANSPORT_CNP ?
               "CNP" :
               qroce_opcodes[pkt->opcode].name;
}

/* How many packets carry @length bytes. An empty message takes one. */
static inline uint32_t qroce_packet_count(uint32_t length, unsigned mtu_shift)
{
    return length ? ((length - 1) >> mtu_shift) + 1 : 1;
}

typedef struct QroceGidText {
    char text[48];
} QroceGidText;

/* frame.c */
bool qroce_gid_is_ipv4(const uint8_t *gid);
QroceGidText qroce_gid_text(const uint8_t *gid);
/* Returns false if the frame is too short or too long for Ethernet. */
bool qroce_frame_parse(QroceFrame *frame, const uint8_t *data, size_t length);
bool qroce_frame_is_roce(const QroceFrame *frame);
void qroce_frame_fields(const QroceFrame *frame,
                        struct qroce_flow_fields *fields);
void qroce_frame_grh(const QroceFrame *frame, uint8_t grh[QROCE_GRH_SIZE]);
/* Whether it has ECN's mark for congestion, and setting that in its bytes. */
bool qroce_frame_is_marked(const QroceFrame *frame);
void qroce_frame_mark(const QroceFrame *frame, uint8_t *data);
/* The one's complement sum of big-endian 16-bit words. */
uint16_t qroce_ones_sum(const uint8_t *data, size_t size);
uint16_t qroce_ipv4_checksum(const uint8_t *header);
void qroce_path_init(QrocePath *path, const QroceGid *source,
                     const struct qroce_av *av);
/* Writes the path's headers for a UDP payload of @length bytes. */
void qroce_path_write(const QrocePath *path, uint8_t *headers, size_t length);

/* packet.c */
/* Returns NULL, or what is wrong with it. Does not check the ICRC. */
const char *qroce_packet_parse(QrocePacket *pkt, const QroceFrame *frame);
bool qroce_packet_icrc_ok(const QrocePacket *pkt, const QroceFrame *frame);
/* Where the payload goes in the packet's frame. */
size_t qroce_packet_offset(const QrocePacket *pkt, const QrocePath *path);
size_t qroce_packet_frame_size(const QrocePacket *pkt, size_t offset);
/* Puts headers, padding and ICRC around the payload at @data + @offset. */
void qroce_packet_seal(const QrocePacket *pkt, const QrocePath *path,
                       uint8_t *data, size_t offset);

#endif
