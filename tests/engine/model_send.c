/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The model's requester, and what it does to the responder's memory. */
#include "model.h"

#define MAX_GAP 8
/* The last bytes of a target, which atomics fight over. */
#define HOT_WORDS 4

static size_t in_slot(const Slot *slot, const struct ibv_sge *sge)
{
    return sge->addr - slot->region->iova - slot->offset;
}

static void slot_store(const Slot *slot)
{
    memory_write(slot->region->memory, slot->region->start + slot->offset,
                 slot->expected, SLOT_SIZE);
}

void slot_check(const Slot *slot)
{
    memory_expect(slot->region->memory, slot->region->start + slot->offset,
                  slot->expected, SLOT_SIZE);
}

void slot_prepare(Slot *slot, uint32_t length)
{
    size_t offset = slot->offset;

    memcpy(slot->expected, noise(pick(0, NOISE_SIZE)), SLOT_SIZE);
    slot_store(slot);
    slot->num_sge = pick(length > 0, chance(0.2) ? QROCE_MAX_SGE : 3);
    for (unsigned i = 0; i < slot->num_sge; i++) {
        unsigned left = slot->num_sge - i;
        uint32_t part = left == 1 ? length : pick(0, 2 * length / left);

        offset += pick(0, MAX_GAP);
        slot->sges[i] = sge_of(slot->region, offset, part);
        if (!part) {
            slot->sges[i].lkey = 0;
        }
        offset += part;
        length -= part;
    }
}

void slot_scatter(Slot *slot, size_t offset, const void *data, size_t size)
{
    for (const struct ibv_sge *sge = slot->sges; size; sge++) {
        size_t skipped = MIN(offset, sge->length);
        size_t part = MIN(size, sge->length - skipped);

        memcpy(slot->expected + in_slot(slot, sge) + skipped, data, part);
        data = (const uint8_t *)data + part;
        offset -= skipped;
        size -= part;
    }
}

uint8_t random_opcode(const Stream *s)
{
    /* Each transport has the opcodes of the one before, and more. */
    static const uint8_t opcodes[] = {
        QROCE_WR_SEND,      QROCE_WR_SEND_IMM,     QROCE_WR_WRITE,
        QROCE_WR_WRITE_IMM, QROCE_WR_READ,         QROCE_WR_READ,
        QROCE_WR_FETCH_ADD, QROCE_WR_COMPARE_SWAP, QROCE_WR_ATOMIC_WRITE,
        QROCE_WR_FLUSH,
    };
    uint8_t type = s->requester->type;

    if (s->reverse->grant_key && chance(0.15)) {
        if (s->reverse->grant == GRANT_FREE) {
            return type == QROCE_QP_XRC_SEND ? QROCE_WR_REGISTER :
                                               QROCE_WR_BIND;
        }
        if (s->reverse->grant == GRANT_VALID && !is_reliable(s)) {
            return QROCE_WR_LOCAL_INV;
        }
    }
    if (is_reliable(s)) {
        return s->grant == GRANT_VALID && chance(0.1) ?
                   QROCE_WR_SEND_INV :
                   opcodes[pick(0, G_N_ELEMENTS(opcodes) - 1)];
    }
    return opcodes[pick(0, type == QROCE_QP_UD ? 1 : 3)];
}

static uint32_t random_length(const Stream *s)
{
    uint32_t most = s->requester->type == QROCE_QP_UD ? 4096 : MAX_LENGTH;
    uint32_t near_boundary = pick(1, 3) * s->mtu + pick(0, 2) - 1;
    uint32_t lengths[] = { pick(0, 8), pick(0, QROCE_MAX_INLINE),
                           MIN(near_boundary, most), pick(0, most) };

    return lengths[pick(0, G_N_ELEMENTS(lengths) - 1)];
}

/* The verbs let a later request overtake a READ, unless it has a fence. */
static void fence_reads(Stream *s, Request *r, size_t offset, size_t length)
{
    for (uint32_t i = s->completed; i != s->requester->sq.producer; i++) {
        const Request *read = &s->requests[i % DEPTH];

        if (read->wqe.opcode == QROCE_WR_READ &&
            read->target_offset < offset + length &&
            offset < read->target_offset + read->length) {
            r->wqe.flags |= QROCE_WR_FENCE;
        }
    }
}

/* Picks where in the target it goes, and returns the model's bytes there. */
static uint8_t *aim(Stream *s, Request *r, bool word)
{
    bool granted = is_reliable(s) && s->grant == GRANT_VALID && chance(0.5);

    r->target_offset = word ? TARGET_SIZE - 8 * pick(1, HOT_WORDS) :
                              pick(0, TARGET_SIZE - r->length);
    r->wqe.rdma.addr =
        (granted ? s->grant_iova : s->target->iova) + r->target_offset;
    r->wqe.rdma.key = granted ? s->grant_key : s->target->key;
    if (r->wqe.opcode != QROCE_WR_READ) {
        fence_reads(s, r, r->target_offset, r->length);
    }
    return s->target_model + r->target_offset;
}

