/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Checked RC traffic in both directions, until STOP_FILE exists on either side.
 * Every byte and completion is foretold, so none can be lost or doubled unseen.
 */
#include "end.h"

#include <unistd.h>

#define STOP_FILE "/run/stop-traffic"
#define DEPTH 16
#define RECEIVES 4
/* A WRITE may land before it takes its receive. */
#define SLOTS (2 * RECEIVES)
#define SLOT_SIZE (32 * KIB)
#define LEDGER_PAGES 32
#define WORD sizeof(uint64_t)

/* Where things are in a stream's memory. */
#define SOURCE 0
#define INBOX (2 * SLOT_SIZE)
#define FETCHED (INBOX + SLOTS * SLOT_SIZE)
#define STREAM_SIZE (FETCHED + DEPTH * SLOT_SIZE)

static const enum ibv_wr_opcode cycle[] = {
    IBV_WR_SEND,
    IBV_WR_RDMA_WRITE_WITH_IMM,
    IBV_WR_RDMA_READ,
};

/* Numbered requests, many at a time. An empty message is the last. */
typedef struct Stream {
    End *end;
    uint64_t posted;
    uint64_t completed;
    uint64_t received;
    bool sent_last;
    bool received_last;
} Stream;

static Span source_of(uint64_t request)
{
    return SPAN(SOURCE + request * 4099 % SLOT_SIZE,
                1 + request * request * 31 % SLOT_SIZE);
}

static size_t inbox_of(uint64_t message)
{
    return INBOX + message % SLOTS * SLOT_SIZE;
}

static size_t fetched_of(uint64_t request)
{
    return FETCHED + request % DEPTH * SLOT_SIZE;
}

static void assert_arrived(const End *end, size_t offset, uint64_t request)
{
    Span source = source_of(request);

    g_assert_cmpmem(end->memory + offset, source.length,
                    pattern(0) + source.offset, source.length);
}

static void post_receive(End *end, uint64_t message)
{
    assert_ok(try_receive(end, SPAN(inbox_of(message), SLOT_SIZE), message));
}

static void post_next(Stream *s, bool stopping)
{
    uint64_t n = s->posted++;
    Request request = {
        .opcode = cycle[n % 3],
        .local = source_of(n),
        .remote_offset = inbox_of(n - n / 3),
        .wr_id = n,
    };

    if (request.opcode == IBV_WR_RDMA_READ) {
        request.remote_offset = request.local.offset;
        request.local.offset = fetched_of(n);
    } else if (request.opcode == IBV_WR_SEND && stopping) {
        request.local.length = 0;
        s->sent_last = true;
    }
    assert_ok(try_post(s->end, &request));
}

static bool take_completion(struct ibv_cq *cq, uint64_t wr_id,
                            struct ibv_wc *wc)
{
    if (!ibv_poll_cq(cq, 1, wc)) {
        return false;
    }
    g_assert_cmpstr(ibv_wc_status_str(wc->status), ==, "success");
    g_assert_cmpuint(wc->wr_id, ==, wr_id);
    return true;
}

static void check_message(Stream *s, const struct ibv_wc *wc)
{
    uint64_t request = s->received + s->received / 2;

    g_assert_false(s->received_last);
    g_assert_cmpint(wc->opcode, ==,
                    s->received % 2 ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
    s->received_last = !wc->byte_len;
    if (!s->received_last) {
        g_assert_cmpuint(wc->byte_len, ==, source_of(request).length);
        assert_arrived(s->end, inbox_of(s->received), request);
    }
}

static void serve_stream(Stream *s)
{
    bool stopping = s->received_last || !access(STOP_FILE, F_OK);
    struct ibv_wc wc;

    while (take_completion(s->end->send_cq, s->completed, &wc)) {
        if (cycle[s->completed % 3] == IBV_WR_RDMA_READ) {
            assert_arrived(s->end, fetched_of(s->completed), s->completed);
        }
        s->completed++;
    }
    for (int i = 0;
         i < DEPTH && take_completion(s->end->recv_cq, s->received, &wc); i++) {
        check_message(s, &wc);
        post_receive(s->end, s->received++ + RECEIVES);
    }
    while (!s->sent_last && s->posted - s->completed < DEPTH) {
        post_next(s, stopping);
    }
}

static uint64_t fetch(End *end, enum ibv_wr_opcode opcode, int64_t offset)
{
    uint64_t word;

    post(end, opcode, { 0, WORD }, offset, .compare_add = 1);
    expect_sent(end);
    if (end->dm) {
        assert_ok(ibv_memcpy_from_dm(&word, end->dm, 0, WORD));
    } else {
        memcpy(&word, end->memory, WORD);
    }
    return word;
}

/*
 * Counts in the peer's pages, half by atomics and half by writes. No CPU writes
 * to those pages, so only the device can tell QEMU that they have changed.
 */
static void keep_ledger(End *end, uint64_t step)
{
    int64_t page = (1 + step % LEDGER_PAGES) * PAGE;
    uint64_t visits = step / LEDGER_PAGES;

    if (step % 2) {
        g_assert_cmpuint(fetch(end, IBV_WR_ATOMIC_FETCH_AND_ADD, page), ==,
                         visits);
        return;
    }
    g_assert_cmpuint(fetch(end, IBV_WR_RDMA_READ, page), ==, visits);
    visits++;
    if (end->dm) {
        assert_ok(ibv_memcpy_to_dm(end->dm, 0, &visits, WORD));
    } else {
        memcpy(end->memory, &visits, WORD);
    }
    post(end, IBV_WR_RDMA_WRITE, { 0, WORD }, page);
    expect_sent(end);
}

static End *ledger_new(Memory memory)
{
    return end_new(OPTIONS(.memory = memory, .timeout = 14,
                           .size = (1 + LEDGER_PAGES) * PAGE));
}

CASE("/qroce/traffic", traffic)
{
    Stream s = { end_new(OPTIONS(.size = STREAM_SIZE, .timeout = 14)) };
    End *ledgers[] = { ledger_new(MEMORY_PINNED), ledger_new(MEMORY_DEVICE) };
    uint64_t messages;

    alarm(0);
    end_store(s.end, SPAN(SOURCE, 2 * SLOT_SIZE), pattern(0));
    for (int i = 0; i < RECEIVES; i++) {
        post_receive(s.end, i);
    }
    meet();
    for (uint64_t step = 0;
         !s.sent_last || !s.received_last || s.completed != s.posted; step++) {
        serve_stream(&s);
        for (size_t i = 0; i < G_N_ELEMENTS(ledgers); i++) {
            keep_ledger(ledgers[i], step);
        }
    }
    exchange(&(uint64_t){ s.posted - s.posted / 3 }, &messages, WORD);
    g_assert_cmpuint(s.received, ==, messages);
    assert_cq_stays_empty(s.end->send_cq);
    assert_cq_stays_empty(s.end->recv_cq);
}
