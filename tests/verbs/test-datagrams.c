/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Datagrams: their addresses, header area, losses and multicast. */
#include "end.h"

#include <net/if.h>
#include <netinet/ip.h>
#include <sys/mman.h>

#define UD .type = IBV_QPT_UD
#define LENGTH 100
#define MESSAGE SPAN(0, GRH_SIZE + LENGTH)
#define IPV4_OFFSET (GRH_SIZE - sizeof(struct iphdr))

static struct ibv_ah *handle_to(End *end, const char *subnet, union ibv_gid gid,
                                uint8_t traffic_class)
{
    struct ibv_ah_attr path = end_path(end, subnet, &gid);

    path.grh.traffic_class = traffic_class;
    return MUST(ibv_create_ah(end->pd, &path));
}

static void check_ipv4_header(const uint8_t *grh, int from)
{
    union ibv_gid source = subnet_gid(IPV4, from);
    uint16_t words[sizeof(struct iphdr) / 2];
    uint32_t sum = 0;
    struct iphdr ip;

    memcpy(&ip, grh + IPV4_OFFSET, sizeof(ip));
    memcpy(words, &ip, sizeof(ip));
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        sum += words[i];
    }
    g_assert_cmpuint(sum % 0xffff, ==, 0);
    g_assert_cmpint(ip.version, ==, 4);
    g_assert_cmphex(ip.tos, ==, 0x20);
    g_assert_cmpmem(&ip.saddr, 4, source.raw + 12, 4);
}

static void check_ipv6_header(const struct ibv_grh *grh, int from)
{
    union ibv_gid source = subnet_gid(IPV6, from);

    g_assert_cmphex(be32toh(grh->version_tclass_flow) >> 20, ==, 0x640);
    g_assert_cmpmem(&grh->sgid, 16, &source, 16);
}

/* Two in one list, each by its own handle; the header area gives the reply's.
 */
CASE("/any/datagram/addresses", addresses)
{
    End *end = end_new(OPTIONS(UD));
    int requester = from_requester(node_number());
    int responder = from_responder(node_number());
    struct ibv_send_wr list[2], *bad;

    receive(end, 0, GRH_SIZE);
    receive(end, 64, GRH_SIZE);
    meet();
    if (is_requester()) {
        list[0] = end_send_wr(end, REQUEST(IBV_WR_SEND), NULL);
        list[1] = list[0];
        list[0].next = &list[1];
        list[0].wr.ud.ah = handle_to(end, IPV4, end->remote.gid, 0x20);
        list[1].wr.ud.ah =
            handle_to(end, IPV6, subnet_gid(IPV6, responder), 0x40);
        assert_ok(ibv_post_send(end->qp, list, &bad));
        expect_received(end);
        expect_received(end);
        return;
    }
    for (int i = 0; i < 2; i++) {
        struct ibv_grh *grh = (void *)end->memory + 64 * i;
        struct ibv_wc wc = expect_received(end);

        /* UCX takes the IP version from the SL, which rxe leaves zero. */
        g_assert_true(wc.sl == (i ? SL_IPV6 : SL_IPV4) || !end->is_qroce);
        if (i) {
            check_ipv6_header(grh, requester);
        } else {
            check_ipv4_header(end->memory, requester);
        }
        post(end, IBV_WR_SEND, .qpn = wc.src_qp,
             .ah = MUST(ibv_create_ah_from_wc(end->pd, &wc, grh, 1)));
        expect_sent(end);
    }
}

CASE("/any/datagram/strays-are-dropped", strays)
{
    End *end = end_new(OPTIONS(UD));

    if (is_responder()) {
        assert_ok(try_receive(end, MESSAGE, 0));
    }
    meet();
    if (is_requester()) {
        post(end, IBV_WR_SEND, { 0, 1 }, .qkey = QKEY + 1);
        post(end, IBV_WR_SEND, { 0, 2 }, .qpn = 0xfffffe);
        /* The top bit stands for the QP's own Q_Key. */
        post(end, IBV_WR_SEND, { 0, 3 }, .qkey = end->is_qroce ? 1U << 31 : 0);
        for (int i = 0; i < 3; i++) {
            expect_sent(end);
        }
    } else {
        g_assert_cmpuint(expect_received(end).byte_len, ==, GRH_SIZE + 3);
    }
}

/* Only the send queue stops, and it can be started again. */
CASE("/qroce/datagram/longer-than-the-mtu", too_long)
{
    End *end = end_new(OPTIONS(UD));

    if (is_responder()) {
        post(end, IBV_WR_SEND, { 0, 4097 });
        post(end, IBV_WR_SEND, { 0, 1 });
        expect(end->send_cq, IBV_WC_LOC_LEN_ERR);
        expect(end->send_cq, IBV_WC_WR_FLUSH_ERR);
        g_assert_cmpint(query_state(end->qp), ==, IBV_QPS_SQE);
    }
    transfer(end, IBV_WR_SEND, LENGTH, 0);
    if (is_responder()) {
        set_state(end->qp, IBV_QPS_RTS);
        post(end, IBV_WR_SEND, { 0, 1 });
        expect_sent(end);
    }
}