static void supply(Request *r, Wr *wr, const uint8_t *data)
{
    slot_scatter(&r->slot, 0, data, r->length);
    slot_store(&r->slot);
    if (r->length <= QROCE_MAX_INLINE && chance(0.5)) {
        r->wqe.flags |= QROCE_WR_INLINE;
        r->wqe.inline_length = r->length;
        wr->data = data;
    }
}

static void announce(Stream *s, Request *r, const Sink *sink,
                     const uint8_t *data)
{
    Message *message = test_alloc(sizeof(*message));

    message->sink = sink;
    message->data = data;
    message->cqe.opcode = data ? QROCE_WC_RECV : QROCE_WC_RECV_WRITE_IMM;
    message->cqe.length = r->length;
    if (r->wqe.opcode == QROCE_WR_SEND_INV) {
        message->cqe.flags = QROCE_WC_WITH_INV;
        message->cqe.invalidated_key = r->wqe.invalidate_key = s->grant_key;
        s->grant = GRANT_CHANGING;
        fence_reads(s, r, 0, TARGET_SIZE);
    } else if (r->wqe.opcode != QROCE_WR_SEND) {
        message->cqe.flags = QROCE_WC_WITH_IMM;
        message->cqe.imm = r->wqe.imm = pick(0, UINT32_MAX);
    }
    g_ptr_array_add(s->messages, message);
}

static void plan_write(Stream *s, Request *r, Wr *wr, const uint8_t *data)
{
    uint8_t *target = aim(s, r, r->wqe.opcode == QROCE_WR_ATOMIC_WRITE);

    /* These may come in any order, so each byte has one value to get. */
    if (!is_reliable(s)) {
        data = noise(0) + r->target_offset;
    }
    supply(r, wr, data);
    memcpy(target, data, r->length);
}

static void plan_atomic(Stream *s, Request *r)
{
    uint8_t *target = aim(s, r, true);
    uint64_t operand;
    uint64_t value;

    memcpy(&value, target, sizeof(value));
    memcpy(&operand, noise(pick(0, NOISE_SIZE)), sizeof(operand));
    slot_scatter(&r->slot, 0, &value, sizeof(value));
    if (r->wqe.opcode == QROCE_WR_FETCH_ADD) {
        r->wqe.rdma.compare_add = operand;
        value += operand;
    } else {
        r->wqe.rdma.compare_add = value + pick(0, 1);
        r->wqe.rdma.swap = operand;
        value = value == r->wqe.rdma.compare_add ? operand : value;
    }
    memcpy(target, &value, sizeof(value));
}

/* Changes the second key of the target of @s, which is on this node. */
static void plan_grant(Stream *s, struct qroce_send_wqe *wqe)
{
    uint32_t old_key = s->grant_key;
    bool zero_based = chance(0.5);

    s->grant = GRANT_CHANGING;
    if (wqe->opcode == QROCE_WR_LOCAL_INV) {
        wqe->invalidate_key = old_key;
        return;
    }
    s->grant_key = (old_key & ~0xffU) | (uint8_t)(old_key + 1);
    s->grant_iova = zero_based ? 0 : s->target->iova;
    if (wqe->opcode == QROCE_WR_REGISTER) {
        wqe->reg.pages = s->target->desc.pages;
        wqe->reg.iova = s->grant_iova;
        wqe->reg.length = TARGET_SIZE;
        wqe->reg.key = s->grant_key;
        wqe->reg.access = ALL_ACCESS;
    } else {
        wqe->bind.addr = s->target->iova;
        wqe->bind.length = TARGET_SIZE;
        wqe->bind.region_key = s->target->key;
        wqe->bind.window_key = old_key;
        wqe->bind.new_key = s->grant_key;
        wqe->bind.access =
            REMOTE_ACCESS | (zero_based ? ACCESS(ZERO_BASED) : 0);
        wqe->bind.window_type = 2;
    }
}

static void plan(Stream *s, Request *r, Wr *wr, const Sink *sink)
{
    const uint8_t *data = noise(pick(0, NOISE_SIZE));

    switch (r->wqe.opcode) {
    case QROCE_WR_SEND:
    case QROCE_WR_SEND_IMM:
    case QROCE_WR_SEND_INV:
        supply(r, wr, data);
        announce(s, r, sink, data);
        break;
    case QROCE_WR_WRITE_IMM:
        announce(s, r, sink, NULL);
        /* fall through */
    case QROCE_WR_WRITE:
    case QROCE_WR_ATOMIC_WRITE:
        plan_write(s, r, wr, data);
        break;
    case QROCE_WR_READ:
        slot_scatter(&r->slot, 0, aim(s, r, false), r->length);
        break;
    case QROCE_WR_FETCH_ADD:
    case QROCE_WR_COMPARE_SWAP:
        plan_atomic(s, r);
        break;
    case QROCE_WR_FLUSH:
        aim(s, r, true);
        r->wqe.rdma.flush_length = pick(0, 8);
        r->wqe.rdma.flush_type = QROCE_FLUSH_GLOBAL;
        r->wqe.rdma.flush_level = pick(QROCE_FLUSH_RANGE, QROCE_FLUSH_REGION);
        break;
    default:
        plan_grant(s->reverse, &r->wqe);
    }
}

