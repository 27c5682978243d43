/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finding peers, the handshake, and their departure. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "fabric_internal.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define ID_FORMAT "%016" PRIx64
/* Ends the socket's name until it listens. */
#define UNREADY_SUFFIX ".new"

typedef struct SocketName {
    char text[32];
} SocketName;

typedef union FdMessage {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} FdMessage;

/* Never written; it is not const so that it takes no room in the binary. */
static FabricRing empty_ring;

static void peer_readable(void *arg);

static void warn_about(QroceFabric *f, uint64_t id, const char *reason)
{
    g_autofree char *message =
        g_strdup_printf("fabric '%s': peer " ID_FORMAT " is left out: %s",
                        f->dir_name, id, reason);

    f->ops->warn(f->opaque, message);
}

static SocketName socket_name(uint64_t id, const char *suffix)
{
    SocketName name;

    snprintf(name.text, sizeof(name.text), ID_FORMAT "%s", id, suffix);
    return name;
}

/* It goes through the open folder, whose own path may not fit an address. */
static struct sockaddr_un socket_address(QroceFabric *f, const SocketName *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s",
             f->dir, name->text);
    return address;
}

static void close_keeping_errno(int fd)
{
    int saved = errno;

    if (fd >= 0) {
        close(fd);
    }
    errno = saved;
}

/* Peers */

static void peer_disconnect(FabricPeer *p)
{
    QroceFabric *f = p->fabric;

    if (p->state != FABRIC_PEER_GONE) {
        f->ops->watch(f->opaque, p->socket, NULL, NULL);
        close(p->socket);
        fabric_routes_forget(p);
        p->state = FABRIC_PEER_GONE;
        f->dirty = true;
    }
}

void fabric_peer_free(FabricPeer *p)
{
    QroceFabric *f = p->fabric;

    peer_disconnect(p);
    for (unsigned i = 0; i < f->active_count; i++) {
        if (f->active[i] == p) {
            f->active[i] = f->active[--f->active_count];
            f->turn = 0;
        }
    }
    if (p->ours) {
        munmap(p->ours, sizeof(FabricRing));
    }
    if (p->theirs != &empty_ring) {
        munmap((void *)p->theirs, sizeof(FabricRing));
    }
    f->lanes[p->lane] = NULL;
    g_free(p);
}

/* With none free, a peer that has left or has never spoken gives up its own. */
static int find_lane(QroceFabric *f)
{
    for (int lane = 0; lane < QROCE_LINK_LANES; lane++) {
        if (!f->lanes[lane]) {
            return lane;
        }
    }
    for (int lane = 0; lane < QROCE_LINK_LANES; lane++) {
        if (f->lanes[lane]->state == FABRIC_PEER_ACCEPTED ||
            f->lanes[lane]->state == FABRIC_PEER_GONE) {
            fabric_peer_free(f->lanes[lane]);
            return lane;
        }
    }
    return -1;
}

/* Takes @fd over. Returns NULL if the fabric is full. */
static FabricPeer *peer_new(QroceFabric *f, int fd)
{
    int lane = find_lane(f);
    FabricPeer *p;

    if (lane < 0) {
        close(fd);
        return NULL;
    }
    f->last_serial = f->last_serial % UINT16_MAX + 1;
    p = g_new0(FabricPeer, 1);
    p->fabric = f;
    p->socket = fd;
    p->lane = lane;
    p->serial = f->last_serial;
    p->theirs = &empty_ring;
    p->rx.source = FABRIC_NO_MAC;
    p->our_ticket = 1;
    f->lanes[lane] = p;
    f->ops->watch(f->opaque, fd, peer_readable, p);
    return p;
}

static FabricPeer *find_peer(QroceFabric *f, uint64_t id)
{
    for (unsigned i = 0; i < f->active_count; i++) {
        if (f->active[i]->id == id && f->active[i]->state != FABRIC_PEER_GONE) {
            return f->active[i];
        }
    }
    return NULL;
}

/*
 * A byte on the socket, rather than an eventfd: whoever shares an eventfd can
 * make writes to it block. If this fails, the peer has bytes to read already,
 * or has left.
 */
