/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * All that differs between releases of rdma-core. The rest of the provider is
 * written for the newest one. CMakeLists.txt defines each HAVE_X.
 */
#ifndef QROCE_COMPAT_H
#define QROCE_COMPAT_H

#include <infiniband/driver.h>

#ifdef HAVE_WR_FLUSH
#define qroce_set_wr_flush(ibqp, function) ((ibqp)->wr_flush = (function))
#else
#define qroce_set_wr_flush(ibqp, function) ((void)(function))
#define IBV_QP_EX_WITH_FLUSH		   0
#define IBV_FLUSH_RANGE			   0
#endif

#ifndef HAVE_CONTEXT_FDS
#define ibv_cmd_get_context(ctx, cmd, size, fds, ...) \
	ibv_cmd_get_context(ctx, cmd, size, __VA_ARGS__)
#endif

#ifndef HAVE_CQ_PROVIDER_ATTR
#define ibv_cmd_create_cq_ex(ctx, attr, provider_attr, ...) \
	ibv_cmd_create_cq_ex(ctx, attr, __VA_ARGS__)
#endif

#ifndef HAVE_QP_DRIVER_ATTRS
#define ibv_cmd_create_qp_ex2(ctx, qp, attr, cmd, size, resp, resp_size, \
			      driver)                                    \
	ibv_cmd_create_qp_ex2(ctx, qp, attr, cmd, size, resp, resp_size)
#endif

#ifndef HAVE_DMABUF_DRIVER_ATTRS
#define ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, \
			      driver)                                   \
	ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr)
#endif

#endif
