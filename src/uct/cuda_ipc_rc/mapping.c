/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mapping.h"
#include "counters.h"
#include "gpu.h"
#include "reaper.h"

#include <ucs/datastruct/khash.h>

#include <pthread.h>
#include <stdlib.h>

typedef struct uct_cuda_rc_mapping {
    uct_cuda_rc_context_t *context;
    CUdeviceptr base; /* Zero if this context cannot map it */
    struct uct_cuda_rc_mapping *next;
} uct_cuda_rc_mapping_t;

struct uct_cuda_rc_import {
    uct_cuda_rc_allocation_t allocation;
    atomic_uint refs; /* Keys, operations, and the cache until it is stale */
    uct_cuda_rc_mapping_t
            *_Atomic mappings; /* Only grows; read without a lock */
    uct_cuda_rc_garbage_t garbage;
};

#define uct_cuda_rc_allocation_hash(_a) \
    kh_int64_hash_func((_a)->owner + (_a)->buffer_id)
#define uct_cuda_rc_allocation_equal(_a, _b) \
    (((_a)->owner == (_b)->owner) && ((_a)->buffer_id == (_b)->buffer_id))

KHASH_INIT(uct_cuda_rc_imports, const uct_cuda_rc_allocation_t *,
           uct_cuda_rc_import_t *, 1, uct_cuda_rc_allocation_hash,
           uct_cuda_rc_allocation_equal)

static struct {
    pthread_mutex_t lock;
    khash_t(uct_cuda_rc_imports) imports;
} uct_cuda_rc_cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void uct_cuda_rc_import_close(uct_cuda_rc_garbage_t *garbage)
{
    uct_cuda_rc_import_t *import = ucs_container_of(
            garbage, uct_cuda_rc_import_t, garbage);
    ucx_cuda_scope_t scope;

    while (import->mappings != NULL) {
        uct_cuda_rc_mapping_t *mapping = import->mappings;

        if (mapping->base != 0) {
            if (uct_cuda_rc_context_enter(mapping->context, &scope) == UCS_OK) {
                UCX_CUDA_CLEANUP(cuIpcCloseMemHandle, mapping->base);
                ucx_cuda_leave(&scope);
            }
            uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, -1);
        }

        import->mappings = mapping->next;
        free(mapping);
    }

    free(import);
}

void uct_cuda_rc_import_hold(uct_cuda_rc_import_t *import)
{
    atomic_fetch_add_explicit(&import->refs, 1, memory_order_relaxed);
}

void uct_cuda_rc_import_put(uct_cuda_rc_import_t *import)
{
    if (atomic_fetch_sub(&import->refs, 1) == 1) {
        uct_cuda_rc_reaper_add(&import->garbage, uct_cuda_rc_import_close);
    }
}

/* Two allocations of one owner cannot overlap, so one of them has been freed.
 * Dropping the live one by mistake would only cost a second mapping. */
static int uct_cuda_rc_import_is_replaced(const uct_cuda_rc_import_t *import,
                                          const uct_cuda_rc_allocation_t *by)
{
    const uct_cuda_rc_allocation_t *old = &import->allocation;

    return (old->owner == by->owner) && (old->base < by->base + by->size) &&
           (by->base < old->base + old->size);
}

static int uct_cuda_rc_import_is_idle(const uct_cuda_rc_import_t *import,
                                      const uct_cuda_rc_allocation_t *unused)
{
    return import->refs == 1;
}

/* The cache must be locked */
static void
uct_cuda_rc_cache_drop(int (*matches)(const uct_cuda_rc_import_t *,
                                      const uct_cuda_rc_allocation_t *),
                       const uct_cuda_rc_allocation_t *arg)
{
    khash_t(uct_cuda_rc_imports) *imports = &uct_cuda_rc_cache.imports;

    for (khiter_t i = kh_begin(imports); i != kh_end(imports); ++i) {
        if (kh_exist(imports, i) && matches(kh_val(imports, i), arg)) {
            uct_cuda_rc_import_put(kh_val(imports, i));
            kh_del(uct_cuda_rc_imports, imports, i);
        }
    }
}

