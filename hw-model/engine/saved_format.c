/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The bytes of a saved state: a header, then one item. An item is a name after
 * its one-byte length, and a value after its four-byte length. A record's
 * value is items; an array or list is one item for each element. Numbers are
 * little-endian, and whatever is left out is zero.
 */
#include "saved.h"

#define MAGIC "qroce"
#define VERSION 1
#define VERSION_SIZE 2
#define LENGTH_SIZE 4
#define ROOT "device"

typedef struct Span {
    const uint8_t *data;
    size_t size;
} Span;

typedef struct Item {
    Span name;
    Span value;
} Item;

/* Which fields a pass over a record reads. */
typedef enum Pass {
    FOUNDING = 1,
    OTHERS = 2,
} Pass;

typedef struct Reader {
    QroceEngine *e;
    /* Where it failed, filled in on the way out. */
    GString *path;
} Reader;

static uint64_t get_member(const void *member, size_t size)
{
    uint64_t value = 0;
    size_t skip = G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(value) - size : 0;

    memcpy((uint8_t *)&value + skip, member, size);
    return value;
}

static void set_member(void *member, size_t size, uint64_t value)
{
    size_t skip = G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(value) - size : 0;

    memcpy(member, (uint8_t *)&value + skip, size);
}

/* Writing */

static void write_record(GByteArray *out, const QroceRecord *record,
                         const uint8_t *object);

static void write_bytes(GByteArray *out, const uint8_t *bytes, size_t size)
{
    while (size && !bytes[size - 1]) {
        size--;
    }
    g_byte_array_append(out, bytes, size);
}

static void write_number(GByteArray *out, uint64_t value)
{
    value = htole64(value);
    write_bytes(out, (const uint8_t *)&value, sizeof(value));
}

/* Returns false if its value is empty. */
static bool write_item(GByteArray *out, const QroceField *field,
                       const void *element)
{
    uint8_t name_size = strlen(field->name);
    const uint32_t *referent;
    uint32_t length;
    size_t start;

    g_byte_array_append(out, &name_size, 1);
    g_byte_array_append(out, (const uint8_t *)field->name, name_size);
    start = out->len + LENGTH_SIZE;
    g_byte_array_set_size(out, start);
    if (field->record) {
        write_record(out, field->record, element);
    } else if (field->kind == QROCE_FIELD_BYTES) {
        write_bytes(out, element, field->size);
    } else if (field->kind == QROCE_FIELD_REFERENCE) {
        memcpy(&referent, element, sizeof(referent));
        write_number(out, referent ? *referent : 0);
    } else {
        write_number(out, get_member(element, field->size));
    }
    length = htole32(out->len - start);
    memcpy(out->data + start - LENGTH_SIZE, &length, LENGTH_SIZE);
    return length;
}

static void write_list(GByteArray *out, const QroceField *field,
                       const void *owner)
{
    g_autoptr(GPtrArray) elements = field->collect(owner);

    for (unsigned i = 0; i < elements->len; i++) {
        write_item(out, field, elements->pdata[i]);
    }
}

static void write_array(GByteArray *out, const QroceField *field,
                        const uint8_t *member)
{
    size_t end = out->len;

    for (size_t i = 0; i < field->count; i++) {
        if (write_item(out, field, member + i * field->size)) {
            end = out->len;
        }
    }
    g_byte_array_set_size(out, end);
}

static void write_record(GByteArray *out, const QroceRecord *record,
                         const uint8_t *object)
{
    for (size_t i = 0; i < record->num_fields; i++) {
        const QroceField *field = &record->fields[i];

        if (field->kind == QROCE_FIELD_LIST) {
            write_list(out, field, object);
        } else if (field->kind != QROCE_FIELD_UNSAVED) {
            write_array(out, field, object + field->offset);
        }
    }
}