void fabric_peer_wake(FabricPeer *p)
{
    send(p->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void fabric_peer_expel(FabricPeer *p, const char *reason)
{
    warn_about(p->fabric, p->id, reason);
    p->expelled = true;
    p->rx.head = p->rx.tail;
    p->fabric->dirty = true;
    if (p->state != FABRIC_PEER_GONE) {
        /* This has peer_readable() finish the job. */
        shutdown(p->socket, SHUT_RDWR);
    }
}

/* The handshake */

/* @ring is a descriptor, or -1 to tell only our version. */
static bool send_hello(FabricPeer *p, int ring)
{
    FabricHello hello = { FABRIC_MAGIC, FABRIC_VERSION, p->fabric->id };
    struct iovec iov = { &hello, sizeof(hello) };
    FdMessage control = { .space = { 0 } };
    struct msghdr message = {
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = ring < 0 ? 0 : sizeof(control),
    };

    control.header.cmsg_len = CMSG_LEN(sizeof(ring));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &ring, sizeof(ring));
    return sendmsg(p->socket, &message, MSG_NOSIGNAL) == sizeof(hello);
}

static ssize_t receive_hello(FabricPeer *p, FabricHello *hello, int *ring)
{
    struct iovec iov = { hello, sizeof(*hello) };
    FdMessage control = { .space = { 0 } };
    struct msghdr message = {
        .msg_iov = &iov,
        .msg_iovlen = 1,
        .msg_control = &control,
        /* Without the padding, in which a second descriptor would fit. */
        .msg_controllen = CMSG_LEN(sizeof(*ring)),
    };
    ssize_t len = recvmsg(p->socket, &message, MSG_CMSG_CLOEXEC);

    if (control.header.cmsg_len == CMSG_LEN(sizeof(*ring)) &&
        control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(ring, CMSG_DATA(&control.header), sizeof(*ring));
    }
    return len;
}

/* Returns a descriptor through which the ring can only be read, or -1. */
static int create_ring(FabricPeer *p)
{
    int fd = memfd_create("qroce-fabric", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;

    if (fd >= 0 && ftruncate(fd, sizeof(FabricRing)) == 0) {
        void *ring = mmap(NULL, sizeof(FabricRing), PROT_READ | PROT_WRITE,
                          MAP_SHARED, fd, 0);

        p->ours = ring == MAP_FAILED ? NULL : ring;
        if (p->ours && fcntl(fd, F_ADD_SEALS, seals) == 0) {
            return fd;
        }
    }
    close_keeping_errno(fd);
    return -1;
}

/* Returns why it failed, or NULL. */
static const char *offer_ring(FabricPeer *p)
{
    QroceFabric *f = p->fabric;
    int ring = create_ring(p);
    /* That the peer has hung up shows when its socket is read. */
    bool ok = ring >= 0 &&
              (send_hello(p, ring) || errno == EPIPE || errno == ECONNRESET);

    close_keeping_errno(ring);
    if (!ok) {
        return g_strerror(errno);
    }
    f->active[f->active_count++] = p;
    fabric_send_claims(p);
    return NULL;
}

/* Returns why it failed, or NULL. No read of the mapping may fault or wait. */
static const char *map_their_ring(FabricPeer *p, int fd)
{
    /* Seals first: asking any other file for its size can block. */
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs fs;
    struct stat st;
    void *ring;

    if (fd < 0) {
        return "its ring did not arrive";
    }
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &fs) < 0 ||
        fs.f_type != TMPFS_MAGIC) {
        return "its ring is not a sealed memfd of ordinary pages";
    }
    if (fstat(fd, &st) < 0 || st.st_size != sizeof(FabricRing)) {
        return "its ring has the wrong size";
    }
    ring = mmap(NULL, sizeof(FabricRing), PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED) {
        return g_strerror(errno);
    }
    p->theirs = ring;
    return NULL;
}

/* Returns why the peer is refused, or NULL. */
static const char *check_hello(FabricPeer *p, const FabricHello *hello,
                               size_t len)
{
    if (len != sizeof(*hello) || hello->magic != FABRIC_MAGIC) {
        return "it does not speak the fabric's protocol";
    }
    if (!p->dialled) {
        p->id = hello->id;
    }
    if (hello->version != FABRIC_VERSION) {
        if (!p->dialled) {
            send_hello(p, -1);
        }
        return "it runs another version of qroce's fabric";
    }
    if (hello->id != p->id || hello->id == p->fabric->id) {
        return "it gave another end's ID";
    }
    return NULL;
}

