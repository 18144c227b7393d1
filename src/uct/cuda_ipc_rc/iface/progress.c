/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "progress.h"
#include "pending.h"

#include <uct/cuda_ipc_rc/base/counters.h>

void uct_cuda_rc_progress_complete(uct_cuda_rc_iface_t *iface,
                                   const uct_cuda_rc_op_t *op,
                                   ucs_status_t status)
{
    uct_cuda_rc_ep_t *ep = op->ep;
    UCS_LIST_HEAD(flushes);

    if (ep->local_sn == op->sn) {
        ep->local.size = 0;
    }

    if (ucs_unlikely(status != UCS_OK)) {
        uct_cuda_rc_count(UCT_CUDA_RC_ERRORS, 1);
        uct_cuda_rc_ep_fail(ep, status);
    }

    uct_cuda_rc_tracker_complete(&ep->tracker, op->sn, status, &flushes);
    uct_cuda_rc_tracker_complete(&iface->tracker, op->sn, status, &flushes);

    if (op->comp != NULL) {
        uct_cuda_rc_complete(op->comp, status);
    }
    uct_cuda_rc_flushes_complete(&flushes);
}

unsigned uct_cuda_rc_progress_stream(uct_cuda_rc_iface_t *iface,
                                     uct_cuda_rc_stream_t *stream)
{
    /* Callbacks that post again must not keep progress here for ever */
    const uint32_t limit = uct_cuda_rc_stream_outstanding(stream);
    unsigned count       = 0;
    ucs_status_t status;
    uct_cuda_rc_op_t op;

    while ((count < limit) && uct_cuda_rc_stream_pop(stream, &op, &status)) {
        if (op.has_ref) {
            uct_cuda_rc_import_put(op.import);
        }
        if (op.ep != NULL) {
            uct_cuda_rc_progress_complete(iface, &op, status);
        }
        ++count;
    }

    return count;
}

/* Calls the error handler for each endpoint that has failed, and counts them */
static unsigned uct_cuda_rc_progress_failures(uct_cuda_rc_iface_t *iface)
{
    unsigned count = 0;

    for (; !ucs_list_is_empty(&iface->failed_eps); ++count) {
        uct_cuda_rc_ep_t *ep = ucs_list_extract_head(
                &iface->failed_eps, uct_cuda_rc_ep_t, failed_link);

        ucs_list_head_init(&ep->failed_link);
        uct_cuda_rc_base_iface_report(&ep->super, ep->status);
    }

    return count;
}

unsigned uct_cuda_rc_iface_progress(uct_iface_h uct_iface)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);
    uct_cuda_rc_stream_t *stream;
    unsigned count = 0;

    ucs_list_for_each (stream, &iface->streams, link) {
        if (!uct_cuda_rc_burst_goes_on(&stream->burst) &&
            (uct_cuda_rc_stream_outstanding(stream) > 0)) {
            /* Unlaunched copies count as progress, so that a caller who
             * progresses until nothing happens has launched them */
            count += uct_cuda_rc_stream_poll(stream);
            count += uct_cuda_rc_progress_stream(iface, stream);
        }
    }

    count += uct_cuda_rc_progress_failures(iface);
    if (!ucs_list_is_empty(&iface->waiting_eps)) {
        count += uct_cuda_rc_pending_dispatch(iface);
    }

    return count;
}

void uct_cuda_rc_iface_progress_enable(uct_iface_h uct_iface, unsigned flags)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);

    iface->ucx->uct_base_iface_progress_enable(uct_iface, flags);

    /* UCP arms only active interfaces, and activates one at its first
     * operation. A thread that is asleep already has not armed us, so act as if
     * it had. */
    iface->is_armed = 1;
}
