/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input drives a list worker that is connected to itself over a mock of
 * UCP. It greets, posts, probes and cancels, and damages, cuts, repeats and
 * drops the control messages. No memory may be touched but that of unreleased
 * requests, and all must be released once the connection is lost. */

#include "fuzz.h"

#include <ucp_ext/base/log.h>
#include <ucp_ext/list/access.h>
#include <ucp_ext/list/address.h>
#include <ucp_ext/list/listener.h>
#include <ucp_ext/list/progress.h>

#include <sanitizer/asan_interface.h>

#define MAX_REQUESTS 8
#define MAX_MESSAGES 64
#define ARRAY_LENGTH 6

/* For an array with gaps, and poison behind it */
#define ARRAY_ROOM 32

typedef struct {
    ucp_tag_t tag;
    size_t length;
    uint8_t bytes[320];
} packet_t;

static struct {
    ucp_ext_list_worker_t *worker;
    ucp_ext_list_peer_h peer;
    void (*on_error)(void *arg, ucp_ep_h ep, ucs_status_t status);
    ucp_ext_list_request_h requests[MAX_REQUESTS];
    char arrays[MAX_REQUESTS][2][ARRAY_ROOM];
    ucp_ext_list_request_h probe; /* The latest */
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

    FUZZ_REQUIRE((offset < sizeof(run.arrays)) && (offset % ARRAY_ROOM == 0) &&
                 (length == ARRAY_LENGTH));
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
        run.packets[run.num_sent].tag    = tag;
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
    if ((run.arrived == NULL) || (run.arrived->tag != tag)) {
        return NULL;
    }

    info->length = run.arrived->length;
    return (ucp_tag_message_h)run.arrived;
}

static ucs_status_ptr_t mock_recv_probed(ucp_worker_h worker, void *buffer,
                                         size_t length,
                                         ucp_tag_message_h message,
                                         const ucp_request_param_t *param)
{
    if (length > 0) {
        memcpy(buffer, run.arrived->bytes, length);
    }
    run.arrived = NULL;
    return NULL;
}

static ucs_status_t mock_ep_create(ucp_worker_h worker,
                                   const ucp_ep_params_t *params,
                                   ucp_ep_h *ep_p)
{
    run.on_error = params->err_handler.cb;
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

static ucs_status_t mock_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr)
{
    attr->transports.num_entries = 0;
    return UCS_OK;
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
                                 .ucp_ep_query         = mock_ep_query};

static void progress(void)
{
    FUZZ_REQUIRE(ucp_ext_list_lock(run.worker) == UCS_OK);
    while (ucp_ext_list_progress(run.worker) > 0) {
    }
    ucp_ext_list_unlock(run.worker);

    for (unsigned i = 0; i < run.num_requests; ++i) {
        if (is_released(run.requests[i])) {
            ASAN_POISON_MEMORY_REGION(run.arrays[i], sizeof(run.arrays[i]));
        }
    }
}

static void open_peer(void)
{
    static ucs_log_component_config_t silence;
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS};

    ucp_ext_log_bind(NULL, &silence, mock_status_string);
    ASAN_UNPOISON_MEMORY_REGION(&run, sizeof(run));
    memset(&run, 0, sizeof(run));
    ASAN_POISON_MEMORY_REGION(run.arrays, sizeof(run.arrays));
    run.worker = calloc(1, sizeof(*run.worker));
    FUZZ_REQUIRE(run.worker != NULL);
    run.worker->refcount = 1;
    run.worker->address  = ucp_ext_list_address_pack(0, "", 1,
                                                     &params.address_length);
    ucs_list_head_init(&run.worker->peers);
    ucs_list_head_init(&run.worker->ready);
    ucs_list_head_init(&run.worker->idle_buffers);
    ucs_list_head_init(&run.worker->listeners);
    run.worker->has_listened = 1;

    params.address = run.worker->address;
    FUZZ_REQUIRE(ucp_ext_list_peer_connect(run.worker, &params, &run.peer) ==
                 UCS_OK);
}

static void post(int is_send, uint8_t layout, uint8_t choice)
{
    static const int64_t shape[] = {2, 3}, strides[][2] = {{1, 2}, {6, 2}};
    static const char *const names[] = {"a", "b"};
    ucp_ext_list_params_t params = {.field_mask = UCP_EXT_LIST_PARAM_FIELD_TAG,
                                    .tag        = choice & 1,
                                    .header     = "h",
                                    .header_length = 1,
                                    .probe         = run.probe};
    const unsigned n             = run.num_requests;
    ucp_ext_list_array_t arrays[2];

    if (n == MAX_REQUESTS) {
        return;
    }

    if (layout & 16) {
        params.field_mask |= is_send ? UCP_EXT_LIST_PARAM_FIELD_HEADER :
                                       UCP_EXT_LIST_PARAM_FIELD_PROBE;
    }
    for (int i = 0; i < 2; ++i) {
        const int is_strided = (choice & 2) && (layout & (1 << i));

        arrays[i] = (ucp_ext_list_array_t){
                .buffer  = run.arrays[n][i],
                .length  = ARRAY_LENGTH,
                .memory  = UCP_EXT_LIST_MEMORY_HOST,
                .ndim    = choice & 2,
                .shape   = shape,
                .dtype   = (choice & 4) ? "int8" : NULL,
                .strides = is_strided ? strides[i] : NULL,
                .name    = (layout & 4) ? names[i ^ !(layout & 8)] : NULL};
        ASAN_UNPOISON_MEMORY_REGION(run.arrays[n][i],
                                    (is_strided && i) ? 11 : ARRAY_LENGTH);
    }
    run.num_requests += (is_send ? ucp_ext_list_send : ucp_ext_list_recv)(
                                run.peer, arrays, (choice >> 3) % 3, &params,
                                &run.requests[n]) == UCS_OK;
}

static void probe_or_greet(uint8_t choice)
{
    if (choice == 0) {
        FUZZ_REQUIRE(ucp_ext_list_lock(run.worker) == UCS_OK);
        ucp_ext_list_listener_greet(run.peer, 1);
        ucp_ext_list_unlock(run.worker);
    } else if ((choice & 1) && (run.probe != NULL)) {
        ucp_ext_list_reject(run.peer, run.probe, "no");
    } else if ((run.num_requests < MAX_REQUESTS) &&
               (ucp_ext_list_probe(run.peer, NULL, &run.probe) == UCS_OK)) {
        run.requests[run.num_requests++] = run.probe;
    }
}

static void take_step(uint8_t kind, uint8_t where, uint8_t what)
{
    packet_t *next = &run.packets[run.num_delivered % MAX_MESSAGES];

    switch (kind % 10) {
    case 0:
    case 1:
        post(kind & 1, where, what);
        break;
    case 2:
        if (run.num_requests > 0) {
            ((what & 1) ? ucp_ext_list_request_cancel :
                          ucp_ext_list_request_withdraw)(
                    run.requests[where % run.num_requests]);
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
    case 6:
        probe_or_greet(what);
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
    ucp_ext_list_peer_t *peer;

    open_peer();
    for (size_t i = 0; i + 3 <= size; i += 3) {
        take_step(data[i], data[i + 1], data[i + 2]);
    }

    /* A damaged greeting makes further peers */
    ucs_list_for_each (peer, &run.worker->peers, link) {
        run.on_error(peer, peer->control_ep, UCS_ERR_CONNECTION_RESET);
    }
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
