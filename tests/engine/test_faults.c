/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Injected faults: what each does, whom it hits, and bad specifications. */
#include "pair.h"
#include "snapshot.h"

#define BURST 8

static void start_datagrams(void)
{
    pair_init(QP(UD));
    for (unsigned i = 0; i < DEPTH; i++) {
        post_receive(&server, 100);
    }
}

/* Sends datagrams "a", "b" and so on, 10 us apart. */
static void send_letters(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        Wr wr = request(WR(SEND_IMM), 8);

        wr.wqe.imm = 'a' + i;
        post_wr(wr);
        run_for(10 * US);
    }
}

static const char *letters_received(void)
{
    static char letters[DEPTH + 1];
    struct qroce_cqe cqe;
    unsigned count = 0;

    while (cq_poll(server.cq, &cqe)) {
        letters[count++] = (char)cqe.imm;
    }
    letters[count] = '\0';
    return letters;
}

typedef struct Effect {
    const char *spec;
    Side *side;
    const char *letters;
} Effect;

static const Effect effects[] = {
    { "drop", &client, "" },
    { "drop=0", &client, "abcdefgh" },
    { "drop=100%", &client, "" },
    { "drop,chance=0", &client, "abcdefgh" },
    { "drop,nth=3", &client, "abdefgh" },
    { "drop,nth=3,count=2", &client, "abefgh" },
    { "drop,nth=3,count=all", &client, "ab" },
    { "drop,count=0x2", &client, "cdefgh" },
    { "drop,after=35us", &client, "abcd" },
    { "drop,nth=2;drop,nth=2", &client, "adefgh" },
    { " Nth = 2 ,\tDROP,\r\n\r\n", &client, "acdefgh" },
    { "drop,opcode=send", &client, "" },
    { "drop,opcode=send-only-imm", &client, "" },
    { "drop,opcode=write", &client, "abcdefgh" },
    { "drop,peer=192.0.2.2", &client, "" },
    { "drop,peer=192.0.2.1", &client, "abcdefgh" },
    { "drop,peer=2001:db8::2", &client, "abcdefgh" },
    { "drop,dir=rx", &client, "abcdefgh" },
    { "drop,dir=tx", &server, "abcdefgh" },
    { "drop,dir=rx,peer=192.0.2.1", &server, "" },
    { "drop,dir=both,nth=8", &server, "abcdefg" },
    { "corrupt", &client, "" },
    { "corrupt,dir=rx,nth=1", &server, "bcdefgh" },
    { "duplicate", &client, "aabbccddeeffgghh" },
    { "duplicate,dir=rx,nth=2", &server, "abbcdefgh" },
    { "reorder", &client, "badcfehg" },
    { "reorder,dir=rx,nth=3", &server, "abdcefgh" },
    { "reorder,nth=8", &client, "abcdefgh" },
    { "delay=25us,nth=1", &client, "bcadefgh" },
    { "delay=1ms,dir=rx", &server, "abcdefgh" },
    { "ecn", &client, "abcdefgh" },
    { "partition", &client, "" },
    { "partition,peer=192.0.2.1", &server, "" },
    { "partition,peer=192.0.2.9", &server, "abcdefgh" },
    { "partition,dir=rx", &client, "abcdefgh" },
    { "none", &client, "abcdefgh" },
};

static void check_effect(const Effect *effect)
{
    start_datagrams();
    set_faults(effect->side->node, "%s", effect->spec);
    send_letters(BURST);
    settle();
    g_assert_cmpstr(letters_received(), ==, effect->letters);
    g_assert_cmpuint(
        COUNT(server.node, RX_ICRC_ERRORS), ==,
        strstr(effect->spec, "corrupt") ? BURST - strlen(effect->letters) : 0);
}

static void test_effects(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(effects); i++) {
        g_test_message("row %zu", i);
        rig_free();
        rig_init(1, false);
        check_effect(&effects[i]);
    }
}

