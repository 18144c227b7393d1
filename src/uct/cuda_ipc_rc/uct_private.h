/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_UCT_PRIVATE_H_
#define UCT_CUDA_RC_UCT_PRIVATE_H_

/* What a transport needs of UCX and no UCX package installs. Tags and member
 * names are UCX's, so that check_layouts.sh can compare them with libuct's
 * debug information. A struct that UCX allocates may stop short of the members
 * that the transport does not use.
 *
 * No other file of the transport depends on the version of UCX. */

#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/memory/memtype_cache.h>
#include <ucs/sys/stubs.h>
#include <uct/api/uct.h>
#include <uct/api/version.h>

#if (UCT_VERNO_MAJOR != 1) || (UCT_VERNO_MINOR < 19) || (UCT_VERNO_MINOR > 22)
#error "these declarations hold for UCX 1.19 to 1.22"
#endif

/* A slot that the transport fills with one of UCS's empty functions */
typedef void (*uct_unused_op_t)(void);

#define UCT_OP_IGNORED  ucs_empty_function
#define UCT_OP_SUCCEEDS ((uct_unused_op_t)ucs_empty_function_return_success)
#define UCT_OP_UNSUPPORTED \
    ((uct_unused_op_t)ucs_empty_function_return_unsupported)


/* Memory domain */

enum {
    UCT_MD_FLAG_INVALIDATE_RMA = UCS_BIT(11),
    UCT_MD_FLAG_INVALIDATE_AMO = UCS_BIT(12),
    UCT_MD_FLAG_MEMTYPE_COPY   = UCS_BIT(13)
};

typedef struct {
    uint64_t field_mask;
    uint64_t max_alloc;
    size_t max_reg;
    uint64_t flags;
    uint64_t reg_mem_types;
    uint64_t reg_nonblock_mem_types;
    uint64_t cache_mem_types;
    uint64_t gva_mem_types;
    uint64_t detect_mem_types;
    uint64_t alloc_mem_types;
    uint64_t access_mem_types;
    uint64_t dmabuf_mem_types;
    ucs_linear_func_t reg_cost;
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;
} uct_md_attr_v2_t;

enum {
    UCT_MD_MEM_REG_FIELD_FLAGS = UCS_BIT(0)
};

typedef struct uct_md_mem_reg_params {
    uint64_t field_mask;
    uint64_t flags;
} uct_md_mem_reg_params_t;

enum {
    UCT_MD_MEM_DEREG_FIELD_MEMH       = UCS_BIT(0),
    UCT_MD_MEM_DEREG_FIELD_FLAGS      = UCS_BIT(1),
    UCT_MD_MEM_DEREG_FIELD_COMPLETION = UCS_BIT(2)
};

enum {
    UCT_MD_MEM_DEREG_FLAG_INVALIDATE = UCS_BIT(0)
};

typedef struct uct_md_mem_dereg_params {
    uint64_t field_mask;
    unsigned flags;
    uct_mem_h memh;
    uct_completion_t *comp;
} uct_md_mem_dereg_params_t;

struct uct_md_ops {
    void (*close)(uct_md_h md);
    ucs_status_t (*query)(uct_md_h md, uct_md_attr_v2_t *attr);
    uct_unused_op_t mem_alloc;
    uct_unused_op_t mem_free;
    uct_unused_op_t mem_advise;
    ucs_status_t (*mem_reg)(uct_md_h md, void *address, size_t length,
                            const uct_md_mem_reg_params_t *params,
                            uct_mem_h *memh_p);
    ucs_status_t (*mem_dereg)(uct_md_h md,
                              const uct_md_mem_dereg_params_t *params);
    uct_unused_op_t mem_query;
    ucs_status_t (*mkey_pack)(uct_md_h md, uct_mem_h memh, void *address,
                              size_t length, const void *params, void *buffer);
    uct_unused_op_t mem_attach;
    uct_unused_op_t detect_memory_type;
#if UCT_VERNO_MINOR >= 21
    uct_unused_op_t mem_elem_pack;
#endif
};

/* Initializes the slots that not every version has */
#if UCT_VERNO_MINOR >= 21
#define UCT_MD_VERSION_OPS .mem_elem_pack = UCT_OP_UNSUPPORTED
#else
#define UCT_MD_VERSION_OPS
#endif

struct uct_md {
    struct uct_md_ops *ops;
    uct_component_h component;
};

void uct_md_base_md_query(uct_md_attr_v2_t *attr);


/* Component and transport */

enum {
    UCT_RKEY_UNPACK_FIELD_SYS_DEVICE = UCS_BIT(0)
};

typedef struct uct_rkey_unpack_params {
    uint64_t field_mask;
    ucs_sys_device_t sys_device;
} uct_rkey_unpack_params_t;

