/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * The command queue. Software fills a slot with status QROCE_CMD_PENDING and
 * writes QROCE_REG_CMD_PRODUCER. The device runs commands in order, without
 * waiting for anything: it writes the body back with its results, then the
 * status. A command that fails changes nothing.
 *
 * The device numbers QPs, CQs, SRQs, keys and flows, and is slow to use a
 * number again. Protection and XRC domains are numbers that software picks.
 */
#ifndef QROCE_CMD_H
#define QROCE_CMD_H

#include "qroce_counters.h"
#include "qroce_queue.h"

#define QROCE_CMD_SLOTS	     8
#define QROCE_NUM_GIDS	     32
#define QROCE_MAX_RD_ATOMIC  128
#define QROCE_MAX_RSS_QUEUES 64
#define QROCE_RSS_KEY_SIZE   40
#define QROCE_GSI_QPN	     1

/* Each names its member of the body, and what the header's handle is. */
enum qroce_cmd_opcode {
	QROCE_CMD_QUERY_DEVICE = 1, /* device (out) */
	QROCE_CMD_SET_PORT, /* port */
	QROCE_CMD_SET_GID, /* gid; table index */
	QROCE_CMD_CREATE_EQ, /* eq; EQ number. Lasts until reset */
	QROCE_CMD_CREATE_KEY, /* key; key (out) */
	QROCE_CMD_MODIFY_KEY, /* key; key of a region */
	QROCE_CMD_DESTROY_KEY, /* key, with any low byte */
	QROCE_CMD_CREATE_CQ, /* cq; CQ (out) */
	QROCE_CMD_RESIZE_CQ, /* cq.queue; CQ */
	QROCE_CMD_MODERATE_CQ, /* moderation; CQ */
	QROCE_CMD_DESTROY_CQ, /* CQ */
	QROCE_CMD_CREATE_SRQ, /* srq; SRQ (out) */
	QROCE_CMD_RESIZE_SRQ, /* srq.queue; SRQ */
	QROCE_CMD_ARM_SRQ, /* srq.limit; SRQ */
	QROCE_CMD_QUERY_SRQ, /* srq.limit (out); SRQ */
	QROCE_CMD_DESTROY_SRQ, /* SRQ */
	QROCE_CMD_CREATE_QP, /* qp; QP (out) */
	QROCE_CMD_MODIFY_QP, /* qp_attr; QP */
	QROCE_CMD_QUERY_QP, /* qp_attr (out); QP */
	QROCE_CMD_DESTROY_QP, /* QP */
	QROCE_CMD_RESOLVE_FAULT, /* fault; QP */
	QROCE_CMD_ATTACH_GROUP, /* gid.gid; QP */
	QROCE_CMD_DETACH_GROUP, /* gid.gid; QP */
	QROCE_CMD_CREATE_FLOW, /* flow; flow (out) */
	QROCE_CMD_QUERY_FLOW, /* flow_counts (out); flow */
	QROCE_CMD_DESTROY_FLOW, /* flow_counts (out); flow */
	QROCE_CMD_QUERY_QP_COUNTERS, /* counters (out); QP */
	QROCE_CMD_OPCODES
};

enum qroce_cmd_status {
	QROCE_CMD_PENDING,
	QROCE_CMD_OK,
	QROCE_CMD_UNKNOWN, /* no such opcode */
	QROCE_CMD_INVALID, /* a bad handle, value or state */
	QROCE_CMD_LIMIT, /* too many objects */
	QROCE_CMD_BUSY, /* another object still refers to it */
};

/* Reading QROCE_DB_POLL is cheap and makes completions arrive sooner. */
#define QROCE_CAP_POLL 1

struct qroce_cmd_device {
	__be64 guid;
	__u8 mac[6];
	__u8 reserved[2];
	__le32 caps;
	__le32 speed_mbps;
	__le32 max_qp; /* the GSI QP is extra */
	__le32 max_cq;
	__le32 max_srq;
	__le32 max_regions;
	__le32 max_windows;
	__le32 max_wqes; /* per queue */
	__le32 max_cqes;
	__le32 max_groups;
	__le32 max_group_qps; /* per group */
	__le32 max_flows;
};

#define QROCE_PORT_PROMISCUOUS 1
/* Nothing goes to or comes from the link. The device still reaches itself. */
#define QROCE_PORT_DISABLED 2

/*
 * The Ethernet function is a raw QP. It gets the frames for this MAC, and
 * broadcasts and multicasts, that are not RoCE and that no flow takes.
 */
struct qroce_cmd_port {
	__u8 mac[6];
	__u8 mtu; /* for datagrams: 1 (256 bytes) to 5 (4096) */
	__u8 flags;
	__le32 ethernet_qpn; /* or 0 */
};

/* A GID of all zeroes empties the table entry. */
struct qroce_cmd_gid {
	__u8 gid[16];
	__u8 mac[6];
	__le16 vlan; /* the ID, or QROCE_NO_VLAN */
};

