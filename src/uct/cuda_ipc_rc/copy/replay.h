/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REPLAY_H_
#define UCT_CUDA_RC_REPLAY_H_

/* Setting a graph's kernel parameters and launching it takes half the time of
 * launching the kernel, and the GPU starts sooner. So a stream that is in
 * steady use launches its batches through a few graphs in turn. */

#include <uct/cuda_ipc_rc/cuda/context.h>

#define UCT_CUDA_RC_NUM_GRAPHS 4

typedef struct {
    size_t launches_to_go; /* Plain launches left before graphs are used */
    CUgraph graph;         /* Kept, as updates name its node */
    CUgraphNode node;
    unsigned next;
    struct {
        CUgraphExec handle;
        uint32_t comp_value; /* In use until the counter reaches this */
    } execs[UCT_CUDA_RC_NUM_GRAPHS];
} uct_cuda_rc_replay_t;

/* Loads the batch into the next graph, if one can be used now, with the
 * stream's operations from `gpu_completed` to `launched` still running. The
 * context must be current. */
int uct_cuda_rc_replay_prepare(uct_cuda_rc_replay_t *replay,
                               const uct_cuda_rc_context_t *context,
                               ucx_cuda_copy_batch_t *batch,
                               uint32_t gpu_completed, uint32_t launched);

/* Empties the prepared batch, whether or not this succeeds */
ucs_status_t uct_cuda_rc_replay_launch(uct_cuda_rc_replay_t *replay,
                                       ucx_cuda_copy_batch_t *batch,
                                       CUstream stream);

/* The context must be current */
void uct_cuda_rc_replay_cleanup(uct_cuda_rc_replay_t *replay);

#endif
