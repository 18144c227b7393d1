/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_UCX_H_
#define UCT_CUDA_RC_UCX_H_

/* The module links no UCX, since a process may hold several copies, of any
 * version and under any file name. It looks up what it needs in each. */

#include "internal_ops.h"

#include <ucs/sys/topo/base/topo.h>

#include <stdatomic.h>

/* clang-format off */
#define UCT_CUDA_RC_UCX_CALLS(_each) \
    _each(ucs_topo_get_device_bus_id) \
    _each(uct_base_iface_is_reachable) \
    _each(uct_base_iface_progress_disable) \
    _each(uct_base_iface_progress_enable) \
    _each(uct_base_rkey_compare) \
    _each(uct_component_register) \
    _each(uct_config_release) \
    _each(uct_md_base_md_query) \
    _each(uct_md_iface_config_read) \
    _each(uct_md_query_empty_md_resource) \
    _each(uct_md_query_single_md_resource) \
    _each(uct_md_stub_rkey_unpack) \
    _each(uct_single_device_resource) \
    _each(uct_tl_register)
/* clang-format on */

/* One loaded copy of UCX, which then never unloads. The struct is never freed,
 * and is constant once listed, except for the last two fields. */
typedef struct uct_cuda_rc_ucx {
    void *libuct;
    /* dlsym() scope for UCX's variables, which copy relocations may have moved
     * into the executable */
    void *data_scope;
    const char *path; /* Path of libuct */
    unsigned minor; /* For people: master raises it long before its ABI changes
                     */
    uct_cuda_rc_ops_order_t ops_order;
    int names_local_memory; /* UCP gives its type when it asks for a cost */
    int takes_stager;       /* UCP's staging endpoint may have a second lane */
    struct uct_cuda_rc_ucx *next;

#define UCT_CUDA_RC_UCX_MEMBER(_name) __typeof__(_name) *_name;
    UCT_CUDA_RC_UCX_CALLS(UCT_CUDA_RC_UCX_MEMBER)

    /* NULL or zero in versions that lack them */
    ucs_status_t (*uct_iface_base_query_v2)(uct_iface_h iface, void *attr);
    int takes_sgl;
    ucs_status_t (*ucs_memtype_cache_lookup)(const void *address, size_t size,
                                             uct_cuda_rc_memory_info_t *info);
    /* Versions below 1.22 ignore the last argument */
    void (*ucs_memtype_cache_update)(const void *address, size_t size,
                                     ucs_memory_type_t type,
                                     ucs_sys_device_t sys_dev,
                                     uint8_t mem_flags);
    void *const *ucs_memtype_cache_global_instance;
    ucs_list_link_t *ucs_config_global_list;
    ucs_list_link_t *uct_components_list;

    int is_hooked; /* Under uct_cuda_rc_process_lock */

    /* Cache of uct_cuda_rc_gpu_find(): each copy of UCX numbers GPUs itself */
    atomic_int gpus[UCS_SYS_DEVICE_ID_UNKNOWN];
} uct_cuda_rc_ucx_t;

typedef struct {
    struct uct_component super;
    uct_cuda_rc_ucx_t *ucx;
    uct_tl_t tl;
} uct_cuda_rc_component_t;

/* The copies that the module serves. The list only grows, under
 * uct_cuda_rc_attachments_lock, and is read without a lock. */
extern uct_cuda_rc_ucx_t *_Atomic uct_cuda_rc_ucx_list;

/* Fills a zeroed struct. Returns 0 and a reason if the module cannot serve this
 * copy. The reason is empty if there is nothing to tell the user. */
int uct_cuda_rc_ucx_init(uct_cuda_rc_ucx_t *ucx, void *libuct, char *reason,
                         size_t size);

/* iface_query_v2 for an interface whose put and get take lists of `max_sgl`
 * elements */
ucs_status_t uct_cuda_rc_ucx_query_iface_v2(const uct_cuda_rc_ucx_t *ucx,
                                            uct_iface_h iface, size_t max_sgl,
                                            void *attr);

/* Fills in a zeroed interface's part that UCT's own calls use. `table` gets the
 * internal operations, and must live as long. */
void uct_cuda_rc_base_iface_init(uct_base_iface_t *iface, uct_md_h md,
                                 uct_worker_h worker,
                                 const uct_iface_params_t *params,
                                 const uct_iface_ops_t *ops,
                                 uct_cuda_rc_internal_ops_t internal_ops,
                                 uct_iface_internal_ops_t *table);

/* Ends the progress calls */
static inline void uct_cuda_rc_base_iface_cleanup(uct_base_iface_t *iface)
{
    iface->super.ops.iface_progress_disable(
            &iface->super,
            UCT_PROGRESS_SEND | UCT_PROGRESS_RECV | UCT_PROGRESS_THREAD_SAFE);
}

/* Ignores the answer "unhandled", as the operations report the error too */
static inline void uct_cuda_rc_base_iface_report(uct_ep_h ep,
                                                 ucs_status_t status)
{
    const uct_base_iface_t *iface = ucs_derived_of(ep->iface, uct_base_iface_t);

    if (iface->err_handler != NULL) {
        (void)iface->err_handler(iface->err_handler_arg, ep, status);
    }
}

static inline uct_cuda_rc_ucx_t *uct_cuda_rc_ucx_of(uct_component_h component)
{
    return ucs_derived_of(component, uct_cuda_rc_component_t)->ucx;
}

#endif
