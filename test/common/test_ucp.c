/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_ucp.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const test_ucp_options_t *options;
    void (*func)(test_ucp_t *ucp);
} pair_t;

const ucp_request_param_t test_ucp_no_param;

/* The caller frees the result, whose length replaces that of the data */
static void *exchange(test_ucp_t *ucp, const void *data, size_t *length_p)
{
    void *peer_data;

    test_peer_send(ucp->peer, length_p, sizeof(*length_p));
    test_peer_send(ucp->peer, data, *length_p);
    test_peer_recv(ucp->peer, length_p, sizeof(*length_p));
    peer_data = malloc(*length_p);
    test_peer_recv(ucp->peer, peer_data, *length_p);
    return peer_data;
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    test_ucp_t *ucp = arg;

    ucp->error = status;
    if (ucp->on_error != NULL) {
        ucp->on_error();
    }
}

static void open_worker(test_ucp_t *ucp, const test_ucp_options_t *options)
{
    const ucp_params_t params = {
            .field_mask = UCP_PARAM_FIELD_FEATURES,
            .features   = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA |
                        (options->no_wakeup ? 0 : UCP_FEATURE_WAKEUP)};
    const ucp_worker_params_t worker_params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = options->threads ? UCS_THREAD_MODE_MULTI :
                                              UCS_THREAD_MODE_SINGLE};

    UCS_CHECK(ucp_init(&params, NULL, &ucp->context));
    UCS_CHECK(ucp_worker_create(ucp->context, &worker_params, &ucp->worker));
}

static ucp_ep_h connect_to(test_ucp_t *ucp, const ucp_address_t *address)
{
    const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER |
                          UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
            .address     = address,
            .err_handler = {.cb = on_error, .arg = ucp},
            .err_mode    = ucp->options->peer_error_mode ?
                                   UCP_ERR_HANDLING_MODE_PEER :
                                   UCP_ERR_HANDLING_MODE_NONE};
    ucp_ep_h ep;

    UCS_CHECK(ucp_ep_create(ucp->worker, &params, &ep));
    UCS_CHECK(test_ucp_wait(ucp, ucp_ep_flush_nbx(ep, &test_ucp_no_param)));
    return ep;
}

static void connect_to_peer(test_ucp_t *ucp)
{
    ucp_address_t *own, *peer;
    size_t length;

    UCS_CHECK(ucp_worker_get_address(ucp->worker, &own, &length));
    peer = exchange(ucp, own, &length);
    if (ucp->options->edit_address != NULL) {
        ucp->options->edit_address(peer, length);
    }
    ucp->ep = connect_to(ucp, peer);
    free(peer);
    ucp_worker_release_address(ucp->worker, own);
    test_ucp_barrier(ucp);
}

ucp_ep_h test_ucp_connect_to_self(test_ucp_t *ucp)
{
    ucp_address_t *own;
    size_t length;
    ucp_ep_h ep;

    UCS_CHECK(ucp_worker_get_address(ucp->worker, &own, &length));
    ep = connect_to(ucp, own);
    ucp_worker_release_address(ucp->worker, own);
    return ep;
}

static void disconnect(test_ucp_t *ucp)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
            .flags        = (ucp->peer_is_dead || (ucp->error != UCS_OK)) ?
                                    UCP_EP_CLOSE_FLAG_FORCE :
                                    0};

    test_ucp_barrier(ucp);
    if (ucp->ep != NULL) {
        /* The peer may have closed first */
        (void)test_ucp_wait(ucp, ucp_ep_close_nbx(ucp->ep, &param));
    }
    test_ucp_barrier(ucp);
}

static bool run_side(test_peer_t *peer, const pair_t *pair, bool is_first)
{
    test_ucp_t ucp = {
            .is_first = is_first, .options = pair->options, .peer = peer};

    if (pair->options->prepare != NULL) {
        pair->options->prepare(is_first);
    }
    if (is_first || !pair->options->second_has_no_context) {
        ucp.cuda = test_use_device(0);
    }
    open_worker(&ucp, pair->options);
    if (peer != NULL) {
        connect_to_peer(&ucp);
    } else {
        ucp.ep = test_ucp_connect_to_self(&ucp);
    }
    pair->func(&ucp);
    disconnect(&ucp);
    ucp_worker_destroy(ucp.worker);
    ucp_cleanup(ucp.context);
    return !ucp.peer_is_dead;
}

