/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_EVENTFD_H_
#define UCX_CUDA_EVENTFD_H_

/* The descriptor that a sleeper polls: a thread that has armed and then
 * blocks */

#include <ucs/type/status.h>

#include <stdatomic.h>

typedef struct {
    int fd;
    /* Signals not yet drained. Spares most drains a system call. */
    atomic_uint_fast64_t unread;
} ucx_cuda_eventfd_t;

ucs_status_t ucx_cuda_eventfd_open(ucx_cuda_eventfd_t *event);

void ucx_cuda_eventfd_close(ucx_cuda_eventfd_t *event);

/* Makes the descriptor readable. Any thread may call this. */
void ucx_cuda_eventfd_signal(ucx_cuda_eventfd_t *event);

ucs_status_t ucx_cuda_eventfd_drain(ucx_cuda_eventfd_t *event);

#endif
