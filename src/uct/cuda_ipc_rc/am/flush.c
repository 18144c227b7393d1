/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "flush.h"
#include "pending.h"
#include "window.h"

#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/iface/tracker.h>

#include <stdlib.h>

typedef struct {
    ucs_list_link_t link;
    uct_cuda_rc_am_ep_t *ep;
    uint64_t head; /* The endpoint's, at the call */
    uct_completion_t *comp;
    ucs_status_t status;
} uct_cuda_rc_am_flush_t;

/* A peer that has handled it all may be gone by now, and has lost nothing */
static ucs_status_t uct_cuda_rc_am_flush_status(uct_cuda_rc_am_ep_t *ep,
                                                uint64_t head)
{
    if (uct_cuda_rc_am_window_await(ep, ep->head - head)) {
        return UCS_INPROGRESS;
    }

    return uct_cuda_rc_am_window_is_within(ep, ep->head - head) ? UCS_OK :
                                                                  ep->status;
}

/* They are off the interface's list, as a callback may destroy any endpoint */
static unsigned uct_cuda_rc_am_flushes_complete(ucs_list_link_t *ended)
{
    uct_cuda_rc_am_flush_t *flush, *next;
    unsigned count = 0;

    ucs_list_for_each_safe (flush, next, ended, link) {
        uct_cuda_rc_complete(flush->comp, flush->status);
        free(flush);
        ++count;
    }

    return count;
}

void uct_cuda_rc_am_flushes_cancel(uct_cuda_rc_am_ep_t *ep)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(ep->super.iface);
    uct_cuda_rc_am_flush_t *flush, *next;
    UCS_LIST_HEAD(ended);

    ucs_list_for_each_safe (flush, next, &iface->flushes, link) {
        if (flush->ep == ep) {
            flush->status = UCS_ERR_CANCELED;
            uct_cuda_rc_am_list_move(&ended, &flush->link);
        }
    }

    (void)uct_cuda_rc_am_flushes_complete(&ended);
}

unsigned uct_cuda_rc_am_flushes_progress(uct_cuda_rc_am_iface_t *iface)
{
    uct_cuda_rc_am_flush_t *flush, *next;
    UCS_LIST_HEAD(ended);

    ucs_list_for_each_safe (flush, next, &iface->flushes, link) {
        flush->status = uct_cuda_rc_am_flush_status(flush->ep, flush->head);
        if (flush->status != UCS_INPROGRESS) {
            uct_cuda_rc_am_list_move(&ended, &flush->link);
        }
    }

    return uct_cuda_rc_am_flushes_complete(&ended);
}

int uct_cuda_rc_am_flushes_await(uct_cuda_rc_am_iface_t *iface)
{
    const uct_cuda_rc_am_flush_t *flush;
    int must_wait = 1;

    ucs_list_for_each (flush, &iface->flushes, link) {
        must_wait &= (uct_cuda_rc_am_flush_status(flush->ep, flush->head) ==
                      UCS_INPROGRESS);
    }

    return must_wait;
}

ucs_status_t uct_cuda_rc_am_ep_flush(uct_ep_h uct_ep, unsigned flags,
                                     uct_completion_t *comp)
{
    uct_cuda_rc_am_ep_t *ep = uct_cuda_rc_am_ep_of(uct_ep);
    uct_cuda_rc_am_flush_t *flush;
    ucs_status_t status;

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        uct_cuda_rc_am_flushes_cancel(ep);
        return UCS_OK;
    }

    if (ep->status != UCS_OK) {
        return ep->status;
    }

    if (!uct_cuda_rc_am_pending_take_turn(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_cuda_rc_am_flush_status(ep, ep->head);
    if ((status != UCS_INPROGRESS) || (comp == NULL)) {
        return status;
    }

    flush = malloc(sizeof(*flush));
    if (flush == NULL) {
        ucs_error("no memory for a flush");
        return UCS_ERR_NO_MEMORY;
    }

    *flush = (uct_cuda_rc_am_flush_t){.ep = ep, .head = ep->head, .comp = comp};
    ucs_list_add_tail(&uct_cuda_rc_am_iface_of(uct_ep->iface)->flushes,
                      &flush->link);
    return UCS_INPROGRESS;
}

ucs_status_t uct_cuda_rc_am_iface_flush(uct_iface_h uct_iface, unsigned flags,
                                        uct_completion_t *comp)
{
    const uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(uct_iface);

    if (comp != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    return ucs_list_is_empty(&iface->waiting_eps) ? UCS_OK : UCS_INPROGRESS;
}
