/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Graphs. Only a chain of kernels and value operations can be launched. */

#include "graph.h"
#include "context.h"
#include "module.h"
#include "stream.h"

#include <stdlib.h>

struct CUgraph_st {
    emu_handle_t handle;
    emu_ops_t ops;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
    CUgraph source;
};

static void destroy_graph(emu_handle_t *handle)
{
    --emu_num_objects[(handle->kind == EMU_HANDLE_GRAPH) ?
                              EMU_OBJECT_GRAPH :
                              EMU_OBJECT_GRAPH_EXEC];
    emu_ops_free(&((CUgraph)handle)->ops);
    free(handle);
}

static bool is_graph(CUgraph graph)
{
    return emu_handle_check(graph, EMU_HANDLE_GRAPH) == CUDA_SUCCESS;
}

CUgraph emu_graph_new(emu_ops_t *ops)
{
    CUgraph graph = emu_new(sizeof(*graph));

    STAILQ_INIT(&graph->ops);
    if (ops != NULL) {
        STAILQ_CONCAT(&graph->ops, ops);
    }
    emu_handle_add(&graph->handle, EMU_HANDLE_GRAPH, NULL, destroy_graph);
    ++emu_num_objects[EMU_OBJECT_GRAPH];
    return graph;
}

CUresult cuGraphCreate(CUgraph *graph_p, unsigned flags)
{
    EMU_CALL(cuGraphCreate, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((graph_p != NULL) && (flags == 0));
    *graph_p = emu_graph_new(NULL);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node_p, CUgraph graph,
                              const CUgraphNode *dependencies,
                              size_t num_dependencies,
                              const CUDA_KERNEL_NODE_PARAMS *launch)
{
    EMU_CALL(cuGraphAddKernelNode, EMU_NEEDS_HEALTH);
    emu_op_t *op;

    EMU_REQUIRE_ARG((node_p != NULL) && is_graph(graph) && (launch != NULL));
    EMU_REQUIRE(STAILQ_EMPTY(&graph->ops) && (num_dependencies == 0),
                CUDA_ERROR_NOT_SUPPORTED);
    EMU_TRY(emu_launch_op_new(launch, &op));
    STAILQ_INSERT_TAIL(&graph->ops, op, link);
    *node_p = (CUgraphNode)op;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count_p)
{
    EMU_CALL(cuGraphGetNodes, EMU_NEEDS_INIT);
    const emu_op_t *op;

    EMU_REQUIRE_ARG((count_p != NULL) && is_graph(graph));
    EMU_REQUIRE(nodes == NULL, CUDA_ERROR_NOT_SUPPORTED);
    *count_p = 0;
    STAILQ_FOREACH(op, &graph->ops, link)
    {
        ++*count_p;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    EMU_CALL(cuGraphDestroy, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(is_graph(graph));
    emu_handle_destroy(&graph->handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec_p, CUgraph graph,
                                     unsigned long long flags)
{
    EMU_CALL(cuGraphInstantiateWithFlags, EMU_NEEDS_HEALTH | EMU_UNSAFE);
    const emu_op_t *op;

    EMU_REQUIRE_ARG((exec_p != NULL) && is_graph(graph));
    EMU_REQUIRE(flags == 0, CUDA_ERROR_NOT_SUPPORTED);
    STAILQ_FOREACH(op, &graph->ops, link)
    {
        EMU_REQUIRE(op->clone != NULL, CUDA_ERROR_NOT_SUPPORTED);
    }

    *exec_p           = emu_new(sizeof(**exec_p));
    (*exec_p)->source = graph;
    STAILQ_INIT(&(*exec_p)->graph.ops);
    STAILQ_FOREACH(op, &graph->ops, link)
    {
        emu_op_t *clone = op->clone(op);

        STAILQ_INSERT_TAIL(&(*exec_p)->graph.ops, clone, link);
    }
    emu_handle_add(&(*exec_p)->graph.handle, EMU_HANDLE_GRAPH_EXEC,
                   emu_context_current(), destroy_graph);
    ++emu_num_objects[EMU_OBJECT_GRAPH_EXEC];
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *launch)
{
    EMU_CALL(cuGraphExecKernelNodeSetParams, EMU_NEEDS_HEALTH);
    emu_op_t *op;

    EMU_TRY(emu_handle_check(exec, EMU_HANDLE_GRAPH_EXEC));
    EMU_REQUIRE_ARG((launch != NULL) && (node != NULL) &&
                    is_graph(exec->source) &&
                    (node == (CUgraphNode)STAILQ_FIRST(&exec->source->ops)));
    EMU_TRY(emu_launch_op_new(launch, &op));
    emu_ops_free(&exec->graph.ops);
    STAILQ_INSERT_TAIL(&exec->graph.ops, op, link);
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuGraphLaunch)(CUgraphExec exec, CUstream stream)
{
    EMU_CALL(cuGraphLaunch, EMU_NEEDS_CONTEXT);
    const emu_op_t *op;

    EMU_TRY(emu_stream_admit(&stream));
    EMU_TRY(emu_handle_check(exec, EMU_HANDLE_GRAPH_EXEC));
    EMU_REQUIRE(exec->graph.handle.context == stream->handle.context,
                CUDA_ERROR_INVALID_HANDLE);
    STAILQ_FOREACH(op, &exec->graph.ops, link)
    {
        emu_queue_push(stream, op->clone(op));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    EMU_CALL(cuGraphExecDestroy, EMU_NEEDS_INIT);

    EMU_TRY(emu_handle_check(exec, EMU_HANDLE_GRAPH_EXEC));
    emu_handle_destroy(&exec->graph.handle);
    return CUDA_SUCCESS;
}
