/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The library that `ucx-cuda-rc run` preloads. It needs only libc, so it costs
 * a process nothing until the process starts UCX. */

#include "interpose.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void uct_cuda_rc_attach(void)
{
    static atomic_int has_failed;
    ucs_status_t (*init)(void);
    char path[PATH_MAX];
    Dl_info self;
    void *module;

    if (has_failed || !dladdr(&has_failed, &self)) {
        return;
    }

    snprintf(path, sizeof(path), "%.*slibuct_cudarc.so.0",
             (int)(basename(self.dli_fname) - self.dli_fname), self.dli_fname);
    module = dlopen(path, RTLD_LAZY);
    init   = (module != NULL) ? dlsym(module, "ucs_module_global_init") : NULL;
    if (init != NULL) {
        init();
    } else if (!atomic_exchange(&has_failed, 1)) {
        fprintf(stderr, "cuda_rc stays out: %s\n", dlerror());
    }
}

static int uct_cuda_rc_list_has(const char *list, const char *name)
{
    for (size_t length; *list != '\0'; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if ((length == strlen(name)) && (strncmp(list, name, length) == 0)) {
            return 1;
        }
    }

    return 0;
}

/* Adds cuda_rc to a TLS list that has cuda_ipc. Dask sets that list through
 * this call, so changing the environment would not reach it. */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name,
                               const char *value)
{
    __typeof__(ucp_config_modify) *modify = uct_cuda_rc_interposed(
            "libucp", __func__, "ucp_config_read", __builtin_return_address(0));
    ucs_status_t status;
    char *amended;

    if (modify == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    if ((strcmp(name, "TLS") != 0) || (value[0] == '^') ||
        uct_cuda_rc_list_has(value, "cuda_rc") ||
        !(uct_cuda_rc_list_has(value, "cuda_ipc") ||
          uct_cuda_rc_list_has(value, "cuda")) ||
        (asprintf(&amended, "%s,cuda_rc", value) < 0)) {
        return modify(config, name, value);
    }

    status = modify(config, name, amended);
    free(amended);
    return status;
}
