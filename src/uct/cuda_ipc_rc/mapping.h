/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MAPPING_H_
#define UCT_CUDA_RC_MAPPING_H_

#include "context.h"
#include "key.h"

/* Another process's allocation, with its mapping in each of our contexts */
typedef struct uct_cuda_rc_import uct_cuda_rc_import_t;

/* Hands every cached import to the reaper */
void uct_cuda_rc_mapping_cleanup(void);

/* Returns a reference, once some context has mapped the allocation.
 * UCS_ERR_UNREACHABLE if none can. */
ucs_status_t uct_cuda_rc_import_get(const uct_cuda_rc_allocation_t *allocation,
                                    uct_cuda_rc_import_t **import_p);

/* No mapping is closed while its import has references */
void uct_cuda_rc_import_hold(uct_cuda_rc_import_t *import);
void uct_cuda_rc_import_put(uct_cuda_rc_import_t *import);

/* Gives what to add to the owner's addresses to use them in this context.
 * UCS_ERR_UNREACHABLE if the context cannot map the allocation. */
ucs_status_t uct_cuda_rc_import_map(uct_cuda_rc_import_t *import,
                                    uct_cuda_rc_context_t *context,
                                    uint64_t *shift_p);

/* The same, in whichever context can */
ucs_status_t uct_cuda_rc_import_map_anywhere(uct_cuda_rc_import_t *import,
                                             uct_cuda_rc_context_t **context_p,
                                             uint64_t *shift_p);

#endif
