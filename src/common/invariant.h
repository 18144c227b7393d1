/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_INVARIANT_H_
#define UCX_CUDA_INVARIANT_H_

/* Checks that --enable-assertions compiles in. UCS's own need a UCX to link. */

#include <assert.h>
#include <errno.h>
#include <pthread.h>

#ifdef ENABLE_ASSERT
#define UCX_CUDA_ASSERT(_condition) assert(_condition)
#else
#define UCX_CUDA_ASSERT(_condition) ((void)sizeof(!(_condition)))
#endif

/* Some thread holds it. If that is not the caller, a run without contention
 * shows it. */
#define UCX_CUDA_ASSERT_LOCKED(_mutex) \
    UCX_CUDA_ASSERT(pthread_mutex_trylock(_mutex) == EBUSY)

#endif