static void test_by_qp(void)
{
    for (unsigned i = 0; i < 3; i++) {
        start_datagrams();
        set_faults(
            client.node, "drop,qp=%u",
            (uint32_t[]){ client.qp->number, server.qp->number, 999 }[i]);
        send_letters(1);
        g_assert_cmpstr(letters_received(), ==, i < 2 ? "" : "a");
    }
}

static char *survivors(const char *spec)
{
    start_datagrams();
    set_faults(client.node, "%s", spec);
    send_letters(26);
    settle();
    return g_strdup(letters_received());
}

static void test_seed(void)
{
    g_autofree char *first = survivors("drop=0.5,seed=7");
    g_autofree char *other = survivors("drop=0.5,seed=8");
    g_autofree char *again = survivors("ecn=0.3; drop=50%,seed=7");

    g_assert_cmpstr(first, ==, again);
    g_assert_cmpstr(first, !=, other);
}

static void test_progress(void)
{
    const char *spec = "drop,nth=2,count=2";
    g_autofree char *progress = NULL;

    start_datagrams();
    set_faults(client.node, "%s", spec);
    send_letters(2);
    g_assert_cmpstr(letters_received(), ==, "a");
    progress = qroce_engine_fault_progress(client.node->engine);

    start_datagrams();
    set_faults(client.node, "%s", spec);
    g_assert_false(qroce_engine_set_fault_progress(client.node->engine, "[]"));
    g_assert_false(qroce_engine_set_fault_progress(client.node->engine, "x"));
    g_assert_true(
        qroce_engine_set_fault_progress(client.node->engine, progress));
    send_letters(3);
    g_assert_cmpstr(letters_received(), ==, "bc");
}

static void test_probability(void)
{
    struct qroce_cqe cqe;

    pair_init(QP(UC));
    set_faults(client.node, "drop=0.1");
    for (unsigned i = 0; i < 100; i++) {
        post(WR(WRITE), 50 * 1024);
        settle();
        g_assert_true(cq_poll(client.cq, &cqe));
    }
    g_assert_cmpuint(cable.frames + COUNT(client.node, INJECTED), ==, 5000);
    g_assert_cmpfloat_with_epsilon(cable.frames, 4500, 80);
}

static void test_delay(void)
{
    start_datagrams();
    set_faults(client.node, "delay=1.5ms");
    send_letters(1);
    run_for(1480 * US);
    g_assert_cmpstr(letters_received(), ==, "");
    run_for(20 * US);
    g_assert_cmpstr(letters_received(), ==, "a");
}

static void test_too_much_held(void)
{
    pair_init(QP(UC));
    client.region = server.region = region_new(client.node, 1 << 19, 0);
    set_faults(client.node, "delay=1s");
    for (unsigned i = 0; i < DEPTH; i++) {
        post(WR(SEND), 1 << 19);
    }
    settle();
    expect_line(client.node,
                "dropped a packet: injected faults already hold back 16 MiB");
    run_for(2 * SECOND);
    g_assert_cmpuint(cable.frames + COUNT(client.node, TX_DISCARDS), ==,
                     DEPTH * 512);
    g_assert_cmpuint(cable.frames, >, 13000);
}

static void test_none_ends_all(void)
{
    start_datagrams();
    set_faults(client.node, "delay=100s; link-flap=100s,after=1ms");
    send_letters(3);
    expect_events(client.node, 0, EVENT(LINK));
    set_faults(client.node, "none");
    expect_events(client.node, 0, EVENT(LINK));
    g_assert_cmpstr(letters_received(), ==, "abc");
}

