/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stand_in_nic.h"

#include <uct/cuda_ipc_rc/abi/internal_ops.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

size_t stand_in_nic_bytes;

static double nic_bandwidth;

static ucs_status_t copy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                         uint64_t remote_addr, uct_rkey_t rkey,
                         uct_completion_t *comp)
{
    stand_in_nic_bytes += iov->length;
    return UCS_OK;
}

static ucs_status_t ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    *ep_p          = malloc(sizeof(**ep_p));
    (*ep_p)->iface = params->iface;
    return UCS_OK;
}

static void ep_destroy(uct_ep_h ep)
{
    free(ep);
}

static void iface_close(uct_iface_h iface)
{
    free(iface);
}

static ucs_status_t iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    *attr = (uct_iface_attr_t){.cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                                            UCT_IFACE_FLAG_PUT_ZCOPY |
                                            UCT_IFACE_FLAG_GET_ZCOPY |
                                            UCT_IFACE_FLAG_PENDING,
                               .cap.put          = {.max_zcopy       = 1 << 30,
                                                    .opt_zcopy_align = 1,
                                                    .align_mtu       = 1,
                                                    .max_iov         = 1},
                               .cap.get          = {.max_zcopy       = 1 << 30,
                                                    .opt_zcopy_align = 1,
                                                    .align_mtu       = 1,
                                                    .max_iov         = 1},
                               .iface_addr_len   = 1,
                               .overhead         = 75e-9,
                               .bandwidth.shared = nic_bandwidth,
                               .latency       = ucs_linear_func_make(1e-6, 0),
                               .max_num_eps   = SIZE_MAX,
                               .dev_num_paths = 1};
    uct_iface_attr_clear_ctl_device(attr);
    return UCS_OK;
}

static ucs_status_t get_address(uct_iface_h iface, uct_iface_addr_t *addr)
{
    *(uint8_t *)addr = (uint8_t)getpid();
    return UCS_OK;
}

/* Not from itself, or UCP would give it copies to and from host memory */
static int is_reachable(uct_iface_h iface,
                        const uct_iface_is_reachable_params_t *params)
{
    return *(const uint8_t *)params->iface_addr != (uint8_t)getpid();
}

static int is_connected(uct_ep_h ep, const uct_ep_is_connected_params_t *params)
{
    return 1;
}

static ucs_status_t estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr)
{
    attr->bandwidth          = (uct_ppn_bandwidth_t){.shared = nic_bandwidth};
    attr->path_bandwidth     = attr->bandwidth;
    attr->send_pre_overhead  = 75e-9;
    attr->send_post_overhead = 0;
    attr->recv_overhead      = 0;
    attr->latency            = ucs_linear_func_make(1e-6, 0);
    attr->max_inflight_eps   = SIZE_MAX;
    attr->flags              = 0;
    return UCS_OK;
}

static ucs_status_t iface_open(uct_md_h md, uct_worker_h worker,
                               const uct_iface_params_t *params,
                               const uct_iface_config_t *config,
                               uct_iface_h *iface_p)
{
    const uct_cuda_rc_internal_ops_t ops = {
            .iface_query_v2 = dlsym(RTLD_DEFAULT, "uct_iface_base_query_v2"),
            .iface_estimate_perf   = estimate_perf,
            .iface_is_reachable_v2 = is_reachable,
            .ep_is_connected       = is_connected};
    static uct_iface_internal_ops_t internal_ops;
    uct_base_iface_t *iface = calloc(1, sizeof(*iface));

    uct_cuda_rc_internal_ops_arrange(
            &ops, uct_cuda_rc_ops_order_of(RTLD_DEFAULT), &internal_ops);
    iface->md           = md;
    iface->internal_ops = &internal_ops;
    iface->super.ops    = (uct_iface_ops_t){
               .ep_put_zcopy             = copy,
               .ep_get_zcopy             = copy,
               .ep_pending_purge         = (void *)UCT_OP_IGNORED,
               .ep_flush                 = (void *)UCT_OP_SUCCEEDS,
               .ep_fence                 = (void *)UCT_OP_SUCCEEDS,
               .ep_create                = ep_create,
               .ep_destroy               = ep_destroy,
               .iface_flush              = (void *)UCT_OP_SUCCEEDS,
               .iface_fence              = (void *)UCT_OP_SUCCEEDS,
               .iface_progress_enable    = (void *)UCT_OP_IGNORED,
               .iface_progress_disable   = (void *)UCT_OP_IGNORED,
               .iface_progress           = (void *)UCT_OP_SUCCEEDS,
               .iface_close              = iface_close,
               .iface_query              = iface_query,
               .iface_get_device_address = (void *)UCT_OP_SUCCEEDS,
               .iface_get_address        = get_address,
               .iface_is_reachable       = uct_base_iface_is_reachable};
    *iface_p = &iface->super;
    return UCS_OK;
}