CASE("/qroce/datagram/receive-too-short", too_short)
{
    End *end = end_new(OPTIONS(UD));

    if (is_responder()) {
        receive(end, 0, GRH_SIZE + LENGTH - 1);
    }
    meet();
    if (is_requester()) {
        end_store(end, SPAN(0, LENGTH), pattern(0));
        post(end, IBV_WR_SEND, { 0, LENGTH });
        expect_sent(end);
    } else {
        expect(end->recv_cq, IBV_WC_LOC_LEN_ERR);
        g_assert_cmpint(end->memory[GRH_SIZE + LENGTH - 1], ==, 0);
    }
}

typedef struct Group {
    const char *path;
    const char *subnet;
    const char *group;
} Group;

static const Group groups[] = {
    { "/any/multicast/ipv4", IPV4, "::ffff:239.1.2." },
    { "/any/multicast/ipv6", IPV6, "ff0e::1:" },
};

/* rxe leaves this to the program, and hears nothing without it. */
static void join_ip_group(const union ibv_gid *gid)
{
    struct group_req request = { .gr_interface = if_nametoindex("eth0") };
    struct sockaddr_in6 *ipv6 = (void *)&request.gr_group;
    struct sockaddr_in *ipv4 = (void *)&request.gr_group;
    bool is_ipv4 = gid->raw[0] != 0xff;

    request.gr_group.ss_family = is_ipv4 ? AF_INET : AF_INET6;
    if (is_ipv4) {
        memcpy(&ipv4->sin_addr, gid->raw + 12, sizeof(ipv4->sin_addr));
    } else {
        memcpy(&ipv6->sin6_addr, gid, sizeof(*gid));
    }
    assert_ok(setsockopt(socket(request.gr_group.ss_family, SOCK_DGRAM, 0),
                         is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP,
                         &request, sizeof(request)));
}

/* Each member gets a copy, until it leaves. */
static void multicast(const void *row)
{
    const Group *group = row;
    union ibv_gid gid = subnet_gid(group->group, 3);
    End *members[2];

    for (int i = 0; i < 2; i++) {
        members[i] = end_new(OPTIONS(UD, .subnet = group->subnet));
        if (is_responder()) {
            assert_ok(ibv_attach_mcast(members[i]->qp, &gid, 0));
        }
    }
    if (is_responder() && !members[0]->is_qroce) {
        join_ip_group(&gid);
    }
    for (int count = 2; count > 0; count--) {
        for (int i = 0; i < 2; i++) {
            assert_ok(try_receive(members[i], MESSAGE, 0));
        }
        meet();
        if (is_requester()) {
            end_store(members[0], SPAN(PAGE, LENGTH), pattern(count));
            post(members[0], IBV_WR_SEND, { PAGE, LENGTH }, .qpn = 0xffffff,
                 .ah = handle_to(members[0], group->subnet, gid, 0));
            expect_sent(members[0]);
            continue;
        }
        for (int i = 0; i < count; i++) {
            expect_received(members[i]);
            g_assert_cmpmem(members[i]->memory + GRH_SIZE, LENGTH,
                            pattern(count), LENGTH);
        }
        assert_cq_stays_empty(members[1]->recv_cq);
        g_assert_cmpint(ibv_destroy_qp(members[count - 1]->qp), ==, EBUSY);
        assert_ok(ibv_detach_mcast(members[count - 1]->qp, &gid, 0));
    }
}

CASE_TABLE(groups, multicast)

/* The kernel counts two attachments, although a LID means nothing on RoCE. */
CASE("/local/multicast/joined-under-two-lids", two_lids)
{
    End *end = end_new(OPTIONS(UD));
    union ibv_gid gid = subnet_gid(groups[0].group, 3);

    assert_ok(ibv_attach_mcast(end->qp, &gid, 0xc001));
    assert_ok(ibv_attach_mcast(end->qp, &gid, 0xc002));
    assert_ok(ibv_detach_mcast(end->qp, &gid, 0xc001));
    assert_ok(ibv_detach_mcast(end->qp, &gid, 0xc002));
    g_assert_cmpint(ibv_detach_mcast(end->qp, &gid, 0xc002), ==, EINVAL);
    assert_ok(ibv_destroy_qp(end->qp));
}

CASE("/local/datagram/sent-from-on-demand-memory", from_on_demand)
{
    End *end = end_new(OPTIONS(UD));
    void *memory = memcpy(map_memory(PAGE, MAP_PRIVATE, -1), pattern(0), PAGE);
    struct ibv_mr *mr =
        MUST(ibv_reg_mr(end->pd, memory, PAGE, IBV_ACCESS_ON_DEMAND));

    receive(end, 0, GRH_SIZE + PAGE);
    post(end, IBV_WR_SEND, { (uint8_t *)memory - end->memory, PAGE },
         .lkey = mr->lkey);
    expect_sent(end);
    expect_received(end);
    g_assert_cmpmem(end->memory + GRH_SIZE, PAGE, pattern(0), PAGE);
}