/* All at once, in both directions, and every byte arrives. */
static void test_reliable(void)
{
    pair_init(QP(RC));
    set_faults(
        client.node,
        "drop=2%%,dir=both; corrupt=1%%; duplicate=5%%,dir=both;"
        "reorder=3%%,dir=both; delay=50us,chance=2%%; ecn=1%%; rate=1gbit");
    for (unsigned i = 0; i < 20; i++) {
        const Region *from = i % 2 ? server.region : client.region;

        memory_write(from->memory, from->start, noise(i), REGION_SIZE);
        post(i % 2 ? WR(READ) : WR(WRITE), REGION_SIZE);
        run_for(10 * SECOND);
        expect_completion(&client, WC(SUCCESS));
        g_assert_cmpmem(bytes_of(client.region, 0), REGION_SIZE, noise(i),
                        REGION_SIZE);
        g_assert_cmpmem(bytes_of(server.region, 0), REGION_SIZE, noise(i),
                        REGION_SIZE);
    }
    g_assert_cmpuint(COUNT(client.node, RETRANSMITS), >, 0);
}

static void test_ethernet_passes(void)
{
    pair_init(QP(RAW));
    memory_write(client.region->memory, client.region->start,
                 server.node->config.mac, 6);
    set_faults(client.node, "drop");
    post(WR(SEND), 64);
    g_assert_cmpuint(cable.frames, ==, 1);
    set_faults(client.node, "partition");
    post(WR(SEND), 64);
    g_assert_cmpuint(cable.frames, ==, 1);
}

static void test_partition(void)
{
    pair_init(QP(RC));
    set_faults(client.node, "partition");
    post(WR(WRITE), 8);
    run_for(SECOND);
    expect_completion(&client, WC(RETRY_EXC));
    expect_line(client.node,
                "* did not answer PSN 0 in 8 tries; faults are being injected");
    g_assert_true(reg_read(client.node, QROCE_REG_STATUS) &
                  QROCE_STATUS_LINK_UP);
    /* The device still reaches itself. */
    side_reset(&client);
    qp_connect(client.qp, usual_attr(client.node->host, client.qp->number),
               QPS(RTS));
    post(WR(WRITE), 0);
    expect_completion(&client, WC(SUCCESS));
}

static int64_t time_transfer(uint8_t opcode)
{
    int64_t start = cable.now;
    int64_t taken;

    post(opcode, REGION_SIZE);
    while (!qroce_cq_peek(&client.cq->ring)) {
        g_assert_true(rig_step(QROCE_NEVER));
    }
    taken = cable.now - start;
    expect_completion(&client, WC(SUCCESS));
    return taken;
}

static void test_rate(void)
{
    /* 64 frames of 1082 bytes. */
    const double wire_time = 64 * 1082 * 8 * US;

    pair_init(QP(RC));
    set_faults(client.node, "rate=1gbit; rate=1mbit");
    g_assert_cmpfloat_with_epsilon(time_transfer(WR(WRITE)), wire_time,
                                   wire_time / 40);
    g_assert_cmpuint(COUNT(client.node, RETRANSMITS), ==, 0);
    g_assert_cmpuint(COUNT(client.node, INJECTED), >, 0);
    set_faults(client.node, "none");
    g_assert_cmpint(time_transfer(WR(WRITE)), <, 10 * US);
}

/* Keeps the client's queue full, and counts the packets that @sender sends. */
static uint64_t stream(uint8_t opcode, Node *sender, int64_t duration)
{
    uint64_t before = COUNT(sender, TX_PACKETS);
    struct qroce_cqe cqe;

    for (int64_t end = cable.now + duration; cable.now < end;
         run_for(10 * US)) {
        while (cq_poll(client.cq, &cqe)) {
            g_assert_cmpuint(cqe.status, ==, WC(SUCCESS));
        }
        while (client.qp->sq.producer - client.qp->sq.consumer < 4) {
            post(opcode, REGION_SIZE);
        }
    }
    return COUNT(sender, TX_PACKETS) - before;
}

