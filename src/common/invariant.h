/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_INVARIANT_H_
#define UCX_CUDA_INVARIANT_H_

/* Assertions for --enable-assertions. ucs_assert() would need to link UCX. */

#include "locks.h"

#include <assert.h>
#include <errno.h>

#ifdef ENABLE_ASSERT
#define UCX_CUDA_ASSERT(_condition) assert(_condition)
#else
#define UCX_CUDA_ASSERT(_condition) ((void)sizeof(!(_condition)))
#endif

/* For where Clang cannot follow the lock, as through a callback. Checks only
 * that some thread holds the mutex. */
#ifdef UCX_CUDA_CHECK_LOCKS
#define UCX_CUDA_ASSERT_LOCKED(_mutex) ucx_cuda_assume_locked(_mutex)
#else
#define UCX_CUDA_ASSERT_LOCKED(_mutex) \
    UCX_CUDA_ASSERT(pthread_mutex_trylock(_mutex) == EBUSY)
#endif

#endif
