/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A channel's or a group's caches of keys: those that it has packed, and those
 * that it has mapped. A key covers the pages around a buffer, and is kept until
 * the memory is freed or newer keys evict it. One thread at a time calls these
 * functions, and the cache's CUDA context must be current. */

#ifndef UCP_EXT_CHANNEL_KEYS_H_
#define UCP_EXT_CHANNEL_KEYS_H_

#include "shared.h"

#include <common/context_cache.h>
#include <ucp_ext/base/ucx.h>
#include <ucs/datastruct/list.h>

#include <cuda.h>

typedef struct {
    ucs_list_link_t link;
    ucp_mem_h memh;
    uint64_t identity; /* Buffer id or VMM digest when the key was packed */
    atomic_uint refs;  /* Transfers that use it. Any thread may drop one. */
    ucp_ext_region_t region;
} ucp_ext_export_t;

typedef struct {
    ucs_list_link_t link;
    uint64_t id;
    ucp_rkey_h rkey;
    uint64_t remote_base;
    CUdeviceptr base; /* In this process, as of the latest transfer */
    int needs_pin;    /* Between transfers, cuda_rc may close the mapping */
    size_t size;
    atomic_uint refs; /* Transfers that use it. Any thread may drop one. */
    int is_stale;
} ucp_ext_import_t;

typedef struct {
    const ucp_ext_ucx_t *ucx;
    ucp_context_h context;
    ucp_ep_h ep;
    const ucx_cuda_context_t *gpu;
    int has_fallback; /* So memory that cannot be shared needs no warning */
    int has_rc;       /* cuda_rc maps the memory, rather than cuda_ipc */
    ucs_list_link_t exports; /* Both lists have the most recently used first */
    ucs_list_link_t imports;
    ucp_ext_freed_t *own_freed; /* These two are NULL until connected */
    ucp_ext_freed_t *peer_freed;
    uint64_t last_id;
    uint64_t num_freed_seen;
    uint64_t next_sweep;
    int has_stale;
} ucp_ext_keys_t;

void ucp_ext_keys_init(ucp_ext_keys_t *keys, const ucp_ext_ucx_t *ucx,
                       ucp_context_h context, ucp_ep_h ep,
                       const ucx_cuda_context_t *gpu);

void ucp_ext_keys_cleanup(ucp_ext_keys_t *keys);

/* Fills in the buffer's descriptor, and returns its key, or NULL for length 0.
 * A later call may evict the key, unless the caller takes a reference.
 * UCS_ERR_UNSUPPORTED for memory that a channel cannot share. */
ucs_status_t ucp_ext_keys_export(ucp_ext_keys_t *keys, CUdeviceptr buffer,
                                 size_t length, ucp_ext_desc_t *desc,
                                 ucp_ext_export_t **export_p);

/* Takes a reference, and a pin that must end before it. UCS_ERR_UNREACHABLE if
 * no transport maps the memory. */
ucs_status_t ucp_ext_keys_import(ucp_ext_keys_t *keys,
                                 const ucp_ext_region_t *shared,
                                 ucp_ext_import_t **import_p, void **pin_p);

/* Drops the keys of memory that either end has freed. Cheap enough to call for
 * every transfer. */
void ucp_ext_keys_sweep(ucp_ext_keys_t *keys);

#endif
