/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_SLAB_H_
#define UCP_EXT_SLAB_H_

/* Objects of one size, handed out in the order of their addresses. Operations
 * end stream by stream, which would shuffle a free list such as ucs_mpool's:
 * with thousands waiting, each new one would then miss the cache and the TLB.
 * The memory is kept until clean-up. The caller locks. */

#include <ucs/datastruct/list.h>

#include <stddef.h>

typedef struct {
    size_t stride;
    ucs_list_link_t slabs; /* Those with a free object come first */
} ucp_ext_slabs_t;

void ucp_ext_slabs_init(ucp_ext_slabs_t *slabs, size_t object_size);

/* `destroy`, unless NULL, is called for every object, used or not */
void ucp_ext_slabs_cleanup(ucp_ext_slabs_t *slabs,
                           void (*destroy)(void *object));

/* The object is as it was last put, or zero if it is new. NULL without memory.
 */
void *ucp_ext_slabs_get(ucp_ext_slabs_t *slabs);

/* What the next get would give, or NULL if that needs more memory */
void *ucp_ext_slabs_peek(const ucp_ext_slabs_t *slabs);

void ucp_ext_slabs_put(ucp_ext_slabs_t *slabs, void *object);

#endif