/* The side that sends the data slows down, and then recovers. */
static void test_congestion(void)
{
    cable.capacity = 2;
    for (unsigned reads = 0; reads < 2; reads++) {
        uint8_t opcode = reads ? WR(READ) : WR(WRITE);
        Node *sender = &nodes[reads];
        uint64_t full_speed;

        /* The kernel's QPs take no lease, which would vary the speed. */
        pair_create(QP(RC), false, QROCE_QP_PRIVILEGED);
        pair_connect();
        full_speed = stream(opcode, sender, MS);
        g_assert_cmpuint(full_speed, >, 1000);
        set_faults(sender, "ecn");
        stream(opcode, sender, 2 * MS);
        g_assert_cmpfloat_with_epsilon(stream(opcode, sender, 12800 * US), 100,
                                       2);
        set_faults(sender, "none");
        g_assert_cmpuint(stream(opcode, sender, 4 * MS), <, 100);
        g_assert_cmpuint(COUNT(sender, CNPS_HANDLED), ==,
                         COUNT(&nodes[!reads], CNPS_SENT));
        stream(opcode, sender, 14 * MS);
        g_assert_cmpfloat_with_epsilon(stream(opcode, sender, MS), full_speed,
                                       20);
        g_assert_cmpuint(COUNT(client.node, RETRANSMITS), ==, 0);
        expect_quiet(sender);
        settle();
    }
}

static void test_status(void)
{
    static const char *const spellings[] = { "10", "rem_access_err",
                                             "IBV_WC_REM_ACCESS_ERR" };

    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        pair_init(QP(RC));
        set_faults(client.node, "status=%s,opcode=write,nth=2", spellings[i]);
        post(WR(WRITE), 8);
        post(WR(READ), 8);
        post(WR(WRITE), 8);
        post(WR(WRITE), 8);
        expect_completion(&client, WC(SUCCESS));
        expect_completion(&client, WC(SUCCESS));
        expect_completion(&client, WC(REM_ACCESS));
        expect_completion(&client, WC(FLUSHED));
        expect_qp(&client, QPS(ERR), 0);
        expect_line(
            client.node,
            "QP %u: WRITE 0x2 failed with REM_ACCESS_ERR (10): fault 'status=*' was injected",
            client.qp->number);
    }
}

static void test_receive_status(void)
{
    pair_init(QP(RC));
    set_faults(server.node, "status=loc_len_err,opcode=recv,qp=%u",
               server.qp->number);
    post_receive(&server, 8);
    post(WR(SEND), 8);
    expect_completion(&server, WC(LOC_LEN));
    expect_qp(&server, QPS(ERR), 0);
    g_assert_cmpuint(COUNT(server.node, RESP_ERRORS), ==, 1);
}

static void test_cq_overrun(void)
{
    struct qroce_event event;

    pair_init(QP(RC));
    set_faults(client.node, "cq-overrun");
    post(WR(WRITE), 8);
    expect_no_completion(&client);
    g_assert_true(take_event(client.node, QROCE_ASYNC_EQ, &event));
    g_assert_cmpuint(event.type, ==, QROCE_EVENT_CQ_ERROR);
    expect_qp(&client, QPS(ERR), EVENT(QP_FATAL));
    expect_line(client.node,
                "CQ %u lost a completion: fault 'cq-overrun' was injected",
                client.cq->number);
}

static void test_gsi_is_spared(void)
{
    pair_init(QP(GSI));
    set_faults(client.node, "status=10; qp-error");
    post(WR(SEND), 8);
    expect_completion(&client, WC(SUCCESS));
    expect_qp(&client, QPS(RTS), 0);
}

static void test_qp_error(void)
{
    Side first;

    pair_init(QP(RC));
    first = client;
    pair_init(QP(RC));
    post_receive(&client, 8);
    set_faults(client.node, "qp-error,qp=%u,after=1s", client.qp->number);
    expect_qp(&client, QPS(RTS), 0);
    run_for(SECOND);
    expect_completion(&client, WC(FLUSHED));
    expect_qp(&client, QPS(ERR), EVENT(QP_FATAL));
    expect_line(client.node,
                "QP %u has failed: fault 'qp-error,*' was injected",
                client.qp->number);
    expect_qp(&first, QPS(RTS), 0);
    set_faults(client.node, "qp-error");
    expect_qp(&first, QPS(ERR), EVENT(QP_FATAL));
    pair_init(QP(RC));
    expect_working();
}

