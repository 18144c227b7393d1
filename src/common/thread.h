/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_THREAD_H_
#define UCX_CUDA_THREAD_H_

#include <ucs/type/status.h>

#include <pthread.h>
#include <stdint.h>

/* Starts a thread that takes none of the program's signals */
ucs_status_t ucx_cuda_thread_create(pthread_t *thread_p, const char *name,
                                    void *(*func)(void *), void *arg);

/* pthread_cond_wait(), but no longer than until this time of ucx_cuda_now() */
void ucx_cuda_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex,
                              uint64_t deadline);

/* For a condition that ucx_cuda_cond_wait_until() takes */
void ucx_cuda_cond_init(pthread_cond_t *cond);

#endif
