/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "route.h"
#include "data.h"
#include "manifest.h"
#include "operation.h"
#include "request.h"
#include "staging.h"

#include <common/cuda_call.h>

#include <stdlib.h>

/* For less, the receiver's own upload is sooner done */
#define UCP_EXT_LIST_MIN_UPLOAD (64 * UCS_KBYTE)

/* The first UCX that gets from a GPU to the host over cuda_rc */
#define UCP_EXT_LIST_HOST_GET_UCX 20

typedef struct {
    ucp_ext_list_request_t *request;
    const ucp_ext_list_manifest_t *manifest;
    int gets_to_gpu;
    int gets_to_host;
    size_t counts[UCP_EXT_LIST_ROUTE_BUFFER + 1]; /* By route */
} ucp_ext_list_plan_t;

static ucp_ext_list_route_t
ucp_ext_list_route_of(const ucp_ext_list_plan_t *plan,
                      const ucp_ext_list_item_t *array)
{
    const ucp_ext_list_entry_t *entry = &plan->manifest->entries[array->source];
    const int is_flat                 = array->is_like_source ||
                        (array->order == UCP_EXT_LIST_CONTIGUOUS);

    if ((array->size == 0) || array->is_repeated) {
        return UCP_EXT_LIST_ROUTE_NONE;
    }
    if (!array->is_on_gpu && !entry->is_on_gpu) {
        return array->is_like_source ? UCP_EXT_LIST_ROUTE_MESSAGE :
                                       UCP_EXT_LIST_ROUTE_INLINE;
    }
    if (!(array->is_on_gpu ? plan->gets_to_gpu :
                             (plan->gets_to_host && is_flat))) {
        return UCP_EXT_LIST_ROUTE_INLINE;
    }

    if (array->is_like_source && (entry->key != UCP_EXT_LIST_NO_KEY)) {
        return UCP_EXT_LIST_ROUTE_GET;
    }
    if (!plan->request->peer->has_cuda_rc) {
        return UCP_EXT_LIST_ROUTE_INLINE;
    }
    if (entry->is_on_gpu) {
        return UCP_EXT_LIST_ROUTE_BUFFER;
    }
    return ((array->size >= UCP_EXT_LIST_MIN_UPLOAD) &&
            (array->is_like_source ||
             (ucp_ext_list_manifest_array(plan->manifest, array->source)
                      .strides == NULL))) ?
                   UCP_EXT_LIST_ROUTE_UPLOAD :
                   UCP_EXT_LIST_ROUTE_INLINE;
}

/* Whether one get can take both, as they touch on both sides */
static int ucp_ext_list_route_joins(const ucp_ext_list_plan_t *plan,
                                    const ucp_ext_list_item_t *array,
                                    const ucp_ext_list_item_t *next)
{
    const ucp_ext_list_entry_t *entries = plan->manifest->entries;

    return array->is_on_gpu && (next->allocation == array->allocation) &&
           (next->address == array->address + array->size) &&
           (entries[next->source].key == entries[array->source].key) &&
           (entries[next->source].address ==
            entries[array->source].address + array->size) &&
           (ucp_ext_list_route_of(plan, next) == UCP_EXT_LIST_ROUTE_GET);
}

static void ucp_ext_list_route_get(const ucp_ext_list_plan_t *plan)
{
    ucp_ext_list_request_t *request = plan->request;
    ucp_ext_list_item_t *end        = request->arrays + request->count;
    const ucp_ext_list_entry_t *entry;
    ucp_ext_list_item_t *last;

    for (ucp_ext_list_item_t *first = request->arrays;
         (first < end) && (request->peer->failure == UCS_OK);
         first = last + 1) {
        last = first;
        if (ucp_ext_list_route_of(plan, first) != UCP_EXT_LIST_ROUTE_GET) {
            continue;
        }

        while ((last + 1 < end) &&
               ucp_ext_list_route_joins(plan, last, last + 1)) {
            ++last;
        }

        entry = &plan->manifest->entries[first->source];
        ucp_ext_list_data_get(first, first->address,
                              last->address + last->size - first->address,
                              entry->address, request->rkeys[entry->key]);
    }
}

