/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda_ipc.h"

#include <uct/cuda_ipc_rc/abi/patch.h>
#include <uct/cuda_ipc_rc/base/key.h>

#include <string.h>

/* Our part of a key comes first, and a part has at most 255 bytes. So this
 * spans the other transports that can stand between ours and cuda_ipc's. */
#define UCT_CUDA_RC_MAX_KEY_DISTANCE 1024

/* uct_cuda_ipc_map_memhandle(). UCX 1.19 has no log level. */
typedef ucs_status_t (*uct_cuda_rc_map_func_t)(void *key, int device,
                                               void **address_p, int log_level);

typedef struct {
    struct uct_component *_Atomic component;
    __typeof__(((struct uct_component *)NULL)->rkey_unpack) unpack;
    uct_cuda_rc_map_func_t map; /* NULL if we cannot divert its calls */
} uct_cuda_rc_cuda_ipc_t;

static __thread struct {
    uintptr_t buffer;
    int has_opened_handle;
    int is_in_unpack;
} uct_cuda_rc_served;

/* One for each copy of UCX, since a hook is not told whose call it has */
static uct_cuda_rc_cuda_ipc_t uct_cuda_rc_cuda_ipcs[4];

/* cuda_ipc takes this status for a success, so its device API keeps working */
#define UCT_CUDA_RC_MAP_HOOK(_index) \
    static ucs_status_t uct_cuda_rc_cuda_ipc_map_##_index( \
            void *key, int device, void **address_p, int log_level) \
    { \
        return uct_cuda_rc_served.is_in_unpack ? \
                       UCS_ERR_ALREADY_EXISTS : \
                       uct_cuda_rc_cuda_ipcs[_index].map( \
                               key, device, address_p, log_level); \
    }

UCT_CUDA_RC_MAP_HOOK(0)
UCT_CUDA_RC_MAP_HOOK(1)
UCT_CUDA_RC_MAP_HOOK(2)
UCT_CUDA_RC_MAP_HOOK(3)

static ucs_status_t
uct_cuda_rc_cuda_ipc_unpack(uct_component_h component, const void *buffer,
                            const uct_rkey_unpack_params_t *params,
                            uct_rkey_t *rkey_p, void **handle_p)
{
    const uct_cuda_rc_cuda_ipc_t *cuda_ipc = uct_cuda_rc_cuda_ipcs;
    const uintptr_t distance = (uintptr_t)buffer - uct_cuda_rc_served.buffer;
    const int is_served      = (distance >= sizeof(uct_cuda_rc_key_t)) &&
                          (distance < UCT_CUDA_RC_MAX_KEY_DISTANCE);
    ucs_status_t status;

    while (cuda_ipc->component != component) {
        ++cuda_ipc;
    }

    /* It remembers its verdict for other peers, so vouch only for what we know
     */
    uct_cuda_rc_served.buffer = 0;
    if (is_served &&
        (!uct_cuda_rc_served.has_opened_handle || (cuda_ipc->map == NULL))) {
        return UCS_ERR_UNREACHABLE;
    }

    uct_cuda_rc_served.is_in_unpack = is_served;
    status = cuda_ipc->unpack(component, buffer, params, rkey_p, handle_p);
    uct_cuda_rc_served.is_in_unpack = 0;
    return status;
}

void uct_cuda_rc_cuda_ipc_wrap(const uct_cuda_rc_ucx_t *ucx)
{
    static const uct_cuda_rc_map_func_t hooks[] = {
            uct_cuda_rc_cuda_ipc_map_0, uct_cuda_rc_cuda_ipc_map_1,
            uct_cuda_rc_cuda_ipc_map_2, uct_cuda_rc_cuda_ipc_map_3};
    static unsigned count;
    struct uct_component *component;

    ucs_list_for_each (component, ucx->uct_components_list, list) {
        if ((strcmp(component->name, "cuda_ipc") == 0) &&
            (component->rkey_unpack != uct_cuda_rc_cuda_ipc_unpack) &&
            (count < ucs_static_array_size(hooks))) {
            uct_cuda_rc_cuda_ipc_t *cuda_ipc = &uct_cuda_rc_cuda_ipcs[count];

            cuda_ipc->unpack = component->rkey_unpack;
            (void)uct_cuda_rc_patch_calls(
                    cuda_ipc->unpack,
                    &(uct_cuda_rc_patch_t){"uct_cuda_ipc_map_memhandle",
                                           hooks[count++], &cuda_ipc->map});
            cuda_ipc->component = component;
            __atomic_store_n(&component->rkey_unpack,
                             uct_cuda_rc_cuda_ipc_unpack, __ATOMIC_RELEASE);
        }
    }
}

void uct_cuda_rc_cuda_ipc_note(const void *buffer, int has_opened_handle)
{
    uct_cuda_rc_served.buffer            = (uintptr_t)buffer;
    uct_cuda_rc_served.has_opened_handle = has_opened_handle;
}
