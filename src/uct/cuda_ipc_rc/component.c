/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "devices.h"
#include "iface.h"
#include "md.h"
#include "rkey.h"
#include "stager.h"
#include "stager_md.h"

#include <uct/api/version.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define UCT_CUDA_RC_LIBUCP "libucp.so.0"

static struct uct_component uct_cuda_rc_component = {
        .name               = "cuda_ipc_rc",
        .query_md_resources = uct_cuda_rc_md_query_resources,
        .md_open            = uct_cuda_rc_md_open,
        .cm_open            = UCT_OP_UNSUPPORTED,
        .rkey_unpack        = uct_cuda_rc_rkey_unpack,
        .rkey_ptr           = uct_cuda_rc_rkey_ptr,
        .rkey_release       = uct_cuda_rc_rkey_release,
        .rkey_compare       = uct_base_rkey_compare,
        .md_config          = {.name   = "cuda_ipc_rc memory domain",
                               .prefix = UCT_CUDA_RC_CONFIG_PREFIX,
                               .table  = uct_cuda_rc_md_config_table,
                               .size   = sizeof(uct_cuda_rc_md_config_t)},
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .tl_list     = UCS_LIST_INITIALIZER(&uct_cuda_rc_component.tl_list,
                                            &uct_cuda_rc_component.tl_list),
        .md_vfs_init = UCT_OP_IGNORED,
};

static uct_tl_t uct_cuda_rc_tl = {
        .name          = "cuda_rc",
        .query_devices = uct_cuda_rc_query_devices,
        .iface_open    = uct_cuda_rc_iface_open,
        .config        = {.name   = "cuda_rc transport",
                          .prefix = UCT_CUDA_RC_CONFIG_PREFIX,
                          .table  = uct_cuda_rc_iface_config_table,
                          .size   = sizeof(uct_cuda_rc_iface_config_t)},
};

/* UCT unpacks keys by component, and the stager's are empty */
static struct uct_component uct_cuda_rc_stager_component = {
        .name               = "cuda_staging",
        .query_md_resources = uct_cuda_rc_md_query_resources,
        .md_open            = uct_cuda_rc_stager_md_open,
        .cm_open            = UCT_OP_UNSUPPORTED,
        .rkey_unpack        = uct_md_stub_rkey_unpack,
        .rkey_ptr           = (void *)UCT_OP_UNSUPPORTED,
        .rkey_release       = (void *)UCT_OP_SUCCEEDS,
        .rkey_compare       = uct_base_rkey_compare,
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .tl_list = UCS_LIST_INITIALIZER(&uct_cuda_rc_stager_component.tl_list,
                                        &uct_cuda_rc_stager_component.tl_list),
        .md_vfs_init = UCT_OP_IGNORED,
};

/* Under the same name, so that UCX_TLS selects both */
static uct_tl_t uct_cuda_rc_stager_tl = {
        .name          = "cuda_rc",
        .query_devices = uct_cuda_rc_stager_query_devices,
        .iface_open    = uct_cuda_rc_stager_open,
};

/* It shares the settings, which UCT's own calls would list a second time */
static void uct_cuda_rc_register_stager(void)
{
    uct_cuda_rc_stager_component.md_config = uct_cuda_rc_component.md_config;
    uct_cuda_rc_stager_tl.config           = uct_cuda_rc_tl.config;
    ucs_list_add_tail(&uct_components_list, &uct_cuda_rc_stager_component.list);
    ucs_list_add_tail(&uct_cuda_rc_stager_component.tl_list,
                      &uct_cuda_rc_stager_tl.list);
}

/* Only libucp tells the version. A program that uses UCT alone has not loaded
 * it, and then the right one is the one beside libuct. */
static void *uct_cuda_rc_open_libucp(void)
{
    void *libucp = dlopen(UCT_CUDA_RC_LIBUCP, RTLD_LAZY | RTLD_NOLOAD);
    char path[PATH_MAX];
    Dl_info libuct;

    if ((libucp != NULL) || !dladdr(uct_component_register, &libuct)) {
        return libucp;
    }

    snprintf(path, sizeof(path), "%.*s" UCT_CUDA_RC_LIBUCP,
             (int)(basename(libuct.dli_fname) - libuct.dli_fname),
             libuct.dli_fname);
    return dlopen(path, RTLD_LAZY | RTLD_NODELETE);
}

static int uct_cuda_rc_ucx_is_supported(void)
{
    void (*get_version)(unsigned *, unsigned *, unsigned *) = NULL;
    void *libucp = uct_cuda_rc_open_libucp();
    unsigned major, minor, release;

    if (libucp != NULL) {
        get_version = dlsym(libucp, "ucp_get_version");
    }
    if (get_version == NULL) {
        ucs_warn("cuda_rc stays out: no " UCT_CUDA_RC_LIBUCP
                 " tells the version of UCX");
        return 0;
    }

    get_version(&major, &minor, &release);
    if ((major != UCT_VERNO_MAJOR) || (minor != UCT_VERNO_MINOR)) {
        ucs_warn("cuda_rc stays out: it was built for UCX %d.%d, and this is "
                 "%u.%u.%u",
                 UCT_VERNO_MAJOR, UCT_VERNO_MINOR, major, minor, release);
        return 0;
    }

    return 1;
}

/* As when one copy of the module is preloaded and another is in UCX_MODULE_DIR
 */
static int uct_cuda_rc_is_registered(void)
{
    struct uct_component *component;

    ucs_list_for_each (component, &uct_components_list, list) {
        if (strcmp(component->name, uct_cuda_rc_component.name) == 0) {
            return 1;
        }
    }

    return 0;
}

/* A constructor, so that it also runs when the module is preloaded or linked.
 * UCX cannot forget a component, so the module is linked never to unload. */
static void UCS_F_CTOR uct_cuda_rc_register(void)
{
    if (uct_cuda_rc_ucx_is_supported() && !uct_cuda_rc_is_registered()) {
        uct_component_register(&uct_cuda_rc_component);

        /* ucp_rkey_ptr asks the components in this order, and cuda_ipc would
         * keep what it maps for ever */
        ucs_list_del(&uct_cuda_rc_component.list);
        ucs_list_add_head(&uct_components_list, &uct_cuda_rc_component.list);
        uct_tl_register(&uct_cuda_rc_component, &uct_cuda_rc_tl);
        uct_cuda_rc_register_stager();
    }
}
