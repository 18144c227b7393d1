/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Graphs. Only one that was built of a single kernel node can be launched. */

#include "graph.h"
#include "context.h"
#include "module.h"

#include <stdlib.h>

struct CUgraph_st {
    emu_handle_t handle;
    size_t num_nodes;
    emu_op_t *launch;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

static void destroy_graph(emu_handle_t *handle)
{
    --emu_num_objects[(handle->kind == EMU_HANDLE_GRAPH) ?
                              EMU_OBJECT_GRAPH :
                              EMU_OBJECT_GRAPH_EXEC];
    free(((CUgraph)handle)->launch);
    free(handle);
}

static bool is_graph(CUgraph graph)
{
    return emu_handle_check(graph, EMU_HANDLE_GRAPH) == CUDA_SUCCESS;
}

CUgraph emu_graph_new(size_t num_nodes)
{
    CUgraph graph = emu_new(sizeof(*graph));

    graph->num_nodes = num_nodes;
    emu_handle_add(&graph->handle, EMU_HANDLE_GRAPH, NULL, destroy_graph);
    ++emu_num_objects[EMU_OBJECT_GRAPH];
    return graph;
}

CUresult cuGraphCreate(CUgraph *graph_p, unsigned flags)
{
    EMU_CALL(cuGraphCreate, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((graph_p != NULL) && (flags == 0));
    *graph_p = emu_graph_new(0);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node_p, CUgraph graph,
                              const CUgraphNode *dependencies,
                              size_t num_dependencies,
                              const CUDA_KERNEL_NODE_PARAMS *launch)
{
    EMU_CALL(cuGraphAddKernelNode, EMU_NEEDS_HEALTH);

    EMU_REQUIRE_ARG((node_p != NULL) && is_graph(graph) && (launch != NULL));
    EMU_REQUIRE((graph->num_nodes == 0) && (num_dependencies == 0),
                CUDA_ERROR_NOT_SUPPORTED);
    EMU_TRY(emu_launch_op_new(launch, &graph->launch));
    graph->num_nodes = 1;
    *node_p          = (CUgraphNode)graph->launch;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count_p)
{
    EMU_CALL(cuGraphGetNodes, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((count_p != NULL) && is_graph(graph));
    EMU_REQUIRE(nodes == NULL, CUDA_ERROR_NOT_SUPPORTED);
    *count_p = graph->num_nodes;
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

    EMU_REQUIRE_ARG((exec_p != NULL) && is_graph(graph));
    EMU_REQUIRE((graph->launch != NULL) && (flags == 0),
                CUDA_ERROR_NOT_SUPPORTED);
    *exec_p                 = emu_new(sizeof(**exec_p));
    (*exec_p)->graph.launch = emu_launch_op_clone(graph->launch);
    emu_handle_add(&(*exec_p)->graph.handle, EMU_HANDLE_GRAPH_EXEC,
                   emu_context_current(), destroy_graph);
    ++emu_num_objects[EMU_OBJECT_GRAPH_EXEC];
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream)
{
    EMU_CALL(cuGraphLaunch, EMU_NEEDS_CONTEXT);

    EMU_TRY(emu_handle_check(exec, EMU_HANDLE_GRAPH_EXEC));
    return emu_launch_op_push(emu_launch_op_clone(exec->graph.launch), stream);
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    EMU_CALL(cuGraphExecDestroy, EMU_NEEDS_INIT);

    EMU_TRY(emu_handle_check(exec, EMU_HANDLE_GRAPH_EXEC));
    emu_handle_destroy(&exec->graph.handle);
    return CUDA_SUCCESS;
}
