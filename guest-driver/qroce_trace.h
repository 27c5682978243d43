/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tracepoints. Processes post and poll without the driver, so leave no trace. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM qroce

#if !defined(QROCE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define QROCE_TRACE_H

#include <linux/tracepoint.h>

#include "qroce.h"

/* clang-format off */
#define QROCE_TRACE_COMMANDS(X)						\
	X(QUERY_DEVICE) X(SET_PORT) X(SET_GID) X(CREATE_EQ)		\
	X(CREATE_KEY) X(MODIFY_KEY) X(DESTROY_KEY)			\
	X(CREATE_CQ) X(RESIZE_CQ) X(MODERATE_CQ) X(DESTROY_CQ)		\
	X(CREATE_SRQ) X(RESIZE_SRQ) X(ARM_SRQ) X(QUERY_SRQ)		\
	X(DESTROY_SRQ) X(CREATE_QP) X(MODIFY_QP) X(QUERY_QP)		\
	X(DESTROY_QP) X(RESOLVE_FAULT) X(ATTACH_GROUP) X(DETACH_GROUP)	\
	X(CREATE_FLOW) X(QUERY_FLOW) X(DESTROY_FLOW) X(QUERY_QP_COUNTERS)

#define QROCE_TRACE_EVENTS(X)						\
	X(COMPLETION) X(CQ_ERROR) X(COMM_ESTABLISHED) X(SQ_DRAINED)	\
	X(QP_FATAL) X(QP_REQUEST_ERROR) X(QP_ACCESS_ERROR) X(LAST_WQE)	\
	X(REQUESTER_FAULT) X(RESPONDER_FAULT) X(SRQ_LIMIT) X(SRQ_ERROR)	\
	X(LINK)

#define QROCE_DEFINE_COMMAND(name) TRACE_DEFINE_ENUM(QROCE_CMD_##name);
#define QROCE_DEFINE_EVENT(name) TRACE_DEFINE_ENUM(QROCE_EVENT_##name);
#define QROCE_NAME_COMMAND(name) { QROCE_CMD_##name, #name },
#define QROCE_NAME_EVENT(name) { QROCE_EVENT_##name, #name },

QROCE_TRACE_COMMANDS(QROCE_DEFINE_COMMAND)
QROCE_TRACE_EVENTS(QROCE_DEFINE_EVENT)

#define QROCE_DEVICE_FIELD __array(char, device, 16)
#define QROCE_DEVICE_ASSIGN(dev) \
	strscpy(__entry->device, pci_name((dev)->pdev), sizeof(__entry->device))

TRACE_EVENT(qroce_command,
	TP_PROTO(const struct qroce_dev *dev, u16 opcode, u32 handle, int err),
	TP_ARGS(dev, opcode, handle, err),
	TP_STRUCT__entry(
		QROCE_DEVICE_FIELD
		__field(u16, opcode)
		__field(u32, handle)
		__field(int, err)
	),
	TP_fast_assign(
		QROCE_DEVICE_ASSIGN(dev);
		__entry->opcode = opcode;
		__entry->handle = handle;
		__entry->err = err;
	),
	TP_printk("%s %s handle=%u err=%d", __entry->device,
		  __print_symbolic(__entry->opcode,
				   QROCE_TRACE_COMMANDS(QROCE_NAME_COMMAND)
				   { 0, "NONE" }),
		  __entry->handle, __entry->err)
);

TRACE_EVENT(qroce_event,
	TP_PROTO(const struct qroce_dev *dev, const struct qroce_event *event),
	TP_ARGS(dev, event),
	TP_STRUCT__entry(
		QROCE_DEVICE_FIELD
		__field(u8, type)
		__field(u32, handle)
	),
	TP_fast_assign(
		QROCE_DEVICE_ASSIGN(dev);
		__entry->type = event->type;
		__entry->handle = le32_to_cpu(event->handle);
	),
	TP_printk("%s %s handle=%u", __entry->device,
		  __print_symbolic(__entry->type,
				   QROCE_TRACE_EVENTS(QROCE_NAME_EVENT)
				   { 255, "NONE" }),
		  __entry->handle)
);

TRACE_EVENT(qroce_page_fault,
	TP_PROTO(const struct qroce_dev *dev, const struct qroce_event *event,
		 bool failed),
	TP_ARGS(dev, event, failed),
	TP_STRUCT__entry(
		QROCE_DEVICE_FIELD
		__field(u64, iova)
		__field(u32, qpn)
		__field(u32, key)
		__field(u32, length)
		__field(bool, write)
		__field(bool, failed)
	),
	TP_fast_assign(
		QROCE_DEVICE_ASSIGN(dev);
		__entry->iova = le64_to_cpu(event->fault_iova);
		__entry->qpn = le32_to_cpu(event->handle);
		__entry->key = le32_to_cpu(event->fault_key);
		__entry->length = le32_to_cpu(event->fault_length);
		__entry->write = event->fault_flags & QROCE_FAULT_WRITE;
		__entry->failed = failed;
	),
	TP_printk("%s qp=%u key=%#x iova=%#llx length=%u write=%d failed=%d",
		  __entry->device, __entry->qpn, __entry->key, __entry->iova,
		  __entry->length, __entry->write, __entry->failed)
);

TRACE_EVENT(qroce_post_send,
	TP_PROTO(const struct qroce_hw_qp *qp, const struct ib_send_wr *wr),
	TP_ARGS(qp, wr),
	TP_STRUCT__entry(
		QROCE_DEVICE_FIELD
		__field(u64, wr_id)
		__field(u32, qpn)
		__field(u32, index)
		__field(u8, opcode)
		__field(u8, flags)
	),
	TP_fast_assign(
		QROCE_DEVICE_ASSIGN(qp->dev);
		__entry->wr_id = wr->wr_id;
		__entry->qpn = qp->number;
		__entry->index = qp->sq.producer;
		__entry->opcode = wr->opcode;
		__entry->flags = wr->send_flags;
	),
	TP_printk("%s qp=%u wr_id=%#llx index=%u opcode=%u flags=%#x",
		  __entry->device, __entry->qpn, __entry->wr_id, __entry->index,
		  __entry->opcode, __entry->flags)
);

TRACE_EVENT(qroce_completion,
	TP_PROTO(const struct qroce_dev *dev, const struct ib_wc *wc),
	TP_ARGS(dev, wc),
	TP_STRUCT__entry(
		QROCE_DEVICE_FIELD
		__field(u64, wr_id)
		__field(u32, qpn)
		__field(u32, length)
		__field(u8, opcode)
		__field(u8, status)
	),
	TP_fast_assign(
		QROCE_DEVICE_ASSIGN(dev);
		__entry->wr_id = wc->wr_id;
		__entry->qpn = wc->qp->qp_num;
		__entry->length = wc->byte_len;
		__entry->opcode = wc->opcode;
		__entry->status = wc->status;
	),
	TP_printk("%s qp=%u wr_id=%#llx opcode=%u status=%u length=%u",
		  __entry->device, __entry->qpn, __entry->wr_id,
		  __entry->opcode, __entry->status, __entry->length)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE qroce_trace
#include <trace/define_trace.h>
