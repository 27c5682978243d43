/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The InfiniBand transport headers and the ICRC. */
#include <libdeflate.h>

#include "wire.h"

#define BTH_SOLICITED 0x80
#define BTH_MIGRATED 0x40
#define BTH_PAD_SHIFT 4
#define BTH_VERSION 0x0f
#define BTH_BECN 0x40
#define BTH_ACK_REQUEST 0x80
#define OPCODE_BITS 5
#define ICRC_SIZE 4
/* The CRC of the eight bytes of ones that stand in for the local header. */
#define ICRC_SEED 0x2144df1cU

#define RELIABLE (1 << QROCE_TRANSPORT_RC | 1 << QROCE_TRANSPORT_XRC)
#define CONNECTED (RELIABLE | 1 << QROCE_TRANSPORT_UC)
#define ANY (CONNECTED | 1 << QROCE_TRANSPORT_UD)

#define WHOLE (QROCE_IS_FIRST | QROCE_IS_LAST)
#define FIRST (QROCE_HAS_PAYLOAD | QROCE_IS_FIRST)
#define MIDDLE QROCE_HAS_PAYLOAD
#define LAST (QROCE_HAS_PAYLOAD | QROCE_IS_LAST)
#define ONLY (QROCE_HAS_PAYLOAD | WHOLE)

