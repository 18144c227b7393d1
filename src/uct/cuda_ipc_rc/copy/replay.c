/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "replay.h"

static ucs_status_t
uct_cuda_rc_replay_instantiate(uct_cuda_rc_replay_t *replay,
                               const CUDA_KERNEL_NODE_PARAMS *launch)
{
    ucs_status_t status;
    CUgraphExec exec;
    CUgraph graph;

    if (replay->graph == NULL) {
        status = UCX_CUDA_TRY(cuGraphCreate, &graph, 0);
        if (status != UCS_OK) {
            return status;
        }

        replay->graph = graph;
        status = UCX_CUDA_TRY(cuGraphAddKernelNode, &replay->node, graph, NULL,
                              0, launch);
        if (status != UCS_OK) {
            return status;
        }
    }

    status = UCX_CUDA_TRY(cuGraphInstantiateWithFlags, &exec, replay->graph, 0);
    if (status == UCS_OK) {
        replay->execs[replay->next].handle = exec;
    }
    return status;
}

int uct_cuda_rc_replay_prepare(uct_cuda_rc_replay_t *replay,
                               const uct_cuda_rc_context_t *context,
                               ucx_cuda_copy_batch_t *batch,
                               uint32_t gpu_completed, uint32_t launched)
{
    void *params[]      = {batch};
    ucs_status_t status = UCS_OK;
    CUDA_KERNEL_NODE_PARAMS launch;

    /* Its copies outweigh its launch, and the graphs stay small for the others
     */
    if (batch->num_segs > UCX_CUDA_COPY_MAX_SEGS) {
        return 0;
    }

    if (replay->launches_to_go > 0) {
        --replay->launches_to_go;
        return 0;
    }

    launch = ucx_cuda_copy_batch_describe(&context->kernel, params);
    if (replay->execs[replay->next].handle == NULL) {
        status = uct_cuda_rc_replay_instantiate(replay, &launch);
    } else if (replay->execs[replay->next].comp_value - gpu_completed - 1 <
               launched - gpu_completed) {
        /* The graph is still running. CUDA allows an update then, but does
         * not promise that it returns without waiting. */
        return 0;
    }

    if (status == UCS_OK) {
        status = UCX_CUDA_TRY(cuGraphExecKernelNodeSetParams,
                              replay->execs[replay->next].handle, replay->node,
                              &launch);
    }
    if (status != UCS_OK) {
        replay->launches_to_go = SIZE_MAX;
    }
    return status == UCS_OK;
}

ucs_status_t uct_cuda_rc_replay_launch(uct_cuda_rc_replay_t *replay,
                                       ucx_cuda_copy_batch_t *batch,
                                       CUstream stream)
{
    const unsigned index = replay->next;

    batch->num_segs                 = 0;
    replay->execs[index].comp_value = batch->comp_value;
    replay->next                    = (index + 1) % UCT_CUDA_RC_NUM_GRAPHS;
    return UCX_CUDA_CALL(cuGraphLaunch, replay->execs[index].handle, stream);
}

void uct_cuda_rc_replay_cleanup(uct_cuda_rc_replay_t *replay)
{
    for (unsigned i = 0; i < UCT_CUDA_RC_NUM_GRAPHS; ++i) {
        if (replay->execs[i].handle != NULL) {
            UCX_CUDA_CLEANUP(cuGraphExecDestroy, replay->execs[i].handle);
        }
    }

    if (replay->graph != NULL) {
        UCX_CUDA_CLEANUP(cuGraphDestroy, replay->graph);
    }
}