GBytes *qroce_engine_save(const QroceEngine *e)
{
    const QroceField root = { .name = ROOT, .record = &qroce_device_record };
    const uint16_t version = htole16(VERSION);
    GByteArray *out = g_byte_array_new();

    g_byte_array_append(out, (const uint8_t *)MAGIC, sizeof(MAGIC));
    g_byte_array_append(out, (const uint8_t *)&version, VERSION_SIZE);
    write_item(out, &root, e);
    return g_byte_array_free_to_bytes(out);
}

/* Reading */

static bool read_record(Reader *r, const QroceRecord *record, uint8_t *object,
                        Span items, Pass pass);

static bool take(Span *from, size_t size, Span *taken)
{
    if (size > from->size) {
        return false;
    }
    *taken = (Span){ from->data, size };
    from->data += size;
    from->size -= size;
    return true;
}

static uint64_t to_number(Span bytes)
{
    uint64_t value = 0;

    while (bytes.size--) {
        value = value << 8 | bytes.data[bytes.size];
    }
    return value;
}

static bool take_item(Span *from, Item *item)
{
    Span length;

    return take(from, 1, &length) &&
           take(from, to_number(length), &item->name) &&
           take(from, LENGTH_SIZE, &length) &&
           take(from, to_number(length), &item->value);
}

static bool is_named(Span name, const char *wanted)
{
    return wanted && name.size == strlen(wanted) &&
           !memcmp(name.data, wanted, name.size);
}

/* Moves past the next item called @name. With none, @value is empty. */
static bool take_value(Span *items, const char *name, Span *value)
{
    Item item;

    while (take_item(items, &item)) {
        if (is_named(item.name, name)) {
            *value = item.value;
            return true;
        }
    }
    *items = *value = (Span){ items->data, 0 };
    return false;
}

static bool check_name(QroceEngine *e, const QroceRecord *record, Span name)
{
    g_autofree char *text = NULL;
    g_autofree char *printable = NULL;

    for (size_t i = 0; i < record->num_fields; i++) {
        if (is_named(name, record->fields[i].name)) {
            return true;
        }
    }
    text = g_strndup((const char *)name.data, name.size);
    printable = g_strescape(text, NULL);
    return qroce_because(
        e, false, "'%.64s' is unknown; is it from a later release?", printable);
}

static bool check_items(QroceEngine *e, const QroceRecord *record, Span items)
{
    Item item;

    while (items.size) {
        if (!take_item(&items, &item)) {
            return qroce_because(e, false, "it is cut short");
        }
        if (!check_name(e, record, item.name)) {
            return false;
        }
    }
    return true;
}

static bool read_number(QroceEngine *e, const QroceField *field, void *element,
                        uint64_t value)
{
    void *referent;

    if (value > field->max) {
        return qroce_because(e, false, "%" PRIu64 " is more than %" PRIu64,
                             value, field->max);
    }
    switch (field->kind) {
    case QROCE_FIELD_PROPERTY:
        return value == get_member(element, field->size) ||
               qroce_because(e, false, "it was '%s=%s', and is '%s=%s' here",
                             field->name, value ? "on" : "off", field->name,
                             value ? "off" : "on");
    case QROCE_FIELD_REFERENCE:
        referent = value ? field->find(e, value) : NULL;
        memcpy(element, &referent, sizeof(referent));
        return referent || !value;
    default:
        set_member(element, field->size, value);
        return true;
    }
}

static bool read_element(Reader *r, const QroceField *field, uint8_t *element,
                         Span value, Pass pass)
{
    bool bytes = field->kind == QROCE_FIELD_BYTES;

    if (field->record) {
        return read_record(r, field->record, element, value, pass);
    }
    if (value.size > (bytes ? field->size : sizeof(uint64_t))) {
        return qroce_because(r->e, false, "%zu bytes are too many", value.size);
    }
    if (!bytes) {
        return read_number(r->e, field, element, to_number(value));
    }
    memset(element, 0, field->size);
    memcpy(element, value.data, value.size);
    return true;
}

