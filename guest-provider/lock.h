/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/*
 * A spin lock for the data path. An emulated CPU pays dearly for a call into
 * libc and for a locked instruction, so this one is inline, and atomic only
 * when another thread could take it.
 */
#ifndef QROCE_LOCK_H
#define QROCE_LOCK_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/single_threaded.h>
#include <util/compiler.h>

/* Longer than any holder needs, unless it has lost its CPU. */
#define QROCE_LOCK_SPINS 4096

struct qroce_lock {
	atomic_int held;
	/* The application has promised to use the object from one thread. */
	bool one_thread;
};

static inline void qroce_lock(struct qroce_lock *lock)
{
	unsigned int spins = 0;

	/* Still marked: a batch may start a thread before it ends. */
	if (likely(__libc_single_threaded | lock->one_thread)) {
		atomic_store_explicit(&lock->held, 1, memory_order_relaxed);
		return;
	}
	while (atomic_exchange_explicit(&lock->held, 1, memory_order_acquire))
		while (atomic_load_explicit(&lock->held, memory_order_relaxed))
			if (++spins % QROCE_LOCK_SPINS == 0)
				sched_yield();
}

static inline void qroce_unlock(struct qroce_lock *lock)
{
	atomic_store_explicit(&lock->held, 0, memory_order_release);
}

#endif
