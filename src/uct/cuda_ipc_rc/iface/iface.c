/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "iface.h"

ucs_status_t uct_cuda_rc_iface_get_stream(uct_cuda_rc_iface_t *iface,
                                          uct_cuda_rc_context_t *context,
                                          unsigned index,
                                          uct_cuda_rc_stream_t **stream_p)
{
    uct_cuda_rc_stream_t *stream;
    ucs_status_t status;

    ucs_list_for_each (stream, &iface->streams, link) {
        if ((stream->context == context) && (stream->index == index)) {
            *stream_p = stream;
            return UCS_OK;
        }
    }

    status = uct_cuda_rc_stream_create(context, &iface->config, &stream);
    if (status != UCS_OK) {
        return status;
    }

    stream->index                = index;
    stream->wakeup.eventfd       = &iface->eventfd;
    stream->detour.stagings_left = &iface->stagings_left;
    stream->detour.outstanding   = &iface->tracker.outstanding;
    ucs_list_add_tail(&iface->streams, &stream->link);
    *stream_p = stream;
    return UCS_OK;
}
