/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_BUFFER_H_
#define UCP_EXT_LIST_BUFFER_H_

/* A worker's staging buffers: GPU memory that peers can map. They are VMM
 * memory, because cuMemFree would stall the process until its GPU is idle. */

#include "types.h"

#include <ucs/sys/math.h>

/* What a worker's large buffers take together */
#define UCP_EXT_LIST_BUFFERS_SIZE (64 * UCS_MBYTE)

/* One of this size is never refused, so a stopped peer holds up no other */
#define UCP_EXT_LIST_SMALL_BUFFER (2 * UCS_MBYTE)

struct ucp_ext_list_buffer {
    ucs_list_link_t link; /* While it is idle */
    uint64_t expires_at;
    unsigned long long context_id;
    CUdeviceptr address;
    size_t size;
    ucp_mem_h memh;
    void *key;
    size_t key_length;
};

/* Returns a buffer in the current context, of about that size if there is room.
 * NULL if the GPU has no memory, or has failed. */
ucp_ext_list_buffer_t *ucp_ext_list_buffer_get(ucp_ext_list_worker_t *worker,
                                               size_t size);

/* Nothing may touch it any more. Accepts NULL, and leaves that. */
void ucp_ext_list_buffer_put(ucp_ext_list_worker_t *worker,
                             ucp_ext_list_buffer_t **buffer_p);

/* Frees the idle buffers whose time is up by `now`. Returns when the next one's
 * is, or UINT64_MAX. */
uint64_t ucp_ext_list_buffers_expire(ucp_ext_list_worker_t *worker,
                                     uint64_t now);

#endif
