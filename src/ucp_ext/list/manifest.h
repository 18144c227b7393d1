/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_MANIFEST_H_
#define UCP_EXT_LIST_MANIFEST_H_

/* The description of a send's arrays, with the keys to read them */

#include "arrays.h"
#include "message.h"

typedef struct {
    uint64_t address;
    uint64_t size;
    uint32_t key;    /* An index, or UCP_EXT_LIST_NO_KEY */
    uint32_t format; /* An offset into the table of formats */
    uint32_t name;   /* An offset into the table of names */
    uint32_t is_on_gpu;
} ucp_ext_list_entry_t;

/* The entries are followed by the table of formats, that of names, and the
 * program's header. Then come the keys, each after its length as a uint64_t. */
typedef struct {
    uint64_t machine;
    uint32_t count;
    uint32_t num_keys;
    uint32_t formats_size;
    uint32_t names_size;
    uint32_t header_size;
    uint32_t padding;
    ucp_ext_list_entry_t entries[];
} ucp_ext_list_manifest_t;

static inline const ucp_ext_list_manifest_t *
ucp_ext_list_manifest_of(const ucp_ext_list_message_t *message)
{
    return (const ucp_ext_list_manifest_t *)message->body;
}

static inline const char *
ucp_ext_list_manifest_names(const ucp_ext_list_manifest_t *manifest)
{
    return (const char *)&manifest->entries[manifest->count] +
           manifest->formats_size;
}

static inline const char *
ucp_ext_list_manifest_header(const ucp_ext_list_manifest_t *manifest)
{
    return ucp_ext_list_manifest_names(manifest) + manifest->names_size;
}

/* Registers the regions, and sets the send's manifest */
ucs_status_t ucp_ext_list_manifest_pack(ucp_ext_list_request_t *request,
                                        const ucp_ext_list_layout_t *layout,
                                        const void *header, size_t header_size);

/* Whether every count, index and length stays within the message */
int ucp_ext_list_manifest_is_valid(const ucp_ext_list_message_t *message);

/* Returns an entry's length and format, which point into the manifest */
ucp_ext_list_array_t
ucp_ext_list_manifest_array(const ucp_ext_list_manifest_t *manifest,
                            uint32_t index);

/* Returns arrays to free() that could receive the send's, but have no buffers.
 * NULL for lack of memory. */
ucp_ext_list_array_t *
ucp_ext_list_manifest_describe(const ucp_ext_list_manifest_t *manifest);

/* Unpacks the keys */
ucs_status_t ucp_ext_list_manifest_unpack(const ucp_ext_list_message_t *message,
                                          ucp_ext_list_request_t *request);

/* Deregisters a send's regions, and does nothing for a receive */
void ucp_ext_list_manifest_unmap(ucp_ext_list_request_t *request);

/* Undoes a pack or an unpack, also one that failed */
void ucp_ext_list_manifest_release(ucp_ext_list_request_t *request);

#endif
