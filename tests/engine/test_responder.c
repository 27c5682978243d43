/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a responder answers to packets that were written by hand. */
#include "stranger.h"

#define REPLY(rest) { "11 40 ffff 00 000abc 00 " rest }
#define EMPTY_WRITE(psn) \
    { "0a 40 ffff 00 Q 80 " psn " 0000000000000000 00000000 00000000" }
#define INVALID { REPLY("123451 61 000000") }, EVENT(QP_REQUEST_ERROR)

/* The requests arrive together. */
typedef struct Exchange {
    const char *name;
    Packet requests[4];
    Packet answers[4];
    uint32_t events;
} Exchange;

/* clang-format off */
static const Exchange exchanges[] = {
    { "acks-coalesce",
      { EMPTY_WRITE("123451"), EMPTY_WRITE("123452"), EMPTY_WRITE("123453") },
      { REPLY("123453 1f 000003") } },
    { "no-ack-unless-asked",
      { { "0a 40 ffff 00 Q 00 123451 V K 00000000" } } },
    { "not-migrated", { { "0a 00 ffff 00 Q 80 123451 V K 00000004", 4 } },
      { REPLY("123451 1f 000001") } },
    { "limited-member", { { "0a 40 7fff 00 Q 80 123451 V K 00000000" } },
      { REPLY("123451 1f 000001") } },
    { "reserved-bits", { { "0a 40 ffff 3f Q ff 123451 V K 00000000" } },
      { REPLY("123451 1f 000001") } },
    { "one-nak-per-gap", { EMPTY_WRITE("123452"), EMPTY_WRITE("123453") },
      { REPLY("123451 60 000000") } },
    { "duplicate", { EMPTY_WRITE("123400") }, { REPLY("123450 1f 000000") } },
    { "no-receive",
      { { "04 40 ffff 00 Q 80 123451", 4 }, EMPTY_WRITE("123452") },
      { REPLY("123451 2c 000000") } },
    { "read-then-ack",
      { { "0c 40 ffff 00 Q 80 123451 V K 00000201" }, EMPTY_WRITE("123454") },
      { { "0d 40 ffff 00 000abc 00 123451 1f 000001", 256 },
        { "0e 40 ffff 00 000abc 00 123452", 256, 256 },
        { "0f 70 ffff 00 000abc 00 123453 1f 000001", 1, 512 },
        REPLY("123454 1f 000002") } },
    { "flush-region", { { "1c 40 ffff 00 Q 80 123451 00000011 V K ffffffff" } },
      { { "10 40 ffff 00 000abc 00 123451 1f 000001" } } },
    { "congestion-notice",
      { { "81 00 ffff 40 Q 00 000000 00000000000000000000000000000000" } } },
    { "middle-first", { { "01 40 ffff 00 Q 80 123451", 256 } }, INVALID },
    { "short-first",
      { { "06 40 ffff 00 Q 80 123451 V K 00000400", 128 } }, INVALID },
    { "over-mtu",
      { { "0a 40 ffff 00 Q 80 123451 V K 00000104", 260, 4 } }, INVALID },
    { "more-than-announced",
      { { "0a 40 ffff 00 Q 80 123451 V K 00000004", 8, 4 } }, INVALID },
    { "less-than-announced",
      { { "0a 40 ffff 00 Q 80 123451 V K 00000008", 4, 4 } }, INVALID },
    { "over-2-gib", { { "0c 40 ffff 00 Q 80 123451 V K 80000001" } }, INVALID },
    { "short-atomic-write",
      { { "1d 40 ffff 00 Q 80 123451 V K 00000004", 4, 4 } }, INVALID },
    { "flush-level",
      { { "1c 40 ffff 00 Q 80 123451 00000021 V K 00000000" } }, INVALID },
    { "opcode-changes",
      { { "06 40 ffff 00 Q 00 123451 V K 00000200", 256 },
        { "02 40 ffff 00 Q 80 123452", 256 } },
      { REPLY("123452 61 000000") }, EVENT(QP_REQUEST_ERROR) },
    { "too-many-reads",
      { { "0c 40 ffff 00 Q 80 123451 V K 00000000" },
        { "0c 40 ffff 00 Q 80 123452 V K 00000000" } },
      { { "10 40 ffff 00 000abc 00 123451 1f 000001" },
        REPLY("123452 61 000001") }, EVENT(QP_REQUEST_ERROR) },
};
/* clang-format on */

static void start(uint8_t type)
{
    pair_create(type, false, 0);
    client.attr.max_dest_rd_atomic = 1;
    stranger_connect(&client, GID_IPV4);
}

static void test_exchange(const void *row)
{
    const Exchange *x = row;

    start(QP(RC));
    for (const Packet *p = x->requests; p->headers; p++) {
        stranger_send(*p);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(x->answers) && x->answers[i].headers;
         i++) {
        stranger_expect(x->answers[i]);
    }
    expect_qp(&client, x->events ? QPS(ERR) : QPS(RTS), x->events);
    stranger_expect_nothing();
    expect_untouched(&client);
}

