/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "snapshot.h"

GVariant *inspect(const Node *node)
{
    return qroce_engine_inspect(node->engine, cable.now);
}

/* A tree that has not been serialised holds on to its children. */
static GVariant *borrow(GVariant *child)
{
    g_assert(child);
    g_variant_unref(child);
    return child;
}

GVariant *member(GVariant *record, const char *name)
{
    return borrow(g_variant_lookup_value(record, name, NULL));
}

size_t length_of(GVariant *record, const char *list)
{
    return g_variant_n_children(member(record, list));
}

GVariant *item(GVariant *record, const char *list, size_t index)
{
    return borrow(g_variant_get_child_value(member(record, list), index));
}

void expect_number(GVariant *record, const char *name, uint64_t value)
{
    uint64_t actual = g_variant_get_uint64(member(record, name));

    if (actual != value) {
        g_error("%s is %" PRIu64 ", not %" PRIu64, name, actual, value);
    }
}

void expect_text(GVariant *record, const char *name, const char *pattern)
{
    const char *actual = g_variant_get_string(member(record, name), NULL);

    if (!g_pattern_match_simple(pattern, actual)) {
        g_error("%s is \"%s\", not \"%s\"", name, actual, pattern);
    }
}
