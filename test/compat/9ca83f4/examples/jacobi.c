/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Two processes share a Jacobi iteration and exchange their border rows through
 * a channel, so that neither host waits between the steps. They do it step by
 * step, and then with a CUDA graph. Each result must equal that of one process,
 * bit for bit. If no channel reaches the neighbour, as with
 * UCX_TLS=sm,cuda_copy, they turn to the stream-aware calls.
 *
 * To build it against an installed libucp_ext:
 *
 *   nvcc -fatbin -arch=native jacobi_kernel.cu
 *   bin2c --const --static --type longlong --name jacobi_kernel_fatbin \
 *       jacobi_kernel.fatbin > jacobi_kernel.fatbin.h
 *   cc jacobi.c $(pkg-config --cflags --libs ucx-ucp-ext) -lcuda
 */

#include "jacobi_kernel.fatbin.h"

#include <ucp_ext/ucp_ext.h>

#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define WIDTH    256
#define ROWS     32  /* Of each process */
#define STEPS    200 /* Even, so the result is in the first grid */
#define ROW_SIZE (WIDTH * sizeof(float))
#define TAG      1

#define CHECK(_condition) check(_condition, #_condition)
#define CHECK_CUDA(_call) check_cuda(_call, #_call)
#define CHECK_UCX(_call)  check_ucx(_call, #_call)

/* With the fixed rows above and below */
typedef float whole_t[(2 * ROWS) + 2][WIDTH];

typedef struct {
    int rank;   /* 0 has the upper half */
    int socket; /* To the other process */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ext_worker_h ext;
    ucp_ep_h ep;
    ucp_ext_channel_h channel; /* NULL if none reaches the neighbour */
    CUfunction kernel;
    CUstream stream;
    CUdeviceptr grids[2]; /* Each step reads one and writes the other */
} node_t;

static void fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static void check(bool condition, const char *what)
{
    if (!condition) {
        fail(what, "does not hold");
    }
}

static void check_cuda(CUresult result, const char *call)
{
    const char *name;

    if (result != CUDA_SUCCESS) {
        fail(call,
             (cuGetErrorName(result, &name) == CUDA_SUCCESS) ? name : "?");
    }
}

static void check_ucx(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        fail(call, ucs_status_string(status));
    }
}

/* Returns false once the other process has hung up */
static bool progress(node_t *node)
{
    struct pollfd peer = {.fd = node->socket};

    if (ucp_ext_worker_progress(node->ext) == 0) {
        sched_yield();
    }
    return poll(&peer, 1, 0) <= 0;
}

/* The result is good until the next call */
static const void *swap(node_t *node, const void *data, size_t *length_p)
{
    static char received[65536];
    ssize_t length;

    CHECK(*length_p <= sizeof(received));
    CHECK(write(node->socket, data, *length_p) == (ssize_t)*length_p);
    length = read(node->socket, received, sizeof(received));
    CHECK(length > 0);
    *length_p = length;
    return received;
}

static void open_endpoint(node_t *node)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    ucp_ep_params_t ep_params               = {
                          .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *address;
    size_t length;

    CHECK_UCX(ucp_init(&params, NULL, &node->context));
    CHECK_UCX(ucp_worker_create(node->context, &worker_params, &node->worker));
    CHECK_UCX(ucp_ext_worker_create(node->worker, NULL, &node->ext));
    CHECK_UCX(ucp_worker_get_address(node->worker, &address, &length));
    ep_params.address = swap(node, address, &length);
    CHECK_UCX(ucp_ep_create(node->worker, &ep_params, &node->ep));
    ucp_worker_release_address(node->worker, address);
}

static void open_channel(node_t *node)
{
    const void *address;
    ucs_status_t status;
    size_t length;

    CHECK_UCX(ucp_ext_channel_create(node->context, node->ep, NULL,
                                     &node->channel));
    CHECK_UCX(ucp_ext_channel_get_address(node->channel, &address, &length));
    address = swap(node, address, &length);
    while ((status = ucp_ext_channel_connect(node->channel, address, length)) ==
           UCS_INPROGRESS) {
        progress(node);
    }

    /* Both ends learn this, so both turn to the same calls */
    if (status == UCS_ERR_UNREACHABLE) {
        ucp_ext_channel_destroy(node->channel);
        node->channel = NULL;
    } else {
        check_ucx(status, "ucp_ext_channel_connect");
    }
}

