/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "wire.h"

#include <string.h>

/* The last byte is the version of the address and of the shared memory */
#define UCP_EXT_CHANNEL_MAGIC UINT64_C(0x7563706368616e02)

/* FNV-1a. UCP does not validate keys, so a damaged one must not reach it. */
static uint64_t ucp_ext_checksum(const void *start, const void *end)
{
    uint64_t sum = UINT64_C(0xcbf29ce484222325);

    for (const uint8_t *byte = start; byte != end; ++byte) {
        sum = (sum ^ *byte) * UINT64_C(0x100000001b3);
    }
    return sum;
}

static uint64_t ucp_ext_region_checksum(const ucp_ext_region_t *region)
{
    return ucp_ext_checksum(&region->id, region->key + region->key_length);
}

static uint64_t
ucp_ext_address_checksum(const ucp_ext_channel_address_t *address)
{
    return ucp_ext_checksum(&address->link_id, address + 1);
}

void ucp_ext_region_seal(ucp_ext_region_t *region)
{
    region->checksum = ucp_ext_region_checksum(region);
}

void ucp_ext_address_seal(ucp_ext_channel_address_t *address)
{
    address->magic    = UCP_EXT_CHANNEL_MAGIC;
    address->checksum = ucp_ext_address_checksum(address);
}

const char *ucp_ext_region_read(const ucp_ext_region_t *shared,
                                ucp_ext_region_t *region)
{
    memcpy(region, shared, sizeof(*region));
    if ((region->key_length == 0) || (region->key_length > UCP_EXT_MAX_KEY) ||
        (region->checksum != ucp_ext_region_checksum(region))) {
        return "its key is damaged";
    }

    return (region->base + region->size > region->base) ?
                   NULL :
                   "its range is empty or wraps around";
}

const char *ucp_ext_address_read(const void *bytes, size_t length,
                                 ucp_ext_channel_address_t *address)
{
    if (length != sizeof(*address)) {
        return "it has the wrong length";
    }

    memcpy(address, bytes, length);
    if (address->magic != UCP_EXT_CHANNEL_MAGIC) {
        return "it is not of this version of libucp_ext";
    }

    return (address->checksum == ucp_ext_address_checksum(address)) ?
                   NULL :
                   "it is damaged";
}
