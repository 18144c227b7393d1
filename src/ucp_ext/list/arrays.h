/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_ARRAYS_H_
#define UCX_PY_ARRAYS_H_

/* Checks a request's arrays against what the driver knows of them */

#include "types.h"

/* GPU memory that one key covers */
typedef struct {
    uint64_t address;
    uint64_t size;
} ucx_py_region_t;

typedef struct {
    uint32_t num_regions;
    ucx_py_region_t *regions;
    uint32_t *region_of; /* By array: a region's index, or UCX_PY_NO_KEY */
} ucx_py_layout_t;

/* Fills in the request's arrays and CUDA context. The layout has one region per
 * shareable allocation, from the first array in it to the last. It needs a
 * clean-up after a failure too. */
ucs_status_t ucx_py_arrays_init(ucx_py_request_t *request,
                                const ucx_py_post_params_t *params,
                                ucx_py_layout_t *layout);

void ucx_py_layout_cleanup(ucx_py_layout_t *layout);

#endif