static void run_second(test_peer_t *first, void *pair)
{
    run_side(first, pair, false);
}

static void choose_transports(const test_ucp_options_t *options)
{
    if ((options->tls != NULL) &&
        (strstr(options->tls, "tcp") == options->tls)) {
        test_require_tcp();
    }

    ck_assert_int_eq((options->tls != NULL) ?
                             setenv("UCX_TLS", options->tls, 1) :
                             unsetenv("UCX_TLS"),
                     0);
}

void test_ucp_run_alone(const test_ucp_options_t *options,
                        void (*func)(test_ucp_t *ucp))
{
    choose_transports(options);
    run_side(NULL, &(pair_t){options, func}, true);
}

void test_ucp_run_pair(const test_ucp_options_t *options,
                       void (*func)(test_ucp_t *ucp))
{
    pair_t pair = {options, func};
    test_peer_t peer;

    choose_transports(options);
    test_peer_start(&peer, run_second, &pair);
    if (run_side(&peer, &pair, true)) {
        test_peer_join(&peer);
    }
}

void test_ucp_barrier(test_ucp_t *ucp)
{
    struct pollfd peer = {.events = POLLIN};
    char token         = 0;

    if ((ucp->peer == NULL) || ucp->peer_is_dead) {
        return;
    }

    peer.fd = ucp->peer->socket;
    test_peer_send(ucp->peer, &token, 1);
    while (poll(&peer, 1, 0) <= 0) {
        if (ucp_worker_progress(ucp->worker) == 0) {
            sched_yield();
        }
    }
    test_peer_recv(ucp->peer, &token, 1);
}

ucs_status_t test_ucp_wait(test_ucp_t *ucp, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(ucp->worker) == 0) {
            sched_yield();
        }
    }

    ucp_request_free(request);
    return status;
}

ucs_status_t test_ucp_wait_asleep(test_ucp_t *ucp, ucs_status_ptr_t request)
{
    struct pollfd event = {.events = POLLIN};

    UCS_CHECK(ucp_worker_get_efd(ucp->worker, &event.fd));
    while (UCS_PTR_IS_PTR(request) &&
           (ucp_request_check_status(request) == UCS_INPROGRESS)) {
        if ((ucp_worker_progress(ucp->worker) == 0) &&
            (ucp_request_check_status(request) == UCS_INPROGRESS) &&
            (ucp_worker_arm(ucp->worker) == UCS_OK)) {
            ck_assert_int_eq(poll(&event, 1, 10000), 1);
        }
    }

    return test_ucp_wait(ucp, request);
}

void test_ucp_window_open(test_ucp_t *ucp, CUdeviceptr buffer, size_t length,
                          test_ucp_window_t *window)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = (void *)buffer,
            .length  = length};
    void *own_key, *peer_key;
    size_t key_length;

    UCS_CHECK(ucp_mem_map(ucp->context, &params, &window->memh));
    UCS_CHECK(ucp_rkey_pack(ucp->context, window->memh, &own_key, &key_length));
    test_ucp_barrier(ucp);
    peer_key = exchange(ucp, own_key, &key_length);
    test_peer_send(ucp->peer, &buffer, sizeof(buffer));
    test_peer_recv(ucp->peer, &window->address, sizeof(window->address));
    UCS_CHECK(ucp_ep_rkey_unpack(ucp->ep, peer_key, &window->rkey));
    free(peer_key);
    ucp_rkey_buffer_release(own_key);
}

void test_ucp_window_close(test_ucp_t *ucp, test_ucp_window_t *window)
{
    test_ucp_barrier(ucp);
    ucp_rkey_destroy(window->rkey);
    UCS_CHECK(ucp_mem_unmap(ucp->context, window->memh));
}

void test_ucp_kill_peer(test_ucp_t *ucp)
{
    test_peer_kill(ucp->peer);
    ucp->peer_is_dead = true;
}

void test_require_tcp(void)
{
    unsigned major, minor, release;

    /* It looks for a route to bytes that are not an IP address */
    ucp_get_version(&major, &minor, &release);
    if (minor == 20) {
        test_skip("UCX 1.20 has no TCP on the loopback device");
    }
}
