/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "replay.h"

int uct_cuda_rc_replay_is_ready(uct_cuda_rc_replay_t *replay,
                                const uct_cuda_rc_context_t *context,
                                const uct_cuda_rc_comp_counter_t *comp_counter,
                                const ucx_cuda_copy_batch_t *batch,
                                uint32_t gpu_completed, uint32_t launched)
{
    const ucx_cuda_copy_table_t table = {
            .blocks_done  = comp_counter->blocks_done,
            .comp_counter = comp_counter->device,
            .rows         = comp_counter->device_tables +
                    (replay->next * sizeof(uct_cuda_rc_table_t))};
    CUgraphExec graph;

    if (ucx_cuda_copy_batch_tiles(batch) > UCX_CUDA_COPY_TABLE_ROWS) {
        return 0;
    }

    if (replay->launches_to_go > 0) {
        --replay->launches_to_go;
        return 0;
    }

    if (replay->tables[replay->next].graph != NULL) {
        /* The table's previous batch must not be among those still running */
        return replay->tables[replay->next].comp_value - gpu_completed - 1 >=
               launched - gpu_completed;
    }

    if (ucx_cuda_copy_graph_create(&context->kernel, table, &graph) != UCS_OK) {
        replay->launches_to_go = SIZE_MAX;
        return 0;
    }

    replay->tables[replay->next].graph = graph;
    return 1;
}

ucs_status_t
uct_cuda_rc_replay_launch(uct_cuda_rc_replay_t *replay,
                          const uct_cuda_rc_comp_counter_t *comp_counter,
                          ucx_cuda_copy_batch_t *batch, CUstream stream)
{
    const unsigned index = replay->next;

    ucx_cuda_copy_batch_to_rows(batch, comp_counter->tables[index]);
    replay->tables[index].comp_value = batch->comp_value;
    replay->next                     = (index + 1) % UCT_CUDA_RC_NUM_TABLES;
    return UCX_CUDA_CALL(cuGraphLaunch, replay->tables[index].graph, stream);
}

void uct_cuda_rc_replay_cleanup(uct_cuda_rc_replay_t *replay)
{
    for (unsigned i = 0; i < UCT_CUDA_RC_NUM_TABLES; ++i) {
        if (replay->tables[i].graph != NULL) {
            UCX_CUDA_CLEANUP(cuGraphExecDestroy, replay->tables[i].graph);
        }
    }
}
