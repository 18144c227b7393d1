/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LOG_H_
#define UCP_EXT_LOG_H_

/* Makes UCS's logging macros and ucs_status_string() work without linking UCX.
 * Each error is also kept for ucp_ext_last_error(). */

#include <ucs/debug/log_def.h>

#define UCP_EXT_ERROR_SIZE 512

/* While it is set, this thread's errors are only kept */
extern _Thread_local int ucp_ext_log_is_quiet;

/* The first call counts, and the caller serializes them. Until then, errors go
 * to stderr. */
void ucp_ext_log_bind(__typeof__(ucs_log_dispatch) *dispatch,
                      ucs_log_component_config_t *component,
                      __typeof__(ucs_status_string) *status_string);

/* Keeps the text without logging it, and returns the status */
ucs_status_t ucp_ext_fail(ucs_status_t status, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

#endif
