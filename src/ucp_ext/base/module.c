/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"

#include <ucs/type/status.h>

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define UCP_EXT_MODULE "libuct_cudarc.so.0"

void *ucp_ext_module_find(const char *symbol)
{
    void *module = dlopen(UCP_EXT_MODULE, RTLD_LAZY | RTLD_NOLOAD);

    return (module != NULL) ? dlsym(module, symbol) : NULL;
}

static void ucp_ext_module_attach_now(void)
{
    ucs_status_t (*init)(void);
    char path[PATH_MAX];
    Dl_info self;

    if ((dlopen(UCP_EXT_MODULE, RTLD_LAZY | RTLD_NOLOAD) == NULL) &&
        dladdr(ucp_ext_module_attach, &self)) {
        snprintf(path, sizeof(path), "%.*sucx/" UCP_EXT_MODULE,
                 (int)(basename(self.dli_fname) - self.dli_fname),
                 self.dli_fname);
        (void)dlopen(path, RTLD_LAZY);
    }

    init = ucp_ext_module_find("ucs_module_global_init");
    if (init != NULL) {
        init();
    }
}

/* Once, since a UCX that starts later is another library's, and may be in use
 */
void ucp_ext_module_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ucp_ext_module_attach_now);
}
