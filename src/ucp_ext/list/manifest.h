/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_MANIFEST_H_
#define UCP_EXT_LIST_MANIFEST_H_

/* The description of a send's arrays, with the keys to read them */

#include "arrays.h"
#include "message.h"
#include "process.h"

typedef struct {
    uint64_t address;
    uint64_t size;
    uint32_t key;    /* An index, or UCP_EXT_LIST_NO_KEY */
    uint32_t format; /* An offset into the table of formats */
} ucp_ext_list_entry_t;

/* The table of formats follows the entries. Then come the keys, each after its
 * length as a uint64_t. */
typedef struct {
    uint32_t count;
    uint32_t num_keys;
    uint32_t formats_size;
    uint32_t padding;
    ucp_ext_list_process_t sender;
    ucp_ext_list_entry_t entries[];
} ucp_ext_list_manifest_t;

static inline const ucp_ext_list_manifest_t *
ucp_ext_list_manifest_of(const ucp_ext_list_message_t *message)
{
    return (const ucp_ext_list_manifest_t *)message->body;
}

/* Registers the regions, and sets the send's manifest */
ucs_status_t ucp_ext_list_manifest_pack(ucp_ext_list_request_t *request,
                                        const ucp_ext_list_layout_t *layout);

/* Whether every count, index and length stays within the message */
int ucp_ext_list_manifest_is_valid(const ucp_ext_list_message_t *message);

/* Whether the receive's arrays can take the send's. If not, `text` gets the
 * cause. */
int ucp_ext_list_manifest_fits(const ucp_ext_list_message_t *message,
                               const ucp_ext_list_request_t *request,
                               char text[UCP_EXT_LIST_TEXT_SIZE]);

/* Unpacks the keys, unless all the receive's arrays are on the host */
ucs_status_t ucp_ext_list_manifest_unpack(const ucp_ext_list_message_t *message,
                                          ucp_ext_list_request_t *request);

/* Deregisters a send's regions, and does nothing for a receive */
void ucp_ext_list_manifest_unmap(ucp_ext_list_request_t *request);

/* Undoes a pack or an unpack, also one that failed */
void ucp_ext_list_manifest_release(ucp_ext_list_request_t *request);

#endif
