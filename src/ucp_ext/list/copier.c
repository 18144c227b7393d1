/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copier.h"
#include "format.h"
#include "operation.h"

#include "strides_kernel.fatbin.h"

#include <common/context_cache.h>
#include <common/pointer.h>
#include <ucs/sys/math.h>

#include <limits.h>
#include <string.h>

/* A longer copy is worth a call of the driver */
#define UCP_EXT_LIST_MAX_BATCHED (4 * UCS_MBYTE)

/* These two are constant, and never freed */
typedef struct ucp_ext_list_gpu {
    ucx_cuda_context_t super;
    CUstream stream;
} ucp_ext_list_gpu_t;

/* Apart from the stream, so that a memcpy does not wait for their load */
typedef struct {
    ucx_cuda_context_t super;
    ucx_cuda_copy_kernel_t batch;
    CUfunction strided;
    CUdeviceptr counters; /* A batch writes two, which nobody reads */
} ucp_ext_list_kernels_t;

static ucs_status_t ucp_ext_list_gpu_init(ucx_cuda_context_t *entry)
{
    /* The driver takes this for its highest priority */
    return UCX_CUDA_TRY(cuStreamCreateWithPriority,
                        &ucs_derived_of(entry, ucp_ext_list_gpu_t)->stream,
                        CU_STREAM_NON_BLOCKING, INT_MIN);
}

static ucs_status_t ucp_ext_list_kernels_init(ucx_cuda_context_t *entry)
{
    static const char *const name   = UCP_EXT_LIST_KERNEL_NAME;
    ucp_ext_list_kernels_t *kernels = ucs_derived_of(entry,
                                                     ucp_ext_list_kernels_t);
    ucs_status_t status;
    CUmodule module;

    status = ucx_cuda_kernels_load(strides_kernel_fatbin, &name, 1, &module,
                                   &kernels->strided);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_TRY(cuMemAlloc, &kernels->counters, 2 * sizeof(uint32_t));
    if (status != UCS_OK) {
        goto err_unload;
    }

    status = ucx_cuda_copy_kernel_load(&kernels->batch);
    if (status == UCS_OK) {
        return UCS_OK;
    }

    UCX_CUDA_CLEANUP(cuMemFree, kernels->counters);
err_unload:
    UCX_CUDA_CLEANUP(cuModuleUnload, module);
    return status;
}

static ucs_status_t ucp_ext_list_gpu_get(const ucp_ext_list_gpu_t **gpu_p)
{
    static ucx_cuda_context_cache_t cache = {sizeof(ucp_ext_list_gpu_t),
                                             ucp_ext_list_gpu_init,
                                             PTHREAD_MUTEX_INITIALIZER, NULL};
    unsigned long long id;
    CUcontext context;
    const ucs_status_t status = ucx_cuda_context_current(&context, &id);

    return (status == UCS_OK) ? ucx_cuda_context_cache_get(&cache, context, id,
                                                           (void **)gpu_p) :
                                status;
}

static ucs_status_t
ucp_ext_list_kernels_get(const ucp_ext_list_gpu_t *gpu,
                         const ucp_ext_list_kernels_t **kernels_p)
{
    static ucx_cuda_context_cache_t cache = {sizeof(ucp_ext_list_kernels_t),
                                             ucp_ext_list_kernels_init,
                                             PTHREAD_MUTEX_INITIALIZER, NULL};

    return ucx_cuda_context_cache_get(&cache, gpu->super.handle, gpu->super.id,
                                      (void **)kernels_p);
}

void ucp_ext_list_copier_preload(void)
{
    const ucp_ext_list_kernels_t *kernels;
    const ucp_ext_list_gpu_t *gpu;

    /* The first copy tries again, and reports a failure */
    if (ucp_ext_list_gpu_get(&gpu) == UCS_OK) {
        (void)ucp_ext_list_kernels_get(gpu, &kernels);
    }
}

static ucs_status_t ucp_ext_list_copier_launch(ucp_ext_list_copier_t *copier)
{
    const ucp_ext_list_kernels_t *kernels;
    const ucs_status_t status = ucp_ext_list_kernels_get(copier->gpu, &kernels);

    if (status != UCS_OK) {
        return status;
    }

    copier->batch.blocks_done  = kernels->counters;
    copier->batch.comp_counter = kernels->counters + sizeof(uint32_t);
    return ucx_cuda_copy_batch_launch(&copier->batch, &kernels->batch,
                                      copier->gpu->stream);
}

static ucs_status_t
ucp_ext_list_copier_memcpy(const ucp_ext_list_copier_t *copier, uint64_t placed,
                           uint64_t packed, uint64_t length)
{
    const int is_send = copier->request->is_send;

    return UCX_CUDA_CALL(cuMemcpyAsync, is_send ? packed : placed,
                         is_send ? placed : packed, length,
                         copier->gpu->stream);
}

/* A memcpy that starts in pinned memory must end there too */
static ucs_status_t
ucp_ext_list_copier_upload(const ucp_ext_list_copier_t *copier, uint64_t placed,
                           uint64_t packed, uint64_t length)
{
    ucs_status_t status = UCS_OK;
    ucx_cuda_pointer_t pointer;
    uint64_t step;

    for (uint64_t done = 0; (done < length) && (status == UCS_OK);
         done += step) {
        status = ucx_cuda_pointer_query_owner(placed + done, &pointer);
        step   = length - done;
        if (pointer.is_pinned) {
            step = ucs_min(step, pointer.base + pointer.size - (placed + done));
        }
        if (status == UCS_OK) {
            status = ucp_ext_list_copier_memcpy(copier, placed + done,
                                                packed + done, step);
        }
    }
    return status;
}

