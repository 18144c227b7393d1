/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_TRACE_H_
#define UCX_CUDA_TRACE_H_

/* NVTX ranges in the domain "ucx-cuda-rc". Without a profiler they cost a call
 * that does nothing. */

#include <stdint.h>

/* A range that may end on another thread */
uint64_t ucx_cuda_trace_start(const char *name);
void ucx_cuda_trace_end(uint64_t range);

/* A range within one call, which shows a number beside its name */
void ucx_cuda_trace_push(const char *name, uint64_t number);
void ucx_cuda_trace_pop(void);

#endif
