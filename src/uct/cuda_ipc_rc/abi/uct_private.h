/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_UCT_PRIVATE_H_
#define UCT_CUDA_RC_UCT_PRIVATE_H_

/* What a transport needs of UCX 1.19 to 1.23 and no UCX package installs. Tags
 * and member names are UCX's, so that check_layouts.sh can compare them with
 * libuct's debug information. A struct that UCX allocates may stop short of the
 * members that the transport does not use, and one that we allocate has those
 * of the newest version. 1.23 is declared from commit 9466d104a317 of UCX's
 * master.
 *
 * Only this folder depends on the version of UCX, and nothing in it depends on
 * the version of the headers. */

#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/memory/memtype_cache.h>
#include <ucs/sys/math.h>
#include <uct/api/uct.h>

/* Type of an operation that the transport fills with one of the stubs below */
typedef void (*uct_unused_op_t)(void);

static inline ucs_status_t uct_cuda_rc_return_success(void)
{
    return UCS_OK;
}

static inline ucs_status_t uct_cuda_rc_return_unsupported(void)
{
    return UCS_ERR_UNSUPPORTED;
}

#define UCT_OP_SUCCEEDS    ((uct_unused_op_t)uct_cuda_rc_return_success)
#define UCT_OP_UNSUPPORTED ((uct_unused_op_t)uct_cuda_rc_return_unsupported)
#define UCT_OP_IGNORED     UCT_OP_SUCCEEDS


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
    uct_unused_op_t mem_elem_pack;    /* From 1.21 */
    uct_unused_op_t mem_elem_release; /* From 1.23 */
};

/* Initializes the operations that neither memory domain has */
#define UCT_MD_UNUSED_OPS \
    .mem_alloc = UCT_OP_UNSUPPORTED, .mem_free = UCT_OP_UNSUPPORTED, \
    .mem_advise = UCT_OP_UNSUPPORTED, .mem_query = UCT_OP_UNSUPPORTED, \
    .mem_attach         = UCT_OP_UNSUPPORTED, \
    .detect_memory_type = UCT_OP_UNSUPPORTED, \
    .mem_elem_pack = UCT_OP_UNSUPPORTED, .mem_elem_release = UCT_OP_IGNORED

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

ucs_status_t uct_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr);

enum {
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR        = UCS_BIT(0),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR         = UCS_BIT(1),
    UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING        = UCS_BIT(2),
    UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH = UCS_BIT(3),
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

/* Values of UCX 1.23. Earlier versions number the fields differently, so we do
 * not offer them scatter-gather. */
enum {
    UCT_IFACE_ATTR_1_23_FIELD_MAX_PUT_SGL_ZCOPY_COUNT = UCS_BIT(0),
    UCT_IFACE_ATTR_1_23_FIELD_MAX_GET_SGL_ZCOPY_COUNT = UCS_BIT(1),
    UCT_IFACE_ATTR_1_23_FIELD_CAP_FLAGS               = UCS_BIT(2),
    UCT_IFACE_1_23_FLAG_PUT_SGL_ZCOPY                 = UCS_BIT(0),
    UCT_IFACE_1_23_FLAG_GET_SGL_ZCOPY                 = UCS_BIT(1)
};

typedef struct {
    uint64_t field_mask;
    size_t max_put_sgl_zcopy_count;
    size_t max_get_sgl_zcopy_count;
    uint64_t cap_flags;
} uct_iface_attr_1_23_t;

/* The put and the get of a list */
typedef ucs_status_t
uct_ep_sgl_zcopy_t(uct_ep_h ep, void *const *buffers, const size_t *lengths,
                   const uct_mem_h *memhs, const uint64_t *remote_addrs,
                   const uct_rkey_t *rkeys, const size_t *counts,
                   const size_t *strides, size_t count, uct_completion_t *comp);

/* The order of the slots differs between versions: see internal_ops.h */
typedef struct uct_iface_internal_ops {
    uct_unused_op_t slots[16];
} uct_iface_internal_ops_t;

typedef struct uct_am_handler {
    uct_am_callback_t cb;
    void *arg;
    uint32_t flags;
} uct_am_handler_t;

typedef struct uct_worker_progress {
    uct_worker_cb_id_t id;
    uint32_t refcount;
} uct_worker_progress_t;

/* Public UCT calls cast every interface to this struct */
typedef struct uct_base_iface {
    uct_iface_t super;
    uct_iface_internal_ops_t *internal_ops;
    uct_md_h md;
    uct_worker_h worker;
    uct_am_handler_t am[UCT_AM_ID_MAX];
    char unused_tracer[16];
    uct_error_handler_t err_handler;
    void *err_handler_arg;
    uint32_t err_handler_flags;
    uct_worker_progress_t prog;
    unsigned progress_flags;
    struct {
        unsigned num_alloc_methods; /* Read by uct_iface_mem_alloc() */
        uct_alloc_method_t alloc_methods[UCT_ALLOC_METHOD_LAST];
        char unused_limits[16];
    } config;
} uct_base_iface_t;

void uct_base_iface_progress_enable(uct_iface_h iface, unsigned flags);

void uct_base_iface_progress_disable(uct_iface_h iface, unsigned flags);

int uct_base_iface_is_reachable(uct_iface_h iface,
                                const uct_device_addr_t *device_addr,
                                const uct_iface_addr_t *iface_addr);

/* UCX 1.22 put ctl_device into what is padding in earlier versions */
#define UCT_IFACE_ATTR_CTL_DEVICE_OFFSET \
    (offsetof(uct_iface_attr_t, dev_num_paths) + sizeof(unsigned))

_Static_assert(UCT_IFACE_ATTR_CTL_DEVICE_OFFSET < sizeof(uct_iface_attr_t),
               "uct_iface_attr_t has no room for ctl_device");

static inline void uct_iface_attr_clear_ctl_device(uct_iface_attr_t *attr)
{
    ((uint8_t *)attr)[UCT_IFACE_ATTR_CTL_DEVICE_OFFSET] =
            UCS_SYS_DEVICE_ID_UNKNOWN;
}


/* Cache of memory types */

/* ucs_memory_info_t at its largest, as each UCS writes its version's full
 * size */
typedef struct {
    ucs_memory_type_t type;
    ucs_sys_device_t sys_dev;
    void *base_address;
    size_t alloc_length;
    uint8_t mem_flags; /* From 1.22 */
} uct_cuda_rc_memory_info_t;

#endif