static ucs_status_t ucp_ext_list_copier_flat(ucp_ext_list_copier_t *copier,
                                             const ucp_ext_list_piece_t *piece)
{
    const uint64_t placed = piece->array->address + piece->offset;
    const uint64_t packed = copier->on_gpu + piece->place;

    if (copier->on_host != NULL) {
        return ucp_ext_list_copier_memcpy(
                copier, placed, (uintptr_t)copier->on_host + piece->place,
                piece->length);
    }

    /* A receive gets such a piece straight into its place */
    UCX_CUDA_ASSERT(copier->request->is_send);
    if (!piece->array->is_on_gpu) {
        return ucp_ext_list_copier_upload(copier, placed, packed,
                                          piece->length);
    }
    if (!piece->array->suits_kernel ||
        (piece->length > UCP_EXT_LIST_MAX_BATCHED)) {
        return ucp_ext_list_copier_memcpy(copier, placed, packed,
                                          piece->length);
    }

    ucx_cuda_copy_batch_add(&copier->batch, packed, placed, piece->length);
    return (copier->batch.num_segs == UCX_CUDA_COPY_MAX_SEGS) ?
                   ucp_ext_list_copier_launch(copier) :
                   UCS_OK;
}

static void ucp_ext_list_piece_describe(const ucp_ext_list_piece_t *piece,
                                        uint64_t chunk,
                                        ucp_ext_list_strided_t *copy)
{
    const ucp_ext_list_array_t array = ucp_ext_list_format_of(piece->array);

    ucp_ext_list_strides_describe(&array, piece->offset, piece->length,
                                  chunk + piece->place,
                                  !piece->array->request->is_send, copy);
}

/* The kernel cannot reach a chunk on the host */
static ucs_status_t
ucp_ext_list_copier_relay(const ucp_ext_list_copier_t *copier,
                          const ucp_ext_list_piece_t *piece)
{
    return (copier->on_host == NULL) ?
                   UCS_OK :
                   ucp_ext_list_copier_memcpy(
                           copier, copier->on_gpu + piece->place,
                           (uintptr_t)copier->on_host + piece->place,
                           piece->length);
}

static ucs_status_t
ucp_ext_list_copier_strided(const ucp_ext_list_copier_t *copier,
                            const ucp_ext_list_piece_t *piece)
{
    const int is_send = copier->request->is_send;
    const ucp_ext_list_kernels_t *kernels;
    ucp_ext_list_strided_t copy;
    void *params[]      = {&copy};
    ucs_status_t status = ucp_ext_list_kernels_get(copier->gpu, &kernels);

    if (!is_send && (status == UCS_OK)) {
        status = ucp_ext_list_copier_relay(copier, piece);
    }

    ucp_ext_list_piece_describe(piece, copier->on_gpu, &copy);
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(
                cuLaunchKernel, kernels->strided,
                ucs_div_round_up(copy.count, UCP_EXT_LIST_KERNEL_THREADS), 1, 1,
                UCP_EXT_LIST_KERNEL_THREADS, 1, 1, 0, copier->gpu->stream,
                params, NULL);
    }
    return (is_send && (status == UCS_OK)) ?
                   ucp_ext_list_copier_relay(copier, piece) :
                   status;
}

static void ucp_ext_list_copier_on_host(const ucp_ext_list_copier_t *copier,
                                        const ucp_ext_list_piece_t *piece)
{
    char *placed = (char *)piece->array->address + piece->offset;
    char *packed = (char *)copier->on_host + piece->place;
    ucp_ext_list_strided_t copy;

    if (piece->is_strided) {
        ucp_ext_list_piece_describe(piece, (uintptr_t)copier->on_host, &copy);
        ucp_ext_list_strides_copy(&copy);
    } else if (copier->request->is_send) {
        memcpy(packed, placed, piece->length);
    } else {
        memcpy(placed, packed, piece->length);
    }
}

void ucp_ext_list_copier_add(ucp_ext_list_copier_t *copier,
                             const ucp_ext_list_piece_t *piece)
{
    if (!piece->array->is_on_gpu && (copier->on_host != NULL)) {
        ucp_ext_list_copier_on_host(copier, piece);
        return;
    }

    if ((copier->gpu == NULL) && (copier->status == UCS_OK)) {
        copier->status = ucp_ext_list_gpu_get(&copier->gpu);
    }
    if (copier->status == UCS_OK) {
        copier->status = piece->is_strided ?
                                 ucp_ext_list_copier_strided(copier, piece) :
                                 ucp_ext_list_copier_flat(copier, piece);
    }
}

static void ucp_ext_list_copier_done(void *arg, ucs_status_t status)
{
    ucp_ext_list_request_t *request = arg;

    --request->worker->num_copies;
    ucp_ext_list_note_stream(request, status);
}

ucs_status_t ucp_ext_list_copier_finish(ucp_ext_list_copier_t *copier)
{
    ucp_ext_list_request_t *request = copier->request;
    ucs_status_t status;

    if (copier->gpu == NULL) {
        return copier->status;
    }

    if ((copier->batch.num_segs > 0) && (copier->status == UCS_OK)) {
        copier->status = ucp_ext_list_copier_launch(copier);
    }

    status = ucp_ext_waiter_add_stream(request->worker->waiter,
                                       copier->gpu->stream,
                                       ucp_ext_list_copier_done, request);
    if (status == UCS_INPROGRESS) {
        ++request->num_operations;
        ++request->worker->num_copies;
        return copier->status;
    }

    /* The arrays must not be released under a copy */
    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuStreamSynchronize, copier->gpu->stream);
    }
    return (copier->status == UCS_OK) ? status : copier->status;
}
