/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rma.h"
#include "wakeup.h"

#include <common/invariant.h>
#include <uct/cuda_ipc_rc/md/rkey.h>

#include <inttypes.h>

static ucs_status_t uct_cuda_rc_remote_check(uct_cuda_rc_ep_t *ep,
                                             uct_cuda_rc_rkey_t *rkey,
                                             uint64_t address, size_t length)
{
    ucs_status_t status;

    if (!ucx_cuda_range_contains(rkey->address, rkey->length, address,
                                 length)) {
        ucs_error("remote range 0x%" PRIx64
                  " of %zu bytes is outside its key, 0x%" PRIx64 " of %" PRIu64
                  " bytes",
                  address, length, rkey->address, rkey->length);
        return UCS_ERR_INVALID_ADDR;
    }

    /* A program frees or remaps only once the key's operations have completed
     */
    if (ucs_unlikely(uct_cuda_rc_rkey_is_polled(rkey)) &&
        ((atomic_exchange(&rkey->refreshed_after, ep->tracker.completed) !=
          ep->tracker.completed) ||
         (ep->tracker.outstanding == 0))) {
        uct_cuda_rc_rkey_refresh(rkey);
    }

    status = uct_cuda_rc_rkey_check(rkey, address, length);
    if (ucs_unlikely(status == UCS_ERR_INVALID_ADDR)) {
        ucs_error("the memory at remote address 0x%" PRIx64 " has been freed",
                  address);
    } else if (ucs_unlikely(status == UCS_ERR_CONNECTION_RESET)) {
        uct_cuda_rc_ep_fail(ep, status);
        uct_cuda_rc_wakeup_interrupt(uct_cuda_rc_iface_of(ep->super.iface));
    }

    return status;
}

/* Skips empty iov elements, and checks the others against the key */
static ucs_status_t
uct_cuda_rc_pieces_from_iov(uct_cuda_rc_ep_t *ep, const uct_iov_t *iov,
                            size_t iovcnt, uint64_t remote_addr,
                            uct_cuda_rc_rkey_t *rkey,
                            uct_cuda_rc_piece_t *pieces, size_t *num_pieces_p)
{
    uct_cuda_rc_piece_t *piece;
    ucs_status_t status;
    size_t length;

    if (iovcnt > UCT_CUDA_RC_MAX_IOV) {
        ucs_error("%zu iov elements, but cuda_rc takes at most %d", iovcnt,
                  UCT_CUDA_RC_MAX_IOV);
        return UCS_ERR_INVALID_PARAM;
    }

    *num_pieces_p = 0;
    for (size_t i = 0; i < iovcnt; ++i) {
        if (__builtin_mul_overflow(iov[i].length, iov[i].count, &length) ||
            ((iov[i].count > 1) && (iov[i].stride != 0) &&
             (iov[i].stride != iov[i].length))) {
            ucs_error("iov element %zu is strided or too long for cuda_rc", i);
            return UCS_ERR_INVALID_PARAM;
        }

        if (length == 0) {
            continue;
        }

        if ((iov[i].buffer == NULL) || (rkey == NULL) ||
            ((uct_rkey_t)rkey == UCT_INVALID_RKEY)) {
            ucs_error("a copy needs a local buffer and a cuda_rc key");
            return UCS_ERR_INVALID_PARAM;
        }

        status = uct_cuda_rc_remote_check(ep, rkey, remote_addr, length);
        if (status != UCS_OK) {
            return status;
        }

        piece  = &pieces[(*num_pieces_p)++];
        *piece = (uct_cuda_rc_piece_t){.address = (uintptr_t)iov[i].buffer,
                                       .length  = length};
        status = uct_cuda_rc_piece_lookup(ep, piece) ?
                         UCS_OK :
                         uct_cuda_rc_piece_query(piece);
        if (status != UCS_OK) {
            return status;
        }

        remote_addr += length;
    }

    return UCS_OK;
}