static bool failed_in(Reader *r, const QroceField *field, unsigned n)
{
    g_autofree char *step =
        field->kind == QROCE_FIELD_LIST || field->count > 1 ?
            g_strdup_printf(".%s[%u]", field->name, n) :
            g_strdup_printf(".%s", field->name);

    g_string_prepend(r->path, step);
    return false;
}

static bool read_array(Reader *r, const QroceField *field, uint8_t *member,
                       Span items, Pass pass)
{
    Span value;

    for (unsigned n = 0; n < field->count; n++) {
        take_value(&items, field->name, &value);
        if (!read_element(r, field, member + n * field->size, value, pass)) {
            return failed_in(r, field, n);
        }
    }
    return !take_value(&items, field->name, &value) ||
           qroce_because(r->e, false, "it has too many of '%s'", field->name);
}

static bool read_list(Reader *r, const QroceField *field, void *owner,
                      Span items)
{
    Span value;

    for (unsigned n = 0; take_value(&items, field->name, &value); n++) {
        g_autofree void *draft = g_malloc0(field->record->size);
        void *object = NULL;

        if (read_record(r, field->record, draft, value, FOUNDING)) {
            object = field->add(r->e, owner, draft, n);
        }
        if (!object || !read_record(r, field->record, object, value, OTHERS)) {
            return failed_in(r, field, n);
        }
    }
    return true;
}

static bool read_field(Reader *r, const QroceField *field, uint8_t *object,
                       Span items, Pass pass)
{
    /* A record that is not founding as a whole may have fields that are. */
    bool mixed = field->kind == QROCE_FIELD_RECORD && !field->founding;

    if (field->kind == QROCE_FIELD_UNSAVED ||
        !(mixed || pass & (field->founding ? FOUNDING : OTHERS))) {
        return true;
    }
    if (field->kind == QROCE_FIELD_LIST) {
        return read_list(r, field, object, items);
    }
    return read_array(r, field, object + field->offset, items,
                      mixed ? pass : FOUNDING | OTHERS);
}

/* Fields are read in the order of their table, whatever that of the items. */
static bool read_record(Reader *r, const QroceRecord *record, uint8_t *object,
                        Span items, Pass pass)
{
    if (pass & FOUNDING && !check_items(r->e, record, items)) {
        return false;
    }
    for (size_t i = 0; i < record->num_fields; i++) {
        if (!read_field(r, &record->fields[i], object, items, pass)) {
            return false;
        }
    }
    return !(pass & OTHERS) || !record->restore ||
           record->restore(r->e, object);
}

static bool read_state(Reader *r, Span state)
{
    Span magic, version;
    Item root;

    if (!take(&state, sizeof(MAGIC), &magic) ||
        memcmp(magic.data, MAGIC, sizeof(MAGIC)) != 0 ||
        !take(&state, VERSION_SIZE, &version)) {
        return qroce_because(r->e, false, "it is not that of a qroce device");
    }
    if (to_number(version) != VERSION) {
        return qroce_because(r->e, false,
                             "its version is %" PRIu64
                             ", and this release reads version %u",
                             to_number(version), VERSION);
    }
    if (!take_item(&state, &root) || !is_named(root.name, ROOT) || state.size) {
        return qroce_because(r->e, false, "it is cut short, or damaged");
    }
    return read_record(r, &qroce_device_record, (uint8_t *)r->e, root.value,
                       FOUNDING | OTHERS);
}

bool qroce_saved_read(QroceEngine *e, const uint8_t *data, size_t size,
                      GError **error)
{
    g_autoptr(GString) path = g_string_new("");

    if (read_state(&(Reader){ e, path }, (Span){ data, size })) {
        return true;
    }
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "%s%s%s",
                path->str + !!path->len, path->len ? ": " : "", e->log.cause);
    return false;
}
