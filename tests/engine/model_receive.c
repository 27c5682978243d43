/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The model's receives, what must arrive in them, and work that fails. */
#include "model.h"

bool model_post_receive(Sink *sink)
{
    for (unsigned i = 0; i < NUM_RECEIVES; i++) {
        Receive *receive = &sink->receives[i];

        if (!receive->posted) {
            receive->posted = true;
            receive->index = sink->ring->producer;
            slot_prepare(&receive->slot, MAX_LENGTH);
            queue_receive(sink->ring, GPOINTER_TO_SIZE(receive),
                          receive->slot.sges, receive->slot.num_sge);
            return true;
        }
    }
    return false;
}

static void gather(const Slot *slot, uint8_t *data)
{
    for (unsigned i = 0; i < slot->num_sge; i++) {
        const struct ibv_sge *sge = &slot->sges[i];

        memcpy(data, bytes_of(slot->region, sge->addr - slot->region->iova),
               sge->length);
        data += sge->length;
    }
}

static bool matches(const Message *message, const struct qroce_cqe *cqe,
                    const uint8_t *data)
{
    return message->cqe.opcode == cqe->opcode &&
           message->cqe.length == cqe->length &&
           message->cqe.flags == cqe->flags && message->cqe.imm == cqe->imm &&
           (!message->data || !memcmp(message->data, data, cqe->length));
}

static const Message *find_message(Stream *s, const struct qroce_cqe *cqe,
                                   const uint8_t *data)
{
    bool orderly = is_reliable(s) || !(cable.duplicate > 0 || cable.delay > 0);

    for (unsigned i = 0; i < s->messages->len; i++) {
        const Message *message = s->messages->pdata[i];

        if (matches(message, cqe, data)) {
            /* Neither it nor those that were lost before it can come again. */
            if (orderly) {
                g_ptr_array_remove_range(s->messages, 0, i + 1);
            }
            return message;
        }
        g_assert_false(is_reliable(s));
    }
    g_error("QP %u received what was not sent", cqe->qpn);
}

static Receive *take_receive(const struct qroce_cqe *cqe)
{
    Receive *receive = GSIZE_TO_POINTER(cqe->wr_id);

    g_assert_true(receive->posted);
    receive->posted = false;
    return receive;
}

void model_check_receive(Stream *s, const struct qroce_cqe *completion)
{
    Receive *receive = take_receive(completion);
    struct qroce_cqe cqe = *completion;
    uint8_t data[MAX_LENGTH];
    const Message *message;
    Sink *sink;
    size_t grh = 0;

    g_assert_cmpuint(cqe.src_qpn, ==, s->requester->number);
    if (s->requester->type == QROCE_QP_UD) {
        bool ipv6 = s->av.dgid[0];

        grh = QROCE_GRH_SIZE;
        cqe.length -= grh;
        cqe.flags ^= QROCE_WC_GRH | (ipv6 ? QROCE_WC_IPV6 : 0);
    }
    gather(&receive->slot, data);
    message = find_message(s, &cqe, data + grh);
    sink = s->sinks[message->sink != s->sinks[0]];
    g_assert_cmpuint(receive - sink->receives, <, NUM_RECEIVES);
    if (!sink->srqn) {
        g_assert_cmpuint(receive->index, ==, sink->completed++);
    }
    if (cqe.flags & QROCE_WC_WITH_INV) {
        s->grant = GRANT_FREE;
    }
    /* Parts of lost messages may have come before. */
    if (!is_reliable(s)) {
        slot_scatter(&receive->slot, 0, data, MAX_LENGTH);
    } else if (message->data) {
        slot_scatter(&receive->slot, 0, message->data, cqe.length);
    }
    slot_check(&receive->slot);
}

void model_check_order(Stream *s, const struct qroce_cqe *cqe)
{
    if (!qroce_cqe_is_send(cqe)) {
        take_receive(cqe);
        return;
    }
    g_assert_cmpuint(cqe->wqe_index - s->completed, <, outstanding(s));
    for (; s->completed != cqe->wqe_index; s->completed++) {
        const Request *r = &s->requests[s->completed % DEPTH];

        g_assert_false(s->failed || r->wqe.flags & QROCE_WR_SIGNALED);
    }
    g_assert_cmphex(cqe->wr_id, ==,
                    s->requests[s->completed % DEPTH].wqe.wr_id);
    s->completed++;
    g_assert_true(!s->failed || cqe->status == QROCE_WC_FLUSHED);
    s->failed = cqe->status != QROCE_WC_SUCCESS;
}
