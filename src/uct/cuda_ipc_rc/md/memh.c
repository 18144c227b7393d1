/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memh.h"
#include "md_types.h"

#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/export/export.h>
#include <uct/cuda_ipc_rc/export/registrations.h>

#include <stdatomic.h>
#include <stdlib.h>

/* UCP keeps a registration after its memory is freed, and may stretch one over
 * several allocations. So every pack asks the driver what lies at the address
 * now. */
typedef struct {
    uint64_t address;
    size_t length;
    int is_for_rndv;
    atomic_int is_one_off; /* The next key may serve only one message */
} uct_cuda_rc_memh_t;

ucs_status_t uct_cuda_rc_mem_reg(uct_md_h md, void *address, size_t length,
                                 const uct_md_mem_reg_params_t *params,
                                 uct_mem_h *memh_p)
{
    uct_cuda_rc_memh_t *memh = malloc(sizeof(*memh));

    if (memh == NULL) {
        ucs_error("no memory to register %p", address);
        return UCS_ERR_NO_MEMORY;
    }

    /* Only rendezvous registers with HIDE_ERRORS, as it has fallbacks. Only its
     * first key is one-off, since ucp_mem_map() may reuse the registration. */
    *memh = (uct_cuda_rc_memh_t){
            .address     = (uintptr_t)address,
            .length      = length,
            .is_for_rndv = (params->field_mask & UCT_MD_MEM_REG_FIELD_FLAGS) &&
                           (params->flags & UCT_MD_MEM_FLAG_HIDE_ERRORS)};
    memh->is_one_off = memh->is_for_rndv;
    *memh_p          = memh;
    return UCS_OK;
}

int uct_cuda_rc_dereg_names_memh(const uct_md_mem_dereg_params_t *params)
{
    if ((params->field_mask & UCT_MD_MEM_DEREG_FIELD_MEMH) &&
        (params->memh != NULL)) {
        return 1;
    }

    ucs_error("no memory handle to deregister");
    return 0;
}

ucs_status_t uct_cuda_rc_mem_dereg(uct_md_h md,
                                   const uct_md_mem_dereg_params_t *params)
{
    const uint64_t completion_fields = UCT_MD_MEM_DEREG_FIELD_FLAGS |
                                       UCT_MD_MEM_DEREG_FIELD_COMPLETION;

    if (!uct_cuda_rc_dereg_names_memh(params)) {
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

ucs_status_t uct_cuda_rc_mkey_pack(uct_md_h md, uct_mem_h uct_memh,
                                   void *address, size_t length,
                                   const void *params, void *buffer)
{
    const uct_cuda_rc_md_config_t *config =
            &ucs_derived_of(md, uct_cuda_rc_md_t)->config;
    uct_cuda_rc_memh_t *memh = uct_memh;
    const int is_one_off     = memh->is_one_off &&
                           atomic_exchange(&memh->is_one_off, 0);
    uct_cuda_rc_key_t key;
    ucs_status_t status;

    /* uct_md_mkey_pack() passes no range, which means the whole registration */
    key.address      = (address != NULL) ? (uintptr_t)address : memh->address;
    key.length       = (address != NULL) ? length : memh->length;
    key.is_for_rndv  = memh->is_for_rndv;
    key.registration = uct_cuda_rc_registration_get(key.address, key.length);
    status           = uct_cuda_rc_export(
                      key.address, key.length,
                      is_one_off && (key.length <= config->first_use_max_size),
                      &key.allocation);
    if (status == UCS_OK) {
        uct_cuda_rc_key_write(&key, buffer);
        uct_cuda_rc_count(UCT_CUDA_RC_KEYS_PACKED, 1);
    }

    return status;
}
