/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef NVTX_SPY_H_
#define NVTX_SPY_H_

typedef struct {
    unsigned begun;
    unsigned ended;
} nvtx_spy_count_t;

/* The ranges so far with this ASCII message, in the domain "ucx-cuda-rc" */
nvtx_spy_count_t nvtx_spy_count(const char *message);

#endif
