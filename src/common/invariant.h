/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_INVARIANT_H_
#define UCX_CUDA_INVARIANT_H_

/* Assertions for --enable-assertions. ucs_assert() would need to link UCX. */

#include <assert.h>
#include <errno.h>
#include <pthread.h>

#ifdef ENABLE_ASSERT
#define UCX_CUDA_ASSERT(_condition) assert(_condition)
#else
#define UCX_CUDA_ASSERT(_condition) ((void)sizeof(!(_condition)))
#endif

/* Checks only that some thread holds the mutex. A caller that forgot to lock is
 * still caught whenever there is no contention. */
#define UCX_CUDA_ASSERT_LOCKED(_mutex) \
    UCX_CUDA_ASSERT(pthread_mutex_trylock(_mutex) == EBUSY)

#endif
