/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "interpose.h"

#include <common/libraries.h>

#include <stddef.h>

static void *uct_cuda_rc_library_of(const void *address)
{
    Dl_info info;

    return dladdr(address, &info) ?
                   dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) :
                   NULL;
}

static int uct_cuda_rc_take_first(void *library, void *library_p)
{
    *(void **)library_p = library;
    return 1;
}

/* NULL unless the caller is bound to the function already */
static void *uct_cuda_rc_bound(const void *caller, const char *name)
{
    void **entry   = ucx_cuda_library_got_entry(caller, name);
    void *function = (entry != NULL) ? *entry : NULL;
    Dl_info info;

    return (dladdr(function, &info) && (info.dli_saddr == function)) ?
                   function :
                   NULL;
}

/* A binding stands even if another UCX has become global since. Without one,
 * this searches as the dynamic linker does: the global scope, then the
 * caller's. */
void *uct_cuda_rc_interposed(const char *library, const char *name,
                             const char *witness, void *caller)
{
    void *symbol = uct_cuda_rc_bound(caller, witness);
    void *handle = uct_cuda_rc_library_of(caller);

    if (symbol == NULL) {
        symbol = dlsym(RTLD_DEFAULT, witness);
    }
    if ((symbol == NULL) && (handle != NULL)) {
        symbol = dlsym(handle, witness);
    }

    /* A caller may rely on a UCX that it does not link: take the first
     * loaded */
    handle = uct_cuda_rc_library_of(symbol);
    if (handle == NULL) {
        ucx_cuda_libraries_visit(library, uct_cuda_rc_take_first, &handle);
    }

    return (handle != NULL) ? dlsym(handle, name) : NULL;
}
