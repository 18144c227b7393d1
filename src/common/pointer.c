/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pointer.h"

#include <ucs/sys/math.h>

/* What the driver knows of the chunk, or of the pool's block, at an address */
typedef struct {
    CUdeviceptr base;
    size_t size;
    unsigned long long buffer_id;
    unsigned long long block_id;
    uint64_t handle_types;
    CUmemoryPool pool;
    CUdevice device;
} ucx_cuda_backing_t;

static ucs_status_t ucx_cuda_backing_query(uint64_t address,
                                           ucx_cuda_backing_t *backing)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
                                   CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
                                   CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                   CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID,
                                   CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
                                   CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[]              = {&backing->base,         &backing->size,
                                   &backing->buffer_id,    &backing->block_id,
                                   &backing->handle_types, &backing->pool,
                                   &backing->device};

    *backing = (ucx_cuda_backing_t){0};
    return UCX_CUDA_CALL(cuPointerGetAttributes, ucs_static_array_size(names),
                         names, values, address);
}

static int ucx_cuda_backing_has_fd(const ucx_cuda_backing_t *backing)
{
    return (backing->handle_types & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) !=
           0;
}

/* Extends `pointer` from the chunk at the address over adjacent chunks, until
 * it covers `length` bytes or meets a gap */
static ucs_status_t ucx_cuda_pointer_walk_chunks(uint64_t address,
                                                 size_t length,
                                                 ucx_cuda_backing_t *chunk,
                                                 ucx_cuda_pointer_t *pointer)
{
    ucs_status_t status = UCS_OK;

    pointer->vmm.reserved_base = pointer->base;
    pointer->vmm.reserved_size = pointer->size;
    pointer->base              = chunk->base;
    pointer->size              = 0;

    while ((status == UCS_OK) && (chunk->size != 0) &&
           (chunk->base == pointer->base + pointer->size)) {
        pointer->size += chunk->size;
        pointer->buffer_id  = ucs_max(pointer->buffer_id, chunk->buffer_id);
        pointer->vmm.digest = ucx_cuda_digest_add(pointer->vmm.digest,
                                                  chunk->buffer_id);
        pointer->suits_kernel &= (chunk->device == pointer->device);
        pointer->has_fd_handles &= ucx_cuda_backing_has_fd(chunk);
        if (ucx_cuda_pointer_covers(pointer, address, length)) {
            break;
        }

        status = ucx_cuda_backing_query(pointer->base + pointer->size, chunk);
    }

    /* The chunks may extend into a second, adjacent address reservation */
    if (!ucx_cuda_range_contains(pointer->vmm.reserved_base,
                                 pointer->vmm.reserved_size, pointer->base,
                                 pointer->size)) {
        pointer->vmm.reserved_base = pointer->base;
        pointer->vmm.reserved_size = pointer->size;
    }

    return status;
}

/* For device memory that is neither from cuMemAlloc nor managed */
static ucs_status_t ucx_cuda_pointer_classify(uint64_t address, size_t length,
                                              ucx_cuda_pointer_t *pointer)
{
    ucx_cuda_backing_t backing;
    const ucs_status_t status = ucx_cuda_backing_query(address, &backing);

    if (status != UCS_OK) {
        return status;
    }

    pointer->has_fd_handles = ucx_cuda_backing_has_fd(&backing);
    if (backing.pool != NULL) {
        pointer->kind            = UCX_CUDA_MEMORY_POOL;
        pointer->pool.handle     = backing.pool;
        pointer->pool.block_id   = backing.block_id;
        pointer->pool.block_base = backing.base;
        pointer->pool.block_size = backing.size;
    } else if ((pointer->context == NULL) &&
               ucx_cuda_range_contains(backing.base, backing.size, address,
                                       1)) {
        pointer->kind = UCX_CUDA_MEMORY_VMM;

        return ucx_cuda_pointer_walk_chunks(address, length, &backing, pointer);
    }

    return UCS_OK;
}

ucs_status_t ucx_cuda_pointer_query_owner(uint64_t address,
                                          ucx_cuda_pointer_t *pointer)
{
    CUpointer_attribute names[] = {
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CU_POINTER_ATTRIBUTE_BUFFER_ID,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    unsigned memory_type = 0, is_managed = 0, is_plain = 0;
    void *values[] = {&memory_type,        &pointer->base,    &pointer->size,
                      &pointer->buffer_id, &pointer->context, &pointer->device,
                      &is_managed,         &is_plain};
    ucs_status_t status;

    *pointer = (ucx_cuda_pointer_t){.kind = UCX_CUDA_MEMORY_HOST};
    status = UCX_CUDA_CALL(cuPointerGetAttributes, ucs_static_array_size(names),
                           names, values, address);
    pointer->is_pinned = (memory_type == CU_MEMORYTYPE_HOST);
    if ((status != UCS_OK) || (memory_type != CU_MEMORYTYPE_DEVICE)) {
        return status;
    }

    pointer->suits_kernel = !is_managed;
    if (is_managed) {
        pointer->kind = UCX_CUDA_MEMORY_MANAGED;
    } else {
        pointer->kind = is_plain ? UCX_CUDA_MEMORY_PLAIN :
                                   UCX_CUDA_MEMORY_OTHER;
    }

    return UCS_OK;
}

ucs_status_t ucx_cuda_pointer_query(uint64_t address, size_t length,
                                    ucx_cuda_pointer_t *pointer)
{
    const ucs_status_t status = ucx_cuda_pointer_query_owner(address, pointer);

    return (pointer->kind == UCX_CUDA_MEMORY_OTHER) ?
                   ucx_cuda_pointer_classify(address, length, pointer) :
                   status;
}

ucs_status_t ucx_cuda_pointer_buffer_id(ucs_log_level_t level, uint64_t address,
                                        unsigned long long *id_p)
{
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *value              = id_p;

    *id_p = 0;
    return UCX_CUDA_CALL_LOG(level, cuPointerGetAttributes, 1, &name, &value,
                             address);
}

ucs_status_t ucx_cuda_pointer_memory_type(uint64_t address, unsigned *type_p)
{
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void *value              = type_p;

    *type_p = 0;
    return UCX_CUDA_CALL(cuPointerGetAttributes, 1, &name, &value, address);
}

int ucx_cuda_pointer_is_accessible(uint64_t address)
{
    unsigned flags = 0;
    CUdeviceptr alias;

    return (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuPointerGetAttribute,
                              &alias, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                              address) == UCS_OK) &&
           (alias == address) &&
           (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuPointerGetAttribute,
                              &flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
                              address) == UCS_OK) &&
           (flags == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
}
