/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Two processes each queue GPU work that fills a buffer, send that buffer at
 * once, and sleep until the other's has arrived. Neither synchronizes a stream.
 *
 * To build it against an installed libucp_ext:
 *
 *   cc send_after_gpu_work.c $(pkg-config --cflags --libs ucx-ucp-ext) -lcuda
 *
 * On a machine without a driver, add -L for the toolkit's lib64/stubs.
 */

#include <ucp_ext/ucp_ext.h>

#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LENGTH (1 << 20)
#define TAG    1

#define CHECK(_condition) check(_condition, #_condition)
#define CHECK_CUDA(_call) check_cuda(_call, #_call)
#define CHECK_UCX(_call)  check_ucx(_call, #_call)

typedef struct {
    int socket; /* To the other process */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ext_worker_h ext;
    ucp_ep_h ep;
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

/* Plain UCP, but for the last call */
static void node_open(node_t *node)
{
    static char peer_address[65536];
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG |
                                             UCP_FEATURE_WAKEUP};
    const ucp_worker_params_t worker_params = {0};
    const ucp_ep_params_t ep_params         = {
                    .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                    .address    = (ucp_address_t *)peer_address};
    ucp_address_t *address;
    size_t length;

    CHECK_UCX(ucp_init(&params, NULL, &node->context));
    CHECK_UCX(ucp_worker_create(node->context, &worker_params, &node->worker));

    CHECK_UCX(ucp_worker_get_address(node->worker, &address, &length));
    CHECK(length <= sizeof(peer_address));
    CHECK(write(node->socket, address, length) == (ssize_t)length);
    CHECK(read(node->socket, peer_address, sizeof(peer_address)) > 0);
    ucp_worker_release_address(node->worker, address);
    CHECK_UCX(ucp_ep_create(node->worker, &ep_params, &node->ep));

    CHECK_UCX(ucp_ext_worker_create(node->worker, NULL, &node->ext));
}

/* Progresses, or else sleeps. Returns false once the socket has hung up. */
static bool node_step(node_t *node)
{
    struct pollfd fds[] = {{.events = POLLIN}, {.fd = node->socket}};
    ucs_status_t status;

    if (ucp_ext_worker_progress(node->ext) > 0) {
        return true;
    }

    status = ucp_ext_worker_arm(node->ext);
    if (status == UCS_ERR_BUSY) {
        return true;
    }
    check_ucx(status, "ucp_ext_worker_arm");

    /* Both a message and the end of the awaited GPU work wake this up */
    CHECK_UCX(ucp_worker_get_efd(node->worker, &fds[0].fd));
    CHECK(poll(fds, 2, -1) > 0);
    return !(fds[1].revents & POLLHUP);
}

static ucs_status_t node_wait(node_t *node, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_ext_request_check_status(request)) == UCS_INPROGRESS) {
        if (!node_step(node)) {
            fail("the other process", "has exited");
        }
    }

    ucp_ext_request_free(request);
    return status;
}

static void node_close(node_t *node)
{
    /* The other side may still need our progress. The socket hangs up when
     * both have shut it down. */
    CHECK(shutdown(node->socket, SHUT_WR) == 0);
    while (node_step(node)) {
    }

    ucp_ext_worker_destroy(node->ext);
    ucp_worker_destroy(node->worker);
    ucp_cleanup(node->context);
}

static void exchange(node_t *node, CUstream stream, CUdeviceptr out,
                     CUdeviceptr in, unsigned char own, unsigned char expected)
{
    static unsigned char received[LENGTH];
    ucs_status_ptr_t send_request, recv_request;

    /* These stand for your kernels. The last leaves the value to send. */
    CHECK_CUDA(cuMemsetD8Async(in, 0, LENGTH, stream));
    for (int value = 0; value <= own; value++) {
        CHECK_CUDA(cuMemsetD8Async(out, value, LENGTH, stream));
    }

    /* Both return at once, and start when the work above has ended */
    send_request = ucp_ext_tag_send_nbx(node->ext, node->ep, (void *)out,
                                        LENGTH, TAG, stream, NULL);
    recv_request = ucp_ext_tag_recv_nbx(node->ext, (void *)in, LENGTH, TAG,
                                        (ucp_tag_t)-1, stream, NULL);
    CHECK_UCX(node_wait(node, send_request));
    CHECK_UCX(node_wait(node, recv_request));

    CHECK_CUDA(cuMemcpyDtoH(received, in, LENGTH));
    for (size_t i = 0; i < LENGTH; i++) {
        CHECK(received[i] == expected);
    }
    printf("received %d bytes of value %d\n", LENGTH, expected);
}

static void run(int socket, unsigned char own, unsigned char expected)
{
    node_t node = {.socket = socket};
    CUdeviceptr out, in;
    CUcontext context;
    CUdevice device;
    CUstream stream;

    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGet(&device, 0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxSetCurrent(context));
    CHECK_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK_CUDA(cuMemAlloc(&out, LENGTH));
    CHECK_CUDA(cuMemAlloc(&in, LENGTH));

    node_open(&node);
    exchange(&node, stream, out, in, own, expected);
    node_close(&node);

    CHECK_CUDA(cuMemFree(in));
    CHECK_CUDA(cuMemFree(out));
    CHECK_CUDA(cuStreamDestroy(stream));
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
        run(sockets[1], 200, 100);
    } else {
        CHECK(close(sockets[1]) == 0);
        run(sockets[0], 100, 200);
        CHECK(waitpid(child, &status, 0) == child);
        CHECK(WIFEXITED(status) && (WEXITSTATUS(status) == EXIT_SUCCESS));
    }
    return EXIT_SUCCESS;
}
