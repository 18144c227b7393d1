/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is a list worker's address. It also stands for UCP's address inside
 * a sound one, which is then damaged. */

#include "fuzz.h"

#include <ucp_ext/list/address.h>

/* Only what packing gives may be accepted */
static int is_accepted(const uint8_t *bytes, size_t length)
{
    uint8_t *sent = fuzz_duplicate(bytes, length), *packed;
    const void *inner;
    size_t packed_length;
    uint64_t id;

    if (ucp_ext_list_address_read(sent, length, &id, &inner) != NULL) {
        free(sent);
        return 0;
    }

    packed = ucp_ext_list_address_pack(
            id, inner, sent + length - sizeof(uint32_t) - (uint8_t *)inner,
            &packed_length);
    FUZZ_REQUIRE((packed_length == length) &&
                 (memcmp(packed, sent, length) == 0));
    free(packed);
    free(sent);
    return 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t id = 0;
    uint8_t *address;
    size_t length;

    (void)is_accepted(data, size);
    memcpy(&id, data, (size < sizeof(id)) ? size : sizeof(id));
    address = ucp_ext_list_address_pack(id, data, size, &length);
    FUZZ_REQUIRE(is_accepted(address, length) == (size > 0));

    address[(id / 8) % length] ^= 1U << (id % 8);
    FUZZ_REQUIRE(!is_accepted(address, length));
    free(address);
    return 0;
}
