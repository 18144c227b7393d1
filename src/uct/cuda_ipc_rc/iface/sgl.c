/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "sgl.h"
#include "rma.h"

#include <uct/cuda_ipc_rc/md/rkey.h>

/* The arguments of a call */
typedef struct {
    uct_cuda_rc_direction_t direction;
    void *const *buffers;
    const size_t *lengths;
    const uint64_t *remote_addrs;
    const uct_rkey_t *rkeys;
    const size_t *counts;
    const size_t *strides;
    size_t count;
} uct_cuda_rc_sgl_t;

/* A list cannot be suspended half-way, so every stream that it may need must
 * have room now */
static ucs_status_t uct_cuda_rc_sgl_admit(uct_cuda_rc_ep_t *ep, uint32_t epoch)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);
    uct_cuda_rc_stream_t *stream;

    ucs_list_for_each (stream, &iface->streams, link) {
        if ((stream->index == ep->stream_index) &&
            uct_cuda_rc_pending_must_wait(iface, stream, epoch)) {
            ep->stream = stream;
            return UCS_ERR_NO_RESOURCE;
        }
    }

    return UCS_OK;
}

/* Whether the checks that the element `first` has just passed hold for element
 * `i` too. If not, it is posted in full, which also reports what is wrong. */
static int uct_cuda_rc_sgl_is_like(const uct_cuda_rc_ep_t *ep,
                                   const uct_cuda_rc_sgl_t *list, size_t first,
                                   size_t i)
{
    const uct_cuda_rc_iface_config_t *config = ep->stream->config;
    uct_cuda_rc_rkey_t *rkey   = (uct_cuda_rc_rkey_t *)list->rkeys[first];
    const uint64_t remote_addr = list->remote_addrs[i];
    const size_t length        = list->lengths[i];

    /* The launch checks a peer's memory again, but not this process's own */
    return (list->rkeys[i] == list->rkeys[first]) && (length > 0) &&
           ((length <= list->lengths[first]) ||
            (length <=
             ucs_min(config->kernel_max_size, config->peer_kernel_max_size))) &&
           ucx_cuda_range_contains(ep->local.base, ep->local.size,
                                   (uintptr_t)list->buffers[i], length) &&
           ucx_cuda_range_contains(rkey->address, rkey->length, remote_addr,
                                   length) &&
           ((rkey->hold != NULL) ||
            (uct_cuda_rc_rkey_check(rkey, remote_addr, length) == UCS_OK));
}

/* Appends the run after the element `first` to that one's operation, if it is
 * in the batch. Returns the first element that is left. */
static size_t uct_cuda_rc_sgl_append_run(uct_cuda_rc_ep_t *ep,
                                         const uct_cuda_rc_sgl_t *list,
                                         size_t first)
{
    const int is_put             = (list->direction == UCT_CUDA_RC_PUT);
    uct_cuda_rc_stream_t *stream = ep->stream;
    const ucx_cuda_copy_seg_t *seg;
    size_t i = first + 1;
    uint64_t shift;

    if (stream->launched == stream->posted) {
        return i;
    }

    seg   = &stream->batch.segs[stream->batch.num_segs - 1];
    shift = (is_put ? seg->dst : seg->src) - list->remote_addrs[first];
    for (; (i < list->count) && uct_cuda_rc_sgl_is_like(ep, list, first, i);
         ++i) {
        const CUdeviceptr local  = (uintptr_t)list->buffers[i];
        const CUdeviceptr remote = list->remote_addrs[i] + shift;

        if (!uct_cuda_rc_stream_append(stream, is_put ? remote : local,
                                       is_put ? local : remote,
                                       list->lengths[i])) {
            break;
        }
    }

    return i;
}

static ucs_status_t uct_cuda_rc_sgl_post(uct_cuda_rc_ep_t *ep,
                                         const uct_cuda_rc_sgl_t *list,
                                         uct_completion_t *comp)
{
    int num_posted = 0;
    ucs_status_t status;
    uct_cuda_rc_op_t op;

    if ((list->count > UCT_CUDA_RC_MAX_SGL) || (list->counts != NULL) ||
        (list->strides != NULL)) {
        ucs_error("cuda_rc takes lists of up to %d elements, without strides",
                  UCT_CUDA_RC_MAX_SGL);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_cuda_rc_rma_begin(ep, comp, &op);
    if (status == UCS_OK) {
        status = uct_cuda_rc_sgl_admit(ep, op.epoch);
    }

    op.is_listed = 1;
    for (size_t i = 0; (i < list->count) && !UCS_STATUS_IS_ERR(status);) {
        const uct_iov_t iov = {.buffer = list->buffers[i],
                               .length = list->lengths[i],
                               .count  = 1};

        status = uct_cuda_rc_rma_post_element(&op, list->direction, &iov,
                                              list->remote_addrs[i],
                                              list->rkeys[i], num_posted > 0);
        if (status == UCS_INPROGRESS) {
            ++num_posted;
            i = uct_cuda_rc_sgl_append_run(ep, list, i);
        } else {
            ++i;
        }
    }

    if (num_posted == 0) {
        return status;
    }

    uct_cuda_rc_stream_launch(ep->stream);
    if (comp != NULL) {
        comp->count += num_posted - 1;
    }

    /* The elements before the bad one are under way, so report the error when
     * they complete */
    if (UCS_STATUS_IS_ERR(status) && (comp != NULL)) {
        uct_completion_update_status(comp, status);
    } else if (UCS_STATUS_IS_ERR(status)) {
        uct_cuda_rc_ep_fail(ep, status);
    }
    return UCS_INPROGRESS;
}

ucs_status_t uct_cuda_rc_ep_put_sgl_zcopy(
        uct_ep_h ep, void *const *buffers, const size_t *lengths,
        const uct_mem_h *memhs, const uint64_t *remote_addrs,
        const uct_rkey_t *rkeys, const size_t *counts, const size_t *strides,
        size_t count, uct_completion_t *comp)
{
    const uct_cuda_rc_sgl_t list = {UCT_CUDA_RC_PUT, buffers, lengths,
                                    remote_addrs,    rkeys,   counts,
                                    strides,         count};

    return uct_cuda_rc_sgl_post(uct_cuda_rc_ep_of(ep), &list, comp);
}

ucs_status_t uct_cuda_rc_ep_get_sgl_zcopy(
        uct_ep_h ep, void *const *buffers, const size_t *lengths,
        const uct_mem_h *memhs, const uint64_t *remote_addrs,
        const uct_rkey_t *rkeys, const size_t *counts, const size_t *strides,
        size_t count, uct_completion_t *comp)
{
    const uct_cuda_rc_sgl_t list = {UCT_CUDA_RC_GET, buffers, lengths,
                                    remote_addrs,    rkeys,   counts,
                                    strides,         count};

    return uct_cuda_rc_sgl_post(uct_cuda_rc_ep_of(ep), &list, comp);
}
