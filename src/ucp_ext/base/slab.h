/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_SLAB_H_
#define UCP_EXT_SLAB_H_

/* A pool of objects of one size, handed out in address order. Operations
 * complete stream by stream, which would shuffle a free list such as
 * ucs_mpool's: with thousands waiting, each new object would miss the cache and
 * the TLB. The memory is kept until clean-up. The caller provides the lock. */

#include <ucs/datastruct/list.h>

#include <stddef.h>

typedef struct {
    size_t stride;
    ucs_list_link_t slabs; /* Slabs with a free object come first */
} ucp_ext_slabs_t;

void ucp_ext_slabs_init(ucp_ext_slabs_t *slabs, size_t object_size);

/* `destroy`, unless NULL, is called for every object, used or not */
void ucp_ext_slabs_cleanup(ucp_ext_slabs_t *slabs,
                           void (*destroy)(void *object));

/* A reused object keeps its contents, and a new one is zeroed. NULL for lack of
 * memory. */
void *ucp_ext_slabs_get(ucp_ext_slabs_t *slabs);

/* The object that the next get would return, or NULL if it needs a new slab */
void *ucp_ext_slabs_peek(const ucp_ext_slabs_t *slabs);

void ucp_ext_slabs_put(ucp_ext_slabs_t *slabs, void *object);

#endif
