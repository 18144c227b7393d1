/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input drives a list worker that is connected to itself over a mock of
 * UCP. It posts and cancels requests, and damages, cuts, repeats and drops the
 * control messages. UCP must get no memory but that of unreleased requests, and
 * all must be released once the connection is lost. */

#include "fuzz.h"

#include <ucp_ext/base/log.h>
#include <ucp_ext/list/access.h>
#include <ucp_ext/list/address.h>
#include <ucp_ext/list/progress.h>

#define MAX_REQUESTS 8
#define MAX_MESSAGES 64
#define ARRAY_LENGTH 6

typedef struct {
    size_t length;
    uint8_t bytes[256];
} packet_t;

static struct {
    ucp_ext_list_worker_t *worker;
    ucp_ext_list_peer_h peer;
    ucp_err_handler_t on_error;
    ucp_ext_list_request_h requests[MAX_REQUESTS];
    char arrays[MAX_REQUESTS][2][ARRAY_LENGTH];
    unsigned num_requests;
    packet_t packets[MAX_MESSAGES];
    unsigned num_sent, num_delivered;
    const packet_t *arrived;
} run;

static int is_released(ucp_ext_list_request_h request)
{
    return (request->flags & UCP_EXT_LIST_REQUEST_RELEASED) != 0;
}

static void check_array(const void *buffer, size_t length)
{
    const size_t offset = (uintptr_t)buffer - (uintptr_t)run.arrays;

    FUZZ_REQUIRE((offset < sizeof(run.arrays)) &&
                 (offset % ARRAY_LENGTH == 0) && (length == ARRAY_LENGTH));
    FUZZ_REQUIRE(!is_released(run.requests[offset / sizeof(run.arrays[0])]));
}

static ucs_status_ptr_t mock_send(ucp_ep_h ep, const void *buffer,
                                  size_t length, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    if (tag & 1) {
        check_array(buffer, length);
    } else if ((run.num_sent < MAX_MESSAGES) &&
               (length <= sizeof(run.packets->bytes))) {
        run.packets[run.num_sent].length = length;
        memcpy(run.packets[run.num_sent++].bytes, buffer, length);
    }
    return NULL;
}

static ucs_status_ptr_t mock_recv(ucp_worker_h worker, void *buffer,
                                  size_t length, ucp_tag_t tag, ucp_tag_t mask,
                                  const ucp_request_param_t *param)
{
    check_array(buffer, length);
    return NULL;
}

static ucp_tag_message_h mock_probe(ucp_worker_h worker, ucp_tag_t tag,
                                    ucp_tag_t mask, int removes,
                                    ucp_tag_recv_info_t *info)
{
    info->length = (run.arrived != NULL) ? run.arrived->length : 0;
    return (ucp_tag_message_h)run.arrived;
}

static ucs_status_ptr_t mock_recv_probed(ucp_worker_h worker, void *buffer,
                                         size_t length,
                                         ucp_tag_message_h message,
                                         const ucp_request_param_t *param)
{
    memcpy(buffer, run.arrived->bytes, length);
    run.arrived = NULL;
    return NULL;
}

static ucs_status_t mock_ep_create(ucp_worker_h worker,
                                   const ucp_ep_params_t *params,
                                   ucp_ep_h *ep_p)
{
    run.on_error = params->err_handler;
    *ep_p        = (ucp_ep_h)ep_p;
    return UCS_OK;
}

static ucs_status_ptr_t mock_ep_close(ucp_ep_h ep,
                                      const ucp_request_param_t *param)
{
    return NULL;
}

static unsigned mock_progress(ucp_worker_h worker)
{
    return 0;
}

static uint64_t mock_system_id(void)
{
    return 1;
}

static const char *mock_status_string(ucs_status_t status)
{
    return "a status";
}