static void test_command_fails(void)
{
    Node *node = &nodes[0];

    set_faults(node, "command-fail,opcode=create_qp,nth=2");
    MUST(node, CREATE_QP, 0);
    MUST(node, CREATE_KEY, 0);
    EXPECT_CMD(LIMIT, node, CREATE_QP, 0);
    expect_line(node, "refused CREATE_QP: fault '*' was injected");
    MUST(node, CREATE_QP, 0);
}

static void expect_reset_helps(Node *node)
{
    EXPECT_CMD(PENDING, node, QUERY_DEVICE, 0);
    reg_write(node, QROCE_REG_CONTROL, QROCE_CONTROL_RESET);
    node_start(node);
    pair_init(QP(RC));
    expect_working();
}

static void test_command_hangs(void)
{
    Node *node = &nodes[0];

    set_faults(node, "command-hang,nth=2");
    MUST(node, QUERY_DEVICE, 0);
    EXPECT_CMD(PENDING, node, CREATE_KEY, 0);
    expect_line(node, "will never answer CREATE_KEY: fault '*' was injected");
    expect_reset_helps(node);
}

static void test_fatal(void)
{
    Node *node = &nodes[0];

    /* The second rule shows that rules outlast a reset. */
    set_faults(node, "fatal; command-fail,opcode=query_flow");
    settle();
    g_assert_true(reg_read(node, QROCE_REG_STATUS) & QROCE_STATUS_FATAL);
    g_assert_cmpuint(node->interrupts[QROCE_ASYNC_EQ], ==, 1);
    expect_line(
        node,
        "the device has stopped until it is reset: fault 'fatal' was injected");
    expect_reset_helps(node);
    EXPECT_CMD(LIMIT, node, QUERY_FLOW, 0);
}

static void test_lost_interrupt(void)
{
    pair_init(QP(RC));
    set_faults(client.node, "lose-interrupt");
    for (unsigned i = 0; i < 2; i++) {
        ring(client.node, CONTEXT, QROCE_DB_ARM, client.cq->number);
        post(WR(WRITE), 8);
        expect_completion(&client, WC(SUCCESS));
        g_assert_cmpuint(client.node->interrupts[COMPLETION_EQ], ==, i);
    }
    for (unsigned i = 0; i < 2; i++) {
        g_assert_true(
            take_event(client.node, COMPLETION_EQ, &(struct qroce_event){ 0 }));
    }
}

static void test_link_flap(void)
{
    pair_init(QP(RC));
    set_faults(client.node, "link-flap=100ms");
    expect_events(client.node, 0, EVENT(LINK));
    post(WR(WRITE), 8);
    run_for(97 * MS);
    g_assert_false(reg_read(client.node, QROCE_REG_STATUS) &
                   QROCE_STATUS_LINK_UP);
    expect_events(client.node, 0, EVENT(LINK));
    run_for(TIMEOUT);
    expect_completion(&client, WC(SUCCESS));
    g_assert_cmpuint(COUNT(client.node, LINK_UPS), ==, 1);
}