struct uct_component {
    const char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*query_md_resources)(uct_component_h component,
                                       uct_md_resource_desc_t **resources_p,
                                       unsigned *count_p);
    ucs_status_t (*md_open)(uct_component_h component, const char *name,
                            const uct_md_config_t *config, uct_md_h *md_p);
    uct_unused_op_t cm_open;
    ucs_status_t (*rkey_unpack)(uct_component_h component, const void *buffer,
                                const uct_rkey_unpack_params_t *params,
                                uct_rkey_t *rkey_p, void **handle_p);
    ucs_status_t (*rkey_ptr)(uct_component_h component, uct_rkey_t rkey,
                             void *handle, uint64_t remote_addr,
                             void **local_addr_p);
    ucs_status_t (*rkey_release)(uct_component_h component, uct_rkey_t rkey,
                                 void *handle);
    ucs_status_t (*rkey_compare)(uct_component_h component, uct_rkey_t rkey1,
                                 uct_rkey_t rkey2, const void *params,
                                 int *result);
    ucs_config_global_list_entry_t md_config;
    ucs_config_global_list_entry_t cm_config;
    ucs_list_link_t tl_list;
    ucs_list_link_t list;
    uint64_t flags;
    uct_unused_op_t md_vfs_init;
};

struct uct_tl_device_resource;

typedef struct uct_tl {
    char name[UCT_TL_NAME_MAX];
    ucs_status_t (*query_devices)(uct_md_h md,
                                  struct uct_tl_device_resource **devices_p,
                                  unsigned *count_p);
    ucs_status_t (*iface_open)(uct_md_h md, uct_worker_h worker,
                               const uct_iface_params_t *params,
                               const uct_iface_config_t *config,
                               uct_iface_h *iface_p);
    ucs_config_global_list_entry_t config;
    ucs_list_link_t list;
} uct_tl_t;

extern ucs_list_link_t uct_components_list;

void uct_component_register(uct_component_h component);

void uct_tl_register(uct_component_h component, uct_tl_t *tl);


ucs_status_t
uct_md_query_single_md_resource(uct_component_h component,
                                uct_md_resource_desc_t **resources_p,
                                unsigned *count_p);

ucs_status_t
uct_md_query_empty_md_resource(uct_md_resource_desc_t **resources_p,
                               unsigned *count_p);

ucs_status_t
uct_single_device_resource(uct_md_h md, const char *name,
                           uct_device_type_t type, ucs_sys_device_t sys_device,
                           struct uct_tl_device_resource **devices_p,
                           unsigned *count_p);

ucs_status_t uct_md_stub_rkey_unpack(uct_component_h component,
                                     const void *buffer,
                                     const uct_rkey_unpack_params_t *params,
                                     uct_rkey_t *rkey_p, void **handle_p);

ucs_status_t uct_base_rkey_compare(uct_component_h component, uct_rkey_t rkey1,
                                   uct_rkey_t rkey2, const void *params,
                                   int *result);


/* Interface */

typedef enum uct_ep_operation {
    UCT_EP_OP_PUT_ZCOPY = 5,
    UCT_EP_OP_GET_ZCOPY = 8
} uct_ep_operation_t;

enum {
    UCT_PERF_ATTR_FIELD_OPERATION          = UCS_BIT(0),
    UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE  = UCS_BIT(1),
    UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE = UCS_BIT(2),
    UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD  = UCS_BIT(5),
    UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD = UCS_BIT(6),
    UCT_PERF_ATTR_FIELD_RECV_OVERHEAD      = UCS_BIT(7),
    UCT_PERF_ATTR_FIELD_BANDWIDTH          = UCS_BIT(8),
    UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH     = UCS_BIT(9),
    UCT_PERF_ATTR_FIELD_LATENCY            = UCS_BIT(10),
    UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS   = UCS_BIT(11),
    UCT_PERF_ATTR_FIELD_FLAGS              = UCS_BIT(12)
};

typedef struct {
    uint64_t field_mask;
    uct_ep_operation_t operation;
    ucs_memory_type_t local_memory_type;
    ucs_memory_type_t remote_memory_type;
    ucs_sys_device_t local_sys_device;
    ucs_sys_device_t remote_sys_device;
    double send_pre_overhead;
    double send_post_overhead;
    double recv_overhead;
    uct_ppn_bandwidth_t bandwidth;
    uct_ppn_bandwidth_t path_bandwidth;
    ucs_linear_func_t latency;
    size_t max_inflight_eps;
    uint64_t flags;
} uct_perf_attr_t;

enum {
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR        = UCS_BIT(0),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR         = UCS_BIT(1),
    UCT_IFACE_IS_REACHABLE_FIELD_SCOPE              = UCS_BIT(4),
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH = UCS_BIT(5),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH  = UCS_BIT(6)
};

