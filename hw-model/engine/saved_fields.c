/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Every member of the state: the name under which it is saved, or why it is
 * not. Stored states must open in all later releases, so a name is never
 * changed or taken away, and zero in a new field means what was so before.
 */
#include "saved.h"

/* Each table is about the structure that OWNER stands for. */
#define MEMBER(member) (((OWNER *)NULL)->member)
#define SIZE(member) sizeof(typeof(MEMBER(member)))
#define ELEMENTS(label, how, member, n, ...) \
    { .name = (label),                       \
      .kind = QROCE_FIELD_##how,             \
      .offset = offsetof(OWNER, member),     \
      .size = SIZE(member) / (n),            \
      .count = (n),                          \
      __VA_ARGS__ }
#define ROW(label, how, member, ...) \
    ELEMENTS(label, how, member, 1, __VA_ARGS__)
#define ARRAY(label, how, member, ...) \
    ELEMENTS(label, how, member, G_N_ELEMENTS(MEMBER(member)), __VA_ARGS__)
#define IS_BOOL(member) \
    __builtin_types_compatible_p(typeof(MEMBER(member)), bool)
#define LARGEST(member) (IS_BOOL(member) ? 1 : ~0ULL >> (64 - 8 * SIZE(member)))

#define UP_TO(label, member, most, ...) \
    ROW(label, NUMBER, member, .max = (most), __VA_ARGS__)
#define NUMBER(label, member, ...) \
    UP_TO(label, member, LARGEST(member), __VA_ARGS__)
#define COUNTERS(label, member) ARRAY(label, NUMBER, member, .max = UINT64_MAX)
#define BYTES(label, member, ...) ROW(label, BYTES, member, __VA_ARGS__)
#define PROPERTY(label, member) ROW(label, PROPERTY, member, .max = 1)
#define REFERENCE(label, member, kind)                                    \
    ROW(label, REFERENCE, member, .max = UINT32_MAX, .find = find_##kind, \
        FOUNDING)
