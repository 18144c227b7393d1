/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A channel's keys: those that it packs, and those that it has mapped. Each is
 * for a whole allocation, and is kept until that is freed. The channel's CUDA
 * context must be current. */

#ifndef UCP_EXT_CHANNEL_KEYS_H_
#define UCP_EXT_CHANNEL_KEYS_H_

#include "channel_shared.h"

#include <ucp/api/ucp.h>
#include <ucs/datastruct/list.h>

#include <cuda.h>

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
    CUcontext cuda;
    ucs_list_link_t exports;
    ucs_list_link_t imports;
    ucp_ext_freed_t *own_freed; /* These two are NULL until connected */
    ucp_ext_freed_t *peer_freed;
    uint64_t num_freed_seen;
    uint64_t next_sweep;
    int has_stale;
} ucp_ext_keys_t;

void ucp_ext_keys_init(ucp_ext_keys_t *keys, ucp_context_h context, ucp_ep_h ep,
                       CUcontext cuda);

void ucp_ext_keys_cleanup(ucp_ext_keys_t *keys);

/* UCS_ERR_UNSUPPORTED for memory that a channel cannot share */
ucs_status_t ucp_ext_keys_export(ucp_ext_keys_t *keys, CUdeviceptr buffer,
                                 size_t length, ucp_ext_offer_t *offer);

/* Takes a reference. UCS_ERR_UNREACHABLE if no transport maps the memory. */
ucs_status_t ucp_ext_keys_import(ucp_ext_keys_t *keys,
                                 const ucp_ext_region_t *shared,
                                 ucp_ext_import_t **import_p);

/* Lets go of what either end has freed. Cheap enough for every transfer. */
void ucp_ext_keys_sweep(ucp_ext_keys_t *keys);

#endif
