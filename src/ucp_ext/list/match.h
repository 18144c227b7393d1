/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_MATCH_H_
#define UCP_EXT_LIST_MATCH_H_

/* Compares a receive's arrays with a manifest's */

#include "manifest.h"

/* Gives each of the receive's arrays its source, and tells whether all can take
 * theirs. If not, `text` gets the cause. */
ucs_status_t ucp_ext_list_match(const ucp_ext_list_manifest_t *manifest,
                                ucp_ext_list_request_t *request,
                                char text[UCP_EXT_LIST_TEXT_SIZE]);

#endif
