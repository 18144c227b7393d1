/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "log.h"

#include <ucp_ext/ucp_ext.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The library's own copy. It lets the macros pass every message on, to be
 * compared with UCX's level of that moment. */
ucs_global_opts_t ucs_global_opts = {
        .log_component = {.log_level = UCS_LOG_LEVEL_DEBUG}};

_Thread_local int ucp_ext_log_is_quiet;

static _Thread_local char ucp_ext_error[UCP_EXT_ERROR_SIZE];

static struct {
    __typeof__(ucs_log_dispatch) *dispatch;
    __typeof__(ucs_status_string) *status_string;
    ucs_log_component_config_t *_Atomic component; /* Set last */
} ucp_ext_log;

void ucp_ext_log_bind(__typeof__(ucs_log_dispatch) *dispatch,
                      ucs_log_component_config_t *component,
                      __typeof__(ucs_status_string) *status_string)
{
    if (ucp_ext_log.component == NULL) {
        ucp_ext_log.dispatch      = dispatch;
        ucp_ext_log.status_string = status_string;
        ucp_ext_log.component     = component;
    }
}

const char *ucs_status_string(ucs_status_t status)
{
    return ucp_ext_log.status_string(status);
}

void ucs_log_dispatch(const char *file, unsigned line, const char *function,
                      ucs_log_level_t level, ucs_log_component_config_t *unused,
                      const char *format, ...)
{
    ucs_log_component_config_t *component = ucp_ext_log.component;
    const int saved_errno                 = errno;
    const int is_error                    = (level == UCS_LOG_LEVEL_ERROR);
    const int is_shown = (component != NULL) ? (level <= component->log_level) :
                                               is_error;
    char message[UCP_EXT_ERROR_SIZE];
    va_list args;

    if (!is_error && !is_shown) {
        return;
    }

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    if (is_error) {
        memcpy(ucp_ext_error, message, sizeof(message));
    }

    if (!is_shown || (is_error && ucp_ext_log_is_quiet)) {
        /* The caller reports it */
    } else if (component == NULL) {
        fprintf(stderr, "%s\n", message);
    } else {
        ucp_ext_log.dispatch(file, line, function, level, component, "%s",
                             message);
    }
    errno = saved_errno;
}

ucs_status_t ucp_ext_fail(ucs_status_t status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(ucp_ext_error, sizeof(ucp_ext_error), format, args);
    va_end(args);
    return status;
}

const char *ucp_ext_last_error(void)
{
    return ucp_ext_error;
}
