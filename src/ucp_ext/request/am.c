/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "am.h"

#include <ucp_ext/base/check.h>
#include <ucp_ext/base/ucp_private.h>
#include <ucp_ext/base/ucx.h>

#include <sched.h>
#include <stdlib.h>

/* Kept until the worker is destroyed, since two threads may replace one id's
 * handler in either order */
typedef struct {
    unsigned id;
    ucp_am_recv_callback_t callback;
    void *arg;
    ucs_list_link_t link;
} ucp_ext_am_handler_t;

/* The messages whose handlers this thread is in, innermost first */
typedef struct ucp_ext_am_frame {
    const void *data_desc;
    int is_kept;
    struct ucp_ext_am_frame *outer;
} ucp_ext_am_frame_t;

static _Thread_local ucp_ext_am_frame_t *ucp_ext_am_frames;

/* If a handler returns UCS_OK before the receive has started, UCP frees the
 * descriptor and tells the sender that all went well */
static ucs_status_t ucp_ext_am_on_message(void *arg, const void *header,
                                          size_t header_length, void *data,
                                          size_t length,
                                          const ucp_am_recv_param_t *param)
{
    ucp_ext_am_frame_t frame = {.data_desc = data, .outer = ucp_ext_am_frames};
    const ucp_ext_am_handler_t *handler = arg;
    ucs_status_t status;

    ucp_ext_am_frames = &frame;
    status = handler->callback(handler->arg, header, header_length, data,
                               length, param);
    ucp_ext_am_frames = frame.outer;
    return frame.is_kept ? UCS_INPROGRESS : status;
}

void ucp_ext_am_keep(const void *data_desc)
{
    for (ucp_ext_am_frame_t *frame = ucp_ext_am_frames; frame != NULL;
         frame                     = frame->outer) {
        frame->is_kept |= (frame->data_desc == data_desc);
    }
}

static int ucp_ext_am_is_in_handler(const void *data_desc)
{
    const ucp_ext_am_frame_t *frame = ucp_ext_am_frames;

    while ((frame != NULL) && (frame->data_desc != data_desc)) {
        frame = frame->outer;
    }
    return frame != NULL;
}

ucs_status_ptr_t ucp_ext_am_receive(ucp_worker_h worker, void *data_desc,
                                    void *buffer, size_t count,
                                    const ucp_request_param_t *param)
{
    const uint16_t in_handler = UCP_RECV_DESC_FLAG_MALLOC |
                                UCP_RECV_DESC_FLAG_AM_CB_INPROGRESS;
    volatile ucp_recv_desc_tail_t *tail;
    ucs_status_ptr_t result;

    if (!ucp_ext_ucx.may_misfree_assembled_am ||
        ucp_ext_am_is_in_handler(data_desc)) {
        return ucp_ext_ucx.ucp_am_recv_data_nbx(worker, data_desc, buffer,
                                                count, param);
    }

    /* Wait out a handler on another thread, as UCP's worker lock would
     * anyway */
    tail = (ucp_recv_desc_tail_t *)data_desc - 1;
    while (tail->flags == in_handler) {
        sched_yield();
    }

    if (tail->flags != UCP_RECV_DESC_FLAG_MALLOC) {
        return ucp_ext_ucx.ucp_am_recv_data_nbx(worker, data_desc, buffer,
                                                count, param);
    }

    /* Pretend that the handler is running: UCP then copies at once, and leaves
     * the memory for ucp_am_data_release() to free */
    tail->flags = in_handler;
    result = ucp_ext_ucx.ucp_am_recv_data_nbx(worker, data_desc, buffer, count,
                                              param);
    ucp_ext_ucx.ucp_am_data_release(worker, data_desc);
    return result;
}

/* Unlike ucp_am_data_release(), an empty receive takes the worker's lock, and
 * is legal inside the message's own handler. It always completes at once. */
void ucp_ext_am_discard(ucp_ext_worker_h ext, void *data_desc)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
            .memory_type  = UCS_MEMORY_TYPE_HOST};

    (void)ucp_ext_am_receive(ext->worker, data_desc, NULL, 0, &param);
}


ucs_status_t
ucp_ext_worker_set_am_recv_handler(ucp_ext_worker_h ext,
                                   const ucp_am_handler_param_t *param)
{
    const uint64_t id_and_callback = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                     UCP_AM_HANDLER_PARAM_FIELD_CB;
    ucp_ext_am_handler_t *handler;
    ucp_am_handler_param_t wrapped;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(ext != NULL) || !UCP_EXT_REQUIRE(param != NULL) ||
        !UCP_EXT_REQUIRE((param->field_mask & id_and_callback) ==
                         id_and_callback)) {
        return UCS_ERR_INVALID_PARAM;
    }

    handler = malloc(sizeof(*handler));
    if (handler == NULL) {
        ucs_error("no memory for an active message handler");
        return UCS_ERR_NO_MEMORY;
    }

    *handler = (ucp_ext_am_handler_t){
            .id       = param->id,
            .callback = param->cb,
            .arg      = (param->field_mask & UCP_AM_HANDLER_PARAM_FIELD_ARG) ?
                                param->arg :
                                NULL};

    /* Persistent, so that a short message has a descriptor too */
    wrapped = (ucp_am_handler_param_t){
            .field_mask = id_and_callback | UCP_AM_HANDLER_PARAM_FIELD_ARG |
                          UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
            .id    = param->id,
            .flags = UCP_AM_FLAG_PERSISTENT_DATA |
                     ((param->field_mask & UCP_AM_HANDLER_PARAM_FIELD_FLAGS) ?
                              param->flags :
                              0),
            .cb  = (param->cb != NULL) ? ucp_ext_am_on_message : NULL,
            .arg = handler};
    status = ucp_ext_ucx.ucp_worker_set_am_recv_handler(ext->worker, &wrapped);
    if (status != UCS_OK) {
        free(handler);
        return status;
    }

    ucp_ext_worker_lock(ext);

    ucs_list_add_tail(&ext->am_handlers, &handler->link);
    ucp_ext_worker_unlock(ext);
    return UCS_OK;
}

void ucp_ext_am_cleanup(ucp_ext_worker_h ext)
{
    ucp_am_handler_param_t none = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                 UCP_AM_HANDLER_PARAM_FIELD_CB};
    ucp_ext_am_handler_t *handler, *next;

    ucs_list_for_each_safe (handler, next, &ext->am_handlers, link) {
        /* Removing a handler cannot fail for an id that UCP has accepted */
        none.id = handler->id;
        (void)ucp_ext_ucx.ucp_worker_set_am_recv_handler(ext->worker, &none);
        free(handler);
    }
}
