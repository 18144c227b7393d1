/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_MANIFEST_H_
#define UCX_PY_MANIFEST_H_

/* The description of a send's arrays, with the keys to read them */

#include "arrays.h"
#include "message.h"
#include "process.h"

typedef struct {
    uint64_t address;
    uint64_t size;
    uint32_t key;  /* An index, or UCX_PY_NO_KEY */
    uint32_t type; /* An offset into the text of the types */
} ucx_py_entry_t;

/* The text of the types follows the entries. Then come the keys, each after its
 * length as a uint64_t. */
typedef struct {
    uint32_t count;
    uint32_t num_keys;
    uint32_t type_text_size;
    uint32_t padding;
    ucx_py_process_t sender;
    ucx_py_entry_t entries[];
} ucx_py_manifest_t;

static inline const ucx_py_manifest_t *
ucx_py_manifest_of(const ucx_py_message_t *message)
{
    return (const ucx_py_manifest_t *)message->body;
}

/* Registers the regions, and sets the send's manifest */
ucs_status_t ucx_py_manifest_pack(ucx_py_request_t *request,
                                  const ucx_py_layout_t *layout);

/* Whether every count, index and length stays within the message */
int ucx_py_manifest_is_valid(const ucx_py_message_t *message);

/* Whether the receive's arrays can take the send's. If not, `text` gets the
 * cause. */
int ucx_py_manifest_fits(const ucx_py_message_t *message,
                         const ucx_py_request_t *request,
                         char text[UCX_PY_TEXT_SIZE]);

/* Unpacks the keys, unless all the receive's arrays are on the host */
ucs_status_t ucx_py_manifest_unpack(const ucx_py_message_t *message,
                                    ucx_py_request_t *request);

/* Deregisters a send's regions, and does nothing for a receive */
void ucx_py_manifest_unmap(ucx_py_request_t *request);

/* Undoes a pack or an unpack, also one that failed */
void ucx_py_manifest_release(ucx_py_request_t *request);

#endif
