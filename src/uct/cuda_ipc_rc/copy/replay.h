/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REPLAY_H_
#define UCT_CUDA_RC_REPLAY_H_

/* Launching a graph takes a third of the time of launching a kernel. So a
 * stream that is in steady use writes a small batch into one of a few tables,
 * and replays that table's graph. */

#include <uct/cuda_ipc_rc/cuda/context.h>

typedef struct {
    size_t launches_to_go; /* Plain launches left before graphs are used */
    unsigned next;
    struct {
        CUgraphExec graph;
        uint32_t comp_value; /* In use until the counter reaches this */
    } tables[UCT_CUDA_RC_NUM_TABLES];
} uct_cuda_rc_replay_t;

/* Whether the batch can be replayed now, with the stream's operations from
 * `gpu_completed` to `launched` still running. The context must be current. */
int uct_cuda_rc_replay_is_ready(uct_cuda_rc_replay_t *replay,
                                const uct_cuda_rc_context_t *context,
                                const uct_cuda_rc_comp_counter_t *comp_counter,
                                const ucx_cuda_copy_batch_t *batch,
                                uint32_t gpu_completed, uint32_t launched);

/* Empties the batch, whether or not this succeeds */
ucs_status_t
uct_cuda_rc_replay_launch(uct_cuda_rc_replay_t *replay,
                          const uct_cuda_rc_comp_counter_t *comp_counter,
                          ucx_cuda_copy_batch_t *batch, CUstream stream);

/* The context must be current */
void uct_cuda_rc_replay_cleanup(uct_cuda_rc_replay_t *replay);

#endif
