/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_INTERNAL_OPS_H_
#define UCT_CUDA_RC_INTERNAL_OPS_H_

#include "uct_private.h"

#include <dlfcn.h>

/* The UCT internal operations that our interfaces implement */
typedef struct {
    ucs_status_t (*iface_query_v2)(uct_iface_h iface, void *attr);
    ucs_status_t (*iface_estimate_perf)(uct_iface_h iface,
                                        uct_perf_attr_t *attr);
    int (*iface_is_reachable_v2)(uct_iface_h iface,
                                 const uct_iface_is_reachable_params_t *params);
    int (*ep_is_connected)(uct_ep_h ep,
                           const uct_ep_is_connected_params_t *params);
    uct_ep_sgl_zcopy_t *ep_put_sgl_zcopy;
    uct_ep_sgl_zcopy_t *ep_get_sgl_zcopy;
} uct_cuda_rc_internal_ops_t;

/* The orders that UCX has given them, each by the first release that had it.
 * 1.21 went back to that of 1.19. */
typedef enum {
    UCT_CUDA_RC_OPS_1_19,
    UCT_CUDA_RC_OPS_1_20,
    UCT_CUDA_RC_OPS_1_22
} uct_cuda_rc_ops_order_t;

/* Each of these functions came and went with its slot */
static inline uct_cuda_rc_ops_order_t uct_cuda_rc_ops_order_of(void *libuct)
{
    if (dlsym(libuct, "uct_iface_mem_element_pack") != NULL) {
        return UCT_CUDA_RC_OPS_1_20;
    }

    return (dlsym(libuct, "uct_iface_query_v2") != NULL) ?
                   UCT_CUDA_RC_OPS_1_22 :
                   UCT_CUDA_RC_OPS_1_19;
}

/* Puts each operation in the slot where UCX expects it */
static inline void
uct_cuda_rc_internal_ops_arrange(const uct_cuda_rc_internal_ops_t *ops,
                                 uct_cuda_rc_ops_order_t order,
                                 uct_iface_internal_ops_t *table)
{
    /* No version reads the last slot, so operations that it lacks go there */
    enum {
        NONE = ucs_static_array_size(table->slots) - 1
    };

    /* clang-format off */
    static const struct {
        uint8_t iface_query_v2, iface_estimate_perf, iface_is_reachable_v2,
                ep_is_connected, ep_put_sgl_zcopy, ep_get_sgl_zcopy;
    } slots[] = {
        [UCT_CUDA_RC_OPS_1_19] = {NONE, 0, 5, 6, NONE, NONE},
        [UCT_CUDA_RC_OPS_1_20] = {0,    1, 7, 8, NONE, NONE},
        [UCT_CUDA_RC_OPS_1_22] = {0,    1, 6, 7, 9,    10}};
    /* clang-format on */

    for (size_t i = 0; i < ucs_static_array_size(table->slots); ++i) {
        table->slots[i] = UCT_OP_UNSUPPORTED;
    }

#define UCT_CUDA_RC_PLACE(_op) \
    table->slots[(ops->_op != NULL) ? slots[order]._op : NONE] = \
            (uct_unused_op_t)ops->_op
    UCT_CUDA_RC_PLACE(iface_query_v2);
    UCT_CUDA_RC_PLACE(iface_estimate_perf);
    UCT_CUDA_RC_PLACE(iface_is_reachable_v2);
    UCT_CUDA_RC_PLACE(ep_is_connected);
    UCT_CUDA_RC_PLACE(ep_put_sgl_zcopy);
    UCT_CUDA_RC_PLACE(ep_get_sgl_zcopy);
#undef UCT_CUDA_RC_PLACE
}

#endif