#define ROW(op, operation, traits, transports) \
    [QROCE_OP_##op] = { #op, QROCE_##operation, traits, transports }

const QroceOpcodeInfo qroce_opcodes[QROCE_OPCODES] = {
    ROW(SEND_FIRST, SEND, FIRST, CONNECTED),
    ROW(SEND_MIDDLE, SEND, MIDDLE, CONNECTED),
    ROW(SEND_LAST, SEND, LAST, CONNECTED),
    ROW(SEND_LAST_IMM, SEND, LAST | QROCE_HAS_IMM, CONNECTED),
    ROW(SEND_LAST_INV, SEND, LAST | QROCE_HAS_IETH, RELIABLE),
    ROW(SEND_ONLY, SEND, ONLY, ANY),
    ROW(SEND_ONLY_IMM, SEND, ONLY | QROCE_HAS_IMM, ANY),
    ROW(SEND_ONLY_INV, SEND, ONLY | QROCE_HAS_IETH, RELIABLE),
    ROW(WRITE_FIRST, WRITE, FIRST | QROCE_HAS_RETH, CONNECTED),
    ROW(WRITE_MIDDLE, WRITE, MIDDLE, CONNECTED),
    ROW(WRITE_LAST, WRITE, LAST, CONNECTED),
    ROW(WRITE_LAST_IMM, WRITE, LAST | QROCE_HAS_IMM, CONNECTED),
    ROW(WRITE_ONLY, WRITE, ONLY | QROCE_HAS_RETH, CONNECTED),
    ROW(WRITE_ONLY_IMM, WRITE, ONLY | QROCE_HAS_RETH | QROCE_HAS_IMM,
        CONNECTED),
    ROW(READ, READ, WHOLE | QROCE_HAS_RETH, RELIABLE),
    ROW(COMPARE_SWAP, ATOMIC, WHOLE | QROCE_HAS_ATOMICETH, RELIABLE),
    ROW(FETCH_ADD, ATOMIC, WHOLE | QROCE_HAS_ATOMICETH, RELIABLE),
    ROW(FLUSH, FLUSH, WHOLE | QROCE_HAS_FETH | QROCE_HAS_RETH, RELIABLE),
    ROW(ATOMIC_WRITE, ATOMIC_WRITE, ONLY | QROCE_HAS_RETH, RELIABLE),
    ROW(RESPONSE_FIRST, READ_RESPONSE, FIRST | QROCE_HAS_AETH, RELIABLE),
    ROW(RESPONSE_MIDDLE, READ_RESPONSE, MIDDLE, RELIABLE),
    ROW(RESPONSE_LAST, READ_RESPONSE, LAST | QROCE_HAS_AETH, RELIABLE),
    ROW(RESPONSE_ONLY, READ_RESPONSE, ONLY | QROCE_HAS_AETH, RELIABLE),
    ROW(ACK, ACK, WHOLE | QROCE_HAS_AETH, RELIABLE),
    ROW(ATOMIC_ACK, ATOMIC_ACK, WHOLE | QROCE_HAS_AETH | QROCE_HAS_ATOMICACKETH,
        RELIABLE),
};

/*
 * Every field of the extension headers, in wire order: the header, the bytes
 * on the wire, and the member of QrocePacket.
 */
#define EXTENSION_FIELDS(X)      \
    X(DETH, 4, qkey)             \
    X(DETH, 4, src_qpn)          \
    X(XRCETH, 4, srqn)           \
    X(FETH, 4, flush)            \
    X(RETH, 8, va)               \
    X(RETH, 4, rkey)             \
    X(RETH, 4, dma_length)       \
    X(ATOMICETH, 8, va)          \
    X(ATOMICETH, 4, rkey)        \
    X(ATOMICETH, 8, swap_add)    \
    X(ATOMICETH, 8, compare)     \
    X(AETH, 1, syndrome)         \
    X(AETH, 3, msn)              \
    X(ATOMICACKETH, 8, swap_add) \
    X(IMM, 4, imm)               \
    X(IETH, 4, imm)

static unsigned packet_traits(const QrocePacket *pkt)
{
    const QroceOpcodeInfo *info = &qroce_opcodes[pkt->opcode];

    if (pkt->transport == QROCE_TRANSPORT_UD) {
        return info->traits | QROCE_HAS_DETH;
    }
    if (pkt->transport == QROCE_TRANSPORT_XRC &&
        info->operation < QROCE_READ_RESPONSE) {
        return info->traits | QROCE_HAS_XRCETH;
    }
    return info->traits;
}

#define ADD_SIZE(header, bytes, member) \
    size += traits & QROCE_HAS_##header ? (bytes) : 0;

static size_t transport_size(unsigned traits)
{
    size_t size = QROCE_BTH_SIZE;

    EXTENSION_FIELDS(ADD_SIZE)
    return size;
}

#define GET_FIELD(header, bytes, member)      \
    if (traits & QROCE_HAS_##header) {        \
        pkt->member = qroce_get_be(p, bytes); \
        p += (bytes);                         \
    }

static const uint8_t *get_extensions(QrocePacket *pkt, const uint8_t *p,
                                     unsigned traits)
{
    EXTENSION_FIELDS(GET_FIELD)
    return p;
}

#define PUT_FIELD(header, bytes, member)     \
    if (traits & QROCE_HAS_##header) {       \
        qroce_put_be(p, bytes, pkt->member); \
        p += (bytes);                        \
    }

static uint8_t *put_extensions(const QrocePacket *pkt, uint8_t *p,
                               unsigned traits)
{
    EXTENSION_FIELDS(PUT_FIELD)
    return p;
}

static size_t padding(size_t length)
{
    return -length & 3;
}

/* @ip holds the headers from IP on; @rest is the payload with its padding. */
static uint32_t icrc(const uint8_t *ip, bool ipv4, size_t headers_size,
                     const uint8_t *rest, size_t rest_size)
{
    QROCE_UNINITIALIZED uint8_t masked[QROCE_HEADERS_SIZE];
    uint8_t *udp = masked + (ipv4 ? QROCE_IPV4_SIZE : QROCE_IPV6_SIZE);
    uint32_t crc;

    /* Whatever a router may change counts as ones. */
    memcpy(masked, ip, headers_size);
    if (ipv4) {
        masked[1] = 0xff;
        masked[8] = 0xff;
        memset(masked + 10, 0xff, 2);
    } else {
        masked[0] |= 0x0f;
        memset(masked + 1, 0xff, 3);
        masked[7] = 0xff;
    }
    memset(udp + 6, 0xff, 2);
    udp[QROCE_UDP_SIZE + 4] = 0xff;
    crc = libdeflate_crc32(ICRC_SEED, masked, headers_size);
    return rest_size ? libdeflate_crc32(crc, rest, rest_size) : crc;
}

static const char *check_ip(const QroceFrame *frame, size_t udp_length)
{
    const uint8_t *ip = frame->headers + frame->ip_offset;
    size_t ip_length;

    if (frame->ip_version == 6) {
        ip_length = qroce_get_be(ip + 4, 2);
    } else if (frame->ports_offset - frame->ip_offset != QROCE_IPV4_SIZE) {
        return "it has IP options";
    } else if (qroce_ipv4_checksum(ip)) {
        return "its IP checksum is wrong";
    } else {
        ip_length = qroce_get_be(ip + 2, 2) - QROCE_IPV4_SIZE;
    }
    if (ip_length != udp_length) {
        return "its IP and UDP lengths differ";
    }
    if (frame->ports_offset + udp_length > frame->length) {
        return "it is shorter than its UDP length";
    }
    return NULL;
}

const char *qroce_packet_parse(QrocePacket *pkt, const QroceFrame *frame)
{
    const uint8_t *udp = frame->headers + frame->ports_offset;
    const uint8_t *bth = udp + QROCE_UDP_SIZE;
    size_t udp_length = qroce_get_be(udp + 4, 2);
    const char *fault = check_ip(frame, udp_length);
    size_t overhead;
    unsigned traits;

    if (fault) {
        return fault;
    }
    if (udp_length < QROCE_UDP_SIZE + QROCE_BTH_SIZE + ICRC_SIZE) {
        return "it is too short for a transport header";
    }
    *pkt = (QrocePacket){
        .transport = bth[0] >> OPCODE_BITS,
        .opcode = bth[0] & (QROCE_OPCODES - 1),
        .solicited = bth[1] & BTH_SOLICITED,
        .pkey = qroce_get_be(bth + 2, 2),
        .dest_qpn = qroce_get_be(bth + 4, 4) & QROCE_24_BITS,
        .ack_request = bth[8] & BTH_ACK_REQUEST,
        .psn = qroce_get_be(bth + 8, 4) & QROCE_24_BITS,
    };
    if (bth[1] & BTH_VERSION) {
        return "its transport version is not 0";
    }
    /* A congestion notice reads as an opaque payload. */
    if (pkt->transport == QROCE_TRANSPORT_CNP ?
            pkt->opcode != QROCE_OP_CNP :
            !(qroce_opcodes[pkt->opcode].transports & 1 << pkt->transport)) {
        return "its opcode is unknown";
    }
    traits = packet_traits(pkt);
    overhead = QROCE_UDP_SIZE + transport_size(traits) +
               (bth[1] >> BTH_PAD_SHIFT & 3) + ICRC_SIZE;
    if (udp_length < overhead || padding(udp_length)) {
        return "its length does not fit its headers and padding";
    }
    pkt->length = udp_length - overhead;
    if (pkt->length && !(traits & QROCE_HAS_PAYLOAD)) {
        return "it has a payload that its opcode does not allow";
    }
    pkt->payload =
        frame->data +
        (get_extensions(pkt, bth + QROCE_BTH_SIZE, traits) - frame->headers);
    pkt->src_qpn &= QROCE_24_BITS;
    pkt->srqn &= QROCE_24_BITS;
    return NULL;
}

bool qroce_packet_icrc_ok(const QrocePacket *pkt, const QroceFrame *frame)
{
    size_t padded = pkt->length + padding(pkt->length);
    uint32_t crc = icrc(
        frame->headers + frame->ip_offset, frame->ip_version == 4,
        pkt->payload - frame->data - frame->ip_offset, pkt->payload, padded);
    uint32_t sent;

    /* Last, since the frame's end may still be on its way into the cache. */
    memcpy(&sent, pkt->payload + padded, sizeof(sent));
    return GUINT32_FROM_LE(sent) == crc;
}

size_t qroce_packet_offset(const QrocePacket *pkt, const QrocePath *path)
{
    return path->size + transport_size(packet_traits(pkt));
}

size_t qroce_packet_frame_size(const QrocePacket *pkt, size_t offset)
{
    return offset + pkt->length + padding(pkt->length) + ICRC_SIZE;
}

void qroce_packet_seal(const QrocePacket *pkt, const QrocePath *path,
                       uint8_t *data, size_t offset)
{
    QROCE_UNINITIALIZED uint8_t headers[QROCE_HEADERS_SIZE];
    uint8_t *bth = headers + path->size;
    size_t pad = padding(pkt->length);
    size_t padded = pkt->length + pad;
    uint32_t crc = 0;

    qroce_path_write(path, headers,
                     qroce_packet_frame_size(pkt, offset) - path->size);
    bth[0] = pkt->transport << OPCODE_BITS | pkt->opcode;
    bth[1] = (pkt->solicited ? BTH_SOLICITED : 0) | BTH_MIGRATED |
             pad << BTH_PAD_SHIFT;
    qroce_put_be(bth + 2, 2, QROCE_DEFAULT_PKEY);
    qroce_put_be(bth + 4, 4, pkt->dest_qpn & QROCE_24_BITS);
    if (pkt->transport == QROCE_TRANSPORT_CNP) {
        bth[1] = 0;
        bth[4] = BTH_BECN;
    }
    qroce_put_be(bth + 8, 4,
                 (pkt->ack_request ? (uint32_t)BTH_ACK_REQUEST << 24 : 0) |
                     (pkt->psn & QROCE_24_BITS));
    put_extensions(pkt, bth + QROCE_BTH_SIZE, packet_traits(pkt));
    memcpy(data, headers, offset);
    if (pad) {
        /* What is too much of this lands under the ICRC. */
        memcpy(data + offset + pkt->length, &crc, sizeof(crc));
    }
    crc = GUINT32_TO_LE(icrc(headers + path->ip_offset, path->ipv4,
                             offset - path->ip_offset, data + offset, padded));
    memcpy(data + offset + padded, &crc, sizeof(crc));
}
