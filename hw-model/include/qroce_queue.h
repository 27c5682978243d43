/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * Send, receive and completion queues and their entries. Where the verbs
 * number something, the device uses the same numbers.
 */
#ifndef QROCE_QUEUE_H
#define QROCE_QUEUE_H

#include <linux/types.h>

#define QROCE_MAX_SGE	  32
#define QROCE_MAX_INLINE  512
#define QROCE_MAX_MESSAGE 0x80000000U
#define QROCE_MAX_FRAME	  9216
#define QROCE_GRH_SIZE	  40
#define QROCE_NO_VLAN	  0xffff

/* Marks the event or completion with this free-running index as written. */
#define QROCE_STAMP(index) ((__u32)(index) | 0x80000000U)

/* A page table entry is a bus address and these flags, at every level. */
#define QROCE_PTE_PRESENT    1
#define QROCE_PTE_WRITABLE   2 /* looked at in the last level only */
#define QROCE_PTE_FLAGS	     7
#define QROCE_TABLE_SHIFT    9
#define QROCE_MAX_LEVELS     5
#define QROCE_MIN_PAGE_SHIFT 12
#define QROCE_MAX_PAGE_SHIFT 30

/*
 * Guest memory. With no levels, it is contiguous from root. Otherwise root is
 * a table of as many entries as it needs, and lower tables have
 * 1 << QROCE_TABLE_SHIFT. Tables stay in guest memory and are never cached.
 */
struct qroce_pages {
	__le64 root;
	__le32 offset; /* of the first byte in the first page */
	__u8 levels;
	__u8 page_shift;
	__u8 reserved[2];
};

/*
 * Follows the last entry in a queue's memory. Indexes run freely; entry i is
 * in slot i modulo the queue's size.
 */
struct qroce_queue_control {
	/* Written by software, for send and receive queues. */
	__le32 producer;
	__u8 reserved[60];
	/*
	 * Written by the device for receive queues and by software for CQs.
	 * A send queue's slots are freed by qroce_cqe.wqe_index instead.
	 */
	__le32 consumer;
	/*
	 * Set by the device in a QP's receive queue while it flushes. Software
	 * writes producer, makes a full barrier, and rings if this is set.
	 */
	__le32 wants_doorbell;
	/*
	 * Set by the device in a send queue that it is watching. After the
	 * same barrier, software need not ring if only these bits of producer
	 * have changed.
	 */
	__le32 batch_mask;
	__u8 reserved2[52];
};

/* A length of zero is no bytes, and its key is not looked at. */
struct qroce_sge {
	__le64 addr;
	__le32 length;
	__le32 key;
};

/* An address vector. An IPv4 address is an IPv4-mapped GID. */
struct qroce_av {
	__u8 dgid[16];
	__u8 dmac[6];
	__le16 udp_sport;
	__le32 flow_label;
	__u8 gid_index;
	__u8 traffic_class;
	__u8 hop_limit;
	__u8 sl; /* the VLAN priority */
};

enum qroce_access {
	QROCE_ACCESS_LOCAL_WRITE = 1 << 0,
	QROCE_ACCESS_REMOTE_WRITE = 1 << 1,
	QROCE_ACCESS_REMOTE_READ = 1 << 2,
	QROCE_ACCESS_REMOTE_ATOMIC = 1 << 3,
	QROCE_ACCESS_MW_BIND = 1 << 4,
	QROCE_ACCESS_ZERO_BASED = 1 << 5, /* binds only */
	QROCE_ACCESS_ON_DEMAND = 1 << 6,
	QROCE_ACCESS_FLUSH_GLOBAL = 1 << 8,
};

enum qroce_wr_opcode {
	QROCE_WR_WRITE = 0,
	QROCE_WR_WRITE_IMM = 1,
	QROCE_WR_SEND = 2,
	QROCE_WR_SEND_IMM = 3,
	QROCE_WR_READ = 4,
	QROCE_WR_COMPARE_SWAP = 5,
	QROCE_WR_FETCH_ADD = 6,
	QROCE_WR_LOCAL_INV = 7,
	QROCE_WR_BIND = 8,
	QROCE_WR_SEND_INV = 9,
	QROCE_WR_FLUSH = 14,
	QROCE_WR_ATOMIC_WRITE = 15, /* its 8 bytes are the payload */
	QROCE_WR_REGISTER = 16,
	QROCE_WR_OPCODES
};

enum qroce_wr_flag {
	QROCE_WR_FENCE = 1 << 0,
	QROCE_WR_SIGNALED = 1 << 1,
	QROCE_WR_SOLICITED = 1 << 2,
	QROCE_WR_INLINE = 1 << 3,
	QROCE_WR_CHECKSUM = 1 << 4, /* raw QPs only */
};

