/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_CLOCK_H_
#define UCX_CUDA_CLOCK_H_

#include <stdint.h>
#include <time.h>

#define UCX_CUDA_USEC 1000ULL
#define UCX_CUDA_MSEC (1000 * UCX_CUDA_USEC)
#define UCX_CUDA_SEC  (1000 * UCX_CUDA_MSEC)

/* Nanoseconds. UCS has a clock, but does not install its header. */
static inline uint64_t ucx_cuda_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * UCX_CUDA_SEC) + now.tv_nsec;
}

#endif
