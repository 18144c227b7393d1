/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * One process hands a list of GPU arrays to another, as a trainer hands its
 * weights to an inference engine. The two share nothing but their addresses.
 *
 * To build it against an installed libucp_ext:
 *
 *   cc send_list.c $(pkg-config --cflags --libs ucx-ucp-ext) -lcuda
 */

#include <ucp_ext/ucp_ext_list.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NUM_ARRAYS 8
#define SIDE       256

#define CHECK(_condition) check(_condition, #_condition, "does not hold")
#define CHECK_CUDA(_call) check((_call) == CUDA_SUCCESS, #_call, "failed")
#define CHECK_LIST(_call) check((_call) == UCS_OK, #_call, ucp_ext_last_error())

static void check(bool holds, const char *what, const char *why)
{
    if (!holds) {
        fprintf(stderr, "%s: %s\n", what, why);
        exit(EXIT_FAILURE);
    }
}

static ucp_ext_list_peer_h connect_over(int socket,
                                        ucp_ext_list_worker_h worker)
{
    static char other[65536];
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS,
            .address    = other};
    ucp_ext_list_peer_h peer;
    const void *address;
    ssize_t received;
    size_t length;

    CHECK_LIST(ucp_ext_list_worker_get_address(worker, &address, &length));
    CHECK(write(socket, address, length) == (ssize_t)length);
    CHECK((received = read(socket, other, sizeof(other))) > 0);
    params.address_length = received;
    CHECK_LIST(ucp_ext_list_peer_connect(worker, &params, &peer));
    return peer;
}

static void transfer(ucp_ext_list_peer_h peer, bool is_sender)
{
    static const int64_t shape[] = {SIDE, SIDE};
    CUstream stream;
    const ucp_ext_list_params_t params = {
            .field_mask  = UCP_EXT_LIST_PARAM_FIELD_STREAMS,
            .streams     = &stream,
            .num_streams = 1};
    ucp_ext_list_array_t arrays[NUM_ARRAYS];
    CUdeviceptr buffers[NUM_ARRAYS];
    ucp_ext_list_request_h request;
    int32_t last;

    CHECK_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < NUM_ARRAYS; ++i) {
        CHECK_CUDA(cuMemAlloc(&buffers[i], SIDE * SIDE * sizeof(last)));
        CHECK_CUDA(cuMemsetD32Async(buffers[i], is_sender ? i + 1 : 0,
                                    SIDE * SIDE, stream));
        arrays[i] = (ucp_ext_list_array_t){.buffer = (void *)buffers[i],
                                           .length = SIDE * SIDE * sizeof(last),
                                           .ndim   = 2,
                                           .shape  = shape,
                                           .dtype  = "int32"};
    }

    /* The transfer follows both streams, so neither side synchronizes */
    if (is_sender) {
        CHECK_LIST(
                ucp_ext_list_send(peer, arrays, NUM_ARRAYS, &params, &request));
    } else {
        CHECK_LIST(
                ucp_ext_list_recv(peer, arrays, NUM_ARRAYS, &params, &request));
    }
    CHECK_LIST(ucp_ext_list_request_wait(request, NULL));
    ucp_ext_list_request_free(request, NULL, NULL);

    for (int i = 0; i < NUM_ARRAYS; ++i) {
        CHECK_CUDA(cuMemcpyDtoH(&last,
                                buffers[i] + arrays[i].length - sizeof(last),
                                sizeof(last)));
        CHECK(last == i + 1);
        CHECK_CUDA(cuMemFree(buffers[i]));
    }
    CHECK_CUDA(cuStreamDestroy(stream));
}

int main(void)
{
    ucp_ext_list_worker_h worker;
    ucp_ext_list_peer_h peer;
    int sockets[2], status;
    CUcontext context;
    bool is_sender;
    pid_t child;

    /* CUDA does not survive a fork, so this comes first */
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    CHECK((child = fork()) >= 0);
    is_sender = (child == 0);
    close(sockets[!is_sender]);

    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK_CUDA(cuCtxSetCurrent(context));

    CHECK_LIST(ucp_ext_list_worker_create(NULL, &worker));
    peer = connect_over(sockets[is_sender], worker);
    transfer(peer, is_sender);
    ucp_ext_list_peer_free(peer);
    ucp_ext_list_worker_destroy(worker);

    if (!is_sender) {
        CHECK((waitpid(child, &status, 0) == child) && (status == 0));
        printf("received %d arrays\n", NUM_ARRAYS);
    }
    return EXIT_SUCCESS;
}
