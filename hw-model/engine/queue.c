/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Rings in guest memory: their entries and their indexes. */
#include "engine.h"

#define QUEUE_ALIGNMENT 64

static bool power_of_two_between(uint32_t value, uint32_t min, uint32_t max)
{
    return value >= min && value <= max && !(value & (value - 1));
}

bool qroce_queue_init(QroceEngine *e, QroceQueue *queue,
                      const struct qroce_queue_desc *desc, uint32_t max_entries,
                      uint32_t min_stride, uint32_t max_stride)
{
    queue->entries = le32toh(desc->entries);
    queue->stride = le32toh(desc->stride);
    if (!power_of_two_between(queue->entries, 1, max_entries)) {
        return qroce_because(e, false,
                             "%u entries are not a power of two up to %u",
                             queue->entries, max_entries);
    }
    if (!power_of_two_between(queue->stride, min_stride, max_stride)) {
        return qroce_because(e, false,
                             "stride %u is not a power of two from %u to %u",
                             queue->stride, min_stride, max_stride);
    }
    if (!qroce_pages_init(e, &queue->pages, &desc->pages)) {
        return false;
    }
    if (queue->pages.offset ||
        (!queue->pages.levels && queue->pages.root % QUEUE_ALIGNMENT)) {
        return qroce_because(e, false, "the queue's memory is not aligned");
    }
    return true;
}

static uint64_t slot_offset(const QroceQueue *queue, uint32_t index)
{
    return (uint64_t)(index & (queue->entries - 1)) * queue->stride;
}

bool qroce_queue_read(QroceEngine *e, const QroceQueue *queue, uint32_t index,
                      size_t offset, void *buffer, size_t size)
{
    uint64_t position = slot_offset(queue, index) + offset;

    if (offset + size > queue->stride) {
        return qroce_because(e, false,
                             "its %zu bytes do not fit a queue slot of %u",
                             offset + size, queue->stride);
    }
    return qroce_pages_copy(e, &queue->pages, &position, buffer, size, false) ==
           QROCE_MEM_OK;
}

bool qroce_queue_post(QroceEngine *e, const QroceQueue *queue, uint32_t index,
                      const void *entry)
{
    size_t body = queue->stride - sizeof(uint32_t);
    QroceMapping map;

    if (qroce_pages_map_word(e, &queue->pages, slot_offset(queue, index),
                             queue->stride, true, &map) != QROCE_MEM_OK) {
        return false;
    }
    memcpy(map.host, entry, body);
    /* Pairs with the barrier after software reads the stamp. */
    __atomic_store_n((uint32_t *)(map.host + body), htole32(QROCE_STAMP(index)),
                     __ATOMIC_RELEASE);
    qroce_mapping_written(e, &map);
    return true;
}

static bool map_control(QroceEngine *e, const QroceQueue *queue, size_t field,
                        bool write, QroceMapping *map)
{
    uint64_t offset = (uint64_t)queue->entries * queue->stride + field;

    return qroce_pages_map_word(e, &queue->pages, offset, sizeof(uint32_t),
                                write, map) == QROCE_MEM_OK;
}

bool qroce_queue_load(QroceEngine *e, const QroceQueue *queue, size_t field,
                      uint32_t *value)
{
    QroceMapping map;

    if (!map_control(e, queue, field, false, &map)) {
        return false;
    }
    /* Pairs with the barrier before software writes an index. */
    *value = le32toh(__atomic_load_n((uint32_t *)map.host, __ATOMIC_ACQUIRE));
    return true;
}

bool qroce_queue_store(QroceEngine *e, const QroceQueue *queue, size_t field,
                       uint32_t value)
{
    QroceMapping map;

    if (!map_control(e, queue, field, true, &map)) {
        return false;
    }
    __atomic_store_n((uint32_t *)map.host, htole32(value), __ATOMIC_RELEASE);
    qroce_mapping_written(e, &map);
    return true;
}

bool qroce_queue_producer(QroceEngine *e, const QroceQueue *queue,
                          uint32_t consumer, uint32_t low, uint32_t *producer)
{
    uint32_t value;

    if (!qroce_queue_load(e, queue, QROCE_CONTROL(producer), &value)) {
        return false;
    }
    if (value - consumer > queue->entries ||
        value - consumer < low - consumer) {
        return qroce_because(e, false, "producer index %u is outside %u to %u",
                             value, low, consumer + queue->entries);
    }
    *producer = value;
    return true;
}
