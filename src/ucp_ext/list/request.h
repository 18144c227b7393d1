/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_REQUEST_H_
#define UCP_EXT_LIST_REQUEST_H_

/* A request's life. It *ends* when its result is known, and is *released* when
 * neither UCP nor the other side can touch its arrays any more. */

#include "types.h"

/* The arguments of a send or a receive */
typedef struct {
    int is_send;
    int is_probe;
    const ucp_ext_list_array_t *arrays;
    size_t count;
    uint64_t tag;
    const CUstream *streams;
    size_t num_streams;
    const void *header;
    size_t header_length;
} ucp_ext_list_post_t;

/* Checks the arrays, and begins to wait for the streams */
ucs_status_t ucp_ext_list_request_create(ucp_ext_list_peer_t *peer,
                                         const ucp_ext_list_post_t *post,
                                         ucp_ext_list_request_t **request_p);

/* The context in which to move its arrays, or NULL */
CUcontext ucp_ext_list_request_context(const ucp_ext_list_request_t *request);

/* Makes a probe done. Unless that fails, it takes the manifest over. */
ucs_status_t ucp_ext_list_request_claim(ucp_ext_list_request_t *probe,
                                        ucp_ext_list_message_t *manifest);

/* A failure is reported at once. A success is reported on release, so that the
 * program may reuse the arrays. The request must be in no queue. A probe that
 * has claimed a send keeps its result. */
void ucp_ext_list_request_end(ucp_ext_list_request_t *request,
                              ucs_status_t status, const char *text);

/* Makes the request done, unless it is already, and sets these flags with that
 */
void ucp_ext_list_request_report(ucp_ext_list_request_t *request,
                                 unsigned flags);

static inline int
ucp_ext_list_request_is_done(const ucp_ext_list_request_t *request)
{
    return (request->flags & UCP_EXT_LIST_REQUEST_DONE) != 0;
}

/* The request may be gone afterwards */
void ucp_ext_list_request_release(ucp_ext_list_request_t *request);

#endif
