/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An end for a test to call by hand, and another that must not suffer. */
#ifndef QROCE_TEST_VICTIM_H
#define QROCE_TEST_VICTIM_H

#include <sys/un.h>

#include "end.h"

extern const FabricHello good_hello;
extern End *victim, *bystander;

void victim_start(void);
/* The two still reach each other. Frees them. */
void victim_finish(void);

struct sockaddr_un address_of(const char *name);
int make_socket(void);
int call_victim(void);
int make_memfd(size_t size, int seals);
int good_memfd(void);
/* Sends @copies of @ring, which it closes, and lets the victim answer. */
int introduce(const void *hello, size_t len, int ring, unsigned copies);

#endif
