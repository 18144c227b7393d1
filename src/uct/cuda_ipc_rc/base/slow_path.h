/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SLOW_PATH_H_
#define UCT_CUDA_RC_SLOW_PATH_H_

#include <stdint.h>

/* Why UCP has to fall back to another path. Private keys carry these values on
 * the wire, so add new ones at the end. */
typedef enum {
    UCT_CUDA_RC_SLOW_NO_CAUSE, /* No cause that a user could remedy */
    UCT_CUDA_RC_SLOW_MANAGED,
    UCT_CUDA_RC_SLOW_PRIVATE_POOL,
    UCT_CUDA_RC_SLOW_PRIVATE_VMM,
    UCT_CUDA_RC_SLOW_SEVERAL_ALLOCATIONS,
    UCT_CUDA_RC_SLOW_EXPORT_FAILED,
    UCT_CUDA_RC_SLOW_NO_DESCRIPTOR,
    UCT_CUDA_RC_SLOW_NO_PEER_ACCESS,
    UCT_CUDA_RC_SLOW_NO_MEMORY,
    UCT_CUDA_RC_SLOW_NOT_ALLOCATED,
    UCT_CUDA_RC_SLOW_NO_CONTEXT,
    UCT_CUDA_RC_SLOW_SAME_PID,
    UCT_CUDA_RC_SLOW_INVISIBLE_GPU,
    UCT_CUDA_RC_SLOW_OWNER_STOPPED,
    UCT_CUDA_RC_SLOW_NUM_CAUSES
} uct_cuda_rc_slow_cause_t;

/* What a failed driver call of this process was for */
typedef enum {
    UCT_CUDA_RC_FAILED_KERNEL,
    UCT_CUDA_RC_FAILED_EXPORT,
    UCT_CUDA_RC_FAILED_MAP,
    UCT_CUDA_RC_NUM_FAILURES
} uct_cuda_rc_failure_t;

/* Logs the cause and its remedy, once in the life of the process */
void uct_cuda_rc_slow_path_report(uint64_t cause);

/* Logs this thread's latest failed driver call, once for each kind of
 * failure */
void uct_cuda_rc_slow_path_report_failure(uct_cuda_rc_failure_t failure);

#endif