static void close_node(node_t *node)
{
    if (node->channel != NULL) {
        ucp_ext_channel_destroy(node->channel);
    }

    /* The other side may still need our progress. The socket hangs up when
     * both have shut it down. */
    CHECK(shutdown(node->socket, SHUT_WR) == 0);
    while (progress(node)) {
    }

    ucp_ext_worker_destroy(node->ext);
    ucp_worker_destroy(node->worker);
    ucp_cleanup(node->context);
}

/* Our row that the neighbour needs, and the place for its row */
static void *border(const node_t *node, int grid)
{
    return (void *)(node->grids[grid] +
                    (((node->rank == 0) ? ROWS : 1) * ROW_SIZE));
}

static void *halo(const node_t *node, int grid)
{
    return (void *)(node->grids[grid] +
                    (((node->rank == 0) ? ROWS + 1 : 0) * ROW_SIZE));
}

static void compute(node_t *node, int grid, unsigned rows)
{
    void *params[] = {&node->grids[grid], &node->grids[!grid]};

    CHECK_CUDA(cuLaunchKernel(node->kernel, rows, 1, 1, WIDTH, 1, 1, 0,
                              node->stream, params, NULL));
}

/* Without the group, each side's send would wait for the other's receive */
static void exchange_in_stream(node_t *node, int grid)
{
    ucs_status_t status;

    do {
        CHECK_UCX(ucp_ext_group_begin());
        CHECK_UCX(ucp_ext_send_enqueue(node->channel, border(node, grid),
                                       ROW_SIZE, node->stream));
        CHECK_UCX(ucp_ext_recv_enqueue(node->channel, halo(node, grid),
                                       ROW_SIZE, node->stream));
        status = ucp_ext_group_end();
    } while (status == UCS_ERR_NO_RESOURCE); /* We are far ahead of the GPU */
    check_ucx(status, "ucp_ext_group_end");
}

static ucs_status_t await_request(node_t *node, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_ext_request_check_status(request)) == UCS_INPROGRESS) {
        CHECK(progress(node));
    }
    ucp_ext_request_free(request);
    return status;
}

/* Here the host must wait before it launches the next kernel */
static void exchange_by_host(node_t *node, int grid)
{
    ucs_status_ptr_t sent     = ucp_ext_tag_send_nbx(node->ext, node->ep,
                                                     border(node, grid), ROW_SIZE,
                                                     TAG, node->stream, NULL);
    ucs_status_ptr_t received = ucp_ext_tag_recv_nbx(
            node->ext, halo(node, grid), ROW_SIZE, TAG, (ucp_tag_t)-1,
            node->stream, NULL);

    CHECK_UCX(await_request(node, sent));
    CHECK_UCX(await_request(node, received));
}

static void solve_by_steps(node_t *node)
{
    for (int step = 1; step <= STEPS; step++) {
        compute(node, step % 2, ROWS);
        if (node->channel != NULL) {
            exchange_in_stream(node, step % 2);
        } else {
            exchange_by_host(node, step % 2);
        }
    }
}

static void pair(node_t *node, ucp_ext_transfer_h transfer)
{
    ucs_status_t status;

    while ((status = ucp_ext_transfer_pair(transfer)) == UCS_INPROGRESS) {
        progress(node);
    }
    check_ucx(status, "ucp_ext_transfer_pair");
}

