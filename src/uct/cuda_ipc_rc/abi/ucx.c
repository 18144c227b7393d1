/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucx.h"

#include <common/libraries.h>

#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    void *libuct;
    unsigned major, minor, release;
} uct_cuda_rc_version_t;

uct_cuda_rc_ucx_t *_Atomic uct_cuda_rc_ucx_list;

/* Identifies the libuct that a dlsym() scope resolves to, by the address of a
 * function that the module does not interpose */
static void *uct_cuda_rc_libuct_witness(void *scope)
{
    return dlsym(scope, "uct_component_query");
}

static int uct_cuda_rc_version_read(void *libucp, void *arg)
{
    void (*get_version)(unsigned *, unsigned *,
                        unsigned *) = dlsym(libucp, "ucp_get_version");
    uct_cuda_rc_version_t *version  = arg;

    if ((get_version == NULL) ||
        (uct_cuda_rc_libuct_witness(libucp) !=
         uct_cuda_rc_libuct_witness(version->libuct))) {
        return 0;
    }

    get_version(&version->major, &version->minor, &version->release);
    return 1;
}

/* Only libucp reports the version. A program that uses UCT alone has not loaded
 * libucp, so fall back to the libucp in libuct's directory. */
static int uct_cuda_rc_version_find(uct_cuda_rc_version_t *version,
                                    const char *libuct_path)
{
    char path[PATH_MAX];
    void *libucp;

    if (ucx_cuda_libraries_visit("libucp", uct_cuda_rc_version_read, version)) {
        return 1;
    }

    snprintf(path, sizeof(path), "%.*slibucp.so.0",
             (int)(basename(libuct_path) - libuct_path), libuct_path);
    libucp = dlopen(path, RTLD_LAZY);
    return (libucp != NULL) && uct_cuda_rc_version_read(libucp, version);
}

/* Returns the name of a symbol that is missing, or NULL */
static const char *uct_cuda_rc_ucx_look_up(uct_cuda_rc_ucx_t *ucx)
{
#define UCT_CUDA_RC_FIND(_scope, _name) \
    if ((ucx->_name = dlsym(_scope, #_name)) == NULL) { \
        return #_name; \
    }
#define UCT_CUDA_RC_FIND_CALL(_name) UCT_CUDA_RC_FIND(ucx->libuct, _name)

    UCT_CUDA_RC_UCX_CALLS(UCT_CUDA_RC_FIND_CALL)
    UCT_CUDA_RC_FIND_CALL(ucs_memtype_cache_lookup)
    UCT_CUDA_RC_FIND_CALL(ucs_memtype_cache_update)
    UCT_CUDA_RC_FIND(ucx->data_scope, ucs_memtype_cache_global_instance)
    UCT_CUDA_RC_FIND(ucx->data_scope, ucs_config_global_list)
    UCT_CUDA_RC_FIND(ucx->data_scope, uct_components_list)
    ucx->uct_iface_base_query_v2 = dlsym(ucx->libuct,
                                         "uct_iface_base_query_v2");
    return NULL;
}

static int uct_cuda_rc_ucx_exports(const uct_cuda_rc_ucx_t *ucx,
                                   const char *name)
{
    return dlsym(ucx->libuct, name) != NULL;
}

/* Master raises its version months before its interfaces change, so go by the
 * functions that came and went with each change. Returns 0 if UCX's history has
 * no build with both this version and these functions. */
static int uct_cuda_rc_ucx_identify(uct_cuda_rc_ucx_t *ucx)
{
    const unsigned minor = ucx->minor;
    int is_known;

    ucx->ops_order = uct_cuda_rc_ops_order_of(ucx->libuct);
    if (ucx->ops_order == UCT_CUDA_RC_OPS_1_20) {
        is_known = (minor == 20) || (minor == 21);
    } else if (ucx->ops_order == UCT_CUDA_RC_OPS_1_22) {
        is_known = (minor >= 22);
    } else {
        /* Until that function came, 1.19 had other structs and signatures */
        is_known = (minor <= 22) &&
                   uct_cuda_rc_ucx_exports(ucx, "uct_rkey_unpack_v2");
    }

    /* It began early in 1.20, while the order was still 1.19's */
    ucx->names_local_memory = (minor > 20) ||
                              (ucx->ops_order == UCT_CUDA_RC_OPS_1_20);

    /* Early builds of 1.21 and 1.22 assert that there is one lane. This is the
     * first function that 1.21 gained after the fix. */
    ucx->takes_stager = (minor <= 20) ||
                        (ucx->ops_order == UCT_CUDA_RC_OPS_1_22) ||
                        uct_cuda_rc_ucx_exports(ucx, "ucs_topo_distance_cmp");

    /* It came together with the attributes of 1.23 in uct_private.h */
    ucx->takes_sgl = uct_cuda_rc_ucx_exports(ucx, "uct_ep_get_sgl_zcopy");
    return is_known;
}

ucs_status_t uct_cuda_rc_ucx_query_iface_v2(const uct_cuda_rc_ucx_t *ucx,
                                            uct_iface_h iface, size_t max_sgl,
                                            void *any_attr)
{
    const ucs_status_t status   = ucx->uct_iface_base_query_v2(iface, any_attr);
    uct_iface_attr_1_23_t *attr = any_attr;

    if ((status == UCS_OK) && ucx->takes_sgl) {
        if (attr->field_mask &
            UCT_IFACE_ATTR_1_23_FIELD_MAX_PUT_SGL_ZCOPY_COUNT) {
            attr->max_put_sgl_zcopy_count = max_sgl;
        }
        if (attr->field_mask &
            UCT_IFACE_ATTR_1_23_FIELD_MAX_GET_SGL_ZCOPY_COUNT) {
            attr->max_get_sgl_zcopy_count = max_sgl;
        }
        if (attr->field_mask & UCT_IFACE_ATTR_1_23_FIELD_CAP_FLAGS) {
            attr->cap_flags |= UCT_IFACE_1_23_FLAG_PUT_SGL_ZCOPY |
                               UCT_IFACE_1_23_FLAG_GET_SGL_ZCOPY;
        }
    }

    return status;
}

void uct_cuda_rc_base_iface_init(uct_base_iface_t *iface, uct_md_h md,
                                 uct_worker_h worker,
                                 const uct_iface_params_t *params,
                                 const uct_iface_ops_t *ops,
                                 uct_cuda_rc_internal_ops_t internal_ops,
                                 uct_iface_internal_ops_t *table)
{
    const uct_cuda_rc_ucx_t *ucx = uct_cuda_rc_ucx_of(md->component);

    if (internal_ops.iface_query_v2 == NULL) {
        internal_ops.iface_query_v2 = ucx->uct_iface_base_query_v2;
    }
    uct_cuda_rc_internal_ops_arrange(&internal_ops, ucx->ops_order, table);

    iface->super.ops                    = *ops;
    iface->super.ops.iface_is_reachable = ucx->uct_base_iface_is_reachable;
    iface->super.ops.iface_progress_disable =
            ucx->uct_base_iface_progress_disable;
    if (ops->iface_progress_enable == NULL) {
        iface->super.ops.iface_progress_enable =
                ucx->uct_base_iface_progress_enable;
    }

    iface->internal_ops             = table;
    iface->md                       = md;
    iface->worker                   = worker;
    iface->prog.id                  = UCS_CALLBACKQ_ID_NULL;
    iface->config.num_alloc_methods = 1;
    iface->config.alloc_methods[0]  = UCT_ALLOC_METHOD_HEAP;
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) {
        iface->err_handler = params->err_handler;
    }
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) {
        iface->err_handler_arg = params->err_handler_arg;
    }
}

