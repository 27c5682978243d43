/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine's files offer each other, from the bottom layer up. */
#ifndef QROCE_ENGINE_INTERNAL_H
#define QROCE_ENGINE_INTERNAL_H

#include "state.h"

typedef enum qroce_cmd_status QroceCmdStatus;
/* A command's handler. On failure it has set the cause and changed nothing. */
typedef QroceCmdStatus QroceCommand(QroceEngine *e, struct qroce_cmd *cmd);

/* report.c */

/* Records why a check failed. */
void qroce_set_cause(QroceEngine *e, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
/* Records the cause, and has the value @result. */
#define qroce_because(e, result, ...) \
    (qroce_set_cause(e, __VA_ARGS__), (result))
#define qroce_invalid(e, ...) qroce_because(e, QROCE_CMD_INVALID, __VA_ARGS__)
/* Counts a consequence, and logs it followed by the recorded cause. */
void qroce_report(QroceEngine *e, enum qroce_counter counter,
                  const char *format, ...) G_GNUC_PRINTF(3, 4);
/* For something routine, which only a capture tells of. */
void qroce_note(QroceEngine *e, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Reports the cause of a completion's error status. */
void qroce_report_failure(QroceEngine *e, const QroceQp *qp, const char *opcode,
                          uint64_t wr_id, uint8_t status, bool receive);
/* Reports the cause, and stops the device until it is reset. */
void qroce_fatal(QroceEngine *e);
/* Whether packets like this one, which is dropped, are more than just late. */
bool qroce_stray_persists(QroceEngine *e, QroceStray *stray,
                          const QrocePacket *pkt);
/* An RNR NAK is owed for lack of a receive. Reported if the sender gives up. */
void qroce_turn_away(QroceEngine *e, QroceQp *qp);
/* The QP is about to be reset or destroyed. */
void qroce_turn_away_end(QroceEngine *e, QroceQp *qp);
/* Reports a message that is lost for good, as a page is not there yet. */
void qroce_report_absent(QroceEngine *e, const QroceQp *qp);
void qroce_log_reset(QroceEngine *e);
/* NULL if there is no such status. */
const char *qroce_status_name(unsigned status);

static inline void qroce_add(QroceEngine *e, enum qroce_counter counter,
                             uint64_t amount)
{
    e->counters[counter] += amount;
    if (e->qp_in_hand) {
        e->qp_in_hand->counters[counter] += amount;
    }
}

static inline void qroce_count(QroceEngine *e, enum qroce_counter counter)
{
    qroce_add(e, counter, 1);
}

/* observe.c: these cost one test unless somebody is looking. */

void qroce_observe_frame(QroceEngine *e, const uint8_t *data, size_t size,
                         QroceDirection direction);
void qroce_observe_doorbell(QroceEngine *e, const QroceQp *qp);
void qroce_observe_request(QroceEngine *e, const QroceQp *qp, uint32_t index);
void qroce_observe_packet(QroceEngine *e, const QroceQp *qp,
                          const QrocePacket *pkt, QroceDirection direction);
void qroce_observe_completion(QroceEngine *e, const struct qroce_cqe *cqe);
#define QROCE_OBSERVE(what, e, ...)               \
    do {                                          \
        if (G_UNLIKELY((e)->observed)) {          \
            qroce_observe_##what(e, __VA_ARGS__); \
        }                                         \
    } while (0)
/* NULL if there is no such enum qroce_wc_opcode. */
const char *qroce_completion_name(unsigned opcode);

/* litter.c */

/* These two take it over, and free it by and by. */
void qroce_litter_add_table(QroceEngine *e, GHashTable *table);
void qroce_litter_add_sequence(QroceEngine *e, GSequence *sequence);
void qroce_litter_sweep(QroceEngine *e);
void qroce_litter_free(QroceEngine *e);

/* table.c */

void qroce_table_init(QroceTable *table, const char *kind, uint32_t seed,
                      GDestroyNotify free_object);
/* Its objects become litter. */
void qroce_table_clear(QroceEngine *e, QroceTable *table);
uint32_t qroce_table_add(QroceTable *table, void *object);
void qroce_table_put(QroceTable *table, uint32_t number, void *object);
void qroce_table_remove(QroceTable *table, uint32_t number);
/* Whether some object has had the number. */
bool qroce_table_has_used(const QroceTable *table, uint32_t number);
/* These two set the cause when they fail. */
void *qroce_table_find(QroceEngine *e, const QroceTable *table,
                       uint32_t number);
bool qroce_below_limit(QroceEngine *e, uint32_t count, uint32_t limit);

static inline void *qroce_table_get(const QroceTable *table, uint32_t number)
{
    return g_hash_table_lookup(table->objects, GUINT_TO_POINTER(number));
}

static inline uint32_t qroce_table_size(const QroceTable *table)
{
    return g_hash_table_size(table->objects);
}

/* timer.c */

void qroce_timer_start(QroceEngine *e, QroceTimer *timer, int64_t delay);
/* It expires before anything more is sent. */
void qroce_timer_start_now(QroceEngine *e, QroceTimer *timer);
/* Must come before the timer's memory is freed or cleared. */
void qroce_timer_remove(QroceEngine *e, QroceTimer *timer);
void qroce_timers_expire(QroceEngine *e);

static inline void qroce_timer_stop(QroceTimer *timer)
{
    timer->deadline = 0;
}

/* pages.c */

typedef enum QroceMemResult {
    QROCE_MEM_OK,
    /* A page is not present, or not writable. */
    QROCE_MEM_ABSENT,
    QROCE_MEM_DENIED,
} QroceMemResult;

/* Guest memory that the host can reach until the engine call returns. */
typedef struct QroceMapping {
    uint8_t *host;
    uint64_t addr;
    size_t length;
    bool device_memory;
} QroceMapping;

/* All of these set the cause when they fail. */
bool qroce_pages_init(QroceEngine *e, QrocePages *pages,
                      const struct qroce_pages *desc);
/* Maps all of the @size bytes at @offset, which are aligned to @size. */
QroceMemResult qroce_pages_map_word(QroceEngine *e, const QrocePages *pages,
                                    uint64_t offset, size_t size, bool write,
                                    QroceMapping *map);
void qroce_mapping_written(QroceEngine *e, const QroceMapping *map);
/* Moves @offset past what was copied. A write places its last byte last. */
QroceMemResult qroce_pages_copy(QroceEngine *e, const QrocePages *pages,
                                uint64_t *offset, uint8_t *buffer, size_t size,
                                bool write);

/* queue.c: all of these set the cause when they fail. */

bool qroce_queue_init(QroceEngine *e, QroceQueue *queue,
                      const struct qroce_queue_desc *desc, uint32_t max_entries,
                      uint32_t min_stride, uint32_t max_stride);
/* Copies @size bytes from @offset in an entry. */
bool qroce_queue_read(QroceEngine *e, const QroceQueue *queue, uint32_t index,
                      size_t offset, void *buffer, size_t size);
/* Writes a whole entry, with its stamp in the last four bytes. */
bool qroce_queue_post(QroceEngine *e, const QroceQueue *queue, uint32_t index,
                      const void *entry);
/* Reads a producer index, which must be from @low to @consumer + entries. */
bool qroce_queue_producer(QroceEngine *e, const QroceQueue *queue,
                          uint32_t consumer, uint32_t low, uint32_t *producer);
#define QROCE_CONTROL(member) offsetof(struct qroce_queue_control, member)
bool qroce_queue_load(QroceEngine *e, const QroceQueue *queue, size_t field,
                      uint32_t *value);
bool qroce_queue_store(QroceEngine *e, const QroceQueue *queue, size_t field,
                       uint32_t value);

/* event.c */

QroceCommand qroce_create_eq;
void qroce_event_raise(QroceEngine *e, QroceEventSource *source,
                       enum qroce_event_type type);
void qroce_event_forget(QroceEngine *e, QroceEventSource *source);
void qroce_events_consumed(QroceEngine *e, unsigned eq, uint32_t consumer);
void qroce_events_deliver(QroceEngine *e);

/* cq.c */

QroceCommand qroce_create_cq, qroce_resize_cq, qroce_moderate_cq,
    qroce_destroy_cq;
void qroce_cq_arm(QroceEngine *e, QroceCq *cq, QroceArm arm);
/* Reports the cause. No completion is added any more. */
void qroce_cq_break(QroceEngine *e, QroceCq *cq);
/* Returns false, with the cause set, if the CQ is broken. */
bool qroce_cq_push(QroceEngine *e, QroceCq *cq, struct qroce_cqe *cqe,
                   bool solicited);

/* key.c: the last three set the cause when they fail. */

QroceCommand qroce_create_key, qroce_modify_key, qroce_destroy_key;
bool qroce_key_register(QroceEngine *e, QroceQp *qp,
                        const struct qroce_send_wqe *wqe);
bool qroce_key_bind(QroceEngine *e, QroceQp *qp,
                    const struct qroce_send_wqe *wqe);
bool qroce_key_invalidate(QroceEngine *e, QroceQp *qp, uint32_t pd,
                          uint32_t key, QroceRole role);

static inline QroceKey *qroce_key_get(QroceEngine *e, uint32_t key)
{
    return qroce_table_get(&e->keys, key >> 8);
}

/* access.c: on QROCE_MEM_ABSENT the driver has been asked for the page. */

/* Who wants memory, and for what. */
typedef struct QroceAccess {
    QroceQp *qp;
    QroceRole role;
    uint32_t pd;
    uint32_t rights; /* enum qroce_access; 0 for a local read */
    bool peek;       /* ask for no page */
} QroceAccess;

/* Bytes of a region that a key has granted. */
typedef struct QroceGrant {
    const QroceKey *region;
    uint64_t offset;
    uint64_t length;
} QroceGrant;

QroceCommand qroce_resolve_fault;
/* Of the lowest of @rights. */
const char *qroce_right_name(uint32_t rights);
void qroce_faults_forget(QroceEngine *e, QroceQp *qp);
/* Finds a valid key that the QP may use, or sets the cause. */
QroceKey *qroce_access_key(QroceEngine *e, const QroceAccess *access,
                           uint32_t number);
bool qroce_access_grant(QroceEngine *e, const QroceAccess *access, uint32_t key,
                        uint64_t addr, uint64_t length, QroceGrant *grant);
/* Copies the first @size of the @length bytes at @addr, all being checked. */
QroceMemResult qroce_access_copy(QroceEngine *e, const QroceAccess *access,
                                 uint32_t key, uint64_t addr, uint64_t length,
                                 const uint8_t *buffer, size_t size);
/* Maps eight aligned bytes for writing. */
QroceMemResult qroce_access_word(QroceEngine *e, const QroceAccess *access,
                                 uint32_t key, uint64_t addr,
                                 QroceMapping *map);
uint64_t qroce_sges_length(const struct qroce_sge *sges, unsigned count);
bool qroce_sges_check(QroceEngine *e, const QroceAccess *access,
                      const struct qroce_sge *sges, unsigned count);
/* The list must be at least @offset + @size bytes long. */
QroceMemResult qroce_sges_copy(QroceEngine *e, const QroceAccess *access,
                               const struct qroce_sge *sges, uint64_t offset,
                               const uint8_t *buffer, size_t size);

/* sched.c */

typedef enum QroceStep {
    /* It has nothing to do until something wakes it. */
    QROCE_STEP_IDLE,
    QROCE_STEP_DONE,
    /* The link has no room. */
    QROCE_STEP_STALLED,
} QroceStep;

void qroce_sched_reset(QroceEngine *e);
void qroce_sched_wake(QroceEngine *e, QroceQp *qp);
void qroce_sched_remove(QroceQp *qp);
/* Notes a full lane. Returns false if a datagram should wait no longer. */
bool qroce_sched_stall(QroceEngine *e, const QroceLinkStall *stall,
                       bool datagram);
/* A bounded turn of receiving, timers and sending. True if work is left. */
bool qroce_sched_run(QroceEngine *e);

/* wakeup.c */

/* Runs for a guest that has found a CQ empty. */
/* Returns true if the guest should poll again before it looks at its CQ. */
bool qroce_run_for_poll(QroceEngine *e);
/* Runs for a guest that has written a register, or armed a CQ. */
void qroce_run_for_guest(QroceEngine *e);
void qroce_run_for_doorbell(QroceEngine *e, QroceQp *qp);
/* The guest is about to sleep. */
void qroce_lease_end(QroceEngine *e);

/* loopback.c */

QroceLink *qroce_loopback_new(void);

/* port.c */

/* A frame that is being built. */
typedef struct QroceOutgoing {
    QroceLink *link; /* NULL if it will be discarded */
    uint8_t *data;
    size_t size;
    uint8_t *payload;
} QroceOutgoing;

QroceCommand qroce_set_port, qroce_set_gid;
void qroce_port_reset(QroceEngine *e);
/* Follows the host's say on the link, and an injected flap. */
void qroce_port_update_link(QroceEngine *e);
/* The address that @av sends from, or NULL with the cause set. */
const QroceGid *qroce_port_source(QroceEngine *e, const struct qroce_av *av);
/* These two return false if the QP must wait for room. */
bool qroce_port_reserve(QroceEngine *e, QroceOutgoing *out, const uint8_t *dmac,
                        size_t size, bool datagram);
bool qroce_port_reserve_packet(QroceEngine *e, QroceOutgoing *out,
                               const QrocePacket *pkt, const QrocePath *path);
/* Sends a frame that was held back. Returns false if there is no room. */
bool qroce_port_send_copy(QroceEngine *e, const uint8_t *data, size_t size);
/* These two return the link's mark, or 0. */
uint64_t qroce_port_send(QroceEngine *e, const QroceOutgoing *out);
uint64_t qroce_port_send_packet(QroceEngine *e, const QroceOutgoing *out,
                                const QrocePacket *pkt, const QrocePath *path);
QrocePeerState qroce_port_peer_state(QroceEngine *e, const uint8_t *dmac,
                                     uint64_t mark);
bool qroce_port_owns_mac(QroceEngine *e, const uint8_t *mac);

static inline bool qroce_port_connected(const QroceEngine *e)
{
    return e->port.link_up && !e->port.disabled;
}

/* The verbs number MTUs from 1, for 256 bytes, to 5, for 4096. */
#define QROCE_MAX_MTU_CODE 5

static inline unsigned qroce_mtu_shift(uint8_t mtu)
{
    return mtu + 7;
}

/* ingress.c */

void qroce_ingress(QroceEngine *e, const uint8_t *data, size_t length);
/* For a frame that arrives while the device takes none. */
void qroce_ingress_discard(QroceEngine *e, const uint8_t *data, size_t length);
/* As qroce_ingress(), for a frame that is past the injected faults. */
void qroce_ingress_frame(QroceEngine *e, const uint8_t *data, size_t length);
/* Gives a sent frame to the local groups and flows that want it. */
void qroce_ingress_echo(QroceEngine *e, const QroceOutgoing *out);

/* flow.c */

QroceCommand qroce_create_flow, qroce_query_flow, qroce_destroy_flow;
void qroce_flows_sniff(QroceEngine *e, const uint8_t *data, size_t length);
/* Returns true if a flow took it. @defaults picks which kind is searched. */
bool qroce_flows_steer(QroceEngine *e, const QroceFrame *frame, bool defaults);

/* group.c */

QroceCommand qroce_attach_group, qroce_detach_group;
GHashTable *qroce_groups_new(void);
/* The QPs that have joined, or NULL. */
GPtrArray *qroce_group_members(QroceEngine *e, const uint8_t *gid);

/* datagram.c */

void qroce_datagram_receive(QroceEngine *e, QroceQp *qp,
                            const QroceFrame *frame, const QrocePacket *pkt);
void qroce_raw_receive(QroceEngine *e, QroceQp *qp, const QroceFrame *frame);

/* srq.c */

QroceCommand qroce_create_srq, qroce_resize_srq, qroce_arm_srq, qroce_query_srq,
    qroce_destroy_srq;
void qroce_srq_check_limit(QroceEngine *e, QroceSrq *srq);
void qroce_srq_fail(QroceEngine *e, QroceSrq *srq);

/* receive.c */

bool qroce_recv_queue_init(QroceEngine *e, QroceQueue *queue,
                           const struct qroce_queue_desc *desc);
/* Copies and checks an entry, or sets the cause. */
bool qroce_receive_read(QroceEngine *e, const QroceQueue *queue, uint32_t index,
                        QroceReceive *receive);
/* Holds a receive from @srq or the QP's own queue. The QP may fail instead. */
bool qroce_receive_take(QroceEngine *e, QroceQp *qp, QroceSrq *srq);
/* Whether it has room for a message this long. If not, sets the cause. */
bool qroce_receive_fits(QroceEngine *e, const QroceQp *qp, uint64_t length);
/* Returns success, the failure's status, or QROCE_WC_ABSENT. */
int qroce_receive_place(QroceEngine *e, QroceQp *qp, uint64_t offset,
                        const uint8_t *data, size_t size);
#define QROCE_WC_ABSENT (-1)
/* Completes the held receive. @pkt is the message's last packet, or NULL. */
void qroce_receive_complete(QroceEngine *e, QroceQp *qp, struct qroce_cqe *cqe,
                            const QrocePacket *pkt);
/* Completes it with an error, and reports the cause unless it is a flush. */
void qroce_receive_fail(QroceEngine *e, QroceQp *qp, uint8_t status);
QroceStep qroce_receive_flush(QroceEngine *e, QroceQp *qp);

/* qp.c */

QroceCommand qroce_create_qp, qroce_destroy_qp;
void qroce_qp_reset(QroceEngine *e, QroceQp *qp);
/* Moves it to the error state. */
void qroce_qp_fail(QroceEngine *e, QroceQp *qp);
/* The same for a fault that no completion can tell of; reports the cause. */
void qroce_qp_fatal(QroceEngine *e, QroceQp *qp);
/* Adds one of its completions to @cq. It may fail over that. */
void qroce_qp_complete(QroceEngine *e, QroceQp *qp, QroceCq *cq,
                       struct qroce_cqe *cqe, bool solicited);
/* Sends one packet, or flushes one entry. */
QroceStep qroce_qp_step(QroceEngine *e, QroceQp *qp);

static inline bool qroce_qp_reliable(const QroceQp *qp)
{
    return qp->transport == QROCE_TRANSPORT_RC ||
           qp->transport == QROCE_TRANSPORT_XRC;
}

static inline bool qroce_qp_receives(const QroceQp *qp)
{
    return qp->state >= QROCE_QPS_RTR && qp->state != QROCE_QPS_ERR;
}

static inline bool qroce_qp_sends(const QroceQp *qp)
{
    return qp->state == QROCE_QPS_RTS || qp->state == QROCE_QPS_SQD;
}

/* Whether its owner will call the device while it waits for a completion. */
static inline bool qroce_qp_is_polled(const QroceEngine *e, const QroceQp *qp)
{
    return e->config.poll && !(qp->flags & QROCE_QP_PRIVILEGED) && qp->req.cq &&
           !qp->req.cq->arm && !(qp->recv_cq && qp->recv_cq->arm);
}

/* qp_attr.c */

QroceCommand qroce_modify_qp, qroce_query_qp, qroce_query_qp_counters;
const char *qroce_qp_state_name(uint8_t state);

/* work.c */

typedef struct QroceWorkInfo {
    const char *name;
    /* Carries out an operation that sends nothing. */
    bool (*local)(QroceEngine *e, QroceQp *qp,
                  const struct qroce_send_wqe *wqe);
    uint8_t local_failure;
    uint8_t qp_types; /* a bit for each enum qroce_qp_type that allows it */
    uint8_t wc_opcode;
    uint8_t fixed_length;
    /* What must come back, if an ACK is not enough. */
    QroceOperation answer;
    /* The answer, and not the request, carries the entry's data. */
    bool fetches;
    bool no_data;
    uint8_t only, first, middle, last; /* QroceOpcode */
} QroceWorkInfo;

const QroceWorkInfo *qroce_work_info(uint8_t opcode);
/* How many PSNs a request takes. */
uint32_t qroce_work_packets(const QroceQp *qp, const QroceWorkInfo *info,
                            uint32_t length);
/* Copies and checks an entry, unless @copy has it. Returns a status. */
uint8_t qroce_work_load(QroceEngine *e, QroceQp *qp, QroceSendWqe *copy,
                        uint32_t index);
/* Has @copy hold a request that has started, or fails it if it changed. */
bool qroce_work_reload(QroceEngine *e, QroceQp *qp, QroceSendWqe *copy,
                       uint32_t index);
/* Starts the next posted request, if there is one and it may start. */
bool qroce_work_start(QroceEngine *e, QroceQp *qp);
/* Reports the cause. The request completes after those before it. */
void qroce_work_fail(QroceEngine *e, QroceQp *qp, uint32_t index,
                     uint8_t status);
/* Completes the requests that have been acknowledged or have failed. */
void qroce_work_retire(QroceEngine *e, QroceQp *qp);
QroceStep qroce_work_flush(QroceEngine *e, QroceQp *qp);

static inline bool qroce_work_signaled(const QroceQp *qp,
                                       const struct qroce_send_wqe *wqe)
{
    return wqe->flags & QROCE_WR_SIGNALED || qp->flags & QROCE_QP_SIGNAL_ALL;
}

static inline uint32_t qroce_work_slots(const QroceRequester *req)
{
    return MIN(req->queue.entries, QROCE_MAX_STARTED);
}

static inline QroceWork *qroce_work_at(const QroceRequester *req,
                                       uint32_t index)
{
    return &req->work[index & (qroce_work_slots(req) - 1)];
}

/* requester.c */

QroceStep qroce_requester_step(QroceEngine *e, QroceQp *qp);

/* completer.c */

/* The send window shrinks on loss, and grows by a unit for each packet. */
#define QROCE_WINDOW_UNIT 16
#define QROCE_MIN_WINDOW 16
#define QROCE_MAX_WINDOW 1024
#define QROCE_UNLIMITED_RNR_RETRIES 7

int64_t qroce_rnr_delay(unsigned code);
void qroce_completer_receive(QroceEngine *e, QroceQp *qp,
                             const QrocePacket *pkt);
void qroce_completer_start_timer(QroceEngine *e, QroceQp *qp);
void qroce_completer_expire(QroceEngine *e, QroceTimer *timer);
/* For QroceLink.mac_moved. */
void qroce_completer_mac_moved(void *engine);

/* responder.c */

void qroce_responder_receive(QroceEngine *e, QroceQp *qp,
                             const QrocePacket *pkt);

/* answer.c */

/* Whether the peer keeps within its limit. If not, sets the cause. */
bool qroce_answer_has_room(QroceEngine *e, const QroceQp *qp);
/* Owes an answer to @pkt, and returns how many PSNs that takes. */
uint32_t qroce_answer_add(QroceQp *qp, const QrocePacket *pkt, uint32_t pd,
                          uint64_t original);
void qroce_answer_again(QroceQp *qp, const QrocePacket *pkt);
QroceStep qroce_answer_step(QroceEngine *e, QroceQp *qp);

/* command.c */

void qroce_commands_run(QroceEngine *e, uint32_t producer);
/* NULL if there is no such command. */
const char *qroce_command_name(unsigned opcode);

/* congestion.c */

void qroce_congestion_marked(QroceEngine *e, QroceQp *qp);
void qroce_congestion_notified(QroceEngine *e, QroceQp *qp);
QroceStep qroce_congestion_send_cnp(QroceEngine *e, QroceQp *qp);
/* Whether a slowed QP may send a packet now. If not, it will be woken. */
bool qroce_congestion_pace(QroceEngine *e, QroceQp *qp);
void qroce_congestion_expire(QroceEngine *e, QroceTimer *timer);

static inline bool qroce_may_send(QroceEngine *e, QroceQp *qp)
{
    return G_LIKELY(!qp->congestion.gap) || qroce_congestion_pace(e, qp);
}

/* strict.c: all but the last are only called in strict mode. */

void qroce_strict_doorbell(QroceEngine *e, QroceQp *qp);
bool qroce_strict_may_start(QroceEngine *e, QroceQp *qp);
/* The guest is looking for completions, so nothing is held back any more. */
void qroce_strict_release(QroceEngine *e);
void qroce_strict_command(QroceEngine *e, const struct qroce_cmd *cmd);
/* The oldest request is about to complete. */
void qroce_strict_completing(QroceEngine *e, QroceQp *qp);
void qroce_strict_deregistering(QroceEngine *e, const QroceKey *key);
void qroce_strict_forget(QroceEngine *e, QroceQp *qp);

/* injection.c: the first three are only called while there are rules. */

/* May change the frame. Returns false if it does not go on now. */
bool qroce_inject_frame(QroceEngine *e, QroceDirection direction, uint8_t *data,
                        size_t size);
/* Whether a frame may be sent now. If not, the engine runs again in time. */
bool qroce_inject_rate(QroceEngine *e, size_t size);
void qroce_inject_completion(QroceEngine *e, QroceQp *qp, QroceCq *cq,
                             struct qroce_cqe *cqe);
/* These two return true, with the cause set, if a fault takes its place. */
bool qroce_inject_command(QroceEngine *e, const char *name);
bool qroce_inject_interrupt(QroceEngine *e);
void qroce_injection_reset(QroceEngine *e);

/* inspect.c */

enum qroce_wait qroce_qp_waits_for(QroceEngine *e, const QroceQp *qp);

#endif
