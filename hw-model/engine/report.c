/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Telling the user what went wrong, and why, without flooding the log. */
#include "engine.h"

/* Of the lines with one kind of cause, so many are logged in each period. */
#define FOLD_PERIOD (1000 * QROCE_MS)
#define FOLD_LINES 5
/* What still comes, or has not come again, after this long is not just late. */
#define PATIENCE (1000 * QROCE_MS)

typedef struct Fold {
    int64_t since;
    unsigned logged;
    uint64_t folded;
    char last_logged[QROCE_LINE_SIZE];
    char last_folded[QROCE_LINE_SIZE];
} Fold;

const char *qroce_status_name(unsigned status)
{
    static const char *const names[] = {
        [QROCE_WC_SUCCESS] = "SUCCESS",
        [QROCE_WC_LOC_LEN] = "LOC_LEN_ERR",
        [QROCE_WC_LOC_QP_OP] = "LOC_QP_OP_ERR",
        [QROCE_WC_LOC_PROT] = "LOC_PROT_ERR",
        [QROCE_WC_FLUSHED] = "WR_FLUSH_ERR",
        [QROCE_WC_MW_BIND] = "MW_BIND_ERR",
        [QROCE_WC_BAD_RESP] = "BAD_RESP_ERR",
        [QROCE_WC_LOC_ACCESS] = "LOC_ACCESS_ERR",
        [QROCE_WC_REM_INV_REQ] = "REM_INV_REQ_ERR",
        [QROCE_WC_REM_ACCESS] = "REM_ACCESS_ERR",
        [QROCE_WC_REM_OP] = "REM_OP_ERR",
        [QROCE_WC_RETRY_EXC] = "RETRY_EXC_ERR",
        [QROCE_WC_RNR_RETRY_EXC] = "RNR_RETRY_EXC_ERR",
    };

    return status < G_N_ELEMENTS(names) ? names[status] : NULL;
}

void qroce_set_cause(QroceEngine *e, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_vsnprintf(e->log.cause, sizeof(e->log.cause), format, args);
    va_end(args);
    e->log.cause_kind = format;
}

static void end_fold(QroceEngine *e, Fold *fold)
{
    if (fold->folded) {
        g_autofree char *line = g_strdup_printf(
            "%s (%" PRIu64 " more like this)", fold->last_folded, fold->folded);

        e->ops.log(e->opaque, line);
    }
    fold->since = e->now;
    fold->logged = 0;
    fold->folded = 0;
}

void qroce_engine_flush_log(QroceEngine *e)
{
    GHashTableIter iter;
    void *fold;

    g_hash_table_iter_init(&iter, e->log.folds);
    while (g_hash_table_iter_next(&iter, NULL, &fold)) {
        end_fold(e, fold);
    }
}

static void end_folds(QroceEngine *e, QroceTimer *timer)
{
    qroce_engine_flush_log(e);
}

void qroce_log_reset(QroceEngine *e)
{
    e->log.fold_timer = (QroceTimer){ .expire = end_folds };
    qroce_engine_flush_log(e);
}

/* Returns false if the line was only counted. */
static bool log_folded(QroceEngine *e, const char *line)
{
    Fold *fold = g_hash_table_lookup(e->log.folds, e->log.cause_kind);

    if (!fold) {
        fold = g_new0(Fold, 1);
        g_hash_table_insert(e->log.folds, (void *)e->log.cause_kind, fold);
    }
    if (!fold->logged || e->now - fold->since >= FOLD_PERIOD) {
        end_fold(e, fold);
    }
    if (!fold->logged ||
        (fold->logged < FOLD_LINES && strcmp(line, fold->last_logged) != 0)) {
        fold->logged++;
        g_strlcpy(fold->last_logged, line, sizeof(fold->last_logged));
        e->ops.log(e->opaque, line);
        return true;
    }
    fold->folded++;
    g_strlcpy(fold->last_folded, line, sizeof(fold->last_folded));
    if (!e->log.fold_timer.deadline) {
        qroce_timer_start(e, &e->log.fold_timer, FOLD_PERIOD);
    }
    return false;
}

static QroceLogEntry *latest_of_kind(QroceLog *log)
{
    for (unsigned age = 1; age <= MIN(log->count, QROCE_RECENT_ERRORS); age++) {
        QroceLogEntry *entry =
            &log->recent[(log->count - age) % QROCE_RECENT_ERRORS];

        if (entry->kind == log->cause_kind) {
            return entry;
        }
    }
    return NULL;
}

/* A flood of one kind must not push out the error that began it. */
static void remember(QroceLog *log, int64_t now, bool folded)
{
    QroceLogEntry *entry = latest_of_kind(log);

    if (!entry || !(folded || g_str_equal(entry->line, log->note))) {
        entry = &log->recent[log->count++ % QROCE_RECENT_ERRORS];
        g_strlcpy(entry->line, log->note, sizeof(entry->line));
        entry->kind = log->cause_kind;
        entry->repeats = 0;
    }
    entry->time = now;
    entry->repeats++;
}

