/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state. saved_fields.c says what is saved, saved_format.c turns that
 * into bytes and back, and restore.c makes objects of it and checks them.
 */
#ifndef QROCE_SAVED_H
#define QROCE_SAVED_H

#include "engine.h"

typedef struct QroceRecord QroceRecord;

typedef enum QroceFieldKind {
    QROCE_FIELD_UNSAVED,
    QROCE_FIELD_NUMBER,
    /* Bytes whose layout the hardware interface or the wire fixes. */
    QROCE_FIELD_BYTES,
    /* A switch that must be the same where the state is loaded. */
    QROCE_FIELD_PROPERTY,
    /* A pointer to an object whose first member is its number. */
    QROCE_FIELD_REFERENCE,
    QROCE_FIELD_RECORD,
    QROCE_FIELD_LIST,
} QroceFieldKind;

typedef GPtrArray *QroceCollect(const void *owner);
/*
 * Makes element @n of a list from a draft, which holds only the founding
 * fields. Returns where the others go, or NULL with the cause set.
 */
typedef void *QroceAdd(QroceEngine *e, void *owner, void *draft, unsigned n);
typedef void *QroceFind(QroceEngine *e, uint32_t number);
/* Checks a loaded record and derives the rest of it, or sets the cause. */
typedef bool QroceRestore(QroceEngine *e, void *object);

/* One member of a structure: @count elements of @size bytes. */
typedef struct QroceField {
    const char *name;
    QroceFieldKind kind;
    /* It reaches its object through the command that makes the object. */
    bool founding;
    size_t offset;
    size_t size;
    size_t count;
    uint64_t max;
    QroceFind *find;
    const QroceRecord *record;
    QroceCollect *collect;
    QroceAdd *add;
} QroceField;

struct QroceRecord {
    size_t size;
    const QroceField *fields;
    size_t num_fields;
    QroceRestore *restore;
};

typedef struct QroceMembership {
    uint8_t gid[QROCE_GID_SIZE];
    QroceQp *qp;
} QroceMembership;

/* A test checks that each of these has a field for every member. */
#define QROCE_RECORDS(X)             \
    X(QroceAnswer, answer)           \
    X(QroceConfig, config)           \
    X(QroceCq, cq)                   \
    X(QroceEngine, device)           \
    X(QroceEq, eq)                   \
    X(QroceEventSource, events)      \
    X(QroceFault, fault)             \
    X(QroceFlow, flow)               \
    X(QroceGid, gid)                 \
    X(QroceInjection, injection)     \
    X(QroceKey, key)                 \
    X(QroceMembership, membership)   \
    X(QrocePages, pages)             \
    X(QrocePort, port)               \
    X(QroceQp, qp)                   \
    X(QroceQpAttr, qp_attr)          \
    X(QroceQueue, queue)             \
    X(QroceReceive, receive)         \
    X(QroceRecvQueue, receive_queue) \
    X(QroceRequester, requester)     \
    X(QroceResponder, responder)     \
    X(QroceSrq, srq)                 \
    X(QroceTable, table)             \
    X(QroceWork, work)

#define QROCE_DECLARE_RECORD(type, name) \
    extern const QroceRecord qroce_##name##_record;
QROCE_RECORDS(QROCE_DECLARE_RECORD)

/* saved_format.c */

/* Fills a device that has just been reset. A failure leaves it half filled. */
bool qroce_saved_read(QroceEngine *e, const uint8_t *data, size_t size,
                      GError **error);

/* restore.c */

QroceAdd qroce_add_eq, qroce_add_cq, qroce_add_srq, qroce_add_key, qroce_add_qp,
    qroce_add_membership, qroce_add_flow;
QroceRestore qroce_restore_eq, qroce_restore_cq, qroce_restore_srq,
    qroce_restore_receive_queue, qroce_restore_port, qroce_restore_device;
/* Queues the events that were pending, which must be among @allowed. */
bool qroce_restore_events(QroceEngine *e, QroceEventSource *source,
                          uint32_t allowed);
#define QROCE_EVENT_BIT(name) (1U << QROCE_EVENT_##name)

/* restore_qp.c */

QroceAdd qroce_add_work, qroce_add_answer;
QroceRestore qroce_restore_qp;

#endif
