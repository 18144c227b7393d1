/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_ADDRESS_H_
#define UCP_EXT_LIST_ADDRESS_H_

/* A worker's address: a magic number, the protocol's version, the worker's id,
 * UCP's address, and a CRC-32 of them all. The magic number, the version and
 * the CRC stay where they are, so that releases can tell each other apart. */

#include <stddef.h>
#include <stdint.h>

/* Returns bytes to free(), or NULL for lack of memory */
void *ucp_ext_list_address_pack(uint64_t id, const void *ucp_address,
                                size_t ucp_length, size_t *length_p);

/* Returns NULL, or what is wrong with it. UCP would read it without a check. */
const char *ucp_ext_list_address_read(const void *address, size_t length,
                                      uint64_t *id_p,
                                      const void **ucp_address_p);

/* The even UCP tag of one direction of two workers' n-th connection */
uint64_t ucp_ext_list_address_tag(uint64_t sender, uint64_t receiver,
                                  uint64_t generation);

/* The UCP tag at which a worker hears from its listeners' clients */
static inline uint64_t ucp_ext_list_address_greeting_tag(uint64_t worker)
{
    return ucp_ext_list_address_tag(0, worker, 0);
}

#endif
