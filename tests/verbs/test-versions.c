/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The provider refuses a driver for other hardware, and says why. */
#include "end.h"

#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "qroce-abi.h"

#define OTHER_VERSION 999

static bool pretend_other_hardware;

/* Stands in for libc's, so that it sees the driver's answers. */
int ioctl(int fd, unsigned long request, ...)
{
    struct ib_uverbs_ioctl_hdr *command;
    va_list args;
    int result;

    va_start(args, request);
    command = va_arg(args, void *);
    va_end(args);

    result = syscall(SYS_ioctl, fd, request, command);
    if (!pretend_other_hardware || request != RDMA_VERBS_IOCTL) {
        return result;
    }
    for (int i = 0; i < command->num_attrs; i++) {
        const struct ib_uverbs_attr *attr = &command->attrs[i];
        struct qroce_alloc_ucontext_resp *resp = (void *)attr->data;

        if (attr->attr_id == UVERBS_ATTR_UHW_OUT &&
            attr->len == sizeof(*resp)) {
            resp->hw_version = OTHER_VERSION;
        }
    }
    return result;
}

CASE("/local/version/mismatch-is-named", mismatch)
{
    struct ibv_device *device = end_open(OPTIONS())->context->device;
    g_autofree char *message = NULL;

    pretend_other_hardware = true;
    assert_refused(ibv_open_device(device), EPROTO);
    g_assert_true(g_file_get_contents("/dev/stderr", &message, NULL, NULL));
    g_assert_nonnull(
        strstr(message, "has hardware version " G_STRINGIFY(OTHER_VERSION)));
}
