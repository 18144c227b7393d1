/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memh.h"
#include "gpu.h"
#include "key.h"
#include "md.h"
#include "pointer.h"

#include <pthread.h>
#include <stdlib.h>

/* UCP keeps a registration after its memory is freed, and may stretch one over
 * several allocations. So it holds nothing but the last export, and every pack
 * asks the driver what lies at the address now. */
typedef struct {
    uint64_t address;
    size_t length;
    pthread_mutex_t lock; /* Workers share registrations */
    uct_cuda_rc_allocation_t exported;
} uct_cuda_rc_memh_t;

ucs_status_t uct_cuda_rc_mem_reg(uct_md_h md, void *address, size_t length,
                                 const void *params, uct_mem_h *memh_p)
{
    uct_cuda_rc_memh_t *memh = malloc(sizeof(*memh));

    if (memh == NULL) {
        ucs_error("no memory to register %p", address);
        return UCS_ERR_NO_MEMORY;
    }

    *memh   = (uct_cuda_rc_memh_t){.address = (uintptr_t)address,
                                   .length  = length,
                                   .lock    = PTHREAD_MUTEX_INITIALIZER};
    *memh_p = memh;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_mem_dereg(uct_md_h md,
                                   const uct_md_mem_dereg_params_t *params)
{
    const uint64_t completion_fields = UCT_MD_MEM_DEREG_FIELD_FLAGS |
                                       UCT_MD_MEM_DEREG_FIELD_COMPLETION;

    if (!(params->field_mask & UCT_MD_MEM_DEREG_FIELD_MEMH) ||
        (params->memh == NULL)) {
        ucs_error("no memory handle to deregister");
        return UCS_ERR_INVALID_PARAM;
    }

    free(params->memh);

    /* CUDA cannot revoke a peer's mapping, so there is nothing to wait for */
    if (ucs_test_all_flags(params->field_mask, completion_fields) &&
        (params->flags & UCT_MD_MEM_DEREG_FLAG_INVALIDATE) &&
        (--params->comp->count == 0)) {
        params->comp->func(params->comp);
    }

    return UCS_OK;
}

/* An owner may never copy, so this sets nothing up in its context */
static ucs_status_t uct_cuda_rc_export(const uct_cuda_rc_pointer_t *pointer,
                                       uct_cuda_rc_allocation_t *allocation)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = uct_cuda_rc_gpu_id(pointer->device, &allocation->gpu_id);
    if (status != UCS_OK) {
        return status;
    }

    status = ucx_cuda_enter(pointer->context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DIAG, cuIpcGetMemHandle,
                               &allocation->handle, pointer->base);
    ucx_cuda_leave(&scope);
    return status;
}

ucs_status_t uct_cuda_rc_mkey_pack(uct_md_h md, uct_mem_h uct_memh,
                                   void *address, size_t length,
                                   const void *params, void *buffer)
{
    uct_cuda_rc_memh_t *memh = uct_memh;
    uct_cuda_rc_key_t key    = {
               .kind = UCT_CUDA_RC_KEY_PRIVATE,
               /* uct_md_mkey_pack() names no range */
               .address = (address != NULL) ? (uintptr_t)address : memh->address,
               .length  = (address != NULL) ? length : memh->length};
    uct_cuda_rc_pointer_t pointer;
    ucs_status_t status;

    status = uct_cuda_rc_pointer_query(key.address, &pointer);
    if (status != UCS_OK) {
        return status;
    }

    key.allocation.owner     = uct_cuda_rc_process_id;
    key.allocation.buffer_id = pointer.buffer_id;
    key.allocation.base      = pointer.base;
    key.allocation.size      = pointer.size;

    /* An error here would fail the user's call. A private key makes the peer
     * answer "unreachable" instead, and then UCP takes another way. */
    if (pointer.is_device && pointer.is_legacy_ipc &&
        uct_cuda_rc_range_contains(pointer.base, pointer.size, key.address,
                                   key.length)) {
        pthread_mutex_lock(&memh->lock);
        if ((memh->exported.size != 0) &&
            (memh->exported.buffer_id == pointer.buffer_id)) {
            key.allocation = memh->exported;
            key.kind       = UCT_CUDA_RC_KEY_LEGACY_IPC;
        } else if (uct_cuda_rc_export(&pointer, &key.allocation) == UCS_OK) {
            memh->exported = key.allocation;
            key.kind       = UCT_CUDA_RC_KEY_LEGACY_IPC;
        }
        pthread_mutex_unlock(&memh->lock);
    }

    uct_cuda_rc_key_write(&key, buffer);
    return UCS_OK;
}
