/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_REQUEST_H_
#define UCP_EXT_LIST_REQUEST_H_

/* A request's life. It *ends* when its result is known, and is *released* when
 * neither UCP nor the other side can touch its arrays any more. */

#include "types.h"

/* Checks the arrays, and begins to wait for the streams. If either fails, the
 * request has ended: it may have left a wait behind. */
ucs_status_t
ucp_ext_list_request_create(ucp_ext_list_peer_t *peer,
                            const ucp_ext_list_post_params_t *params,
                            ucp_ext_list_request_t **request_p);

/* A failure is reported at once. A success is reported on release, so that the
 * program may reuse the arrays. The request must be in no queue. */
void ucp_ext_list_request_end(ucp_ext_list_request_t *request,
                              ucs_status_t status, const char *text);

/* Tells the program of the result, unless it knows already */
void ucp_ext_list_request_report(ucp_ext_list_request_t *request);

/* Python may free the request from here on */
void ucp_ext_list_request_release(ucp_ext_list_request_t *request);

#endif
