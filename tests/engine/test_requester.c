/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a requester puts on the wire, and what it makes of the answers. */
#include "stranger.h"

#define RETH "1122334455667788 a1a2a3a4"
#define ACK(psn) { "11 40 ffff 00 Q 00 " psn " 1f 000001" }

typedef struct Exchange {
    const char *name;
    uint8_t type;
    uint8_t opcode;
    uint32_t length;
    Packet requests[4];
    Packet answers[4];
    uint8_t status;
} Exchange;

/* clang-format off */
static const Exchange exchanges[] = {
    { "send", QP(RC), WR(SEND), 5,
      { { "04 f0 ffff 00 000abc 80 123451", 5 } }, { ACK("123451") } },
    { "send-imm", QP(RC), WR(SEND_IMM), 514,
      { { "00 40 ffff 00 000abc 00 123451", 256 },
        { "01 40 ffff 00 000abc 00 123452", 256, 256 },
        { "03 e0 ffff 00 000abc 80 123453 c1c2c3c4", 2, 512 } },
      { ACK("123453") } },
    { "send-invalidate", QP(RC), WR(SEND_INV), 0,
      { { "17 c0 ffff 00 000abc 80 123451 c4c3c2c1" } }, { ACK("123451") } },
    { "write", QP(RC), WR(WRITE), 512,
      { { "06 40 ffff 00 000abc 00 123451" RETH "00000200", 256 },
        { "08 40 ffff 00 000abc 80 123452", 256, 256 } }, { ACK("123452") } },
    { "write-imm", QP(RC), WR(WRITE_IMM), 3,
      { { "0b d0 ffff 00 000abc 80 123451" RETH "00000003 c1c2c3c4", 3 } },
      { { "11 00 ffff 00 Q 00 123451 05 000001" } } },
    { "read", QP(RC), WR(READ), 516,
      { { "0c 40 ffff 00 000abc 80 123451" RETH "00000204" } },
      { { "0d 40 ffff 00 Q 00 123451 1f 000001", 256 },
        { "0e 40 ffff 00 Q 00 123452", 256, 256 },
        { "0f 40 ffff 00 Q 00 123453 1f 000001", 4, 512 } } },
    { "compare-swap", QP(RC), WR(COMPARE_SWAP), 8,
      { { "13 40 ffff 00 000abc 80 123451" RETH
          "0102030405060708 0000000000000001" } },
      { { "12 40 ffff 00 Q 00 123451 1f 000001 0102030405060708" } } },
    { "fetch-add", QP(RC), WR(FETCH_ADD), 8,
      { { "14 40 ffff 00 000abc 80 123451" RETH
          "0000000000000001 0000000000000000" } },
      { { "12 40 ffff 00 Q 00 123451 1f 000001 0102030405060708" } } },
    { "flush", QP(RC), WR(FLUSH), 64,
      { { "1c 40 ffff 00 000abc 80 123451 00000001" RETH "00000040" } },
      { { "10 40 ffff 00 Q 00 123451 1f 000001" } } },
    { "atomic-write", QP(RC), WR(ATOMIC_WRITE), 8,
      { { "1d 40 ffff 00 000abc 80 123451" RETH "00000008", 8 } },
      { { "10 40 ffff 00 Q 00 123451 1f 000001" } } },
    { "uc-write", QP(UC), WR(WRITE), 4,
      { { "2a 40 ffff 00 000abc 00 123451" RETH "00000004", 4 } } },
    { "ud-send-imm", QP(UD), WR(SEND_IMM), 1000,
      { { "65 c0 ffff 00 000abc 00 123451 11223344 00 Q c1c2c3c4", 1000 } } },
    { "xrc-write", QP(XRC_SEND), WR(WRITE), 260,
      { { "a6 40 ffff 00 000abc 00 123451 00000def" RETH "00000104", 256 },
        { "a8 40 ffff 00 000abc 80 123452 00000def", 4, 256 } },
      { { "b1 40 ffff 00 Q 00 123452 1f 000001" } } },
    { "answer-too-long", QP(RC), WR(READ), 4,
      { { "0c 40 ffff 00 000abc 80 123451" RETH "00000004" } },
      { { "10 40 ffff 00 Q 00 123451 1f 000001", 8, 8 } }, WC(BAD_RESP) },
    { "answer-to-a-send", QP(RC), WR(SEND), 0,
      { { "04 c0 ffff 00 000abc 80 123451" } },
      { { "10 40 ffff 00 Q 00 123451 1f 000001" } }, WC(BAD_RESP) },
    { "unknown-nak", QP(RC), WR(SEND), 0,
      { { "04 c0 ffff 00 000abc 80 123451" } },
      { { "11 40 ffff 00 Q 00 123451 6f 000000" } }, WC(BAD_RESP) },
    { "stale-and-early-naks", QP(RC), WR(SEND), 0,
      { { "04 c0 ffff 00 000abc 80 123451" } },
      { { "11 40 ffff 00 Q 00 123450 62 000000" },
        { "11 40 ffff 00 Q 00 123452 62 000000" }, ACK("123451") } },
};
/* clang-format on */

static void start(uint8_t type, unsigned gid, uint8_t opcode, uint32_t length)
{
    Wr wr;

    pair_create(type, false, 0);
    stranger_connect(&client, gid);
    wr = request(opcode, length);
    wr.wqe.flags |= WR(SOLICITED);
    if (type != QP(UD)) {
        wr.wqe.remote_queue = 0xdef;
        wr.wqe.rdma.addr = 0x1122334455667788;
        wr.wqe.rdma.key = 0xa1a2a3a4;
        wr.wqe.rdma.swap = 0x0102030405060708;
    }
    post_wr(wr);
}

