/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A module of libucs, for a UCX whose calls the loader cannot intercept. A
 * module of libuct would come too late, after UCP has read UCX_TLS. This one
 * does nothing in a process that has no loader. */

#include <ucs/type/status.h>

#include <dlfcn.h>
#include <stddef.h>

ucs_status_t ucs_module_global_init(void);

ucs_status_t ucs_module_global_init(void)
{
    void (*attach)(void) = dlsym(RTLD_DEFAULT, "uct_cuda_rc_attach");

    if (attach != NULL) {
        attach();
    }

    return UCS_OK;
}
