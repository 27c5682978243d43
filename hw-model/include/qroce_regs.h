/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/* PCI identity, registers, doorbells and events. */
#ifndef QROCE_REGS_H
#define QROCE_REGS_H

#include <linux/types.h>

#define QROCE_PCI_VENDOR 0x1af4
#define QROCE_PCI_DEVICE 0x10f0

/* Changes with every incompatible change to these headers. */
#define QROCE_HW_VERSION 1

#define QROCE_BAR_REGS	    0
#define QROCE_BAR_DOORBELLS 2
#define QROCE_BAR_MEMORY    4

#define QROCE_REGS_SIZE	    0x2000
#define QROCE_MSIX_TABLE    0x2000
#define QROCE_MSIX_PBA	    0x3000
#define QROCE_REGS_BAR_SIZE 0x4000
#define QROCE_MEMORY_SIZE   0x100000

/* Event queue n raises MSI-X vector n. */
#define QROCE_NUM_EQS  9
#define QROCE_ASYNC_EQ 0

/* Registers are 32 bits wide, except the counters. */
enum qroce_reg {
	QROCE_REG_VERSION = 0x00,
	QROCE_REG_STATUS = 0x04,
	QROCE_REG_CONTROL = 0x08,
	/* A read returns once no DMA uses a page entry cleared before it. */
	QROCE_REG_SYNC = 0x0c,
	QROCE_REG_CMD_ADDR_LO = 0x10,
	QROCE_REG_CMD_ADDR_HI = 0x14,
	/* Free-running count of the commands submitted. */
	QROCE_REG_CMD_PRODUCER = 0x18,
	/* One per event queue: free-running count of the events taken. */
	QROCE_REG_EQ_CONSUMER = 0x100,
	/* 64 bits each, in the order of QROCE_COUNTERS(). */
	QROCE_REG_COUNTERS = 0x1000,
};

enum qroce_status_bit {
	QROCE_STATUS_ENABLED = 1 << 0,
	QROCE_STATUS_LINK_UP = 1 << 1,
	/* The device has stopped and raised vector 0. Only a reset helps. */
	QROCE_STATUS_FATAL = 1 << 2,
};

enum qroce_control {
	/* Forgets every object; DMA has ended once STATUS reads not enabled. */
	QROCE_CONTROL_RESET = 1,
	/* Latches the command queue's address and starts serving it. */
	QROCE_CONTROL_ENABLE = 2,
};

/*
 * A context is a doorbell page. By convention the kernel keeps page 0. More
 * would not fit the window that firmware gives a hot-plug port.
 */
#define QROCE_NUM_CONTEXTS   256
#define QROCE_DOORBELL_PAGE  4096
#define QROCE_DOORBELLS_SIZE (QROCE_NUM_CONTEXTS * QROCE_DOORBELL_PAGE)

enum qroce_doorbell {
	/* Write a QP number: its producer indexes have moved. */
	QROCE_DB_QP = 0x00,
	/* Write a CQ number: raise an event for its next completion. */
	QROCE_DB_ARM = 0x04,
	/* The same, for the next solicited or failed one. */
	QROCE_DB_ARM_SOLICITED = 0x08,
	/* Read after finding a CQ empty, if QROCE_CAP_POLL is set. */
	QROCE_DB_POLL = 0x0c,
	/* Read 64 bits: the device clock in nanoseconds. */
	QROCE_DB_CLOCK = 0x10,
};

/* From QROCE_DB_POLL: more is about to arrive, so it pays to read again. */
#define QROCE_POLL_AGAIN 1

enum qroce_event_type {
	/* The handle is a CQ. Only this one goes to the CQ's own queue. */
	QROCE_EVENT_COMPLETION,
	QROCE_EVENT_CQ_ERROR,
	/* The handle is a QP. */
	QROCE_EVENT_COMM_ESTABLISHED,
	QROCE_EVENT_SQ_DRAINED,
	QROCE_EVENT_QP_FATAL,
	QROCE_EVENT_QP_REQUEST_ERROR,
	QROCE_EVENT_QP_ACCESS_ERROR,
	QROCE_EVENT_LAST_WQE,
	/* The handle is a QP, which waits for QROCE_CMD_RESOLVE_FAULT. */
	QROCE_EVENT_REQUESTER_FAULT,
	QROCE_EVENT_RESPONDER_FAULT,
	/* The handle is an SRQ. */
	QROCE_EVENT_SRQ_LIMIT,
	QROCE_EVENT_SRQ_ERROR,
	/* QROCE_STATUS_LINK_UP has changed. */
	QROCE_EVENT_LINK,
};

#define QROCE_FAULT_WRITE 1

struct qroce_event {
	__u8 type;
	__u8 fault_flags;
	__u8 reserved[2];
	__le32 handle;
	/*
	 * Faults: the region's key (never a window's), the first address that
	 * is missing, and how many bytes the transfer wants from there on.
	 */
	__le64 fault_iova;
	__le32 fault_length;
	__le32 fault_key;
	__le32 reserved2;
	/* QROCE_STAMP() of the entry's index; written last. */
	__le32 stamp;
};

_Static_assert(sizeof(struct qroce_event) == 32, "event size");

#endif