static uct_cuda_rc_mapping_t *
uct_cuda_rc_mapping_find(const uct_cuda_rc_import_t *import,
                         const uct_cuda_rc_context_t *context)
{
    uct_cuda_rc_mapping_t *mapping = import->mappings;

    while ((mapping != NULL) && (mapping->context != context)) {
        mapping = mapping->next;
    }

    return mapping;
}

/* CUDA may refuse to map an allocation into a second context of one device */
static int uct_cuda_rc_import_is_on_device(const uct_cuda_rc_import_t *import,
                                           CUdevice device)
{
    for (const uct_cuda_rc_mapping_t *mapping = import->mappings;
         mapping != NULL; mapping             = mapping->next) {
        if ((mapping->base != 0) && (mapping->context->device == device) &&
            uct_cuda_rc_context_is_alive(mapping->context)) {
            return 1;
        }
    }

    return 0;
}

static CUresult
uct_cuda_rc_mapping_open_handle(const uct_cuda_rc_import_t *import,
                                CUdeviceptr *base_p)
{
    return UCX_CUDA_COUNTED(
            cuIpcOpenMemHandle(base_p, import->allocation.handle,
                               CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

/* The cache must be locked */
static void uct_cuda_rc_mapping_open(uct_cuda_rc_import_t *import,
                                     uct_cuda_rc_context_t *context)
{
    uct_cuda_rc_mapping_t *mapping;
    ucx_cuda_scope_t scope;
    CUresult result;

    mapping = calloc(1, sizeof(*mapping));
    if (mapping == NULL) {
        ucs_error("no memory for a mapping");
        return;
    }

    if (uct_cuda_rc_context_enter(context, &scope) != UCS_OK) {
        goto err_free;
    }

    result = uct_cuda_rc_mapping_open_handle(import, &mapping->base);
    if ((result == CUDA_ERROR_OUT_OF_MEMORY) ||
        (result == CUDA_ERROR_ALREADY_MAPPED)) {
        /* Our other mappings are in the way, so this once a transfer waits */
        if (result == CUDA_ERROR_OUT_OF_MEMORY) {
            uct_cuda_rc_cache_drop(uct_cuda_rc_import_is_idle, NULL);
        }
        uct_cuda_rc_reaper_drain();
        result = uct_cuda_rc_mapping_open_handle(import, &mapping->base);
    }
    ucx_cuda_leave(&scope);

    if (UCX_CUDA_CHECK(UCS_LOG_LEVEL_DIAG, "cuIpcOpenMemHandle", result) ==
        UCS_OK) {
        uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, 1);
        uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_CREATED, 1);
    } else if ((result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED) ||
               uct_cuda_rc_import_is_on_device(import, context->device)) {
        /* That will not change, so spare later messages the attempt */
        mapping->base = 0;
    } else {
        goto err_free;
    }

    mapping->context = context;
    mapping->next    = import->mappings;
    import->mappings = mapping;
    return;

err_free:
    free(mapping);
}

ucs_status_t uct_cuda_rc_import_map(uct_cuda_rc_import_t *import,
                                    uct_cuda_rc_context_t *context,
                                    uint64_t *shift_p)
{
    uct_cuda_rc_mapping_t *mapping = uct_cuda_rc_mapping_find(import, context);

    if (ucs_unlikely(mapping == NULL)) {
        pthread_mutex_lock(&uct_cuda_rc_cache.lock);
        if (uct_cuda_rc_mapping_find(import, context) == NULL) {
            uct_cuda_rc_mapping_open(import, context);
        }
        pthread_mutex_unlock(&uct_cuda_rc_cache.lock);
        mapping = uct_cuda_rc_mapping_find(import, context);
    }

    if ((mapping == NULL) || (mapping->base == 0)) {
        return UCS_ERR_UNREACHABLE;
    }

    *shift_p = mapping->base - import->allocation.base;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_import_map_anywhere(uct_cuda_rc_import_t *import,
                                             uct_cuda_rc_context_t **context_p,
                                             uint64_t *shift_p)
{
    CUdevice device;

    for (uct_cuda_rc_mapping_t *mapping = import->mappings; mapping != NULL;
         mapping                        = mapping->next) {
        if ((mapping->base != 0) &&
            uct_cuda_rc_context_is_alive(mapping->context)) {
            *context_p = mapping->context;
            return uct_cuda_rc_import_map(import, *context_p, shift_p);
        }
    }

    if ((uct_cuda_rc_context_get_current(context_p) == UCS_OK) &&
        (uct_cuda_rc_import_map(import, *context_p, shift_p) == UCS_OK)) {
        return UCS_OK;
    }

    for (*context_p = uct_cuda_rc_context_first(); *context_p != NULL;
         *context_p = (*context_p)->next) {
        if (uct_cuda_rc_import_map(import, *context_p, shift_p) == UCS_OK) {
            return UCS_OK;
        }
    }

    for (int i = 0, count = uct_cuda_rc_gpu_count(); i < count; ++i) {
        if ((UCX_CUDA_CALL(cuDeviceGet, &device, i) == UCS_OK) &&
            (uct_cuda_rc_context_get_primary(device, context_p) == UCS_OK) &&
            (uct_cuda_rc_import_map(import, *context_p, shift_p) == UCS_OK)) {
            return UCS_OK;
        }
    }

    return UCS_ERR_UNREACHABLE;
}

/* The cache must be locked */
static uct_cuda_rc_import_t *
uct_cuda_rc_cache_add(const uct_cuda_rc_allocation_t *allocation)
{
    uct_cuda_rc_import_t *import = calloc(1, sizeof(*import));
    khiter_t iter;
    int put_result;

    if (import == NULL) {
        return NULL;
    }

    uct_cuda_rc_cache_drop(uct_cuda_rc_import_is_replaced, allocation);

    import->allocation = *allocation;
    import->refs       = 1;
    iter               = kh_put(uct_cuda_rc_imports, &uct_cuda_rc_cache.imports,
                                &import->allocation, &put_result);
    if (put_result == UCS_KH_PUT_FAILED) {
        free(import);
        return NULL;
    }

    kh_val(&uct_cuda_rc_cache.imports, iter) = import;
    return import;
}

ucs_status_t uct_cuda_rc_import_get(const uct_cuda_rc_allocation_t *allocation,
                                    uct_cuda_rc_import_t **import_p)
{
    khash_t(uct_cuda_rc_imports) *imports = &uct_cuda_rc_cache.imports;
    uct_cuda_rc_context_t *context;
    uct_cuda_rc_import_t *import;
    ucs_status_t status;
    uint64_t shift;
    khiter_t iter;

    pthread_mutex_lock(&uct_cuda_rc_cache.lock);
    iter   = kh_get(uct_cuda_rc_imports, imports, allocation);
    import = (iter != kh_end(imports)) ? kh_val(imports, iter) :
                                         uct_cuda_rc_cache_add(allocation);
    if (import != NULL) {
        uct_cuda_rc_import_hold(import);
    }
    pthread_mutex_unlock(&uct_cuda_rc_cache.lock);

    if (import == NULL) {
        ucs_error("no memory to cache a mapping");
        return UCS_ERR_NO_MEMORY;
    }

    /* The key's range was checked against the key's own idea of the bounds */
    status = ((import->allocation.base == allocation->base) &&
              (import->allocation.size == allocation->size)) ?
                     uct_cuda_rc_import_map_anywhere(import, &context, &shift) :
                     UCS_ERR_UNREACHABLE;
    if (status != UCS_OK) {
        uct_cuda_rc_import_put(import);
        return status;
    }

    *import_p = import;
    return UCS_OK;
}

void uct_cuda_rc_mapping_cleanup(void)
{
    uct_cuda_rc_import_t *import;

    kh_foreach_value (&uct_cuda_rc_cache.imports, import,
                      { uct_cuda_rc_import_put(import); })
        kh_destroy_inplace(uct_cuda_rc_imports, &uct_cuda_rc_cache.imports);
    kh_init_inplace(uct_cuda_rc_imports, &uct_cuda_rc_cache.imports);
}