static void test_exchange(const void *row)
{
    const Exchange *x = row;
    bool atomic = x->opcode == WR(COMPARE_SWAP) || x->opcode == WR(FETCH_ADD);
    const uint64_t original = 0x0102030405060708;

    for (unsigned gid = 0; gid < NUM_GIDS; gid++) {
        start(x->type, gid, x->opcode, x->length);
        for (const Packet *p = x->requests; p->headers; p++) {
            stranger_expect(*p);
        }
        for (const Packet *p = x->answers; p->headers; p++) {
            expect_no_completion(&client);
            stranger_send(*p);
        }
        expect_completion(&client, x->status);
        stranger_expect_nothing();
        region_expect(client.region, 0, &original, atomic ? 8 : 0);
    }
}

static void test_sequence_nak(void)
{
    const Packet nak = { "11 40 ffff 00 Q 00 123453 60 000000" };

    start(QP(RC), GID_IPV4, WR(WRITE), 1024);
    g_ptr_array_set_size(cable.strays, 0);
    stranger_send(nak);
    stranger_expect((Packet){ "07 40 ffff 00 000abc 00 123453", 256, 512 });
    stranger_expect((Packet){ "08 40 ffff 00 000abc 80 123454", 256, 768 });
    stranger_send(nak);
    stranger_expect_nothing();
}

/* As rxe does on a slow guest, with a long queue of what was resent. */
static void test_peer_acknowledges_duplicates(void)
{
    const Packet ack = { "11 40 ffff 00 Q 00 123452 1f 000000" };

    start(QP(RC), GID_IPV4, WR(WRITE), 1024);
    cable.blind = true;
    for (unsigned i = 0; i < 1000; i++) {
        stranger_send(ack);
        run_for(TIMEOUT / 2);
    }
    g_assert_cmpuint(COUNT(client.node, RETRANSMITS), ==, 0);
    run_for(20 * SECOND);
    expect_completion(&client, WC(RETRY_EXC));
}

static void test_read_resumes(void)
{
    start(QP(RC), GID_IPV4, WR(READ), 768);
    g_ptr_array_set_size(cable.strays, 0);
    stranger_send((Packet){ "0d 40 ffff 00 Q 00 123451 1f 000001", 256 });
    stranger_send((Packet){ "0f 40 ffff 00 Q 00 123453 1f 000001", 256 });
    stranger_expect((Packet){
        "0c 40 ffff 00 000abc 80 123452 1122334455667888 a1a2a3a4 00000200" });
    stranger_expect_nothing();
}

static void test_rnr_delays(void)
{
    /* The specification's table of RNR NAK timer codes, in microseconds. */
    static const int64_t delays[32] = {
        655360, 10,    20,    30,     40,     60,     80,     120,
        160,    240,   320,   480,    640,    960,    1280,   1920,
        2560,   3840,  5120,  7680,   10240,  15360,  20480,  30720,
        40960,  61440, 81920, 122880, 163840, 245760, 327680, 491520,
    };
    const Packet send = { "04 c0 ffff 00 000abc 80 123451" };

    start(QP(RC), GID_IPV4, WR(SEND), 0);
    for (unsigned code = 0; code < G_N_ELEMENTS(delays); code++) {
        g_autofree char *nak =
            g_strdup_printf("11 40 ffff 00 Q 00 123451 %x 000000", 0x20 + code);

        stranger_expect(send);
        stranger_send((Packet){ nak });
        run_for(delays[code] * US - 1);
        stranger_expect_nothing();
        run_for(1);
    }
    stranger_expect(send);
}

static void test_read_limit(void)
{
    pair_create(QP(RC), false, 0);
    client.attr.max_rd_atomic = 2;
    stranger_connect(&client, GID_IPV4);
    for (unsigned i = 0; i < 4; i++) {
        post(WR(READ), 0);
    }
    g_assert_cmpuint(cable.strays->len, ==, 2);
    stranger_send((Packet){ "10 40 ffff 00 Q 00 123451 1f 000001" });
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(cable.strays->len, ==, 3);
}

/* With more than half of the PSNs in flight, old and new would look alike. */
static void test_half_of_psns(void)
{
    pair_create(QP(RC), false, 0);
    client.region->desc.length = QROCE_MAX_MESSAGE;
    MUST(client.node, MODIFY_KEY, client.region->key,
         .key = client.region->desc);
    stranger_connect(&client, GID_IPV4);
    post(WR(WRITE), 0);
    post(WR(READ), QROCE_MAX_MESSAGE);
    g_assert_cmpuint(cable.strays->len, ==, 1);
    stranger_send((Packet)ACK("123451"));
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(cable.strays->len, ==, 2);
}

/* The peer's own requests keep the QP busy whenever its timer runs out. */
static void test_resends_while_answering(void)
{
    start(QP(RC), GID_IPV4, WR(SEND), 0);
    cable.now += TIMEOUT;
    stranger_send((Packet){ "0a 40 ffff 00 Q 80 123451 V K 00000000" });
    run_for(0);
    g_assert_cmpuint(COUNT(client.node, RETRANSMITS), ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TABLE("/requester/exchange", test_exchange, exchanges);
    add_test("/requester/sequence-nak", test_sequence_nak);
    add_test("/requester/duplicate-acks", test_peer_acknowledges_duplicates);
    add_test("/requester/read-resumes", test_read_resumes);
    add_test("/requester/rnr-delays", test_rnr_delays);
    add_test("/requester/read-limit", test_read_limit);
    add_test("/requester/half-of-psns", test_half_of_psns);
    add_test("/requester/resends-while-answering",
             test_resends_while_answering);
    return g_test_run();
}
