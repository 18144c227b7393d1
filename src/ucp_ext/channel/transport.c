/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "transport.h"

#include <ucp_ext/base/module.h>

#include <pthread.h>
#include <string.h>

#define UCP_EXT_MAX_LANES 64

/* Set by pthread_once() */
static struct {
    void (*take_pins)(void **pin_p);
    void (*unpin)(void *pin);
    void (*count_copy)(uint64_t length);
} ucp_ext_rc;

/* UCX has loaded its modules by now */
static void ucp_ext_rc_find(void)
{
    ucp_ext_rc.take_pins  = ucp_ext_module_find("uct_cuda_ipc_rc_take_pins");
    ucp_ext_rc.unpin      = ucp_ext_module_find("uct_cuda_ipc_rc_unpin");
    ucp_ext_rc.count_copy = ucp_ext_module_find("uct_cuda_ipc_rc_count_copy");
}

int ucp_ext_rc_serves(const ucp_ext_ucx_t *ucx, ucp_ep_h ep)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucp_transport_entry_t lanes[UCP_EXT_MAX_LANES];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {.entries     = lanes,
                                         .num_entries = UCP_EXT_MAX_LANES,
                                         .entry_size  = sizeof(lanes[0])}};

    pthread_once(&once, ucp_ext_rc_find);
    if (ucx->ucp_ep_query(ep, &attr) != UCS_OK) {
        return 0;
    }

    for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
        if (strcmp(lanes[i].transport_name, "cuda_rc") == 0) {
            return 1;
        }
    }

    return 0;
}

static void ucp_ext_rc_take_pins(void **pin_p)
{
    if (ucp_ext_rc.take_pins != NULL) {
        ucp_ext_rc.take_pins(pin_p);
    }
}

ucs_status_t ucp_ext_rc_rkey_ptr(const ucp_ext_ucx_t *ucx, ucp_rkey_h rkey,
                                 uint64_t address, CUdeviceptr *pointer_p,
                                 void **pin_p)
{
    ucs_status_t status;
    void *pointer;

    *pin_p = NULL;
    ucp_ext_rc_take_pins(pin_p);
    status = ucx->ucp_rkey_ptr(rkey, address, &pointer);
    ucp_ext_rc_take_pins(NULL);
    if (status != UCS_OK) {
        ucp_ext_rc_unpin(*pin_p);
        *pin_p = NULL;
        return status;
    }

    *pointer_p = (CUdeviceptr)pointer;
    return UCS_OK;
}

void ucp_ext_rc_unpin(void *pin)
{
    if (pin != NULL) {
        ucp_ext_rc.unpin(pin);
    }
}

void ucp_ext_rc_count_copy(size_t length)
{
    if (ucp_ext_rc.count_copy != NULL) {
        ucp_ext_rc.count_copy(length);
    }
}
