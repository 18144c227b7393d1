/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The library that `ucx-cuda-rc run` preloads. It needs only libc, so it costs
 * a process nothing until the process starts UCX. */

#include "interpose.h"
#include "mode.h"

#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int uct_cuda_rc_has_failed;
static pid_t uct_cuda_rc_pid; /* Of the process that loaded this library */

/* The module's uct_cuda_ipc_rc_arm (iface/yield.h), once it is loaded */
static ucs_status_t (*_Atomic uct_cuda_rc_module_arm)(
        ucp_worker_h, __typeof__(ucp_worker_arm) *,
        __typeof__(ucp_worker_get_efd) *);

/* A place that calls ucp_worker_arm, and the functions of its UCX. Constant
 * once listed, and never freed: looking them up keeps both libraries loaded. */
typedef struct uct_cuda_rc_call_site {
    const void *address;
    int is_in_ucp;
    __typeof__(ucp_worker_arm) *arm;
    __typeof__(ucp_worker_get_efd) *get_efd;
    __typeof__(ucp_worker_query) *query;
    struct uct_cuda_rc_call_site *next;
} uct_cuda_rc_call_site_t;

static uct_cuda_rc_call_site_t *_Atomic uct_cuda_rc_call_sites;

static int uct_cuda_rc_is_in_ucp(const void *address)
{
    Dl_info info;

    return dladdr(address, &info) &&
           (strncmp(basename(info.dli_fname), "libucp", strlen("libucp")) == 0);
}

static int uct_cuda_rc_beside_loader(const char *name, char path[PATH_MAX])
{
    Dl_info self;

    return dladdr(&uct_cuda_rc_pid, &self) &&
           (snprintf(path, PATH_MAX, "%.*s%s",
                     (int)(basename(self.dli_fname) - self.dli_fname),
                     self.dli_fname, name) < PATH_MAX);
}

/* deepbind.c calls this too */
void uct_cuda_rc_attach(void);

void uct_cuda_rc_attach(void)
{
    ucs_status_t (*init)(void);
    char path[PATH_MAX];
    void *module;

    if (uct_cuda_rc_has_failed ||
        !uct_cuda_rc_beside_loader("libuct_cudarc.so.0", path)) {
        return;
    }

    module = dlopen(path, RTLD_LAZY);
    init   = (module != NULL) ? dlsym(module, "ucs_module_global_init") : NULL;
    if (init != NULL) {
        uct_cuda_rc_module_arm = dlsym(module, "uct_cuda_ipc_rc_arm");
        init();
    } else if (!atomic_exchange(&uct_cuda_rc_has_failed, 1)) {
        fprintf(stderr, "cuda_rc stays out: %s\n", dlerror());
    }
}

/* Each UCX calls this before it looks at its transports */
ucs_status_t uct_query_components(uct_component_h **components_p,
                                  unsigned *count_p)
{
    __typeof__(uct_query_components) *query = uct_cuda_rc_interposed(
            "libuct", __func__, "uct_component_query",
            __builtin_return_address(0));

    if (query == NULL) {
        return UCS_ERR_NO_DEVICE;
    }

    uct_cuda_rc_attach();
    return query(components_p, count_p);
}

/* UCP reads its settings by this call, which is the time to attach: it may look
 * at its transports only later. Old versions have a fifth argument, and a
 * process under the loader may use one, so the arguments stay opaque. */
ucs_status_t ucs_config_parser_fill_opts(void *a, void *b, void *c, void *d,
                                         void *e);