#define ANY_LENGTH (-1)

static const struct {
    uint8_t completion;
    int length;
} kinds[QROCE_WR_OPCODES] = {
    [QROCE_WR_SEND] = { QROCE_WC_SEND, ANY_LENGTH },
    [QROCE_WR_SEND_IMM] = { QROCE_WC_SEND, ANY_LENGTH },
    [QROCE_WR_SEND_INV] = { QROCE_WC_SEND, ANY_LENGTH },
    [QROCE_WR_WRITE] = { QROCE_WC_WRITE, ANY_LENGTH },
    [QROCE_WR_WRITE_IMM] = { QROCE_WC_WRITE, ANY_LENGTH },
    [QROCE_WR_READ] = { QROCE_WC_READ, ANY_LENGTH },
    [QROCE_WR_COMPARE_SWAP] = { QROCE_WC_COMPARE_SWAP, 8 },
    [QROCE_WR_FETCH_ADD] = { QROCE_WC_FETCH_ADD, 8 },
    [QROCE_WR_ATOMIC_WRITE] = { QROCE_WC_ATOMIC_WRITE, 8 },
    [QROCE_WR_FLUSH] = { QROCE_WC_FLUSH, 0 },
    [QROCE_WR_LOCAL_INV] = { QROCE_WC_LOCAL_INV, 0 },
    [QROCE_WR_BIND] = { QROCE_WC_BIND, 0 },
    [QROCE_WR_REGISTER] = { QROCE_WC_REGISTER, 0 },
};

void model_post_send(Stream *s, uint8_t opcode, bool signaled)
{
    uint32_t index = s->requester->sq.producer;
    const Sink *sink = s->sinks[pick(0, 1)];
    Request *r = &s->requests[index % DEPTH];
    int length = kinds[opcode].length;
    Wr wr = { 0 };

    r->length = length == ANY_LENGTH ? random_length(s) : (uint32_t)length;
    r->slot.region = s->source;
    r->slot.offset = (size_t)index % DEPTH * SLOT_SIZE;
    slot_prepare(&r->slot, r->length);
    r->wqe = (struct qroce_send_wqe){
        .wr_id = GPOINTER_TO_SIZE(r),
        .opcode = opcode,
        .flags = chance(0.03) ? QROCE_WR_FENCE : 0,
        .num_sge = r->slot.num_sge,
        .remote_queue = sink->srqn,
    };
    if (signaled || index - s->last_signaled >= DEPTH / 2) {
        r->wqe.flags |= QROCE_WR_SIGNALED;
        s->last_signaled = index;
    }
    if (s->requester->type == QROCE_QP_UD) {
        r->wqe.remote_queue = s->responder->number;
        r->wqe.ud.av = s->av;
        r->wqe.ud.qkey = QKEY;
    }
    plan(s, r, &wr, sink);
    wr.wqe = r->wqe;
    memcpy(wr.sges, r->slot.sges, sizeof(wr.sges));
    queue_send(s->requester, &wr);
    s->packets += 2 + r->length / s->mtu * 9 / 8;
}

static void retire(Stream *s, const Request *r)
{
    slot_check(&r->slot);
    if (r->wqe.opcode == QROCE_WR_LOCAL_INV) {
        s->reverse->grant = GRANT_FREE;
    } else if (r->wqe.opcode == QROCE_WR_BIND ||
               r->wqe.opcode == QROCE_WR_REGISTER) {
        s->reverse->grant = GRANT_VALID;
    }
}

void model_check_send(Stream *s, const struct qroce_cqe *cqe)
{
    const Request *r;

    do {
        g_assert_cmpuint(outstanding(s), >, 0);
        r = &s->requests[s->completed++ % DEPTH];
        retire(s, r);
    } while (!(r->wqe.flags & QROCE_WR_SIGNALED));
    g_assert_cmphex(cqe->wr_id, ==, r->wqe.wr_id);
    g_assert_cmpuint(cqe->wqe_index, ==, s->completed - 1);
    g_assert_cmpuint(cqe->opcode, ==, kinds[r->wqe.opcode].completion);
    g_assert_cmpuint(cqe->length, ==, r->length);
}

void model_check_target(const Stream *s)
{
    const uint8_t *original = noise(s->target->key) + s->target->start;
    const uint8_t *actual = bytes_of(s->target, 0);

    if (is_reliable(s)) {
        region_expect(s->target, 0, s->target_model, TARGET_SIZE);
        return;
    }
    for (size_t i = 0; i < TARGET_SIZE; i++) {
        g_assert_true(actual[i] == s->target_model[i] ||
                      actual[i] == original[i]);
    }
    region_expect(s->target, 0, actual, TARGET_SIZE);
}
