/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "log.h"
#include "report.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* The module's own copy, from which the macros read the level. The level starts
 * as "fatal", and is refreshed and read without a lock. */
ucs_global_opts_t ucs_global_opts;

/* Set before the first copy of UCX is served, and constant afterwards */
static __typeof__(ucs_log_dispatch) *uct_cuda_rc_log_dispatch;
static ucs_log_component_config_t *uct_cuda_rc_log_component;

int uct_cuda_rc_log_bind(const uct_cuda_rc_ucx_t *ucx)
{
    uct_cuda_rc_log_dispatch  = dlsym(ucx->libuct, "ucs_log_dispatch");
    uct_cuda_rc_log_component = dlsym(ucx->data_scope, "ucs_global_opts");
    return (uct_cuda_rc_log_dispatch != NULL) &&
           (uct_cuda_rc_log_component != NULL);
}

void uct_cuda_rc_log_refresh(void)
{
    if (ucs_global_opts.log_component.log_level !=
        uct_cuda_rc_log_component->log_level) {
        ucs_global_opts.log_component.log_level =
                uct_cuda_rc_log_component->log_level;
    }
}

void ucs_log_dispatch(const char *file, unsigned line, const char *function,
                      ucs_log_level_t level,
                      ucs_log_component_config_t *component, const char *format,
                      ...)
{
    const int saved_errno = errno;
    char message[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    if (level <= UCS_LOG_LEVEL_WARN) {
        uct_cuda_rc_report_note(message);
    }

    /* The caller has checked the level. A release build of UCX would drop every
     * message beyond "debug". */
    uct_cuda_rc_log_dispatch(file, line, function,
                             ucs_min(level, UCS_LOG_LEVEL_DEBUG),
                             uct_cuda_rc_log_component, "%s", message);
    errno = saved_errno;
}
