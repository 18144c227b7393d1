/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_THREAD_H_
#define UCX_CUDA_THREAD_H_

#include "locks.h"

#include <ucs/type/status.h>

#include <stdint.h>

/* Starts a thread with all signals blocked */
ucs_status_t ucx_cuda_thread_create(pthread_t *thread_p, const char *name,
                                    void *(*func)(void *), void *arg);

/* pthread_cond_wait() with a deadline on the clock of ucx_cuda_now() */
void ucx_cuda_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex,
                              uint64_t deadline) UCX_CUDA_REQUIRES(mutex);

/* Initializes a condition variable for ucx_cuda_cond_wait_until() */
void ucx_cuda_cond_init(pthread_cond_t *cond);

#endif
