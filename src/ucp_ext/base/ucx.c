/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucx.h"
#include "log.h"

#include <common/libraries.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define UCP_EXT_LIBUCP "libucp.so.0"

typedef struct {
    ucp_ext_ucx_t ucx;
    char refusal[UCP_EXT_ERROR_SIZE]; /* Of the latest candidate */
} ucp_ext_search_t;

ucp_ext_ucx_t ucp_ext_ucx, ucp_ext_own_ucx;

/* Returns the name of a function that is missing, or NULL */
static const char *ucp_ext_ucx_look_up(ucp_ext_ucx_t *ucx, void *scope)
{
#define UCP_EXT_UCX_FIND(_name) \
    if ((ucx->_name = dlsym(scope, #_name)) == NULL) { \
        return #_name; \
    }

    UCP_EXT_UCX_CALLS(UCP_EXT_UCX_FIND)

    /* A program that reads the variable has the copy that UCX then uses */
    ucx->log_component = dlsym(
            (dlsym(RTLD_DEFAULT, "ucs_log_dispatch") == ucx->ucs_log_dispatch) ?
                    RTLD_DEFAULT :
                    scope,
            "ucs_global_opts");
    return (ucx->log_component == NULL) ? "ucs_global_opts" : NULL;
}

/* Returns whether the UCX in this scope of dlsym() will do */
static int ucp_ext_ucx_try(void *scope, void *arg)
{
    __typeof__(ucp_get_version) *get_version = dlsym(scope, "ucp_get_version");
    ucp_ext_search_t *search                 = arg;
    unsigned major, minor, release;
    const char *missing;
    Dl_info info;

    if ((get_version == NULL) || !dladdr(get_version, &info)) {
        return 0;
    }

    get_version(&major, &minor, &release);
    if ((major != 1) || (minor < UCX_CUDA_OLDEST_UCX) ||
        (minor > UCX_CUDA_NEWEST_UCX)) {
        snprintf(search->refusal, sizeof(search->refusal), "%s is %u.%u.%u",
                 info.dli_fname, major, minor, release);
        return 0;
    }

    missing = ucp_ext_ucx_look_up(&search->ucx, scope);
    if (missing != NULL) {
        snprintf(search->refusal, sizeof(search->refusal), "%s lacks %s",
                 info.dli_fname, missing);
        return 0;
    }

    search->ucx.minor_version = minor;

    /* UCX gained that function ten days after the fix */
    search->ucx.may_misfree_assembled_am =
            (minor < 23) &&
            (dlsym(scope, "ucp_datatype_iter_sgl_init") == NULL);
    return 1;
}

/* Takes the first that will do. If the process has none, as when the linker
 * dropped an unused -lucp, it loads the one that libucp_ext was built with. */
static int ucp_ext_ucx_find_any(ucp_ext_search_t *search)
{
    void *library;

    if (ucx_cuda_libraries_visit("libucp", ucp_ext_ucx_try, search)) {
        return 1;
    }

    /* A second libucp would bind to the libucs and libuct of the first */
    if (*search->refusal != '\0') {
        return 0;
    }

    library = dlopen(UCP_EXT_LIBUCP, RTLD_LAZY);
    if (library == NULL) {
        snprintf(search->refusal, sizeof(search->refusal),
                 "the process has loaded none: %s", dlerror());
        return 0;
    }
    return ucp_ext_ucx_try(library, search);
}

/* Searches as the dynamic linker would if libucp_ext linked libucp */
static int ucp_ext_ucx_find_linked(ucp_ext_search_t *search)
{
    void *library;

    if (dlsym(RTLD_DEFAULT, "ucp_get_version") != NULL) {
        return ucp_ext_ucx_try(RTLD_DEFAULT, search);
    }

    library = dlopen(UCP_EXT_LIBUCP, RTLD_LAZY | RTLD_NOLOAD);
    return (library != NULL) ? ucp_ext_ucx_try(library, search) :
                               ucp_ext_ucx_find_any(search);
}

/* Searches before it locks, since a constructor may call this while it holds
 * the dynamic linker's lock */
ucs_status_t ucp_ext_ucx_bind(ucp_ext_ucx_t *ucx)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_int are_bound[2];
    const int is_own        = (ucx == &ucp_ext_own_ucx);
    ucp_ext_search_t search = {.refusal = ""};

    if (are_bound[is_own]) {
        return UCS_OK;
    }

    if (!(is_own ? ucp_ext_ucx_find_any : ucp_ext_ucx_find_linked)(&search)) {
        ucs_error("libucp_ext needs UCX 1.%d to 1.%d, and %s",
                  UCX_CUDA_OLDEST_UCX, UCX_CUDA_NEWEST_UCX, search.refusal);
        return UCS_ERR_NO_ELEM;
    }

    pthread_mutex_lock(&lock);
    if (!are_bound[is_own]) {
        *ucx = search.ucx;
        ucp_ext_log_bind(ucx->ucs_log_dispatch, ucx->log_component,
                         ucx->ucs_status_string);
        are_bound[is_own] = 1;
    }
    pthread_mutex_unlock(&lock);
    return UCS_OK;
}
