/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "error.h"

#include <stdarg.h>
#include <stdio.h>

/* The library's own copy, from which the logging macros read the level */
ucs_global_opts_t ucs_global_opts = {
        .log_component = {.log_level = UCS_LOG_LEVEL_ERROR}};

static _Thread_local char ucp_ext_list_error[UCP_EXT_LIST_TEXT_SIZE];

void ucs_log_dispatch(const char *file, unsigned line, const char *function,
                      ucs_log_level_t level,
                      ucs_log_component_config_t *component, const char *format,
                      ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(ucp_ext_list_error, sizeof(ucp_ext_list_error), format, args);
    va_end(args);
}

const char *ucp_ext_list_last_error(void)
{
    return ucp_ext_list_error;
}

ucs_status_t ucp_ext_list_check(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        ucs_error("%s failed: %s", call, ucs_status_string(status));
    }
    return status;
}

ucs_status_t ucp_ext_list_no_memory(void)
{
    ucs_error("out of host memory");
    return UCS_ERR_NO_MEMORY;
}