int uct_cuda_rc_ucx_init(uct_cuda_rc_ucx_t *ucx, void *libuct, char *reason,
                         size_t size)
{
    void *witness                 = uct_cuda_rc_libuct_witness(libuct);
    uct_cuda_rc_version_t version = {.libuct = libuct};
    const ucs_list_link_t *components;
    const char *missing;
    Dl_info info;

    *reason         = '\0';
    ucx->libuct     = libuct;
    ucx->data_scope = (uct_cuda_rc_libuct_witness(RTLD_DEFAULT) == witness) ?
                              RTLD_DEFAULT :
                              libuct;

    /* A copy of UCX that was loaded after a global one registers into the
     * global copy's list. Its own list is then inconsistent: skip it. */
    components = dlsym(ucx->data_scope, "uct_components_list");
    if (!dladdr(witness, &info) || (components == NULL) ||
        (components->next->prev != components)) {
        return 0;
    }

    if (!uct_cuda_rc_version_find(&version, info.dli_fname)) {
        snprintf(reason, size, "no libucp tells the version of %s",
                 info.dli_fname);
        return 0;
    }

    if ((version.major != 1) || (version.minor < UCX_CUDA_OLDEST_UCX) ||
        (version.minor > UCX_CUDA_NEWEST_UCX)) {
        snprintf(reason, size, "it serves UCX 1.%d to 1.%d, and %s is %u.%u.%u",
                 UCX_CUDA_OLDEST_UCX, UCX_CUDA_NEWEST_UCX, info.dli_fname,
                 version.major, version.minor, version.release);
        return 0;
    }

    ucx->path  = info.dli_fname;
    ucx->minor = version.minor;
    if (!uct_cuda_rc_ucx_identify(ucx)) {
        snprintf(reason, size,
                 "the functions of %s fit no known build of UCX 1.%u",
                 info.dli_fname, version.minor);
        return 0;
    }

    missing = uct_cuda_rc_ucx_look_up(ucx);
    if (missing != NULL) {
        snprintf(reason, size, "%s lacks %s", info.dli_fname, missing);
    }
    return missing == NULL;
}
