/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The dtypes that can be reduced, and reductions of host memory */

#ifndef UCP_EXT_COLL_REDUCE_H_
#define UCP_EXT_COLL_REDUCE_H_

#include "coll_kernel.h"

#include <ucp_ext/ucp_ext_coll.h>

typedef struct {
    const char *name;
    ucp_ext_coll_type_t type; /* Of a complex number, that of its parts */
    unsigned size;
    unsigned ops; /* A bit for each ucp_ext_coll_op_t that it has */
} ucp_ext_coll_dtype_t;

/* NULL for a dtype that can only be moved */
const ucp_ext_coll_dtype_t *ucp_ext_coll_dtype_find(const char *name);

const char *ucp_ext_coll_op_name(ucp_ext_coll_op_t op);

/* The target may be one of the sources */
void ucp_ext_coll_reduce(ucp_ext_coll_type_t type, ucp_ext_coll_op_t op,
                         const uint64_t *sources, unsigned count,
                         uint64_t target, size_t length);

#endif
