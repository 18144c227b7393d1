/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"

#include <ucs/type/status.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define UCP_EXT_MODULE "libuct_cudarc.so.0"

void *ucp_ext_module_find(const char *symbol)
{
    void *module = dlopen(UCP_EXT_MODULE, RTLD_LAZY | RTLD_NOLOAD);

    return (module != NULL) ? dlsym(module, symbol) : NULL;
}

void ucp_ext_module_attach(void)
{
    ucs_status_t (*init)(void) = ucp_ext_module_find("ucs_module_global_init");
    char path[PATH_MAX];
    Dl_info self;

    if (init != NULL) {
        init();
    } else if (dladdr(ucp_ext_module_attach, &self)) {
        snprintf(path, sizeof(path), "%.*sucx/" UCP_EXT_MODULE,
                 (int)(basename(self.dli_fname) - self.dli_fname),
                 self.dli_fname);
        /* Its constructor attaches it */
        (void)dlopen(path, RTLD_LAZY);
    }
}
