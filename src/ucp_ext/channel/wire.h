/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What one end of a channel reads from the other, and how it is validated */

#ifndef UCP_EXT_CHANNEL_WIRE_H_
#define UCP_EXT_CHANNEL_WIRE_H_

#include <stddef.h>
#include <stdint.h>

#define UCP_EXT_MAX_KEY 960

/* A range of GPU memory and its packed UCP key */
typedef struct {
    uint64_t checksum;
    uint64_t id; /* Never reused */
    uint64_t base;
    uint64_t size;
    uint64_t key_length;
    char key[UCP_EXT_MAX_KEY];
} ucp_ext_region_t;

/* A descriptor: one end's half of a transfer */
typedef struct {
    uint64_t length;
    uint64_t offset;
    uint64_t flags; /* Of a persistent send: the slot whose flags it uses */
    ucp_ext_region_t region; /* Not set if the length is zero */
} ucp_ext_desc_t;

typedef struct {
    uint64_t magic;
    uint64_t checksum;
    uint64_t link_id;
    uint64_t link_secret;
    uint64_t process_id;
    uint64_t context_id;
    ucp_ext_desc_t probe; /* Its key is empty if there is none */
} ucp_ext_channel_address_t;

/* The bytes of the region that are in use */
static inline size_t ucp_ext_region_length(const ucp_ext_region_t *region)
{
    return offsetof(ucp_ext_region_t, key) + region->key_length;
}

/* These two add the checksum (and magic) to a struct that is filled in */
void ucp_ext_region_seal(ucp_ext_region_t *region);
void ucp_ext_address_seal(ucp_ext_channel_address_t *address);

/* These two make a private copy, and return NULL or what is wrong with it */
const char *ucp_ext_region_read(const ucp_ext_region_t *shared,
                                ucp_ext_region_t *region);
const char *ucp_ext_address_read(const void *bytes, size_t length,
                                 ucp_ext_channel_address_t *address);

static inline int ucp_ext_region_holds(uint64_t size, uint64_t offset,
                                       uint64_t length)
{
    return (length <= size) && (offset <= size - length);
}

#endif
