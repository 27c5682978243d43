# SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
rdma_provider(qroce
  cq.c
  domain.c
  flow.c
  memory.c
  qp.c
  qroce.c
  send.c
  srq.c
)
