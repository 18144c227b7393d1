/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "flush.h"
#include "pending.h"

static void uct_cuda_rc_iface_flush_streams(uct_cuda_rc_iface_t *iface)
{
    uct_cuda_rc_stream_t *stream;

    ucs_list_for_each (stream, &iface->streams, link) {
        uct_cuda_rc_stream_flush(stream);
    }
}

ucs_status_t uct_cuda_rc_iface_flush(uct_iface_h uct_iface, unsigned flags,
                                     uct_completion_t *comp)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);

    uct_cuda_rc_iface_flush_streams(iface);
    if (!ucs_list_is_empty(&iface->waiting_eps)) {
        /* UCP polls without a completion, and takes NO_RESOURCE for an error */
        return (comp == NULL) ? UCS_INPROGRESS : UCS_ERR_NO_RESOURCE;
    }

    return uct_cuda_rc_tracker_flush(&iface->tracker, iface->next_sn, comp);
}

ucs_status_t uct_cuda_rc_iface_fence(uct_iface_h uct_iface, unsigned flags)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);

    uct_cuda_rc_iface_flush_streams(iface);
    ++iface->epoch;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_ep_fence(uct_ep_h ep, unsigned flags)
{
    return uct_cuda_rc_iface_fence(ep->iface, flags);
}

ucs_status_t uct_cuda_rc_ep_flush(uct_ep_h uct_ep, unsigned flags,
                                  uct_completion_t *comp)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_ep->iface);
    uct_cuda_rc_ep_t *ep       = uct_cuda_rc_ep_of(uct_ep);
    const int is_cancel        = flags & UCT_FLUSH_FLAG_CANCEL;
    uct_cuda_rc_stream_t *stream;
    ucs_status_t status;

    ucs_list_for_each (stream, &iface->streams, link) {
        if (stream->index != ep->stream_index) {
            continue;
        }

        if (comp == NULL) {
            uct_cuda_rc_stream_flush(stream);
        } else {
            uct_cuda_rc_stream_flush_soon(stream);
        }
    }

    if (!is_cancel && !uct_cuda_rc_pending_take_turn(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_cuda_rc_tracker_flush(&ep->tracker, iface->next_sn, comp);

    /* An operation without a completion reports its failure only here */
    return ((status == UCS_OK) && !is_cancel) ? ep->status : status;
}
