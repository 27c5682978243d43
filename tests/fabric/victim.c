/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "victim.h"

const FabricHello good_hello = { FABRIC_MAGIC, FABRIC_VERSION, 1 };

End *victim, *bystander;
static struct sockaddr_un victim_address;

struct sockaddr_un address_of(const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    g_assert_cmpuint(snprintf(address.sun_path, sizeof(address.sun_path),
                              "%s/%s", fabric_dir(), name),
                     <, sizeof(address.sun_path));
    return address;
}

void victim_start(void)
{
    g_autoptr(GDir) dir = NULL;

    victim = end_new(1);
    dir = g_dir_open(fabric_dir(), 0, NULL);
    victim_address = address_of(g_dir_read_name(dir));
    bystander = end_new(2);
    settle();
}

void victim_finish(void)
{
    settle();
    assert_reaches(victim, bystander);
    assert_reaches(bystander, victim);
    end_free(victim);
    end_free(bystander);
}

int make_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    g_assert(fd >= 0);
    return fd;
}

int call_victim(void)
{
    int fd = make_socket();

    g_assert_no_errno(connect(fd, (struct sockaddr *)&victim_address,
                              sizeof(victim_address)));
    return fd;
}

int make_memfd(size_t size, int seals)
{
    int fd = memfd_create("test", MFD_ALLOW_SEALING);

    g_assert_no_errno(ftruncate(fd, size));
    g_assert_no_errno(fcntl(fd, F_ADD_SEALS, seals));
    return fd;
}

int good_memfd(void)
{
    return make_memfd(sizeof(FabricRing), F_SEAL_SHRINK);
}

int introduce(const void *hello, size_t len, int ring, unsigned copies)
{
    int fds[] = { ring, ring, ring };
    struct iovec iov = { (void *)hello, len };
    g_autofree struct cmsghdr *control = g_malloc0(CMSG_SPACE(sizeof(fds)));
    struct msghdr message = {
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = copies ? CMSG_SPACE(copies * sizeof(int)) : 0,
    };
    int fd = call_victim();

    control->cmsg_len = CMSG_LEN(copies * sizeof(int));
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), fds, sizeof(fds));
    g_assert_cmpint(sendmsg(fd, &message, 0), ==, len);
    close(ring);
    settle();
    return fd;
}