static ucs_status_t md_query(uct_md_h md, uct_md_attr_v2_t *attr)
{
    uct_md_base_md_query(attr);
    attr->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH |
                  UCT_MD_FLAG_NEED_RKEY;
    attr->reg_mem_types    = UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    attr->cache_mem_types  = attr->reg_mem_types;
    attr->access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    return UCS_OK;
}

static ucs_status_t mem_reg(uct_md_h md, void *address, size_t length,
                            const uct_md_mem_reg_params_t *params,
                            uct_mem_h *memh_p)
{
    *memh_p = md;
    return UCS_OK;
}

static ucs_status_t md_open(uct_component_h component, const char *name,
                            const uct_md_config_t *config, uct_md_h *md_p)
{
    static struct uct_md_ops ops = {.close     = (void *)UCT_OP_IGNORED,
                                    .query     = md_query,
                                    .mem_reg   = mem_reg,
                                    .mem_dereg = (void *)UCT_OP_SUCCEEDS,
                                    .mkey_pack = (void *)UCT_OP_SUCCEEDS,
                                    UCT_MD_UNUSED_OPS};
    static struct uct_md md;

    md    = (struct uct_md){&ops, component};
    *md_p = &md;
    return UCS_OK;
}

static ucs_status_t query_devices(uct_md_h md,
                                  struct uct_tl_device_resource **devices_p,
                                  unsigned *count_p)
{
    return uct_single_device_resource(md, STAND_IN_NIC, UCT_DEVICE_TYPE_NET,
                                      UCS_SYS_DEVICE_ID_UNKNOWN, devices_p,
                                      count_p);
}

void stand_in_nic_register(double bandwidth)
{
    static ucs_config_field_t no_settings[] = {{NULL}};
    static struct uct_component component   = {
              .name               = STAND_IN_NIC,
              .query_md_resources = uct_md_query_single_md_resource,
              .md_open            = md_open,
              .cm_open            = UCT_OP_UNSUPPORTED,
              .rkey_unpack        = uct_md_stub_rkey_unpack,
              .rkey_ptr           = (void *)UCT_OP_UNSUPPORTED,
              .rkey_release       = (void *)UCT_OP_SUCCEEDS,
              .rkey_compare       = uct_base_rkey_compare,
              .md_config          = {.name   = STAND_IN_NIC,
                                     .prefix = "STAND_IN_",
                                     .table  = no_settings},
              .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
              .tl_list            = UCS_LIST_INITIALIZER(&component.tl_list,
                                                         &component.tl_list),
              .md_vfs_init        = UCT_OP_IGNORED};
    static uct_tl_t tl = {.name          = STAND_IN_NIC,
                          .query_devices = query_devices,
                          .iface_open    = iface_open,
                          .config        = {.name   = STAND_IN_NIC,
                                            .prefix = "STAND_IN_",
                                            .table  = no_settings}};

    nic_bandwidth = bandwidth;
    uct_component_register(&component);
    uct_tl_register(&component, &tl);
}