typedef struct uct_iface_is_reachable_params {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    char *info_string;
    size_t info_string_length;
    unsigned scope;
    size_t device_addr_length;
    size_t iface_addr_length;
} uct_iface_is_reachable_params_t;

enum {
    UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR = UCS_BIT(1)
};

typedef struct uct_ep_is_connected_params {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
} uct_ep_is_connected_params_t;

typedef struct uct_iface_internal_ops {
#if (UCT_VERNO_MINOR == 20) || (UCT_VERNO_MINOR == 22)
    ucs_status_t (*iface_query_v2)(uct_iface_h iface, void *attr);
#endif
    ucs_status_t (*iface_estimate_perf)(uct_iface_h iface,
                                        uct_perf_attr_t *attr);
    uct_unused_op_t iface_vfs_refresh;
#if UCT_VERNO_MINOR == 20
    uct_unused_op_t iface_mem_element_pack;
#endif
    uct_unused_op_t ep_query;
    uct_unused_op_t ep_invalidate;
    uct_unused_op_t ep_connect_to_ep_v2;
    int (*iface_is_reachable_v2)(uct_iface_h iface,
                                 const uct_iface_is_reachable_params_t *params);
    int (*ep_is_connected)(uct_ep_h ep,
                           const uct_ep_is_connected_params_t *params);
#if UCT_VERNO_MINOR >= 20
    uct_unused_op_t ep_get_device_ep;
#endif
#if UCT_VERNO_MINOR >= 22
    uct_unused_op_t ep_put_sgl_zcopy;
#endif
} uct_iface_internal_ops_t;

/* Initializes the slots that not every version has */
#if UCT_VERNO_MINOR == 19
#define UCT_IFACE_VERSION_OPS
#elif UCT_VERNO_MINOR == 20
#define UCT_IFACE_VERSION_OPS \
    .iface_query_v2         = uct_iface_base_query_v2, \
    .iface_mem_element_pack = UCT_OP_UNSUPPORTED, \
    .ep_get_device_ep       = UCT_OP_UNSUPPORTED
#elif UCT_VERNO_MINOR == 21
#define UCT_IFACE_VERSION_OPS .ep_get_device_ep = UCT_OP_UNSUPPORTED
#else
#define UCT_IFACE_VERSION_OPS \
    .iface_query_v2   = uct_iface_base_query_v2, \
    .ep_get_device_ep = UCT_OP_UNSUPPORTED, \
    .ep_put_sgl_zcopy = UCT_OP_UNSUPPORTED
#endif

/* Public UCT calls take every interface for one of these */
typedef struct uct_base_iface {
    uct_iface_t super;
    uct_iface_internal_ops_t *internal_ops;
    uct_md_h md;
    char unused_handlers[824]; /* Written by uct_iface_set_am_handler() */
    struct {
        unsigned num_alloc_methods; /* Read by uct_iface_mem_alloc() */
        uct_alloc_method_t alloc_methods[UCT_ALLOC_METHOD_LAST];
        char unused_limits[16];
    } config;
} uct_base_iface_t;

/* Weak, so that the module can be preloaded into a UCX without it, and stay out
 * rather than stop the program */
ucs_status_t uct_iface_base_query_v2(uct_iface_h iface, void *attr)
        __attribute__((weak));

int uct_base_iface_is_reachable(uct_iface_h iface,
                                const uct_device_addr_t *device_addr,
                                const uct_iface_addr_t *iface_addr);

void uct_iface_fill_info_str_buf(const uct_iface_is_reachable_params_t *params,
                                 const char *format, ...) UCS_F_PRINTF(2, 3);


/* What differs in UCP and in the installed headers */

/* UCP copies to and from host memory by an endpoint from a worker to itself,
 * with no key. An older UCP gives that job to any transport that can reach
 * itself, even one with UCT_MD_FLAG_RKEY_PTR. */
#define UCT_IFACE_MAY_REACH_ITSELF (UCT_VERNO_MINOR >= 21)

/* Initializes the members of uct_iface_attr_t that not every version has */
#if UCT_VERNO_MINOR >= 22
#define UCT_IFACE_VERSION_ATTRS .ctl_device = UCS_SYS_DEVICE_ID_UNKNOWN
#else
#define UCT_IFACE_VERSION_ATTRS
#endif

static inline void
uct_cuda_rc_memtype_cache_update(const void *address, size_t size,
                                 const ucs_memory_info_t *info)
{
#if UCT_VERNO_MINOR >= 22
    ucs_memtype_cache_update(address, size, info->type, info->sys_dev,
                             info->mem_flags);
#else
    ucs_memtype_cache_update(address, size, info->type, info->sys_dev);
#endif
}

#endif
