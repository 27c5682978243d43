// SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB
/* Protection, thread, parent and XRC domains. */
#include <config.h>

#include "qroce.h"

static struct qroce_td *to_qtd(struct ibv_td *ibtd)
{
	return container_of(ibtd, struct qroce_td, ibtd);
}

static struct ibv_pd *qroce_alloc_pd(struct ibv_context *ibctx)
{
	struct qroce_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp;
	struct ibv_alloc_pd cmd;
	int err;

	if (!pd)
		return NULL;
	err = ibv_cmd_alloc_pd(ibctx, &pd->ibpd, &cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	return err ? qroce_fail(pd, err) : &pd->ibpd;
}

static struct ibv_pd *
qroce_alloc_parent_domain(struct ibv_context *ibctx,
			  struct ibv_parent_domain_init_attr *attr)
{
	bool allocators =
		attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	struct qroce_pd *pd;

	if (ibv_check_alloc_parent_domain(attr))
		return NULL;
	if (!check_comp_mask(attr->comp_mask,
			     IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
				     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT) ||
	    (allocators && !(attr->alloc && attr->free)))
		return qroce_fail(NULL, EINVAL);

	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;

	pd->parent.pd = attr->pd;
	pd->parent.td = attr->td;
	if (allocators) {
		pd->parent.alloc = attr->alloc;
		pd->parent.free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->parent.pd_context = attr->pd_context;

	to_qpd(attr->pd)->users++;
	if (attr->td)
		to_qtd(attr->td)->users++;
	ibv_initialize_parent_domain(&pd->ibpd, attr->pd);
	return &pd->ibpd;
}

static int qroce_dealloc_pd(struct ibv_pd *ibpd)
{
	struct qroce_pd *pd = to_qpd(ibpd);

	if (pd->users)
		return errno = EBUSY;
	if (!pd->parent.pd)
		return qroce_free_unless(ibv_cmd_dealloc_pd(ibpd), pd);

	to_qpd(pd->parent.pd)->users--;
	if (pd->parent.td)
		to_qtd(pd->parent.td)->users--;
	free(pd);
	return 0;
}

/* The kernel checks the handle each time that it is used. */
static struct ibv_pd *qroce_import_pd(struct ibv_context *ibctx,
				      uint32_t handle)
{
	struct qroce_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->ibpd.context = ibctx;
	pd->ibpd.handle = handle;
	return &pd->ibpd;
}

static void qroce_unimport_pd(struct ibv_pd *ibpd)
{
	free(to_qpd(ibpd));
}

static struct ibv_td *qroce_alloc_td(struct ibv_context *ibctx,
				     struct ibv_td_init_attr *attr)
{
	struct qroce_td *td;

	if (attr->comp_mask)
		return qroce_fail(NULL, EINVAL);

	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->ibtd.context = ibctx;
	return &td->ibtd;
}

static int qroce_dealloc_td(struct ibv_td *ibtd)
{
	struct qroce_td *td = to_qtd(ibtd);

	return qroce_free_unless(td->users ? EBUSY : 0, td);
}

static struct ibv_xrcd *qroce_open_xrcd(struct ibv_context *ibctx,
					struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp resp;
	struct ibv_open_xrcd cmd;
	int err;

	if (!xrcd)
		return NULL;
	err = ibv_cmd_open_xrcd(ibctx, xrcd, sizeof(*xrcd), attr, &cmd,
				sizeof(cmd), &resp, sizeof(resp));
	return err ? qroce_fail(xrcd, err) : &xrcd->xrcd;
}

static int qroce_close_xrcd(struct ibv_xrcd *ibxrcd)
{
	struct verbs_xrcd *xrcd = container_of(ibxrcd, struct verbs_xrcd, xrcd);

	return qroce_free_unless(ibv_cmd_close_xrcd(xrcd), xrcd);
}

const struct verbs_context_ops qroce_domain_ops = {
	.alloc_parent_domain = qroce_alloc_parent_domain,
	.alloc_pd = qroce_alloc_pd,
	.alloc_td = qroce_alloc_td,
	.close_xrcd = qroce_close_xrcd,
	.dealloc_pd = qroce_dealloc_pd,
	.dealloc_td = qroce_dealloc_td,
	.import_pd = qroce_import_pd,
	.open_xrcd = qroce_open_xrcd,
	.unimport_pd = qroce_unimport_pd,
};
