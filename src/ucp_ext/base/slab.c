/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "slab.h"
#include "prefetch.h"

#include <common/invariant.h>
#include <ucs/sys/math.h>

#include <stdint.h>
#include <stdlib.h>

#define UCP_EXT_SLAB_LENGTH 64

typedef struct {
    ucs_list_link_t link;
    uint64_t free_map;
    uint64_t cells[];
} ucp_ext_slab_t;

typedef struct {
    ucp_ext_slab_t *slab;
    uint64_t bit;
    uint64_t object[];
} ucp_ext_cell_t;

static ucp_ext_cell_t *ucp_ext_slab_cell(const ucp_ext_slabs_t *slabs,
                                         ucp_ext_slab_t *slab, unsigned index)
{
    return UCS_PTR_BYTE_OFFSET(slab->cells, index * slabs->stride);
}

void ucp_ext_slabs_init(ucp_ext_slabs_t *slabs, size_t object_size)
{
    slabs->stride = sizeof(ucp_ext_cell_t) +
                    (ucs_div_round_up(object_size, sizeof(uint64_t)) *
                     sizeof(uint64_t));
    ucs_list_head_init(&slabs->slabs);
}

void ucp_ext_slabs_cleanup(ucp_ext_slabs_t *slabs,
                           void (*destroy)(void *object))
{
    ucp_ext_slab_t *slab, *next;

    ucs_list_for_each_safe (slab, next, &slabs->slabs, link) {
        for (unsigned i = 0; (destroy != NULL) && (i < UCP_EXT_SLAB_LENGTH);
             ++i) {
            destroy(ucp_ext_slab_cell(slabs, slab, i)->object);
        }
        free(slab);
    }
}

void *ucp_ext_slabs_peek(const ucp_ext_slabs_t *slabs)
{
    ucp_ext_slab_t *slab = ucs_list_head(&slabs->slabs, ucp_ext_slab_t, link);

    if (ucs_list_is_empty(&slabs->slabs) || (slab->free_map == 0)) {
        return NULL;
    }

    return ucp_ext_slab_cell(slabs, slab, __builtin_ctzll(slab->free_map))
            ->object;
}

/* Returns the first object of a new slab */
static void *ucp_ext_slabs_grow(ucp_ext_slabs_t *slabs)
{
    ucp_ext_slab_t *slab = calloc(
            1, sizeof(*slab) + (UCP_EXT_SLAB_LENGTH * slabs->stride));

    if (slab == NULL) {
        return NULL;
    }

    for (unsigned i = 0; i < UCP_EXT_SLAB_LENGTH; ++i) {
        ucp_ext_slab_cell(slabs, slab, i)->slab = slab;
        ucp_ext_slab_cell(slabs, slab, i)->bit  = UCS_BIT(i);
    }

    slab->free_map = UINT64_MAX;
    ucs_list_add_head(&slabs->slabs, &slab->link);
    return ucp_ext_slab_cell(slabs, slab, 0)->object;
}

void *ucp_ext_slabs_get(ucp_ext_slabs_t *slabs)
{
    void *object = ucp_ext_slabs_peek(slabs);
    ucp_ext_slab_t *slab;

    if ((object == NULL) && ((object = ucp_ext_slabs_grow(slabs)) == NULL)) {
        return NULL;
    }

    slab = ucs_list_head(&slabs->slabs, ucp_ext_slab_t, link);
    slab->free_map &= slab->free_map - 1;
    if (slab->free_map == 0) {
        ucs_list_del(&slab->link);
        ucs_list_add_tail(&slabs->slabs, &slab->link);
    }

    ucp_ext_prefetch(ucp_ext_slabs_peek(slabs), slabs->stride);
    return object;
}

void ucp_ext_slabs_put(ucp_ext_slabs_t *slabs, void *object)
{
    const ucp_ext_cell_t *cell = ucs_container_of(object, ucp_ext_cell_t,
                                                  object);
    ucp_ext_slab_t *slab       = cell->slab;

    if (slab->free_map == 0) {
        ucs_list_del(&slab->link);
        ucs_list_add_head(&slabs->slabs, &slab->link);
    }
    UCX_CUDA_ASSERT(!(slab->free_map & cell->bit));
    slab->free_map |= cell->bit;
}
