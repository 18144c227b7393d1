/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "address.h"

#include <common/pointer.h>

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define UCP_EXT_LIST_MAGIC "ucxrc\0"

/* Raise it when the address, a message or the manifest changes */
#define UCP_EXT_LIST_VERSION 4

typedef struct {
    char magic[sizeof(UCP_EXT_LIST_MAGIC)];
    uint8_t version;
    uint64_t id;
} ucp_ext_list_address_head_t;

/* As zlib computes it, and in network order */
static uint32_t ucp_ext_list_crc(const uint8_t *bytes, size_t length)
{
    uint32_t crc = UINT32_MAX;

    for (size_t i = 0; i < length; ++i) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1) ^ ((crc & 1) ? 0xedb88320 : 0);
        }
    }
    return htobe32(~crc);
}

void *ucp_ext_list_address_pack(uint64_t id, const void *ucp_address,
                                size_t ucp_length, size_t *length_p)
{
    const ucp_ext_list_address_head_t head = {.magic   = UCP_EXT_LIST_MAGIC,
                                              .version = UCP_EXT_LIST_VERSION,
                                              .id      = id};
    const size_t end                       = sizeof(head) + ucp_length;
    uint8_t *bytes;
    uint32_t crc;

    *length_p = end + sizeof(crc);
    bytes     = malloc(*length_p);
    if (bytes != NULL) {
        memcpy(bytes, &head, sizeof(head));
        memcpy(bytes + sizeof(head), ucp_address, ucp_length);
        crc = ucp_ext_list_crc(bytes, end);
        memcpy(bytes + end, &crc, sizeof(crc));
    }
    return bytes;
}

const char *ucp_ext_list_address_read(const void *address, size_t length,
                                      uint64_t *id_p,
                                      const void **ucp_address_p)
{
    const char *damaged  = "this is not a worker's address, or it is cut or "
                           "damaged";
    const uint8_t *bytes = address;
    ucp_ext_list_address_head_t head;
    uint32_t crc;

    if (length <= sizeof(head) + sizeof(crc)) {
        return damaged;
    }

    memcpy(&head, bytes, sizeof(head));
    memcpy(&crc, bytes + length - sizeof(crc), sizeof(crc));
    if ((memcmp(head.magic, UCP_EXT_LIST_MAGIC, sizeof(head.magic)) != 0) ||
        (crc != ucp_ext_list_crc(bytes, length - sizeof(crc)))) {
        return damaged;
    }
    if (head.version != UCP_EXT_LIST_VERSION) {
        return "this address is from an incompatible release of ucx-cuda-rc";
    }

    *id_p          = head.id;
    *ucp_address_p = bytes + sizeof(head);
    return NULL;
}

uint64_t ucp_ext_list_address_tag(uint64_t sender, uint64_t receiver,
                                  uint64_t generation)
{
    const uint64_t pair = ucx_cuda_digest_add(ucx_cuda_digest_add(0, sender),
                                              receiver);

    return ucx_cuda_digest_add(pair, generation) & ~UINT64_C(1);
}