ucs_status_t ucs_config_parser_fill_opts(void *a, void *b, void *c, void *d,
                                         void *e)
{
    void *caller                                  = __builtin_return_address(0);
    __typeof__(ucs_config_parser_fill_opts) *fill = uct_cuda_rc_interposed(
            "libucs", __func__, "ucs_config_parser_release_opts", caller);

    if (fill == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    if (uct_cuda_rc_is_in_ucp(caller)) {
        uct_cuda_rc_attach();
    }

    return fill(a, b, c, d, e);
}

/* Preloaded by hand, with no mode, the loader amends only the lists that the
 * user cannot: those that a program makes, as Dask does */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name,
                               const char *value)
{
    __typeof__(ucp_config_modify) *modify = uct_cuda_rc_interposed(
            "libucp", __func__, "ucp_config_read", __builtin_return_address(0));
    char *amended = NULL;
    ucs_status_t status;

    if (modify == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    if ((strcmp(name, "TLS") == 0) &&
        (uct_cuda_rc_mode() == UCT_CUDA_RC_MODE_UNSET)) {
        amended = uct_cuda_rc_mode_amend(UCT_CUDA_RC_MODE_ON, value);
    }

    status = modify(config, name, (amended != NULL) ? amended : value);
    free(amended);
    return status;
}

static const uct_cuda_rc_call_site_t *uct_cuda_rc_call_site_get(void *address)
{
    uct_cuda_rc_call_site_t *site;

    for (site = uct_cuda_rc_call_sites; site != NULL; site = site->next) {
        if (site->address == address) {
            return site;
        }
    }

    site = malloc(sizeof(*site));
    if (site == NULL) {
        return NULL;
    }

#define UCT_CUDA_RC_FIND(_name) \
    uct_cuda_rc_interposed("libucp", #_name, "ucp_worker_get_efd", address)
    *site = (uct_cuda_rc_call_site_t){
            .address   = address,
            .is_in_ucp = uct_cuda_rc_is_in_ucp(address),
            .arm       = UCT_CUDA_RC_FIND(ucp_worker_arm),
            .get_efd   = UCT_CUDA_RC_FIND(ucp_worker_get_efd),
            .query     = UCT_CUDA_RC_FIND(ucp_worker_query)};
#undef UCT_CUDA_RC_FIND
    if (site->arm == NULL) {
        free(site);
        return NULL;
    }

    while (!atomic_compare_exchange_weak(&uct_cuda_rc_call_sites, &site->next,
                                         site)) {
    }
    return site;
}

/* The module may wait after the arm, but not while a lock keeps the other
 * threads out: UCP's in ucp_worker_wait, or the program's around a serialized
 * worker */
ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    const uct_cuda_rc_call_site_t *site = uct_cuda_rc_call_site_get(
            __builtin_return_address(0));
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};

    if (site == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    return ((uct_cuda_rc_module_arm != NULL) && !site->is_in_ucp &&
            (site->query(worker, &attr) == UCS_OK) &&
            (attr.thread_mode == UCS_THREAD_MODE_MULTI)) ?
                   uct_cuda_rc_module_arm(worker, site->arm, site->get_efd) :
                   site->arm(worker);
}

/* With this variable NIXL opens its UCX by RTLD_DEEPBIND, and no call can be
 * intercepted. So have that UCX load deepbind.c. Only then, because a UCX below
 * 1.22 warns of UCX_PLUGIN_PATH. Python's enable() calls this too. */
void uct_cuda_rc_prepare(void);

__attribute__((constructor)) void uct_cuda_rc_prepare(void)
{
    const char *deepbind = getenv("NIXL_UCX_DEEPBIND");
    const char *others   = getenv("UCX_PLUGIN_PATH");
    char directory[PATH_MAX];
    char *all;

    uct_cuda_rc_pid = getpid();
    if ((deepbind == NULL) || (strcmp(deepbind, "0") == 0) ||
        !uct_cuda_rc_beside_loader("deepbind", directory)) {
        return;
    }

    if ((others == NULL) || (*others == '\0')) {
        setenv("UCX_PLUGIN_PATH", directory, 1);
    } else if ((strstr(others, directory) == NULL) &&
               (asprintf(&all, "%s:%s", others, directory) >= 0)) {
        setenv("UCX_PLUGIN_PATH", all, 1);
        free(all);
    }
}

static int uct_cuda_rc_is_named(struct dl_phdr_info *info, size_t size,
                                void *pattern)
{
    return fnmatch(pattern, basename(info->dlpi_name), 0) == 0;
}

/* A UCX that bypasses the loader gives it no earlier chance to tell */
__attribute__((destructor)) static void uct_cuda_rc_tell_of_bypass(void)
{
    if (!uct_cuda_rc_has_failed && (getpid() == uct_cuda_rc_pid) &&
        dl_iterate_phdr(uct_cuda_rc_is_named, "libuct_cuda[.-]*") &&
        !dl_iterate_phdr(uct_cuda_rc_is_named, "libuct_cudarc.*")) {
        fputs("cuda_rc stayed out: this process's UCX bypassed the loader. If "
              "NIXL_UCX_DEEPBIND is the cause, set it in the environment "
              "before "
              "the process starts, and let UCX_MODULES allow cudarc.\n",
              stderr);
    }
}
