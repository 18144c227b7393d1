/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_ERROR_H_
#define UCP_EXT_LIST_ERROR_H_

#include "api.h"

#include <ucs/debug/log_def.h>

/* In this library ucs_error() prints nothing. It keeps the text for
 * ucp_ext_list_last_error(), and Python raises it. */

/* Evaluates to the status, and keeps the text of a failed call of UCP */
#define UCP_EXT_LIST_CALL(_func, ...) \
    ucp_ext_list_check(_func(__VA_ARGS__), #_func)

ucs_status_t ucp_ext_list_check(ucs_status_t status, const char *call);

ucs_status_t ucp_ext_list_no_memory(void);

#endif
