/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memh.h"
#include "export.h"
#include "md.h"
#include "process.h"
#include "range.h"
#include "slow_path.h"

#include <common/clock.h>
#include <common/prefetch.h>
#include <ucs/debug/log_def.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define UCT_CUDA_RC_VERDICT_LIFETIME (10 * UCX_CUDA_MSEC)

/* UCP keeps a registration after its memory is freed, and may stretch one over
 * several allocations. So a pack asks the driver what lies at the address now.
 */
typedef struct {
    uint64_t address;
    size_t length;
    atomic_int is_one_off; /* Its next key serves one message */

    /* On the allocation that was last found unshareable. Asking again for every
     * message would slow their staging by a 20th. An outdated or torn verdict
     * only has a message staged. */
    struct {
        atomic_uint_fast64_t until;
        atomic_uint_fast64_t buffer_id;
        atomic_uint_fast64_t base;
        atomic_uint_fast64_t size;
        atomic_uint_fast64_t cause;
    } verdict;
} uct_cuda_rc_memh_t;

static void
uct_cuda_rc_memh_keep_verdict(uct_cuda_rc_memh_t *memh,
                              const uct_cuda_rc_allocation_t *allocation)
{
    if ((allocation->kind == UCT_CUDA_RC_KEY_PRIVATE) &&
        uct_cuda_rc_slow_cause_is_allocator(allocation->cause)) {
        memh->verdict.buffer_id = allocation->buffer_id;
        memh->verdict.base      = allocation->base;
        memh->verdict.size      = allocation->size;
        memh->verdict.cause     = allocation->cause;
        memh->verdict.until     = ucx_cuda_now() + UCT_CUDA_RC_VERDICT_LIFETIME;
    }
}

static int uct_cuda_rc_memh_recall_verdict(const uct_cuda_rc_memh_t *memh,
                                           uct_cuda_rc_key_t *key)
{
    uct_cuda_rc_allocation_t *allocation = &key->allocation;
    const uint64_t until                 = memh->verdict.until;

    /* This process copies such memory directly, and needs the current id */
    if ((until == 0) || uct_cuda_rc_process.uses_own_keys ||
        (ucx_cuda_now() >= until)) {
        return 0;
    }

    memset(allocation, 0, sizeof(*allocation));
    allocation->kind      = UCT_CUDA_RC_KEY_PRIVATE;
    allocation->owner     = uct_cuda_rc_process.id;
    allocation->buffer_id = memh->verdict.buffer_id;
    allocation->base      = memh->verdict.base;
    allocation->size      = memh->verdict.size;
    allocation->cause     = memh->verdict.cause;
    return uct_cuda_rc_range_contains(allocation->base, allocation->size,
                                      key->address, key->length);
}

ucs_status_t uct_cuda_rc_mem_reg(uct_md_h md, void *address, size_t length,
                                 const uct_md_mem_reg_params_t *params,
                                 uct_mem_h *memh_p)
{
    uct_cuda_rc_memh_t *memh = malloc(sizeof(*memh));

    if (memh == NULL) {
        ucs_error("no memory to register %p", address);
        return UCS_ERR_NO_MEMORY;
    }

    /* Rendezvous hides errors, as it has other ways. Later keys may be lasting
     * ones, since ucp_mem_map() reuses registrations. */
    *memh = (uct_cuda_rc_memh_t){
            .address    = (uintptr_t)address,
            .length     = length,
            .is_one_off = (params->field_mask & UCT_MD_MEM_REG_FIELD_FLAGS) &&
                          (params->flags & UCT_MD_MEM_FLAG_HIDE_ERRORS)};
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

    /* It is usually in a message that another CPU has read last */
    ucx_cuda_prefetch(buffer, sizeof(key));

    /* uct_md_mkey_pack() names no range */
    key.address = (address != NULL) ? (uintptr_t)address : memh->address;
    key.length  = (address != NULL) ? length : memh->length;
    if (!uct_cuda_rc_memh_recall_verdict(memh, &key)) {
        status = uct_cuda_rc_export(
                key.address, key.length,
                is_one_off && (key.length <= config->first_use_max_size),
                &key.allocation);
        if (status != UCS_OK) {
            return status;
        }
        uct_cuda_rc_memh_keep_verdict(memh, &key.allocation);
    }

    uct_cuda_rc_key_write(&key, buffer);
    return UCS_OK;
}
