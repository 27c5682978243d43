# SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB

# For compat.h. These headers cannot be compiled before the build has begun.
function(qroce_probe NAME HEADER PATTERN)
  file(READ "${PROJECT_SOURCE_DIR}/libibverbs/${HEADER}" TEXT)
  if (TEXT MATCHES "${PATTERN}")
    add_definitions(-DHAVE_${NAME})
  endif()
endfunction()

qroce_probe(WR_FLUSH verbs.h "wr_flush")
qroce_probe(CONTEXT_FDS driver.h "ibv_cmd_get_context[^;]*ibv_fd_arr")
qroce_probe(CQ_PROVIDER_ATTR driver.h "ibv_cmd_create_cq_ex\\([^;]*prov_attr")
qroce_probe(QP_DRIVER_ATTRS driver.h "ibv_cmd_create_qp_ex2[^;]*command_buffer")
qroce_probe(DMABUF_DRIVER_ATTRS driver.h "ibv_cmd_reg_dmabuf_mr[^;]*command_buffer")

rdma_provider(qroce
  cq.c
  domain.c
  flow.c
  memory.c
  qp.c
  qroce.c
  queue.c
  send.c
  srq.c
)
