/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "buffer.h"
#include "error.h"

#include <common/clock.h>
#include <common/context_cache.h>

#include <stdlib.h>

#define UCP_EXT_LIST_IDLE_TIME UCX_CUDA_SEC

/* What it takes of UCP_EXT_LIST_BUFFERS_SIZE */
static size_t ucp_ext_list_buffer_charge(size_t size)
{
    return (size > UCP_EXT_LIST_SMALL_BUFFER) ? size : 0;
}

/* The mapping keeps the memory without the handle */
static ucs_status_t ucp_ext_list_buffer_map(const ucp_ext_list_buffer_t *buffer)
{
    CUmemAllocationProp properties = {
            .type                 = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location.type        = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    ucs_status_t status;

    status = UCX_CUDA_TRY(cuCtxGetDevice, &properties.location.id);
    if (status == UCS_OK) {
        status = UCX_CUDA_TRY(cuMemCreate, &handle, buffer->size, &properties,
                              0);
    }
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_TRY(cuMemMap, buffer->address, buffer->size, 0, handle,
                          0);
    UCX_CUDA_CLEANUP(cuMemRelease, handle);
    if (status != UCS_OK) {
        return status;
    }

    access.location = properties.location;
    status = UCX_CUDA_TRY(cuMemSetAccess, buffer->address, buffer->size,
                          &access, 1);
    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuMemUnmap, buffer->address, buffer->size);
    }
    return status;
}

static ucs_status_t ucp_ext_list_buffer_register(ucp_context_h context,
                                                 ucp_ext_list_buffer_t *buffer)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = (void *)buffer->address,
            .length  = buffer->size};
    const ucs_status_t status = UCP_EXT_LIST_CALL(ucp_mem_map, context, &params,
                                                  &buffer->memh);

    return (status == UCS_OK) ?
                   UCP_EXT_LIST_CALL(ucp_rkey_pack, context, buffer->memh,
                                     &buffer->key, &buffer->key_length) :
                   status;
}

/* VMM memory outlives its context, and needs none here */
static void ucp_ext_list_buffer_destroy(ucp_ext_list_worker_t *worker,
                                        ucp_ext_list_buffer_t *buffer)
{
    if (buffer->key != NULL) {
        ucp_ext_own_ucx.ucp_rkey_buffer_release(buffer->key);
    }
    if (buffer->memh != NULL) {
        /* UCP logs its own failure */
        (void)ucp_ext_own_ucx.ucp_mem_unmap(worker->context, buffer->memh);
    }

    UCX_CUDA_CLEANUP(cuMemUnmap, buffer->address, buffer->size);
    UCX_CUDA_CLEANUP(cuMemAddressFree, buffer->address, buffer->size);
    worker->buffers_size -= ucp_ext_list_buffer_charge(buffer->size);
    free(buffer);
}

static ucp_ext_list_buffer_t *
ucp_ext_list_buffer_create(ucp_ext_list_worker_t *worker,
                           unsigned long long context_id, size_t size)
{
    ucp_ext_list_buffer_t *buffer = calloc(1, sizeof(*buffer));

    if ((buffer == NULL) || (UCX_CUDA_TRY(cuMemAddressReserve, &buffer->address,
                                          size, 0, 0, 0) != UCS_OK)) {
        free(buffer);
        return NULL;
    }

    buffer->context_id = context_id;
    buffer->size       = size;
    if (ucp_ext_list_buffer_map(buffer) != UCS_OK) {
        UCX_CUDA_CLEANUP(cuMemAddressFree, buffer->address, size);
        free(buffer);
        return NULL;
    }

    worker->buffers_size += ucp_ext_list_buffer_charge(size);
    if (ucp_ext_list_buffer_register(worker->context, buffer) != UCS_OK) {
        ucp_ext_list_buffer_destroy(worker, buffer);
        return NULL;
    }
    return buffer;
}

/* The smallest idle buffer that will do, or else a new one */
static ucp_ext_list_buffer_t *
ucp_ext_list_buffer_take(ucp_ext_list_worker_t *worker,
                         unsigned long long context_id, size_t size)
{
    ucp_ext_list_buffer_t *buffer, *next, *best = NULL;

    ucs_list_for_each (buffer, &worker->idle_buffers, link) {
        if ((buffer->context_id == context_id) && (buffer->size >= size) &&
            ((best == NULL) || (buffer->size <= best->size))) {
            best = buffer;
        }
    }
    if (best != NULL) {
        ucs_list_del(&best->link);
        return best;
    }

    ucs_list_for_each_safe (buffer, next, &worker->idle_buffers, link) {
        if (worker->buffers_size + ucp_ext_list_buffer_charge(size) >
            UCP_EXT_LIST_BUFFERS_SIZE) {
            ucs_list_del(&buffer->link);
            ucp_ext_list_buffer_destroy(worker, buffer);
        }
    }
    return ucp_ext_list_buffer_create(worker, context_id, size);
}

ucp_ext_list_buffer_t *ucp_ext_list_buffer_get(ucp_ext_list_worker_t *worker,
                                               size_t size)
{
    size_t room    = UCP_EXT_LIST_BUFFERS_SIZE - worker->buffers_size;
    size_t granted = UCP_EXT_LIST_SMALL_BUFFER;
    ucp_ext_list_buffer_t *buffer;
    unsigned long long context_id;
    CUcontext context;

    if (ucx_cuda_context_current(&context, &context_id) != UCS_OK) {
        return NULL;
    }

    ucs_list_for_each (buffer, &worker->idle_buffers, link) {
        room += ucp_ext_list_buffer_charge(buffer->size);
    }

    /* Few sizes, so that lists of varying length can share them */
    while ((granted < size) && (2 * granted <= room)) {
        granted *= 2;
    }

    buffer = ucp_ext_list_buffer_take(worker, context_id, granted);
    return ((buffer == NULL) && (granted > UCP_EXT_LIST_SMALL_BUFFER)) ?
                   ucp_ext_list_buffer_take(worker, context_id,
                                            UCP_EXT_LIST_SMALL_BUFFER) :
                   buffer;
}

void ucp_ext_list_buffer_put(ucp_ext_list_worker_t *worker,
                             ucp_ext_list_buffer_t **buffer_p)
{
    if (*buffer_p != NULL) {
        (*buffer_p)->expires_at = ucx_cuda_now() + UCP_EXT_LIST_IDLE_TIME;
        ucs_list_add_tail(&worker->idle_buffers, &(*buffer_p)->link);
        *buffer_p = NULL;
    }
}

uint64_t ucp_ext_list_buffers_expire(ucp_ext_list_worker_t *worker,
                                     uint64_t now)
{
    ucp_ext_list_buffer_t *buffer, *next;

    ucs_list_for_each_safe (buffer, next, &worker->idle_buffers, link) {
        if (buffer->expires_at > now) {
            return buffer->expires_at;
        }
        ucs_list_del(&buffer->link);
        ucp_ext_list_buffer_destroy(worker, buffer);
    }
    return UINT64_MAX;
}