static G_GNUC_PRINTF(2, 0) void set_note(QroceEngine *e, const char *format,
                                         va_list args)
{
    g_vsnprintf(e->log.note, sizeof(e->log.note), format, args);
}

void qroce_report(QroceEngine *e, enum qroce_counter counter,
                  const char *format, ...)
{
    char *line = e->log.note;
    va_list args;

    qroce_count(e, counter);
    va_start(args, format);
    set_note(e, format, args);
    va_end(args);
    g_strlcat(line, ": ", sizeof(e->log.note));
    g_strlcat(line, e->log.cause, sizeof(e->log.note));
    remember(&e->log, e->now, !log_folded(e, line));
}

void qroce_report_failure(QroceEngine *e, const QroceQp *qp, const char *opcode,
                          uint64_t wr_id, uint8_t status, bool receive)
{
    static const enum qroce_counter kinds[2][QROCE_WC_RNR_RETRY_EXC + 1] = {
        {
            [QROCE_WC_REM_INV_REQ] = QROCE_COUNTER_REQ_INVALID,
            [QROCE_WC_REM_ACCESS] = QROCE_COUNTER_REQ_ACCESS,
            [QROCE_WC_REM_OP] = QROCE_COUNTER_REQ_OPERATION,
            [QROCE_WC_RETRY_EXC] = QROCE_COUNTER_REQ_RETRIES,
            [QROCE_WC_RNR_RETRY_EXC] = QROCE_COUNTER_REQ_RNR_RETRIES,
        },
        { [QROCE_WC_LOC_LEN] = QROCE_COUNTER_RESP_LENGTH },
    };

    if (kinds[receive][status]) {
        qroce_count(e, kinds[receive][status]);
    }
    qroce_report(e,
                 receive ? QROCE_COUNTER_RESP_ERRORS : QROCE_COUNTER_REQ_ERRORS,
                 "QP %u: %s 0x%" PRIx64 " failed with %s (%u)", qp->number,
                 opcode, wr_id, qroce_status_name(status), status);
}

void qroce_note(QroceEngine *e, const char *format, ...)
{
    va_list args;

    if (e->observed & QROCE_OBSERVE_FRAMES) {
        va_start(args, format);
        set_note(e, format, args);
        va_end(args);
    }
}

bool qroce_stray_persists(QroceEngine *e, QroceStray *stray,
                          const QrocePacket *pkt)
{
    if (!stray->seen || stray->qpn != pkt->dest_qpn) {
        *stray = (QroceStray){ .qpn = pkt->dest_qpn,
                               .psn = pkt->psn,
                               .since = e->now };
    }
    if (pkt->transport == QROCE_TRANSPORT_UC ||
        pkt->transport == QROCE_TRANSPORT_UD) {
        stray->seen++;
        return e->now - stray->since >= PATIENCE;
    }
    return stray->psn == pkt->psn && ++stray->seen == 3;
}

static void report_turned_away(QroceEngine *e, QroceTimer *timer)
{
    const QroceQp *qp = QROCE_OWNER(timer, QroceQp, turned_away.timer);

    if (qp->resp.lacks_receive && qp->resp.psn == qp->turned_away.psn) {
        qroce_set_cause(e, "no receive was posted in %u tries",
                        qp->turned_away.tries);
        qroce_report(
            e, QROCE_COUNTER_RESP_REFUSALS,
            "QP %u never took the message with PSN %u from QP %u at %s",
            qp->number, qp->resp.psn, qp->attr.dest_qpn,
            qroce_gid_text(qp->attr.av.dgid).text);
    }
}

void qroce_turn_away(QroceEngine *e, QroceQp *qp)
{
    QroceTurnedAway *message = &qp->turned_away;

    if (message->psn != qp->resp.psn) {
        message->psn = qp->resp.psn;
        message->tries = 0;
    }
    /* A sender that tries more often than this never gives up. */
    if (message->tries == QROCE_UNLIMITED_RNR_RETRIES) {
        qroce_timer_remove(e, &message->timer);
        return;
    }
    message->tries++;
    message->timer.expire = report_turned_away;
    qroce_timer_start(e, &message->timer,
                      qroce_rnr_delay(qp->attr.min_rnr_timer) + PATIENCE);
}

void qroce_turn_away_end(QroceEngine *e, QroceQp *qp)
{
    if (qp->turned_away.timer.deadline) {
        report_turned_away(e, &qp->turned_away.timer);
    }
    qroce_timer_remove(e, &qp->turned_away.timer);
    qp->turned_away.tries = 0;
}

void qroce_report_absent(QroceEngine *e, const QroceQp *qp)
{
    qroce_set_cause(
        e, "an on-demand page is not present yet, and nothing is sent twice");
    qroce_report(e, QROCE_COUNTER_OUT_OF_BUFFER, "QP %u dropped a message",
                 qp->number);
}

void qroce_fatal(QroceEngine *e)
{
    qroce_report(e, QROCE_COUNTER_QUEUE_ERRORS,
                 "the device has stopped until it is reset");
    e->fatal = true;
    e->ops.interrupt(e->opaque, QROCE_ASYNC_EQ);
}