/*
 * A queue's memory starts zeroed and 64-byte aligned, at offset 0 if it has
 * page tables. It holds the entries, then a struct qroce_queue_control, which
 * event queues lack. Strides: events 32, completions 64, sends 64 to 1024,
 * receives 16 to 1024. A stride of 0 means that a QP has no such queue.
 */
struct qroce_queue_desc {
	struct qroce_pages pages;
	__le32 entries; /* a power of two */
	__le32 stride; /* a power of two, in bytes */
};

enum qroce_key_type {
	QROCE_KEY_REGION,
	/* A region in QROCE_BAR_MEMORY: no levels, and root is its offset. */
	QROCE_KEY_DEVICE_MEMORY,
	/* Any bus address. This and the next serve privileged QPs only. */
	QROCE_KEY_PHYSICAL,
	/* Invalid until QROCE_WR_REGISTER. */
	QROCE_KEY_FAST,
	/* Invalid until QROCE_WR_BIND. */
	QROCE_KEY_WINDOW_1,
	QROCE_KEY_WINDOW_2,
};

/* One key serves as lkey and rkey. It is created with a low byte of zero. */
struct qroce_cmd_key {
	struct qroce_pages pages;
	__le64 iova;
	__le64 length;
	__le32 pd;
	__le32 access;
	__u8 type;
};

/*
 * To resize a CQ, software stops polling and puts its consumer index in the
 * new memory. After the command it moves the unpolled entries over, each to
 * the slot that its index now has. It fails if they would not fit.
 */
struct qroce_cmd_cq {
	struct qroce_queue_desc queue;
	__le32 context;
	__le32 eq;
};

/* An armed CQ raises its event after count entries or usecs; 0 is at once. */
struct qroce_cmd_moderation {
	__le16 count;
	__le16 usecs;
};

/*
 * To resize an SRQ, software stops posting and, before the command, copies
 * the producer index and the entries not yet taken to the new memory.
 */
struct qroce_cmd_srq {
	struct qroce_queue_desc queue;
	__le64 cookie;
	__le32 pd;
	__le32 limit; /* one event when fewer remain; 0 is off */
	__le32 xrcd; /* XRC only */
	__le32 cq; /* XRC only; otherwise 0 */
};

enum qroce_qp_type {
	QROCE_QP_RC,
	QROCE_QP_UC,
	QROCE_QP_UD,
	QROCE_QP_GSI,
	QROCE_QP_XRC_SEND,
	QROCE_QP_XRC_RECV,
	QROCE_QP_RAW,
	QROCE_QP_TYPES
};

enum qroce_qp_flag {
	QROCE_QP_SIGNAL_ALL = 1 << 0,
	QROCE_QP_PRIVILEGED = 1 << 1,
};

/*
 * Any queue may be absent. A send queue needs send_cq; a receive queue or an
 * SRQ needs recv_cq. Handles that are not used are 0.
 */
struct qroce_cmd_qp {
	struct qroce_queue_desc sq;
	struct qroce_queue_desc rq;
	__le64 cookie;
	__le32 context;
	__le32 pd; /* the XRC domain for QROCE_QP_XRC_RECV */
	__le32 send_cq;
	__le32 recv_cq;
	__le32 srq;
	__u8 type;
	__u8 flags;
};

enum qroce_qp_state {
	/* Entering it zeroes the device's indexes; software zeroes its own. */
	QROCE_QPS_RESET,
	QROCE_QPS_INIT,
	QROCE_QPS_RTR,
	QROCE_QPS_RTS,
	QROCE_QPS_SQD,
	QROCE_QPS_SQE,
	QROCE_QPS_ERR,
	QROCE_QP_STATES
};

enum qroce_qp_attr_bit {
	QROCE_ATTR_STATE = 1 << 0,
	QROCE_ATTR_NOTIFY_DRAINED = 1 << 2, /* it has no field */
	QROCE_ATTR_ACCESS = 1 << 3,
	QROCE_ATTR_QKEY = 1 << 6,
	QROCE_ATTR_AV = 1 << 7,
	QROCE_ATTR_MTU = 1 << 8,
	QROCE_ATTR_TIMEOUT = 1 << 9,
	QROCE_ATTR_RETRY = 1 << 10,
	QROCE_ATTR_RNR_RETRY = 1 << 11,
	QROCE_ATTR_RQ_PSN = 1 << 12,
	QROCE_ATTR_MAX_RD_ATOMIC = 1 << 13,
	QROCE_ATTR_MIN_RNR_TIMER = 1 << 15,
	QROCE_ATTR_SQ_PSN = 1 << 16,
	QROCE_ATTR_MAX_DEST_RD_ATOMIC = 1 << 17,
	QROCE_ATTR_DEST_QPN = 1 << 20,
};