static void test_duplicate_atomic(void)
{
    uint64_t word = 0x0102030405060708;

    start(QP(RC));
    memory_write(client.region->memory, client.region->start, &word, 8);
    for (unsigned i = 0; i < 3; i++) {
        stranger_send((Packet){ "14 40 ffff 00 Q 80 123451 V K"
                                "0000000000000010 0000000000000000" });
        stranger_expect((Packet){
            "12 40 ffff 00 000abc 00 123451 1f 000001 0102030405060708" });
    }
    word += 0x10;
    region_expect(client.region, 0, &word, 8);
}

static void send_read(unsigned number)
{
    g_autofree char *headers = g_strdup_printf(
        "0c 40 ffff 00 Q 80 %x V K 00000000", 0x123451 + number);

    stranger_send((Packet){ headers });
}

static void expect_answer(unsigned number)
{
    g_autofree char *headers = g_strdup_printf(
        "10 40 ffff 00 000abc 00 %x 1f %06x", 0x123451 + number, number + 1);

    stranger_expect((Packet){ headers });
}

/* A new READ takes the place of the oldest, which a stale duplicate wants. */
static void test_stale_reads(void)
{
    start(QP(RC));
    for (unsigned i = 0; i < QROCE_MAX_RD_ATOMIC; i++) {
        send_read(i);
        expect_answer(i);
    }
    send_read(2);
    send_read(0);
    send_read(QROCE_MAX_RD_ATOMIC);
    expect_answer(2);
    expect_answer(QROCE_MAX_RD_ATOMIC);
    send_read(0);
    stranger_expect_nothing();
}

static void test_xrc(void)
{
    pair_create(QP(XRC_SEND), false, 0);
    stranger_connect(&server, GID_IPV6);
    post_receive(&server, 8);
    stranger_send((Packet){ "a5 40 ffff 00 Q 80 123451 00 S c1c2c3c4", 8 });
    stranger_expect((Packet){ "b1 40 ffff 00 000abc 00 123451 1f 000001" });
    g_assert_cmphex(expect_completion(&server, WC(SUCCESS)).imm, ==, IMM);
    region_expect(server.region, 0, bytes_of(client.region, 0), 8);
}

/* UC drops the rest of a broken message, and keeps its receive for the next. */
static void test_uc_gap(void)
{
    start(QP(UC));
    post_receive(&client, 1024);
    stranger_send((Packet){ "20 40 ffff 00 Q 00 123451", 256 });
    stranger_send((Packet){ "22 40 ffff 00 Q 00 123453", 4 });
    expect_no_completion(&client);
    stranger_send((Packet){ "24 40 ffff 00 Q 00 123460", 12 });
    g_assert_cmpuint(expect_completion(&client, WC(SUCCESS)).length, ==, 12);
    stranger_expect_nothing();
}

static void test_datagram_header(void)
{
    for (unsigned gid = 0; gid < NUM_GIDS; gid++) {
        struct qroce_cmd_gid from = gid_of(STRANGER, gid);
        size_t ip_size = from.gid[0] ? 40 : 20;
        g_autoptr(GByteArray) frame = NULL;
        uint8_t expected[44] = { 0 };
        struct qroce_cqe cqe;

        pair_create(QP(UD), false, 0);
        stranger_connect(&server, gid);
        post_receive(&server, sizeof(expected));
        frame = stranger_frame(
            (Packet){ "64 40 ffff 00 Q 00 000007 11223344 00000abc", 4 });
        stranger_send_frame(frame);
        cqe = expect_completion(&server, WC(SUCCESS));
        g_assert_cmpuint(cqe.length, ==, sizeof(expected));
        g_assert_cmpuint(cqe.src_qpn, ==, 0xabc);
        g_assert_cmpuint(cqe.vlan, ==, from.vlan);
        g_assert_cmpuint(cqe.sl, ==, from.vlan == VLAN ? 3 : 0);
        g_assert_cmpmem(cqe.smac, 6, from.mac, 6);
        memcpy(expected + 40 - ip_size, frame->data + ip_offset(frame),
               ip_size);
        memcpy(expected + 40, bytes_of(client.region, 0), 4);
        region_expect(server.region, 0, expected, sizeof(expected));
    }
}

static void test_xrc_changes_srq(void)
{
    pair_create(QP(XRC_SEND), false, 0);
    stranger_connect(&server, GID_IPV4);
    post_receive(&server, 512);
    stranger_send((Packet){ "a0 40 ffff 00 Q 00 123451 00 S", 256 });
    server.srq = srq_new(server.node, 1, server.cq);
    stranger_send((Packet){ "a2 40 ffff 00 Q 80 123452 00 S", 8 });
    stranger_expect((Packet){ "b1 40 ffff 00 000abc 00 123452 61 000000" });
    expect_completion(&server, WC(FLUSHED));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/responder/exchange", test_exchange, exchanges);
    add_test("/responder/duplicate-atomic", test_duplicate_atomic);
    add_test("/responder/stale-reads", test_stale_reads);
    add_test("/responder/xrc", test_xrc);
    add_test("/responder/uc-gap", test_uc_gap);
    add_test("/responder/datagram-header", test_datagram_header);
    add_test("/responder/xrc-changes-srq", test_xrc_changes_srq);
    return g_test_run();
}
