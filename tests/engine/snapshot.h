/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reading what qroce_engine_inspect() says. */
#ifndef QROCE_TEST_SNAPSHOT_H
#define QROCE_TEST_SNAPSHOT_H

#include <inttypes.h>

#include "rig.h"

GVariant *inspect(const Node *node);
size_t length_of(GVariant *record, const char *list);
/* These two results last as long as @record. */
GVariant *item(GVariant *record, const char *list, size_t index);
GVariant *member(GVariant *record, const char *name);
void expect_number(GVariant *record, const char *name, uint64_t value);
/* @pattern may have '*' and '?'. */
void expect_text(GVariant *record, const char *name, const char *pattern);

#endif