#define QROCE_FLUSH_GLOBAL 1 /* placement type */
#define QROCE_FLUSH_RANGE  0 /* selectivity levels */
#define QROCE_FLUSH_REGION 1

/* Followed in its slot by num_sge SGEs, or by inline_length bytes. */
struct qroce_send_wqe {
	__le64 wr_id;
	__u8 opcode;
	__u8 flags;
	__u8 num_sge;
	__u8 reserved;
	union {
		__be32 imm;
		__le32 invalidate_key;
	};
	__le32 inline_length;
	__le32 remote_queue; /* UD: the QP number; XRC: the SRQ number */
	union {
		struct {
			__le64 addr;
			__le32 key;
			__le32 flush_length;
			__le64 compare_add;
			__le64 swap;
			__u8 flush_type;
			__u8 flush_level;
		} rdma;
		struct {
			struct qroce_av av;
			__le32 qkey;
		} ud;
		/* Offsets in the frame. The field holds the sum's seed. */
		struct {
			__le16 start;
			__le16 field;
		} checksum;
		struct {
			__le64 addr;
			__le64 length;
			__le32 region_key;
			__le32 window_key; /* as it is now */
			__le32 new_key; /* only the low byte counts */
			__le32 access;
			__u8 window_type; /* 1 or 2 */
		} bind;
		struct {
			struct qroce_pages pages;
			__le64 iova;
			__le64 length;
			__le32 key; /* with its new low byte */
			__le32 access;
		} reg;
	};
};

/* Followed in its slot by num_sge SGEs. */
struct qroce_recv_wqe {
	__le64 wr_id;
	__u8 num_sge;
	__u8 reserved[7];
};

enum qroce_wc_status {
	QROCE_WC_SUCCESS = 0,
	QROCE_WC_LOC_LEN = 1,
	QROCE_WC_LOC_QP_OP = 2,
	QROCE_WC_LOC_PROT = 4,
	QROCE_WC_FLUSHED = 5,
	QROCE_WC_MW_BIND = 6,
	QROCE_WC_BAD_RESP = 7,
	QROCE_WC_LOC_ACCESS = 8,
	QROCE_WC_REM_INV_REQ = 9,
	QROCE_WC_REM_ACCESS = 10,
	QROCE_WC_REM_OP = 11,
	QROCE_WC_RETRY_EXC = 12,
	QROCE_WC_RNR_RETRY_EXC = 13,
};

enum qroce_wc_opcode {
	QROCE_WC_SEND = 0,
	QROCE_WC_WRITE = 1,
	QROCE_WC_READ = 2,
	QROCE_WC_COMPARE_SWAP = 3,
	QROCE_WC_FETCH_ADD = 4,
	QROCE_WC_BIND = 5,
	QROCE_WC_LOCAL_INV = 6,
	QROCE_WC_FLUSH = 8,
	QROCE_WC_ATOMIC_WRITE = 9,
	QROCE_WC_REGISTER = 10,
	QROCE_WC_RECV = 128,
	QROCE_WC_RECV_WRITE_IMM = 129,
};

enum qroce_wc_flag {
	QROCE_WC_GRH = 1 << 0, /* smac and vlan are set too */
	QROCE_WC_WITH_IMM = 1 << 1,
	QROCE_WC_WITH_INV = 1 << 3,
	QROCE_WC_IPV6 = 1 << 7, /* what the GRH area holds */
};

/* wr_id, cookie, qpn, opcode and wqe_index also hold in a failed entry. */
struct qroce_cqe {
	__le64 wr_id;
	__le64 cookie; /* the QP's; for an XRC receive, the SRQ's */
	__le64 timestamp;
	__le32 length;
	union {
		__be32 imm;
		__le32 invalidated_key;
		__be16 frame_sum; /* raw: of all after the first 14 bytes */
	};
	__le32 qpn;
	__le32 src_qpn;
	__le32 wqe_index; /* sends: this slot and all before are free */
	__u8 status;
	__u8 opcode;
	__u8 flags;
	__u8 sl;
	__u8 smac[6];
	__le16 vlan; /* the ID, or QROCE_NO_VLAN */
	__le32 reserved;
	__le32 stamp; /* QROCE_STAMP() of its index; written last */
};

_Static_assert(sizeof(struct qroce_pages) == 16, "pages size");
_Static_assert(sizeof(struct qroce_queue_control) == 128, "control size");
_Static_assert(sizeof(struct qroce_av) == 32, "address vector size");
_Static_assert(sizeof(struct qroce_send_wqe) == 64, "send entry size");
_Static_assert(sizeof(struct qroce_recv_wqe) == 16, "receive entry size");
_Static_assert(sizeof(struct qroce_cqe) == 64, "completion size");

#endif
