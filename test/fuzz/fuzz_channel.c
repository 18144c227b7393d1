/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is a channel's address. Its probe also stands for the descriptor
 * that a peer writes into a slot. Each is read as it is, and again with its
 * checksum repaired, which reaches the checks behind that. */

#include "fuzz.h"

#include <ucp_ext/channel/wire.h>

#include <limits.h>

static void flip_bit(void *bytes, size_t length, uint64_t choice)
{
    const size_t bit = choice % (length * CHAR_BIT);

    ((uint8_t *)bytes)[bit / CHAR_BIT] ^= 1U << (bit % CHAR_BIT);
}

static int address_is_accepted(const void *bytes, size_t length)
{
    void *sent = fuzz_duplicate(bytes, length);
    ucp_ext_channel_address_t address;
    const int is_accepted = (ucp_ext_address_read(sent, length, &address) ==
                             NULL);

    FUZZ_REQUIRE(!is_accepted || ((length == sizeof(address)) &&
                                  (memcmp(&address, sent, length) == 0)));
    free(sent);
    return is_accepted;
}

static void check_address(ucp_ext_channel_address_t address)
{
    const uint64_t choice = address.checksum;

    ucp_ext_address_seal(&address);
    FUZZ_REQUIRE(address_is_accepted(&address, sizeof(address)));
    FUZZ_REQUIRE(!address_is_accepted(&address, choice % sizeof(address)));
    flip_bit(&address, sizeof(address), choice);
    FUZZ_REQUIRE(!address_is_accepted(&address, sizeof(address)));
}

static int region_is_sound(const ucp_ext_region_t *region)
{
    return (region->key_length > 0) &&
           (region->key_length <= sizeof(region->key)) &&
           fuzz_range_is_valid(region->base, region->size);
}

static int region_is_accepted(const ucp_ext_region_t *bytes)
{
    ucp_ext_region_t *shared = fuzz_duplicate(bytes, sizeof(*bytes));
    ucp_ext_region_t region;
    const int is_accepted = (ucp_ext_region_read(shared, &region) == NULL);

    free(shared);
    FUZZ_REQUIRE(!is_accepted || region_is_sound(&region));
    return is_accepted;
}

static void check_desc(ucp_ext_desc_t desc)
{
    ucp_ext_region_t *region = &desc.region;
    const uint64_t choice    = region->checksum;

    FUZZ_REQUIRE(
            ucp_ext_region_holds(region->size, desc.offset, desc.length) ==
            fuzz_range_contains(0, region->size, desc.offset, desc.length));

    (void)region_is_accepted(region);
    region->key_length %= sizeof(region->key) + 1;
    ucp_ext_region_seal(region);
    FUZZ_REQUIRE(region_is_accepted(region) == region_is_sound(region));
    flip_bit(region, ucp_ext_region_length(region), choice);
    FUZZ_REQUIRE(!region_is_accepted(region));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ucp_ext_channel_address_t address = {0};

    (void)address_is_accepted(data, size);
    memcpy(&address, data, (size < sizeof(address)) ? size : sizeof(address));
    check_address(address);
    check_desc(address.probe);
    return 0;
}
