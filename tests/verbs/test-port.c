/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The port follows its interface, and says so in events. */
#include "end.h"

#define EXTRA_SUBNET "::ffff:203.0.113."

static int count_gids(End *end)
{
    struct ibv_gid_entry table[64];

    return ibv_query_gid_table(end->context, table, G_N_ELEMENTS(table), 0);
}

CASE("/local/port/gid-comes-and-goes", gid_comes_and_goes)
{
    End *watcher = end_open(OPTIONS()), *end;
    struct ibv_ah_attr path;

    shell("ip address add 203.0.113.%d/24 dev eth0", node_number());
    expect_event(watcher, IBV_EVENT_GID_CHANGE, NULL);
    assert_no_event(watcher);
    end = end_new(OPTIONS(.subnet = EXTRA_SUBNET));
    transfer(end, IBV_WR_SEND, 5000, 0);
    path = end_path(end, EXTRA_SUBNET, &end->local.gid);

    shell("ip address del 203.0.113.%d/24 dev eth0", node_number());
    expect_event(watcher, IBV_EVENT_GID_CHANGE, NULL);
    assert_no_event(watcher);
    g_assert_cmpint(find_gid(watcher, &end->local.gid), ==, -1);
    g_assert_null(ibv_create_ah(end->pd, &path));
}

CASE("/local/port/full-gid-table", full_gid_table)
{
    End *end = end_open(OPTIONS());
    int before = count_gids(end);
    struct ibv_port_attr port;
    union ibv_gid last, past;
    int room;

    assert_ok(ibv_query_port(end->context, 1, &port));
    room = port.gid_tbl_len - before;
    shell("seq -f 'address add 10.0.%%g.1/24 dev eth0' %d | ip -batch -",
          room + 1);
    last = subnet_gid(g_strdup_printf("::ffff:10.0.%d.", room), 1);
    past = subnet_gid(g_strdup_printf("::ffff:10.0.%d.", room + 1), 1);
    WAIT_FOR(find_gid(end, &last) >= 0);
    transfer(
        end_new(OPTIONS(.subnet = g_strdup_printf("::ffff:10.0.%d.", room))),
        IBV_WR_SEND, 5000, 0);
    g_assert_cmpint(find_gid(end, &past), ==, -1);

    shell("ip address flush dev eth0 to 10.0.0.0/8");
    WAIT_FOR(count_gids(end) == before);
}

/* GIDs change at the same time. */
static void expect_port_event(End *end, enum ibv_event_type type)
{
    struct ibv_async_event event;
    int seen = 0;

    while (!seen || (g_usleep(QUIET_US), is_readable(end->context->async_fd))) {
        event = wait_for_event(end);
        if (event.event_type != IBV_EVENT_GID_CHANGE) {
            g_assert_cmpint(event.event_type, ==, type);
            g_assert_cmpint(event.element.port_num, ==, 1);
            g_assert_cmpint(++seen, ==, 1);
        }
    }
}

CASE("/final/port-down-and-up", port_down_and_up)
{
    End *end = end_new(OPTIONS());

    shell("ip link set eth0 down");
    expect_port_event(end, IBV_EVENT_PORT_ERR);
    shell("ip link set eth0 up");
    expect_port_event(end, IBV_EVENT_PORT_ACTIVE);
    end_connect(end);
    transfer(end, IBV_WR_SEND, 5000, 0);
}

/* Without bus mastering, the device cannot fetch its next command. */
CASE("/final/device-fails", device_fails)
{
    End *end = end_new(OPTIONS());

    shell("printf '\\2' | dd of=%s/device/config bs=1 seek=4 conv=notrunc",
          end->context->device->ibdev_path);
    for (int i = 0; i < 2; i++) {
        assert_refused(ibv_create_cq(end->context, 1, NULL, NULL, 0), EIO);
    }
    expect_device_fatal(end);
    assert_no_event(end);
    assert_ok(ibv_close_device(end->context));
}

/* What is still mapped stays harmless, and the context can be closed. */
CASE("/final/device-goes-away", device_goes_away)
{
    End *end = end_new(OPTIONS(.memory = MEMORY_DEVICE));

    shell("cd %s/device; basename $(pwd -P) >driver/unbind",
          end->context->device->ibdev_path);
    expect_device_fatal(end);

    post(end, IBV_WR_RDMA_WRITE);
    assert_cq_stays_empty(end->send_cq);
    assert_refused(ibv_alloc_pd(end->context), EIO);
    assert_ok(ibv_close_device(end->context));
}
