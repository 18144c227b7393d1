/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MODE_H_
#define UCT_CUDA_RC_MODE_H_

/* What `ucx-cuda-rc run` was asked for. One variable holds all of that, so the
 * innermost command wins, and UCX's own settings stay as the user made them. */

#define UCT_CUDA_RC_MODE_VARIABLE "CUDA_RC_MODE"

typedef enum {
    UCT_CUDA_RC_MODE_UNSET,
    UCT_CUDA_RC_MODE_ON,
    UCT_CUDA_RC_MODE_EXCLUSIVE,
    UCT_CUDA_RC_MODE_STOCK,
    UCT_CUDA_RC_MODE_INVALID
} uct_cuda_rc_mode_t;

/* Reads the variable each time, since a program may set it after UCX has
 * loaded */
uct_cuda_rc_mode_t uct_cuda_rc_mode(void);

/* Returns a value of UCX_TLS as the mode wants it, or NULL for lack of memory.
 * The caller frees it. */
char *uct_cuda_rc_mode_amend(uct_cuda_rc_mode_t mode, const char *list);

#endif