#define RECORD(label, member, kind, ...) \
    ROW(label, RECORD, member, .record = &qroce_##kind##_record, __VA_ARGS__)
#define LIST(label, member, kind)                              \
    ROW(label, LIST, member, .record = &qroce_##kind##_record, \
        .collect = collect_##kind##s, .add = qroce_add_##kind)
#define FOUNDING .founding = true

/* Loading works it out from other members. */
#define DERIVED(member) ROW(NULL, UNSAVED, member)
/* It is a cache, or about the link or the moment, and starts afresh. */
#define FRESH(member) ROW(NULL, UNSAVED, member)
/* It belongs to the host, which keeps its own. */
#define HOSTS(member) ROW(NULL, UNSAVED, member)

#define TABLE(kind, restore, ...)                                             \
    static const QroceField kind##_fields[] = { __VA_ARGS__ };                \
    const QroceRecord qroce_##kind##_record = { sizeof(OWNER), kind##_fields, \
                                                G_N_ELEMENTS(kind##_fields),  \
                                                restore }

/* These numbers are saved, and no interface fixes them. */
G_STATIC_ASSERT(QROCE_SEND == 1 && QROCE_WRITE == 2 && QROCE_READ == 3 &&
                QROCE_ATOMIC == 4 && QROCE_FLUSH == 5 &&
                QROCE_ATOMIC_WRITE == 6);
G_STATIC_ASSERT(QROCE_ARMED_SOLICITED == 1 && QROCE_ARMED == 2);
G_STATIC_ASSERT(QROCE_REQUESTER == 0 && QROCE_RESPONDER == 1);
G_STATIC_ASSERT(!offsetof(QroceCq, number) && !offsetof(QroceSrq, number) &&
                !offsetof(QroceQp, number) && !offsetof(QroceKey, key));

static void *find_cq(QroceEngine *e, uint32_t number)
{
    return qroce_table_find(e, &e->cqs, number);
}

static void *find_srq(QroceEngine *e, uint32_t number)
{
    return qroce_table_find(e, &e->srqs, number);
}

static void *find_qp(QroceEngine *e, uint32_t number)
{
    return qroce_table_find(e, &e->qps, number);
}

static void *find_key(QroceEngine *e, uint32_t key)
{
    return qroce_table_find(e, &e->keys, key >> 8);
}

static int by_number(const void *a, const void *b)
{
    uint32_t left = **(const uint32_t *const *)a;
    uint32_t right = **(const uint32_t *const *)b;

    return (left > right) - (left < right);
}

static int regions_first(const void *a, const void *b)
{
    int order = !(*(const QroceKey *const *)b)->region -
                !(*(const QroceKey *const *)a)->region;

    return order ? order : by_number(a, b);
}

static GPtrArray *sorted(const QroceTable *table, GCompareFunc compare)
{
    GPtrArray *objects = g_ptr_array_new();
    GHashTableIter iter;
    void *object;

    g_hash_table_iter_init(&iter, table->objects);
    while (g_hash_table_iter_next(&iter, NULL, &object)) {
        g_ptr_array_add(objects, object);
    }
    g_ptr_array_sort(objects, compare);
    return objects;
}

static GPtrArray *collect_cqs(const void *e)
{
    return sorted(&((const QroceEngine *)e)->cqs, by_number);
}

static GPtrArray *collect_srqs(const void *e)
{
    return sorted(&((const QroceEngine *)e)->srqs, by_number);
}

static GPtrArray *collect_qps(const void *e)
{
    return sorted(&((const QroceEngine *)e)->qps, by_number);
}

static GPtrArray *collect_keys(const void *e)
{
    return sorted(&((const QroceEngine *)e)->keys, regions_first);
}

static GPtrArray *collect_flows(const void *e)
{
    return g_ptr_array_ref(((const QroceEngine *)e)->flows_by_priority);
}

static GPtrArray *collect_eqs(const void *e)
{
    GPtrArray *eqs = g_ptr_array_new();

    for (unsigned i = 0; i < QROCE_NUM_EQS; i++) {
        g_ptr_array_add(eqs, &((QroceEngine *)e)->eqs[i]);
    }
    return eqs;
}

static GPtrArray *collect_memberships(const void *e)
{
    GHashTable *groups = ((const QroceEngine *)e)->groups;
    g_autoptr(GList) gids =
        g_list_sort(g_hash_table_get_keys(groups), g_bytes_compare);
    GPtrArray *all = g_ptr_array_new_with_free_func(g_free);

    for (const GList *gid = gids; gid; gid = gid->next) {
        const GPtrArray *members = g_hash_table_lookup(groups, gid->data);

        for (unsigned i = 0; i < members->len; i++) {
            QroceMembership *one = g_new(QroceMembership, 1);

            memcpy(one->gid, g_bytes_get_data(gid->data, NULL), QROCE_GID_SIZE);
            one->qp = members->pdata[i];
            g_ptr_array_add(all, one);
        }
    }
    return all;
}

/* These two go from the oldest to the newest. */
static GPtrArray *collect_works(const void *owner)
{
    const QroceRequester *req = owner;
    GPtrArray *works = g_ptr_array_new();

    for (uint32_t i = req->completed; i != req->started; i++) {
        g_ptr_array_add(works, qroce_work_at(req, i));
    }
    return works;
}

static GPtrArray *collect_answers(const void *owner)
{
    const QroceResponder *resp = owner;
    GPtrArray *answers = g_ptr_array_new();

    for (uint32_t i = 0; resp->answers && i < QROCE_MAX_RD_ATOMIC; i++) {
        QroceAnswer *answer =
            &resp->answers[(resp->answered + i) % QROCE_MAX_RD_ATOMIC];

        if (answer->operation) {
            g_ptr_array_add(answers, answer);
        }
    }
    return answers;
}

/* clang-format off */

#define OWNER QroceTable
TABLE(table, NULL,
      NUMBER("first", first),
      NUMBER("passed", passed),
      DERIVED(objects), DERIVED(free_object), DERIVED(kind));
#undef OWNER

#define OWNER QrocePages
TABLE(pages, NULL,
      NUMBER("root", root),
      NUMBER("offset", offset),
      NUMBER("levels", levels),
      NUMBER("page-shift", page_shift),
      DERIVED(device_memory));
#undef OWNER

#define OWNER QroceQueue
TABLE(queue, NULL,
      RECORD("pages", pages, pages),
      NUMBER("entries", entries),
      NUMBER("stride", stride));
#undef OWNER

#define OWNER QroceEventSource
TABLE(events, NULL,
      NUMBER("pending", pending),
      DERIVED(link), DERIVED(handle), DERIVED(eq));
#undef OWNER

#define OWNER QroceEq
TABLE(eq, qroce_restore_eq,
      RECORD("queue", queue, queue, FOUNDING),
      NUMBER("producer", producer),
      NUMBER("consumer", consumer),
      DERIVED(backlog));
#undef OWNER

#define OWNER QroceKey
TABLE(key, NULL,
      NUMBER("key", key, FOUNDING),
      NUMBER("pd", pd, FOUNDING),
      NUMBER("access", access, FOUNDING),
      NUMBER("type", type, FOUNDING),
      NUMBER("valid", valid, FOUNDING),
      NUMBER("iova", iova, FOUNDING),
      NUMBER("length", length, FOUNDING),
      RECORD("pages", pages, pages, FOUNDING),
      REFERENCE("region", region, key),
      NUMBER("region-offset", region_offset, FOUNDING),
      NUMBER("qp", qpn),
      DERIVED(windows));
#undef OWNER

#define OWNER QroceCq
TABLE(cq, qroce_restore_cq,
      NUMBER("number", number, FOUNDING),
      NUMBER("context", context, FOUNDING),
      NUMBER("eq", completion_events.eq, FOUNDING),
      RECORD("queue", queue, queue, FOUNDING),
      NUMBER("producer", producer),
      NUMBER("consumer", consumer),
      NUMBER("broken", broken),
      UP_TO("arm", arm, QROCE_ARMED),
      NUMBER("hold-count", hold_count),
      NUMBER("hold-usecs", hold_usecs),
      NUMBER("held", held),
      RECORD("completion-events", completion_events, events),
      RECORD("error-events", error_events, events),
      DERIVED(users), DERIVED(hold_timer));
#undef OWNER

#define OWNER QroceRecvQueue
TABLE(receive_queue, qroce_restore_receive_queue,
      RECORD("queue", queue, queue, FOUNDING),
      NUMBER("consumer", consumer),
      FRESH(producer));
#undef OWNER

#define OWNER QroceSrq
TABLE(srq, qroce_restore_srq,
      NUMBER("number", number, FOUNDING),
      NUMBER("pd", pd, FOUNDING),
      NUMBER("limit", limit, FOUNDING),
      NUMBER("xrcd", xrcd, FOUNDING),
      NUMBER("cookie", cookie, FOUNDING),
      REFERENCE("cq", cq, cq),
      NUMBER("broken", broken),
      RECORD("rq", rq, receive_queue),
      RECORD("events", events, events),
      DERIVED(users));
#undef OWNER

#define OWNER QroceReceive
TABLE(receive, NULL,
      NUMBER("held", held),
      NUMBER("srq", srqn),
      NUMBER("pd", pd),
      BYTES("entry", wqe),
      DERIVED(capacity));
#undef OWNER

#define OWNER QroceWork
TABLE(work, NULL,
      NUMBER("id", wr_id),
      NUMBER("psn", first_psn),
      NUMBER("packets", packets),
      NUMBER("length", length),
      NUMBER("opcode", opcode),
      NUMBER("status", status),
      NUMBER("signaled", signaled));
#undef OWNER

/* Frames in flight are not saved, so it goes back, with all of its tries. */
#define OWNER QroceRequester
TABLE(requester, NULL,
      RECORD("queue", queue, queue, FOUNDING),
      REFERENCE("cq", cq, cq),
      NUMBER("completed", completed),
      LIST("started", work, work),
      NUMBER("unacked-psn", unacked_psn),
      NUMBER("unsent-psn", unsent_psn),
      NUMBER("next-psn", next_psn),
      NUMBER("progressed", progressed),
      NUMBER("draining", draining),
      NUMBER("notify-drained", notify_drained),
      DERIVED(started), DERIVED(sending), DERIVED(send_psn),
      DERIVED(awaiting_answers), DERIVED(recovering),
      FRESH(lossy), FRESH(probes),
      FRESH(producer), FRESH(window), FRESH(retries), FRESH(rnr_retries),
      FRESH(backoff), FRESH(rnr_wait), FRESH(rnr_seen), FRESH(peer_expects),
      FRESH(silent_since), FRESH(link_mark), FRESH(timer), FRESH(source),
      FRESH(sink));
#undef OWNER

#define OWNER QroceAnswer
TABLE(answer, NULL,
      UP_TO("operation", operation, QROCE_ATOMIC_WRITE),
      NUMBER("owed", owed),
      NUMBER("unsent", unsent),
      UP_TO("psn", psn, QROCE_24_BITS),
      NUMBER("first", first),
      NUMBER("next", next),
      NUMBER("msn", msn),
      NUMBER("pd", pd),
      NUMBER("key", rkey),
      UP_TO("length", length, QROCE_MAX_MESSAGE),
      NUMBER("address", va),
      NUMBER("original", original),
      DERIVED(packets));
#undef OWNER

#define OWNER QroceResponder
TABLE(responder, NULL,
      UP_TO("psn", psn, QROCE_24_BITS),
      NUMBER("msn", msn),
      NUMBER("established", established),
      NUMBER("lacks-receive", lacks_receive),
      UP_TO("operation", operation, QROCE_WRITE),
      NUMBER("received", received),
      NUMBER("key", rkey),
      NUMBER("length", length),
      NUMBER("address", va),
      UP_TO("reply", reply, QROCE_NAK_OPERATION),
      NUMBER("nak-pending", nak_pending),
      NUMBER("failing", failing),
      NUMBER("failure-event", failure_event),
      LIST("answers", answers, answer),
      DERIVED(answered), DERIVED(owed_from), DERIVED(answers_owed),
      FRESH(stray));
#undef OWNER

#define OWNER QroceFault
TABLE(fault, NULL,
      NUMBER("pending", pending),
      NUMBER("failed", failed),
      NUMBER("write", write),
      NUMBER("key", key),
      NUMBER("length", length),
      NUMBER("iova", iova));
#undef OWNER

#define OWNER QroceQpAttr
TABLE(qp_attr, NULL,
      BYTES("av", av),
      NUMBER("access", access),
      NUMBER("qkey", qkey),
      UP_TO("dest-qp", dest_qpn, QROCE_24_BITS),
      UP_TO("mtu", mtu, QROCE_MAX_MTU_CODE),
      UP_TO("timeout", timeout, 31),
      UP_TO("retry", retry, 7),
      UP_TO("rnr-retry", rnr_retry, 7),
      UP_TO("min-rnr-timer", min_rnr_timer, 31),
      UP_TO("max-rd-atomic", max_rd_atomic, QROCE_MAX_RD_ATOMIC),
      UP_TO("max-dest-rd-atomic", max_dest_rd_atomic, QROCE_MAX_RD_ATOMIC));
#undef OWNER

#define OWNER QroceGid
TABLE(gid, NULL,
      BYTES("gid", gid),
      BYTES("mac", mac),
      NUMBER("vlan", vlan),
      NUMBER("valid", valid));
#undef OWNER

#define OWNER QroceQp
TABLE(qp, qroce_restore_qp,
      NUMBER("number", number, FOUNDING),
      NUMBER("context", context, FOUNDING),
      NUMBER("pd", pd, FOUNDING),
      NUMBER("cookie", cookie, FOUNDING),
      NUMBER("type", type, FOUNDING),
      NUMBER("flags", flags, FOUNDING),
      REFERENCE("receive-cq", recv_cq, cq),
      REFERENCE("srq", srq, srq),
      UP_TO("state", state, QROCE_QPS_ERR),
      RECORD("attributes", attr, qp_attr),
      RECORD("source", source, gid),
      RECORD("events", events, events),
      ARRAY("faults", RECORD, faults, .record = &qroce_fault_record),
      RECORD("rq", rq, receive_queue),
      RECORD("requester", req, requester),
      RECORD("responder", resp, responder),
      RECORD("receive", receive, receive),
      COUNTERS("counters", counters),
      DERIVED(users), DERIVED(transport), DERIVED(path),
      FRESH(requester_first), FRESH(line), FRESH(link), FRESH(congestion),
      FRESH(strict), FRESH(turned_away));
#undef OWNER

#define OWNER QroceMembership
TABLE(membership, NULL,
      BYTES("gid", gid, FOUNDING),
      REFERENCE("qp", qp, qp));
#undef OWNER

#define OWNER QroceFlow
TABLE(flow, NULL,
      NUMBER("number", number, FOUNDING),
      BYTES("rule", rule, FOUNDING),
      NUMBER("packets", packets),
      NUMBER("bytes", bytes),
      DERIVED(qps));
#undef OWNER

#define OWNER QrocePort
TABLE(port, qroce_restore_port,
      BYTES("mac", mac),
      NUMBER("mtu", mtu),
      NUMBER("promiscuous", promiscuous),
      NUMBER("disabled", disabled),
      NUMBER("unplugged", unplugged),
      NUMBER("link-up", link_up),
      NUMBER("ethernet-qp", ethernet_qpn),
      ARRAY("gids", RECORD, gids, .record = &qroce_gid_record),
      RECORD("events", events, events),
      DERIVED(other_macs),
      FRESH(strays), FRESH(moves), FRESH(unmoved), FRESH(num_unmoved),
      FRESH(loopback), FRESH(discard));
#undef OWNER

#define OWNER QroceInjection
TABLE(injection, NULL,
      NUMBER("commands-hang", commands_hang),
      HOSTS(rules), FRESH(link_down_until),
      FRESH(timer), FRESH(held), FRESH(held_bytes), FRESH(waiting),
      FRESH(link_free));
#undef OWNER

#define OWNER QroceConfig
TABLE(config, NULL,
      BYTES("mac", mac),
      PROPERTY("poll", poll),
      PROPERTY("exact-timeouts", exact_timeouts),
      HOSTS(mac_generated), HOSTS(seed), HOSTS(strict), HOSTS(device_memory),
      HOSTS(link));
#undef OWNER

/* An object comes after those that it names, and its table after it. */
#define OWNER QroceEngine
TABLE(device, qroce_restore_device,
      RECORD("properties", config, config),
      NUMBER("enabled", enabled),
      NUMBER("fatal", fatal),
      NUMBER("command-latch", cmd_addr_latch),
      RECORD("command-queue", cmd_queue, queue),
      NUMBER("command-consumer", cmd_consumer),
      LIST("eqs", eqs, eq),
      LIST("cqs", cqs.objects, cq),
      LIST("srqs", srqs.objects, srq),
      LIST("keys", keys.objects, key),
      LIST("qps", qps.objects, qp),
      LIST("memberships", groups, membership),
      LIST("flows", flows_by_priority, flow),
      RECORD("cq-numbers", cqs, table),
      RECORD("srq-numbers", srqs, table),
      RECORD("key-numbers", keys, table),
      RECORD("qp-numbers", qps, table),
      RECORD("flow-numbers", flows, table),
      RECORD("port", port, port),
      /* A guest that was told to ring less often must be told to stop. */
      NUMBER("batching", wakeups.batching),
      NUMBER("batching-qp", wakeups.stream_qpn),
      RECORD("injection", injection, injection),
      COUNTERS("counters", counters),
      DERIVED(eqs_to_serve), DERIVED(num_windows), DERIVED(responder_faults),
      DERIVED(num_sniffers), DERIVED(timers), DERIVED(next_timer),
      FRESH(sched), FRESH(wakeups), FRESH(qp_in_hand), FRESH(strict),
      HOSTS(ops), HOSTS(opaque), HOSTS(now), HOSTS(observed), HOSTS(log),
      HOSTS(litter));
#undef OWNER

/* clang-format on */
