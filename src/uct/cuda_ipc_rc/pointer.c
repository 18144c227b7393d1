/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pointer.h"

ucs_status_t uct_cuda_rc_pointer_query(uint64_t address,
                                       uct_cuda_rc_pointer_t *pointer)
{
    CUpointer_attribute names[] = {
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CU_POINTER_ATTRIBUTE_BUFFER_ID,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    unsigned memory_type = 0;
    void *values[]       = {&memory_type,           &pointer->base,
                            &pointer->size,         &pointer->buffer_id,
                            &pointer->context,      &pointer->device,
                            &pointer->is_legacy_ipc};
    ucs_status_t status;

    *pointer = (uct_cuda_rc_pointer_t){0};
    status = UCX_CUDA_CALL(cuPointerGetAttributes, ucs_static_array_size(names),
                           names, values, address);
    pointer->is_device = (memory_type == CU_MEMORYTYPE_DEVICE);
    return status;
}

ucs_status_t uct_cuda_rc_pointer_context(const uct_cuda_rc_pointer_t *pointer,
                                         uct_cuda_rc_context_t **context_p)
{
    ucs_status_t status;

    if (pointer->context != NULL) {
        return uct_cuda_rc_context_get(pointer->context, context_p);
    }

    /* Such memory belongs to a device, and any context on it will do */
    status = uct_cuda_rc_context_get_current(context_p);
    if ((status == UCS_OK) && ((*context_p)->device == pointer->device)) {
        return UCS_OK;
    }

    status = uct_cuda_rc_context_get_primary(pointer->device, context_p);
    if (status == UCS_ERR_NO_DEVICE) {
        ucs_error("no CUDA context on device %d to copy buffer 0x%llx with",
                  pointer->device, pointer->base);
    }

    return status;
}