/* The steps are sorted by route, so that chunks are full */
static void ucp_ext_list_route_ask(const ucp_ext_list_plan_t *plan)
{
    ucp_ext_list_request_t *request    = plan->request;
    const ucp_ext_list_header_t header = {
            .type       = UCP_EXT_LIST_MESSAGE_REQUEST_DATA,
            .send_id    = request->remote_id,
            .receive_id = request->id};
    const size_t num_messages = plan->counts[UCP_EXT_LIST_ROUTE_MESSAGE];
    size_t places[ucs_static_array_size(plan->counts)] = {0}, count = 0;
    ucp_ext_list_message_t *message;
    ucp_ext_list_step_t *steps;

    for (int route = UCP_EXT_LIST_ROUTE_MESSAGE;
         route <= UCP_EXT_LIST_ROUTE_BUFFER; ++route) {
        places[route] = count;
        count += plan->counts[route];
    }
    if (count == 0) {
        return;
    }

    message = ucp_ext_list_message_new(&header, count * sizeof(*steps));
    if (message == NULL) {
        ucp_ext_list_note_failure(request->peer, UCS_ERR_NO_MEMORY);
        return;
    }

    steps = (ucp_ext_list_step_t *)message->body;
    for (uint32_t i = 0; i < request->count; ++i) {
        ucp_ext_list_item_t *array       = &request->arrays[i];
        const ucp_ext_list_route_t route = ucp_ext_list_route_of(plan, array);

        if (route == UCP_EXT_LIST_ROUTE_MESSAGE) {
            ucp_ext_list_data_receive(array);
        }
        if (route >= UCP_EXT_LIST_ROUTE_MESSAGE) {
            steps[places[route]++] = (ucp_ext_list_step_t){
                    i, route, array->is_like_source};
        }
    }

    ucp_ext_list_staging_start(request, steps + num_messages,
                               count - num_messages);
    if (request->peer->failure != UCS_OK) {
        free(message);
        return;
    }

    for (size_t i = 0; i < count; ++i) {
        steps[i].index = request->arrays[steps[i].index].source;
    }

    /* UCP may have the sender write a tag message into its place */
    request->is_exposed = (num_messages > 0);
    ucp_ext_list_message_send(request->peer, message);
}

/* The transports map and copy in the context that is current */
static void ucp_ext_list_route_get_in(const ucp_ext_list_plan_t *plan,
                                      const ucp_ext_list_message_t *manifest,
                                      CUcontext context)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status = ucx_cuda_enter(context, &scope);

    if (status == UCS_OK) {
        status = ucp_ext_list_manifest_unpack(manifest, plan->request);
        if (status == UCS_OK) {
            ucp_ext_list_route_get(plan);
        }
        ucx_cuda_leave(&scope);
    }
    ucp_ext_list_note_failure(plan->request->peer, status);
}

void ucp_ext_list_route_receive(ucp_ext_list_request_t *request,
                                const ucp_ext_list_message_t *manifest)
{
    const ucp_ext_list_peer_t *peer = request->peer;
    CUcontext context               = ucp_ext_list_request_context(request);
    ucp_ext_list_plan_t plan        = {.request  = request,
                                       .manifest = ucp_ext_list_manifest_of(manifest)};

    /* Between machines, a network card may read the GPU */
    plan.gets_to_gpu = peer->has_gpu_lane ||
                       (plan.manifest->machine != peer->worker->machine);
    plan.gets_to_host = peer->has_cuda_rc && (context != NULL) &&
                        (ucp_ext_own_ucx.minor_version >=
                         UCP_EXT_LIST_HOST_GET_UCX);
    for (uint32_t i = 0; i < request->count; ++i) {
        ++plan.counts[ucp_ext_list_route_of(&plan, &request->arrays[i])];
    }

    ucp_ext_list_route_ask(&plan);
    if ((plan.counts[UCP_EXT_LIST_ROUTE_GET] > 0) &&
        (peer->failure == UCS_OK)) {
        ucp_ext_list_route_get_in(&plan, manifest, context);
    }
}

static int ucp_ext_list_route_suits(const ucp_ext_list_step_t *step,
                                    const ucp_ext_list_item_t *array)
{
    if ((array->size == 0) ||
        (step->is_like_source && !ucp_ext_list_is_dense(array))) {
        return 0;
    }

    switch (step->route) {
    case UCP_EXT_LIST_ROUTE_MESSAGE:
        return !array->is_on_gpu && step->is_like_source;
    case UCP_EXT_LIST_ROUTE_INLINE:
        return 1;
    case UCP_EXT_LIST_ROUTE_UPLOAD:
        return !array->is_on_gpu && (step->is_like_source ||
                                     (array->order == UCP_EXT_LIST_CONTIGUOUS));
    case UCP_EXT_LIST_ROUTE_BUFFER:
        return array->is_on_gpu;
    default:
        return 0;
    }
}

int ucp_ext_list_route_send(ucp_ext_list_request_t *request,
                            const ucp_ext_list_message_t *data_request)
{
    const ucp_ext_list_step_t *steps = (const void *)data_request->body;
    const size_t count               = data_request->length / sizeof(*steps);
    size_t num_messages              = 0;

    if (request->is_asked) {
        return 0;
    }

    for (size_t i = 0; i < count; ++i) {
        if ((steps[i].index >= request->count) ||
            ((i > 0) && (steps[i].route < steps[i - 1].route)) ||
            !ucp_ext_list_route_suits(&steps[i],
                                      &request->arrays[steps[i].index])) {
            return 0;
        }
        request->arrays[steps[i].index].is_like_source |=
                (steps[i].is_like_source != 0);
        num_messages += (steps[i].route == UCP_EXT_LIST_ROUTE_MESSAGE);
    }

    request->is_asked  = 1;
    request->remote_id = data_request->header.receive_id;
    for (size_t i = 0; i < num_messages; ++i) {
        ucp_ext_list_data_send(&request->arrays[steps[i].index]);
    }
    ucp_ext_list_staging_start(request, steps + num_messages,
                               count - num_messages);
    return 1;
}