static const struct {
    const char *spec;
    const char *message;
} bad_specs[] = {
    { "dorp=0.1", "'dorp' is not a fault*" },
    { "seed=7,dorp", "'dorp' is not a fault*" },
    { "ecn; drop,sed=7", "'sed' is not a selector*" },
    { "seed=7", "'seed=7' names no fault*" },
    { "drop,=7", "'=7' lacks a name" },
    { "drop,delay=1ms", "'delay' is a second fault*" },
    { "drop,nth=1,nth=2", "'nth' is given twice" },
    { "drop=2", "'drop=2' needs a probability*" },
    { "drop=-0.1", "'drop=-0.1' needs a probability*" },
    { "drop=nan", "'drop=nan' needs a probability*" },
    { "drop=", "'drop=' needs a probability*" },
    { "drop=0.1 seed=7", "'drop=0.1 seed=7' needs a probability*" },
    { "delay", "'delay' needs a time*" },
    { "delay=5", "'delay=5' needs a time*" },
    { "delay=3601s", "'delay=3601s' needs a time*" },
    { "rate=0mbit", "'rate=0mbit' needs a rate*" },
    { "status=0", "'status=0' needs an error status*" },
    { "status=3", "'status=3' needs an error status*" },
    { "fatal=1", "'fatal' takes no value" },
    { "fatal,nth=2", "'nth' does not go with 'fatal'" },
    { "drop,nth=0", "'nth=0' needs a number from 1" },
    { "drop,count=x", "'count=x' needs a number*" },
    { "drop,seed=4294967296", "'seed=4294967296' needs a 32-bit number" },
    { "drop,qp=0x1000000", "'qp=0x1000000' needs a QP number" },
    { "drop,dir=up", "'dir=up' needs tx, rx or both" },
    { "drop,peer=node1", "'peer=node1' needs an IP address" },
    { "drop,opcode=sen", "'opcode=sen' needs the name of an opcode*" },
    { "command-fail,opcode=send",
      "'opcode=send' needs the name of a command*" },
    { "dr\xffp", "'dr?p' is not a fault*" },
};

static void expect_refusal(const char *spec, const char *message)
{
    g_autoptr(GError) error = NULL;

    g_assert_false(qroce_faults_check(spec, NULL));
    g_assert_false(
        qroce_engine_set_faults(client.node->engine, spec, cable.now, &error));
    if (!g_pattern_match_simple(message, error->message)) {
        g_error("for \"%s\" it says \"%s\"", spec, error->message);
    }
}

static void test_bad_specs(void)
{
    g_autoptr(GString) many = g_string_new(NULL);
    g_autofree char *spaces = g_strnfill(4097, ' ');

    start_datagrams();
    set_faults(client.node, "drop,nth=2");
    send_letters(1);
    for (size_t i = 0; i < G_N_ELEMENTS(bad_specs); i++) {
        expect_refusal(bad_specs[i].spec, bad_specs[i].message);
    }
    for (unsigned i = 0; i < 32; i++) {
        g_string_append(many, "drop;");
    }
    g_assert_true(qroce_faults_check(many->str, NULL));
    expect_refusal(g_string_append(many, "drop")->str,
                   "there are more than 32 faults");
    expect_refusal(spaces, "the faults are longer than 4096 bytes");
    /* The old rule is still there, and has not started counting anew. */
    send_letters(3);
    g_assert_cmpstr(letters_received(), ==, "abc");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_test("/faults/effects", test_effects);
    add_test("/faults/by-qp", test_by_qp);
    add_test("/faults/seed", test_seed);
    add_test("/faults/progress", test_progress);
    add_test("/faults/probability", test_probability);
    add_test("/faults/delay", test_delay);
    add_test("/faults/too-much-held", test_too_much_held);
    add_test("/faults/none-ends-all", test_none_ends_all);
    add_test("/faults/reliable", test_reliable);
    add_test("/faults/ethernet-passes", test_ethernet_passes);
    add_test("/faults/partition", test_partition);
    add_test("/faults/rate", test_rate);
    add_test("/faults/congestion", test_congestion);
    add_test("/faults/status", test_status);
    add_test("/faults/receive-status", test_receive_status);
    add_test("/faults/cq-overrun", test_cq_overrun);
    add_test("/faults/gsi-is-spared", test_gsi_is_spared);
    add_test("/faults/qp-error", test_qp_error);
    add_test("/faults/command-fails", test_command_fails);
    add_test("/faults/command-hangs", test_command_hangs);
    add_test("/faults/fatal", test_fatal);
    add_test("/faults/lost-interrupt", test_lost_interrupt);
    add_test("/faults/link-flap", test_link_flap);
    add_test("/faults/bad-specs", test_bad_specs);
    return g_test_run();
}
