// SPDX-License-Identifier: GPL-2.0-or-later
/* Protection and XRC domains, which to the device are only numbers. */

#include "qroce_verbs.h"

#define QROCE_FIRST_PD (QROCE_ETHERNET_PD + 1)
#define QROCE_FIRST_XRCD (QROCE_FIRST_PD + QROCE_MAD_PDS + QROCE_MAX_PDS)

static int qroce_alloc_domain(struct ib_device *ibdev, u32 first, u32 count,
			      u32 *number)
{
	int id = ida_alloc_range(&to_qdev(ibdev)->domains, first,
				 first + count - 1, GFP_KERNEL);

	if (id < 0)
		return -ENOMEM;

	*number = id;
	return 0;
}

int qroce_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return qroce_alloc_domain(pd->device, QROCE_FIRST_PD,
				  QROCE_MAD_PDS + QROCE_MAX_PDS,
				  &to_qpd(pd)->number);
}

int qroce_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	ida_free(&to_qdev(pd->device)->domains, to_qpd(pd)->number);
	return 0;
}

int qroce_alloc_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	return qroce_alloc_domain(xrcd->device, QROCE_FIRST_XRCD,
				  QROCE_MAX_XRCDS, &to_qxrcd(xrcd)->number);
}

int qroce_dealloc_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	ida_free(&to_qdev(xrcd->device)->domains, to_qxrcd(xrcd)->number);
	return 0;
}