/* Sets ep->stream, in the local buffer's context if it has one */
static ucs_status_t uct_cuda_rc_rma_route(uct_cuda_rc_ep_t *ep,
                                          const uct_cuda_rc_rkey_t *rkey,
                                          uct_cuda_rc_context_t *context,
                                          uct_cuda_rc_view_t *view)
{
    ucs_status_t status;

    status = uct_cuda_rc_rkey_view(rkey, context, UCT_CUDA_RC_MAP_FOR_KERNEL,
                                   view);
    if (status != UCS_OK) {
        ucs_error("the memory at remote address 0x%" PRIx64
                  " can no longer be mapped",
                  rkey->address);
        return status;
    }

    UCX_CUDA_ASSERT(view->context != NULL);
    context = (context != NULL) ? context : view->context;
    if (ucs_likely((ep->stream != NULL) && (ep->stream->context == context))) {
        return UCS_OK;
    }

    return uct_cuda_rc_iface_get_stream(uct_cuda_rc_iface_of(ep->super.iface),
                                        context, ep->stream_index, &ep->stream);
}

/* Decides how to make a copy that does not qualify for the batch, or whose
 * remote side only a kernel can reach */
static ucs_status_t uct_cuda_rc_rma_plan(uct_cuda_rc_copy_t *copy,
                                         uct_cuda_rc_direction_t direction,
                                         const uct_cuda_rc_local_t *local,
                                         const uct_cuda_rc_view_t *view,
                                         const uct_cuda_rc_stream_t *stream,
                                         int remote_suits_kernel)
{
    const CUdevice device     = stream->context->super.device;
    const int is_put          = (direction == UCT_CUDA_RC_PUT);
    const int is_between_gpus = (local->context != NULL) &&
                                ((local->context->super.device != device) ||
                                 (view->context->super.device != device));

    if (local->size == 0) {
        copy->pageable_side = is_put ? UCT_CUDA_RC_SIDE_SRC :
                                       UCT_CUDA_RC_SIDE_DST;
    }

    /* A memcpy of host memory does not wait for the compute engine, so a lone
     * copy finishes sooner that way. But the kernel makes a burst of short
     * copies at a fraction of the cost. */
    if ((local->mapped_in == view->context->super.handle) &&
        stream->has_kernel &&
        (copy->length <= stream->config->peer_kernel_max_size) &&
        (uct_cuda_rc_stream_outstanding(stream) > 0) && remote_suits_kernel) {
        copy->is_on_one_gpu = 0;
        copy->is_batched    = 1;
        return UCS_OK;
    }

    if (!view->needs_kernel) {
        if (is_between_gpus) {
            copy->dst_context =
                    (is_put ? view->context : local->context)->super.handle;
            copy->src_context =
                    (is_put ? local->context : view->context)->super.handle;
        }
        return UCS_OK;
    }

    if (is_between_gpus || (stream->context != view->context) ||
        !stream->has_kernel) {
        ucs_error("the remote buffer is mapped for kernels only, and no kernel "
                  "can make this copy; unpack its key again later");
        return UCS_ERR_UNREACHABLE;
    }

    /* Rule out the detour, since it is made of memcpys too */
    copy->is_on_one_gpu = 0;
    copy->is_batched    = local->suits_kernel &&
                       (local->context == view->context) &&
                       (copy->length <= UCS_GBYTE);
    copy->kernel_side = is_put ? UCT_CUDA_RC_SIDE_DST : UCT_CUDA_RC_SIDE_SRC;
    return UCS_OK;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_cuda_rc_rma_post(
        uct_cuda_rc_ep_t *ep, uct_cuda_rc_direction_t direction,
        const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
        uct_cuda_rc_rkey_t *rkey, uct_cuda_rc_op_t *op, int is_admitted)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);
    uct_cuda_rc_piece_t pieces[UCT_CUDA_RC_MAX_IOV];
    uct_cuda_rc_copy_t copies[UCT_CUDA_RC_MAX_IOV];
    size_t num_pieces, kernel_max_size;
    int is_on_one_gpu;
    uct_cuda_rc_view_t view;
    ucs_status_t status;

    status = uct_cuda_rc_pieces_from_iov(ep, iov, iovcnt, remote_addr, rkey,
                                         pieces, &num_pieces);
    if ((status != UCS_OK) || (num_pieces == 0)) {
        return status;
    }

    status = uct_cuda_rc_rma_route(ep, rkey, pieces[0].allocation.context,
                                   &view);
    if (status != UCS_OK) {
        return status;
    }

    if (!is_admitted && ucs_unlikely(uct_cuda_rc_pending_must_wait(
                                iface, ep->stream, op->epoch))) {
        return UCS_ERR_NO_RESOURCE;
    }

    is_on_one_gpu = (view.import == NULL) ||
                    (view.import->allocation.gpu_id == view.context->gpu_id);

    kernel_max_size = is_on_one_gpu ? iface->config.kernel_max_size :
                                      iface->config.peer_kernel_max_size;
    remote_addr += view.shift;
    for (size_t i = 0; i < num_pieces; ++i) {
        copies[i] = (uct_cuda_rc_copy_t){
                .dst    = (direction == UCT_CUDA_RC_PUT) ? remote_addr :
                                                           pieces[i].address,
                .src    = (direction == UCT_CUDA_RC_PUT) ? pieces[i].address :
                                                           remote_addr,
                .length = pieces[i].length,
                .is_on_one_gpu = is_on_one_gpu,
                .is_batched    = (pieces[i].length <= kernel_max_size) &&
                              pieces[i].allocation.suits_kernel &&
                              rkey->suits_kernel && ep->stream->has_kernel &&
                              (pieces[i].allocation.context == view.context) &&
                              (ep->stream->context == view.context)};
        if (ucs_unlikely(!copies[i].is_batched || view.needs_kernel)) {
            status = uct_cuda_rc_rma_plan(&copies[i], direction,
                                          &pieces[i].allocation, &view,
                                          ep->stream, rkey->suits_kernel);
            if (status != UCS_OK) {
                return status;
            }
        }
        remote_addr += pieces[i].length;
    }

    op->import = view.import;
    uct_cuda_rc_post(op, pieces, copies, num_pieces);
    return UCS_INPROGRESS;
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_cuda_rc_rma(uct_ep_h uct_ep, uct_cuda_rc_direction_t direction,
                const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
                uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_cuda_rc_ep_t *ep = uct_cuda_rc_ep_of(uct_ep);
    uct_cuda_rc_op_t op;
    const ucs_status_t status = uct_cuda_rc_rma_begin(ep, comp, &op);

    return (status != UCS_OK) ?
                   status :
                   uct_cuda_rc_rma_post(ep, direction, iov, iovcnt, remote_addr,
                                        (uct_cuda_rc_rkey_t *)rkey, &op, 0);
}

ucs_status_t uct_cuda_rc_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_cuda_rc_rma(ep, UCT_CUDA_RC_PUT, iov, iovcnt, remote_addr, rkey,
                           comp);
}

ucs_status_t uct_cuda_rc_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_cuda_rc_rma(ep, UCT_CUDA_RC_GET, iov, iovcnt, remote_addr, rkey,
                           comp);
}

ucs_status_t uct_cuda_rc_rma_post_element(const uct_cuda_rc_op_t *op,
                                          uct_cuda_rc_direction_t direction,
                                          const uct_iov_t *iov,
                                          uint64_t remote_addr, uct_rkey_t rkey,
                                          int is_admitted)
{
    uct_cuda_rc_op_t copy = *op;

    return uct_cuda_rc_rma_post(op->ep, direction, iov, 1, remote_addr,
                                (uct_cuda_rc_rkey_t *)rkey, &copy, is_admitted);
}