/* When two ends call each other at once, the lower ID's call stays. */
static bool displace_twin(FabricPeer *p)
{
    FabricPeer *twin = find_peer(p->fabric, p->id);

    if (twin && twin->dialled && p->fabric->id < p->id) {
        return false;
    }
    if (twin) {
        peer_disconnect(twin);
    }
    return true;
}

static void greet(FabricPeer *p, const FabricHello *hello, size_t len, int ring)
{
    const char *refusal = check_hello(p, hello, len);

    if (!refusal) {
        refusal = map_their_ring(p, ring);
    }
    if (!refusal && !p->dialled) {
        if (!displace_twin(p)) {
            fabric_peer_free(p);
            return;
        }
        refusal = offer_ring(p);
    }
    if (refusal) {
        warn_about(p->fabric, p->id, refusal);
        fabric_peer_free(p);
        return;
    }
    p->state = FABRIC_PEER_READY;
    fabric_peer_greeted(p);
}

/* Coming and going */

/* Returns a connection, or -1. Removes the socket of an end that has died. */
static int connect_to(QroceFabric *f, uint64_t id)
{
    SocketName name = socket_name(id, FABRIC_SOCKET_SUFFIX);
    struct sockaddr_un address = socket_address(f, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    struct stat st;

    if (fd >= 0 &&
        connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0) {
        return fd;
    }
    close_keeping_errno(fd);
    if (errno == ECONNREFUSED) {
        if (fstatat(f->dir, name.text, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISSOCK(st.st_mode)) {
            unlinkat(f->dir, name.text, 0);
        }
    } else if (errno != ENOENT) {
        warn_about(f, id, g_strerror(errno));
    }
    return -1;
}

/* Returns false if the fabric is full. */
static bool dial(QroceFabric *f, uint64_t id)
{
    int fd = find_peer(f, id) ? -1 : connect_to(f, id);
    const char *failure;
    FabricPeer *p;

    if (fd < 0) {
        return true;
    }
    p = peer_new(f, fd);
    if (!p) {
        return false;
    }
    p->id = id;
    p->dialled = true;
    p->state = FABRIC_PEER_DIALLED;
    failure = offer_ring(p);
    if (failure) {
        warn_about(f, id, failure);
        fabric_peer_free(p);
    }
    return true;
}

static void hung_up(FabricPeer *p)
{
    QroceFabric *f = p->fabric;
    uint64_t id = p->id;

    if (p->expelled || p->state == FABRIC_PEER_ACCEPTED) {
        fabric_peer_free(p);
    } else if (p->state == FABRIC_PEER_DIALLED) {
        fabric_peer_free(p);
        close_keeping_errno(connect_to(f, id));
    } else {
        peer_disconnect(p);
        /*
         * A dying process may listen for a moment longer. The end of this
         * call then tells us when its socket can be removed.
         */
        dial(f, id);
    }
}

static void peer_readable(void *arg)
{
    FabricPeer *p = arg;
    QroceFabric *f = p->fabric;
    bool ready = p->state == FABRIC_PEER_READY;
    FabricHello bytes;
    int ring = -1;
    ssize_t len = ready ? recv(p->socket, &bytes, sizeof(bytes), 0) :
                          receive_hello(p, &bytes, &ring);

    if (len < 0 && (errno == EAGAIN || errno == EINTR)) {
        return;
    }
    if (len <= 0 || p->expelled) {
        hung_up(p);
    } else if (ready) {
        fabric_peer_rang(p);
    } else {
        greet(p, &bytes, len, ring);
    }
    close_keeping_errno(ring);
    f->ops->wake(f->opaque);
}

static void turn_away(QroceFabric *f, const char *reason)
{
    g_autofree char *message = g_strdup_printf(
        "fabric '%s': a new peer is left out: %s", f->dir_name, reason);

    f->ops->warn(f->opaque, message);
}

static void listener_readable(void *arg)
{
    QroceFabric *f = arg;
    int fd = accept4(f->listener, NULL, NULL, SOCKET_FLAGS);

    if (fd >= 0) {
        if (!peer_new(f, fd)) {
            turn_away(f, "the fabric is full");
        }
    } else if (errno == EMFILE || errno == ENFILE) {
        /* Left waiting, the call would keep the host's loop spinning. */
        turn_away(f, g_strerror(errno));
        close_keeping_errno(f->spare);
        close_keeping_errno(accept4(f->listener, NULL, NULL, SOCKET_FLAGS));
        f->spare = fcntl(f->dir, F_DUPFD_CLOEXEC, 0);
    }
}

static bool fail(QroceFabric *f, const char *action, GError **error)
{
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                "cannot %s '%s': %s", action, f->dir_name, g_strerror(errno));
    return false;
}

static bool open_dir(QroceFabric *f, GError **error)
{
    if (g_mkdir_with_parents(f->dir_name, 0700) < 0) {
        return fail(f, "create the folder", error);
    }
    f->dir = open(f->dir_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (f->dir < 0) {
        return fail(f, "open the folder", error);
    }
    f->spare = fcntl(f->dir, F_DUPFD_CLOEXEC, 0);
    return true;
}

/* It gets its name once it listens, since a refused call means "dead". */
static bool start_listening(QroceFabric *f, GError **error)
{
    SocketName unready, ready;
    struct sockaddr_un address;

    if (getrandom(&f->id, sizeof(f->id), 0) < 0) {
        return fail(f, "choose an ID for", error);
    }
    unready = socket_name(f->id, UNREADY_SUFFIX);
    ready = socket_name(f->id, FABRIC_SOCKET_SUFFIX);
    address = socket_address(f, &unready);
    f->listener = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (f->listener < 0 ||
        bind(f->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(f->listener, SOMAXCONN) < 0 ||
        renameat(f->dir, unready.text, f->dir, ready.text) < 0) {
        fail(f, "create a socket in", error);
        unlinkat(f->dir, unready.text, 0);
        return false;
    }
    f->ops->watch(f->opaque, f->listener, listener_readable, f);
    return true;
}

/* Each end listens before it looks, so of any two at least one sees both. */
static bool dial_everyone(QroceFabric *f, GError **error)
{
    g_autoptr(GDir) dir = g_dir_open(f->dir_name, 0, error);
    const char *name;

    while (dir && (name = g_dir_read_name(dir))) {
        uint64_t id = g_ascii_strtoull(name, NULL, 16);
        SocketName expected = socket_name(id, FABRIC_SOCKET_SUFFIX);

        if (id != f->id && g_str_equal(name, expected.text) && !dial(f, id)) {
            g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED,
                        "'%s' is full: a device can have %d peers", f->dir_name,
                        QROCE_LINK_LANES);
            return false;
        }
    }
    return dir != NULL;
}

QroceFabric *qroce_fabric_new(const char *dir, const QroceFabricHostOps *ops,
                              void *opaque, GError **error)
{
    QroceFabric *f = g_new0(QroceFabric, 1);

    f->link.ops = &qroce_fabric_link_ops;
    f->ops = ops;
    f->opaque = opaque;
    f->dir_name = g_strdup(dir);
    f->dir = f->listener = f->spare = -1;
    f->routed_mac = FABRIC_NO_MAC;
    f->routes = g_hash_table_new(g_int64_hash, g_int64_equal);
    if (!open_dir(f, error) || !start_listening(f, error) ||
        !dial_everyone(f, error)) {
        qroce_fabric_free(f);
        return NULL;
    }
    return f;
}

void qroce_fabric_unlink(QroceFabric *f)
{
    SocketName name = socket_name(f->id, FABRIC_SOCKET_SUFFIX);

    unlinkat(f->dir, name.text, 0);
}

void qroce_fabric_free(QroceFabric *f)
{
    if (f->listener >= 0) {
        qroce_fabric_unlink(f);
        f->ops->watch(f->opaque, f->listener, NULL, NULL);
        close(f->listener);
    }
    for (unsigned lane = 0; lane < QROCE_LINK_LANES; lane++) {
        if (f->lanes[lane]) {
            fabric_peer_free(f->lanes[lane]);
        }
    }
    close_keeping_errno(f->spare);
    close_keeping_errno(f->dir);
    g_hash_table_unref(f->routes);
    g_free(f->dir_name);
    g_free(f);
}

QroceLink *qroce_fabric_link(QroceFabric *f)
{
    return &f->link;
}

unsigned qroce_fabric_peer_count(const QroceFabric *f)
{
    unsigned count = 0;

    for (unsigned i = 0; i < f->active_count; i++) {
        count += f->active[i]->state == FABRIC_PEER_READY;
    }
    return count;
}
