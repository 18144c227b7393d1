/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "key.h"
#include "table.h"

#include <common/range.h>

#include <stddef.h>
#include <string.h>

/* Catches corruption only; the secret prevents forgery. Every rendezvous
 * message computes this twice, so UCS's bitwise CRC would be too slow. */
static uint64_t uct_cuda_rc_key_checksum(const uct_cuda_rc_key_t *key)
{
    uint64_t words[offsetof(uct_cuda_rc_key_t, checksum) / sizeof(uint64_t)];
    uint64_t sum = 0;

    memcpy(words, key, sizeof(words));
    for (size_t i = 0; i < ucs_static_array_size(words); ++i) {
        sum += (words[i] ^ (words[i] >> 32)) *
               (0x9e3779b97f4a7c15ULL * ((2 * i) + 1));
    }

    return sum;
}

void uct_cuda_rc_key_write(uct_cuda_rc_key_t *key, void *buffer)
{
    key->version  = UCT_CUDA_RC_WIRE_VERSION;
    key->checksum = uct_cuda_rc_key_checksum(key);
    memcpy(buffer, key, sizeof(*key));
}

static const char *uct_cuda_rc_key_check_ranges(const uct_cuda_rc_key_t *key)
{
    const uct_cuda_rc_allocation_t *allocation = &key->allocation;

    if (!ucx_cuda_range_is_valid(allocation->base, allocation->size) ||
        !ucx_cuda_range_contains(allocation->base, allocation->size,
                                 key->address, key->length)) {
        return "its range lies outside its allocation";
    }

    if ((allocation->kind == UCT_CUDA_RC_KEY_VMM) &&
        (!ucx_cuda_range_is_valid(allocation->vmm.reserved_base,
                                  allocation->vmm.reserved_size) ||
         !ucx_cuda_range_contains(allocation->vmm.reserved_base,
                                  allocation->vmm.reserved_size,
                                  allocation->base, allocation->size))) {
        return "its chunks lie outside their reservation";
    }

    return NULL;
}

const char *uct_cuda_rc_key_read(const void *buffer, uct_cuda_rc_key_t *key)
{
    /* Another version's key may be shorter than ours */
    memcpy(&key->version, buffer, sizeof(key->version));
    if (key->version != UCT_CUDA_RC_WIRE_VERSION) {
        return "it is from another version of cuda_rc";
    }

    memcpy(key, buffer, sizeof(*key));
    if ((key->checksum != uct_cuda_rc_key_checksum(key)) ||
        (key->allocation.kind >= UCT_CUDA_RC_KEY_NUM_KINDS) ||
        (key->allocation.slot >= UCT_CUDA_RC_NUM_SLOTS)) {
        return "it is corrupt";
    }

    return (key->allocation.kind == UCT_CUDA_RC_KEY_PRIVATE) ?
                   NULL :
                   uct_cuda_rc_key_check_ranges(key);
}
