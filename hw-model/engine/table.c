/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Numbering objects. Numbers go round all 24 bits before one is used again,
 * since a peer may still remember it.
 */
#include "engine.h"

/* 0 is no object, 1 the GSI QP, and all ones the multicast QP. */
#define FIRST_NUMBER 2

void qroce_table_init(QroceTable *table, const char *kind, uint32_t seed,
                      GDestroyNotify free_object)
{
    table->objects = g_hash_table_new_full(NULL, NULL, NULL, free_object);
    table->free_object = free_object;
    table->kind = kind;
    table->first = seed;
}

void qroce_table_clear(QroceEngine *e, QroceTable *table)
{
    qroce_litter_add_table(e, table->objects);
    table->objects =
        g_hash_table_new_full(NULL, NULL, NULL, table->free_object);
}

uint32_t qroce_table_add(QroceTable *table, void *object)
{
    uint32_t number;

    do {
        number = (table->first + table->passed++) & QROCE_24_BITS;
    } while (number < FIRST_NUMBER || number == QROCE_MULTICAST_QPN ||
             qroce_table_get(table, number));
    qroce_table_put(table, number, object);
    return number;
}

void qroce_table_put(QroceTable *table, uint32_t number, void *object)
{
    g_hash_table_insert(table->objects, GUINT_TO_POINTER(number), object);
}

void qroce_table_remove(QroceTable *table, uint32_t number)
{
    g_hash_table_remove(table->objects, GUINT_TO_POINTER(number));
}

bool qroce_table_has_used(const QroceTable *table, uint32_t number)
{
    return number <= QROCE_24_BITS &&
           ((number - table->first) & QROCE_24_BITS) < table->passed;
}

void *qroce_table_find(QroceEngine *e, const QroceTable *table, uint32_t number)
{
    void *object = qroce_table_get(table, number);

    if (!object) {
        qroce_set_cause(e, "there is no %s %u%s", table->kind, number,
                        qroce_table_has_used(table, number) ? " any more" : "");
    }
    return object;
}

bool qroce_below_limit(QroceEngine *e, uint32_t count, uint32_t limit)
{
    return count < limit ||
           qroce_because(e, false, "the limit of %u is reached", limit);
}