ucp_ext_ucx_t ucp_ext_own_ucx = {.ucp_tag_send_nbx     = mock_send,
                                 .ucp_tag_recv_nbx     = mock_recv,
                                 .ucp_tag_probe_nb     = mock_probe,
                                 .ucp_tag_msg_recv_nbx = mock_recv_probed,
                                 .ucp_ep_create        = mock_ep_create,
                                 .ucp_ep_close_nbx     = mock_ep_close,
                                 .ucp_worker_progress  = mock_progress,
                                 .ucs_get_system_id    = mock_system_id};

static void progress(void)
{
    FUZZ_REQUIRE(ucp_ext_list_lock(run.worker) == UCS_OK);
    while (ucp_ext_list_progress(run.worker) > 0) {
    }
    ucp_ext_list_unlock(run.worker);
}

static void open_peer(void)
{
    static ucs_log_component_config_t silence;
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS};

    ucp_ext_log_bind(NULL, &silence, mock_status_string);
    memset(&run, 0, sizeof(run));
    run.worker = calloc(1, sizeof(*run.worker));
    FUZZ_REQUIRE(run.worker != NULL);
    run.worker->refcount = 1;
    run.worker->address  = ucp_ext_list_address_pack(0, "", 1,
                                                     &params.address_length);
    ucs_list_head_init(&run.worker->peers);
    ucs_list_head_init(&run.worker->ready);

    params.address = run.worker->address;
    FUZZ_REQUIRE(ucp_ext_list_peer_connect(run.worker, &params, &run.peer) ==
                 UCS_OK);
}

static void post(int is_send, uint8_t choice)
{
    static const int64_t shape[]       = {2, 3};
    const ucp_ext_list_params_t params = {
            .field_mask = UCP_EXT_LIST_PARAM_FIELD_TAG, .tag = choice & 1};
    const unsigned n = run.num_requests;
    ucp_ext_list_array_t arrays[2];

    if (n == MAX_REQUESTS) {
        return;
    }

    for (int i = 0; i < 2; ++i) {
        arrays[i] = (ucp_ext_list_array_t){
                run.arrays[n][i], ARRAY_LENGTH, UCP_EXT_LIST_MEMORY_HOST,
                choice & 2,       shape,        (choice & 4) ? "int8" : NULL};
    }
    run.num_requests += (is_send ? ucp_ext_list_send : ucp_ext_list_recv)(
                                run.peer, arrays, (choice >> 3) % 3, &params,
                                &run.requests[n]) == UCS_OK;
}

static void take_step(uint8_t kind, uint8_t where, uint8_t what)
{
    packet_t *next = &run.packets[run.num_delivered % MAX_MESSAGES];

    switch (kind % 8) {
    case 0:
    case 1:
        post(kind & 1, what);
        break;
    case 2:
        if (run.num_requests > 0) {
            ucp_ext_list_request_cancel(run.requests[where % run.num_requests]);
        }
        break;
    case 3:
        next->bytes[where] = what;
        break;
    case 4:
        next->length = where;
        break;
    case 5:
        run.num_delivered = where % (run.num_sent + 1);
        break;
    default:
        if (run.num_delivered < run.num_sent) {
            run.arrived = next;
            ++run.num_delivered;
        }
    }
    progress();
    run.arrived = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    open_peer();
    for (size_t i = 0; i + 3 <= size; i += 3) {
        take_step(data[i], data[i + 1], data[i + 2]);
    }

    run.on_error.cb(run.on_error.arg, run.peer->control_ep,
                    UCS_ERR_CONNECTION_RESET);
    progress();
    FUZZ_REQUIRE(ucs_list_is_empty(&run.worker->peers));
    for (unsigned i = 0; i < run.num_requests; ++i) {
        FUZZ_REQUIRE(ucp_ext_list_request_check_status(run.requests[i]) !=
                     UCS_INPROGRESS);
        FUZZ_REQUIRE(ucp_ext_list_request_free(run.requests[i], NULL, NULL) ==
                     UCS_OK);
    }

    ucp_ext_list_peer_free(run.peer);
    FUZZ_REQUIRE(run.worker->refcount == 1);
    ucp_ext_list_worker_put(run.worker);
    return 0;
}
