/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PATCH_H_
#define UCT_CUDA_RC_PATCH_H_

/* Diverts calls of other libraries' functions, for the life of the process */

#include "ucx.h"

typedef struct {
    const char *name;
    void *hook;
    void *real_p; /* Gets the function that the hook is to call */
} uct_cuda_rc_patch_t;

/* Has UCM rewrite the start of each function that the library has, which
 * catches every caller. UCS_ERR_UNSUPPORTED if UCX_MEM_CUDA_HOOK_MODE forbids
 * that. */
ucs_status_t uct_cuda_rc_patch_code(const uct_cuda_rc_ucx_t *ucx, void *library,
                                    const uct_cuda_rc_patch_t *patches,
                                    size_t count);

/* Rewrites the global offset table of the library that holds the address, which
 * catches only that library's own calls. UCS_ERR_NO_ELEM if they bypass it. */
ucs_status_t uct_cuda_rc_patch_calls(const void *address,
                                     const uct_cuda_rc_patch_t *patch);

#endif
