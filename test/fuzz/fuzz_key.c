/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is a packed key. It is read as it is, and again with its version
 * and checksum repaired, which reaches the checks behind those. */

#include "fuzz.h"

#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/base/table.h>

#include <limits.h>

/* What imports, address reservations and copies take for granted */
static int is_sound(const uct_cuda_rc_key_t *key)
{
    const uct_cuda_rc_allocation_t *allocation = &key->allocation;
    const int is_in_allocation = fuzz_range_is_valid(allocation->base,
                                                     allocation->size) &&
                                 fuzz_range_contains(allocation->base,
                                                     allocation->size,
                                                     key->address, key->length);

    if (allocation->slot >= UCT_CUDA_RC_NUM_SLOTS) {
        return 0;
    }

    switch (allocation->kind) {
    case UCT_CUDA_RC_KEY_PRIVATE:
        return 1;
    case UCT_CUDA_RC_KEY_LEGACY_IPC:
    case UCT_CUDA_RC_KEY_POOL:
        return is_in_allocation;
    case UCT_CUDA_RC_KEY_VMM:
        return is_in_allocation &&
               fuzz_range_is_valid(allocation->vmm.reserved_base,
                                   allocation->vmm.reserved_size) &&
               fuzz_range_contains(allocation->vmm.reserved_base,
                                   allocation->vmm.reserved_size,
                                   allocation->base, allocation->size);
    default:
        return 0;
    }
}

/* Reads from an odd address, as UCP may make it do */
static int is_accepted(const uct_cuda_rc_key_t *sent)
{
    uint8_t packed[1 + sizeof(*sent)] = {0};
    uint8_t repacked[sizeof(*sent)];
    const size_t length = (sent->version == UCT_CUDA_RC_WIRE_VERSION) ?
                                  sizeof(*sent) :
                                  sizeof(sent->version);
    uct_cuda_rc_key_t key;
    const char *flaw;
    uint8_t *buffer;

    memcpy(packed + 1, sent, sizeof(*sent));
    buffer = fuzz_duplicate(packed, 1 + length);
    flaw   = uct_cuda_rc_key_read(buffer + 1, &key);
    free(buffer);
    if (flaw != NULL) {
        return 0;
    }

    FUZZ_REQUIRE(is_sound(&key));
    uct_cuda_rc_key_write(&key, repacked);
    FUZZ_REQUIRE(memcmp(repacked, packed + 1, sizeof(repacked)) == 0);
    return 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uct_cuda_rc_key_t key = {0}, repaired;
    size_t bit;

    memcpy(&key, data, (size < sizeof(key)) ? size : sizeof(key));
    (void)is_accepted(&key);

    /* The input's checksum is spent, and can choose the damage */
    bit = key.checksum % (sizeof(key) * CHAR_BIT);
    uct_cuda_rc_key_write(&key, &repaired);
    FUZZ_REQUIRE(is_accepted(&repaired) == is_sound(&repaired));

    ((uint8_t *)&repaired)[bit / CHAR_BIT] ^= 1U << (bit % CHAR_BIT);
    FUZZ_REQUIRE(!is_accepted(&repaired));
    return 0;
}
