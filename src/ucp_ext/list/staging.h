/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_STAGING_H_
#define UCP_EXT_LIST_STAGING_H_

/* Moves the arrays that the receiver can neither get nor take as messages. The
 * sender packs them one after another, each at a multiple of 16 bytes, and cuts
 * that into *chunks*. A chunk lies in its message, or in a staging buffer from
 * which the receiver gets it. A peer stages one send at a time. */

#include "message.h"

typedef enum {
    UCP_EXT_LIST_ROUTE_NONE, /* It is empty or repeated */
    UCP_EXT_LIST_ROUTE_GET,
    UCP_EXT_LIST_ROUTE_MESSAGE,

    /* These are staged. A sender without a buffer makes any chunk inline. */
    UCP_EXT_LIST_ROUTE_INLINE,
    UCP_EXT_LIST_ROUTE_UPLOAD, /* From the host, by a buffer */
    UCP_EXT_LIST_ROUTE_BUFFER  /* From the GPU */
} ucp_ext_list_route_t;

/* How the receiver asks for one array */
typedef struct {
    uint32_t index;
    uint16_t route;
    uint16_t is_like_source;
} ucp_ext_list_step_t;

/* The body of a CHUNK */
typedef struct {
    uint64_t address; /* In the sender's buffer, or zero if it is inline */
    uint64_t length;
    char rest[]; /* The buffer's key, or the bytes */
} ucp_ext_list_chunk_t;

/* Begins to stage arrays of the request's own, in this order. A lack of memory
 * is noted in the peer. */
void ucp_ext_list_staging_start(ucp_ext_list_request_t *request,
                                const ucp_ext_list_step_t *steps, size_t count);

/* For a request without operations. Its staging ends after the last chunk.
 * Returns UCS_ERR_OUT_OF_RANGE if the other side's chunk does not fit. */
ucs_status_t ucp_ext_list_staging_advance(ucp_ext_list_request_t *request);

/* Takes the message over, unless it makes no sense. The request may be NULL. */
int ucp_ext_list_staging_on_chunk(ucp_ext_list_request_t *request,
                                  ucp_ext_list_message_t *message);

/* Returns false if the send has no chunk under way */
int ucp_ext_list_staging_on_chunk_done(ucp_ext_list_request_t *request);

/* For when nothing touches the request's buffer any more */
void ucp_ext_list_staging_cleanup(ucp_ext_list_request_t *request);

#endif
