/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_MODULE_H_
#define PERF_MODULE_H_

#include "names.h"

#include <ucp/api/ucp.h>

/* What this process has of cuda_rc and of the other transports */

#define PERF_RC_TRANSPORT "cuda_rc"
#define PERF_RC_MESSAGES  PERF_RC_TRANSPORT "/memory"
#define PERF_RC_MODULE    "libuct_cudarc.so.0"

/* NULL unless the module is loaded */
void *perf_module_symbol(const char *name);

/* Append those that UCP's settings and this machine leave to a context */
void perf_module_list_transports(ucp_context_h context,
                                 char names[PERF_NAMES_MAX]);

/* Adds the transport of a TRANSPORT/DEVICE, which it may cut short. cuda_rc's
 * device for active messages counts as another, under its whole name. */
void perf_module_add_resource(char names[PERF_NAMES_MAX], char *resource);

#endif