/* The graph holds two steps, after which the grids are back in their roles */
static void solve_by_graph(node_t *node)
{
    ucp_ext_transfer_h sends[2], recvs[2];
    CUgraphExec exec;
    CUgraph graph;

    for (int grid = 0; grid < 2; grid++) {
        CHECK_UCX(ucp_ext_send_init(node->channel, border(node, grid), ROW_SIZE,
                                    &sends[grid]));
        CHECK_UCX(ucp_ext_recv_init(node->channel, halo(node, grid), ROW_SIZE,
                                    &recvs[grid]));
        pair(node, sends[grid]);
        pair(node, recvs[grid]);
    }

    CHECK_CUDA(
            cuStreamBeginCapture(node->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int grid = 1; grid >= 0; grid--) {
        compute(node, grid, ROWS);
        CHECK_UCX(ucp_ext_group_begin());
        CHECK_UCX(ucp_ext_transfer_enqueue(sends[grid], node->stream));
        CHECK_UCX(ucp_ext_transfer_enqueue(recvs[grid], node->stream));
        CHECK_UCX(ucp_ext_group_end());
    }
    CHECK_CUDA(cuStreamEndCapture(node->stream, &graph));
    CHECK_CUDA(cuGraphInstantiateWithFlags(&exec, graph, 0));

    for (int step = 0; step < STEPS; step += 2) {
        CHECK_CUDA(cuGraphLaunch(exec, node->stream));
    }

    CHECK_CUDA(cuStreamSynchronize(node->stream));
    CHECK_CUDA(cuGraphExecDestroy(exec));
    CHECK_CUDA(cuGraphDestroy(graph));
}

/* Both grids get these rows of the starting values, and one more at each end */
static void reset(node_t *node, int first_row, size_t rows)
{
    static whole_t start;

    for (int i = 0; i < ((2 * ROWS) + 2) * WIDTH; i++) {
        start[i / WIDTH][i % WIDTH] = (float)((i * 37) % 101);
    }

    for (int grid = 0; grid < 2; grid++) {
        CHECK_CUDA(cuMemcpyHtoDAsync(node->grids[grid], start[first_row],
                                     (rows + 2) * ROW_SIZE, node->stream));
    }
    CHECK_CUDA(cuStreamSynchronize(node->stream));
}

static void solve_alone(node_t *node, whole_t result)
{
    reset(node, 0, 2 * ROWS);
    for (int step = 1; step <= STEPS; step++) {
        compute(node, step % 2, 2 * ROWS);
    }
    CHECK_CUDA(cuStreamSynchronize(node->stream));
    CHECK_CUDA(cuMemcpyDtoH(result, node->grids[0], sizeof(whole_t)));
}

static void solve_together(node_t *node, void (*solve)(node_t *),
                           const char *how, const void *expected)
{
    static uint8_t result[(ROWS + 2) * ROW_SIZE];

    reset(node, node->rank * ROWS, ROWS);
    solve(node);
    CHECK_CUDA(cuStreamSynchronize(node->stream));

    /* A channel that has failed lets the stream go on, without the data */
    if (node->channel != NULL) {
        CHECK_UCX(ucp_ext_channel_check_status(node->channel));
    }

    CHECK_CUDA(cuMemcpyDtoH(result, node->grids[0], sizeof(result)));
    CHECK(memcmp(result, expected, sizeof(result)) == 0);
    printf("rank %d: %d steps %s equal one process's\n", node->rank, STEPS,
           how);
}

static void run(int rank, int socket)
{
    static whole_t alone;
    const void *expected = alone[rank * ROWS];
    node_t node          = {.rank = rank, .socket = socket};
    CUcontext context;
    CUmodule module;
    CUdevice device;

    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGet(&device, 0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxSetCurrent(context));
    CHECK_CUDA(cuModuleLoadData(&module, jacobi_kernel_fatbin));
    CHECK_CUDA(cuModuleGetFunction(&node.kernel, module, "jacobi_step"));
    CHECK_CUDA(cuStreamCreate(&node.stream, CU_STREAM_NON_BLOCKING));
    CHECK_CUDA(cuMemAlloc(&node.grids[0], sizeof(whole_t)));
    CHECK_CUDA(cuMemAlloc(&node.grids[1], sizeof(whole_t)));
    solve_alone(&node, alone);

    open_endpoint(&node);
    open_channel(&node);
    if (node.channel != NULL) {
        solve_together(&node, solve_by_steps, "through a channel", expected);
        solve_together(&node, solve_by_graph, "as a graph", expected);
    } else {
        solve_together(&node, solve_by_steps, "by stream-aware calls",
                       expected);
    }
    close_node(&node);

    CHECK_CUDA(cuMemFree(node.grids[1]));
    CHECK_CUDA(cuMemFree(node.grids[0]));
    CHECK_CUDA(cuStreamDestroy(node.stream));
    CHECK_CUDA(cuModuleUnload(module));
    CHECK_CUDA(cuDevicePrimaryCtxRelease(device));
}

int main(void)
{
    int sockets[2], status;
    pid_t child;

    /* CUDA does not survive a fork, so this comes before its first call */
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    child = fork();
    CHECK(child >= 0);

    if (child == 0) {
        CHECK(close(sockets[0]) == 0);
        run(1, sockets[1]);
    } else {
        CHECK(close(sockets[1]) == 0);
        run(0, sockets[0]);
        CHECK(waitpid(child, &status, 0) == child);
        CHECK(WIFEXITED(status) && (WEXITSTATUS(status) == EXIT_SUCCESS));
    }
    return EXIT_SUCCESS;
}