/* What holds a QP up. */
#define QROCE_WAITS(X)                                \
	X(NOTHING, "")                                \
	X(STATE, "a move to RTS")                     \
	X(DOORBELL, "a doorbell")                     \
	X(ACK, "an ACK from the peer")                \
	X(ANSWER, "an answer from the peer")          \
	X(PEER_RECEIVE, "the peer to post a receive") \
	X(RECEIVE, "a receive to be posted")          \
	X(PAGE, "an on-demand page")                  \
	X(LINK, "room on the link")                   \
	X(CONGESTION, "congestion to ease")

#define QROCE_WAIT_ID(id, text) QROCE_WAIT_##id,

enum qroce_wait {
	QROCE_WAITS(QROCE_WAIT_ID) QROCE_NUM_WAITS
};

/* Values are encoded as in the verbs. */
struct qroce_cmd_qp_attr {
	struct qroce_av av;
	__le32 mask;
	__le32 access;
	__le32 qkey;
	__le32 rq_psn;
	__le32 sq_psn;
	__le32 dest_qpn;
	__u8 state;
	__u8 mtu;
	__u8 timeout;
	__u8 retry;
	__u8 rnr_retry;
	__u8 min_rnr_timer;
	__u8 max_rd_atomic;
	__u8 max_dest_rd_atomic;
	/* The rest is for QROCE_CMD_QUERY_QP. */
	__u8 draining;
	__u8 waits_for;
	__u8 reserved[2];
	__le32 unacked_psn;
	__le32 sq_completed;
};

/* For any command that destroys an object. */
struct qroce_cmd_destroy {
	__u8 abandoned; /* its process has ended without freeing it */
};

struct qroce_cmd_fault {
	__u8 event; /* the fault event that this answers */
	__u8 failed; /* the first page cannot be had */
};

/* The headers of a frame. Those that it lacks are zero. */
struct qroce_flow_fields {
	__u8 dmac[6];
	__u8 smac[6];
	__be16 vlan_tci;
	__be16 ethertype; /* behind the VLAN tag */
	__u8 src_ip[16]; /* IPv4 in the last four bytes, zeroes before */
	__u8 dst_ip[16];
	__be32 flow_label;
	__be16 src_port;
	__be16 dst_port;
	__u8 ip_version; /* 4 or 6 */
	__u8 protocol;
	__u8 traffic_class;
	__u8 hop_limit;
	__u8 ip_flags; /* IPv4's three bits */
	__u8 reserved[3];
};

enum qroce_flow_flag {
	/* Takes a copy, and the search goes on. */
	QROCE_FLOW_COPY = 1 << 0,
	/* Also sees what the device sends, and RoCE frames. Implies a copy. */
	QROCE_FLOW_SNIFFER = 1 << 1,
	/* Matches only what neither another flow nor the port would take. */
	QROCE_FLOW_DEFAULT = 1 << 2,
};

enum qroce_rss_field {
	QROCE_RSS_SRC_IPV4 = 1 << 0,
	QROCE_RSS_DST_IPV4 = 1 << 1,
	QROCE_RSS_SRC_IPV6 = 1 << 2,
	QROCE_RSS_DST_IPV6 = 1 << 3,
	QROCE_RSS_SRC_TCP = 1 << 4,
	QROCE_RSS_DST_TCP = 1 << 5,
	QROCE_RSS_SRC_UDP = 1 << 6,
	QROCE_RSS_DST_UDP = 1 << 7,
};

/*
 * Steers frames to raw QPs. The matching flows with the lowest priority value
 * each get the frame. The Toeplitz hash of the chosen fields, modulo num_qps,
 * picks the QP. With no QPs the frame is dropped.
 */
struct qroce_cmd_flow {
	struct qroce_flow_fields value;
	struct qroce_flow_fields mask;
	__le16 priority;
	__u8 flags;
	__u8 num_qps;
	__le32 rss_fields;
	__u8 rss_key[QROCE_RSS_KEY_SIZE];
	__le32 qpns[QROCE_MAX_RSS_QUEUES];
};

struct qroce_cmd_flow_counts {
	__le64 packets;
	__le64 bytes;
};

struct qroce_cmd {
	__le16 opcode;
	__le16 reserved;
	__le32 status;
	__le32 handle;
	__le32 reserved2;
	union {
		struct qroce_cmd_device device;
		struct qroce_cmd_port port;
		struct qroce_cmd_gid gid;
		struct qroce_queue_desc eq;
		struct qroce_cmd_key key;
		struct qroce_cmd_cq cq;
		struct qroce_cmd_moderation moderation;
		struct qroce_cmd_srq srq;
		struct qroce_cmd_qp qp;
		struct qroce_cmd_qp_attr qp_attr;
		struct qroce_cmd_destroy destroy;
		struct qroce_cmd_fault fault;
		struct qroce_cmd_flow flow;
		struct qroce_cmd_flow_counts flow_counts;
		__le64 counters[QROCE_NUM_COUNTERS];
		__u8 body[496];
	};
};

_Static_assert(sizeof(struct qroce_flow_fields) == 64, "flow fields size");
_Static_assert(sizeof(struct qroce_cmd) == 512, "command size");

#endif
