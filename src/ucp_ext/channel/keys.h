/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A channel's keys: those that it packs, and those that it has mapped. Each is
 * for the pages around a buffer, and is kept until that is freed or newer keys
 * push it out. The channel's CUDA context must be current. */

#ifndef UCP_EXT_CHANNEL_KEYS_H_
#define UCP_EXT_CHANNEL_KEYS_H_

#include "gpu.h"
#include "shared.h"

#include <ucp/api/ucp.h>
#include <ucs/datastruct/list.h>

#include <cuda.h>

typedef struct {
    ucs_list_link_t link;
    ucp_mem_h memh;
    uint64_t identity; /* Of the memory that lay there when it was packed */
    atomic_uint refs;  /* Transfers that use it. Any thread may drop one. */
    ucp_ext_region_t region;
} ucp_ext_export_t;

typedef struct {
    ucs_list_link_t link;
    uint64_t id;
    ucp_rkey_h rkey;
    CUdeviceptr base; /* In this process */
    size_t size;
    atomic_uint refs; /* Transfers that use it. Any thread may drop one. */
    int is_stale;
} ucp_ext_import_t;

typedef struct {
    ucp_context_h context;
    ucp_ep_h ep;
    const ucp_ext_gpu_t *gpu;
    int has_rc;              /* cuda_rc maps the memory, rather than cuda_ipc */
    ucs_list_link_t exports; /* In both lists, the latest used comes first */
    ucs_list_link_t imports;
    ucp_ext_freed_t *own_freed; /* These two are NULL until connected */
    ucp_ext_freed_t *peer_freed;
    uint64_t last_id;
    uint64_t num_freed_seen;
    uint64_t next_sweep;
    int has_stale;
} ucp_ext_keys_t;

void ucp_ext_keys_init(ucp_ext_keys_t *keys, ucp_context_h context, ucp_ep_h ep,
                       const ucp_ext_gpu_t *gpu);

void ucp_ext_keys_cleanup(ucp_ext_keys_t *keys);

/* Describes the buffer in the offer, and gives its key, or NULL if it is empty.
 * That may be pushed out by a later call, unless the caller takes a reference.
 * UCS_ERR_UNSUPPORTED for memory that a channel cannot share. */
ucs_status_t ucp_ext_keys_export(ucp_ext_keys_t *keys, CUdeviceptr buffer,
                                 size_t length, ucp_ext_desc_t *desc,
                                 ucp_ext_export_t **export_p);

/* Takes a reference. UCS_ERR_UNREACHABLE if no transport maps the memory. */
ucs_status_t ucp_ext_keys_import(ucp_ext_keys_t *keys,
                                 const ucp_ext_region_t *shared,
                                 ucp_ext_import_t **import_p);

/* Lets go of what either end has freed. Cheap enough for every transfer. */
void ucp_ext_keys_sweep(ucp_ext_keys_t *keys);

#endif
