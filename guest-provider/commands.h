/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/* The verbs commands that carry driver data. */
#ifndef QROCE_COMMANDS_H
#define QROCE_COMMANDS_H

#include <infiniband/kern-abi.h>
#include <kernel-abi/qroce-abi.h>
#include <rdma/qroce-abi.h>

DECLARE_DRV_CMD(uqroce_get_context, IB_USER_VERBS_CMD_GET_CONTEXT, empty,
		qroce_alloc_ucontext_resp);
DECLARE_DRV_CMD(uqroce_create_cq, IB_USER_VERBS_EX_CMD_CREATE_CQ,
		qroce_create_cq, qroce_create_cq_resp);
DECLARE_DRV_CMD(uqroce_resize_cq, IB_USER_VERBS_CMD_RESIZE_CQ, qroce_resize_cq,
		empty);
DECLARE_DRV_CMD(uqroce_create_srq, IB_USER_VERBS_CMD_CREATE_XSRQ,
		qroce_create_srq, empty);
DECLARE_DRV_CMD(uqroce_modify_srq, IB_USER_VERBS_CMD_MODIFY_SRQ,
		qroce_modify_srq, empty);
DECLARE_DRV_CMD(uqroce_create_qp, IB_USER_VERBS_EX_CMD_CREATE_QP,
		qroce_create_qp, empty);
DECLARE_DRV_CMD(uqroce_create_wq, IB_USER_VERBS_EX_CMD_CREATE_WQ,
		qroce_create_wq, empty);
DECLARE_DRV_CMD(uqroce_create_ah, IB_USER_VERBS_CMD_CREATE_AH, empty,
		qroce_create_ah_resp);

#endif
