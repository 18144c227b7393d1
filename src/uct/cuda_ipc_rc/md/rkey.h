/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_RKEY_H_
#define UCT_CUDA_RC_RKEY_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>
#include <uct/cuda_ipc_rc/import/mapping.h>

/* A key's reference to an import. A renewal adds another, since other threads
 * and the program's pointers may still use this one. */
typedef struct uct_cuda_rc_hold {
    uct_cuda_rc_import_t *import;
    atomic_int is_pinned; /* Set once rkey_ptr has handed out a pointer */
    struct uct_cuda_rc_hold *previous;
} uct_cuda_rc_hold_t;

/* An unpacked key. Constant, except for the atomic fields. */
typedef struct {
    uint64_t address;
    uint64_t length;
    uct_cuda_rc_hold_t *_Atomic hold; /* NULL for this process's own memory */
    int is_for_rndv;
    int suits_kernel;
    uct_cuda_rc_registration_t registration;
    uct_cuda_rc_hold_t first_hold;
    _Atomic uint64_t refreshed_after; /* So many completions of its endpoint */

    /* Only for this process's own memory */
    uct_cuda_rc_context_t *context;
    uint64_t buffer_id;
} uct_cuda_rc_rkey_t;

/* How one of our contexts reaches a key's memory */
typedef struct {
    uct_cuda_rc_context_t *context; /* Its kernels can use the addresses */
    uct_cuda_rc_import_t *import;   /* NULL for this process's own memory */
    uint64_t shift;   /* Added to the owner's addresses to get ours */
    int needs_kernel; /* The driver's memcpy would refuse the addresses */
} uct_cuda_rc_view_t;

/* Whether the process has unpacked a key that was made for puts and gets */
extern atomic_int uct_cuda_rc_has_rma_keys;

ucs_status_t uct_cuda_rc_rkey_unpack(uct_component_h component,
                                     const void *buffer,
                                     const uct_rkey_unpack_params_t *params,
                                     uct_rkey_t *rkey_p, void **handle_p);

ucs_status_t uct_cuda_rc_rkey_ptr(uct_component_h component, uct_rkey_t rkey,
                                  void *handle, uint64_t remote_addr,
                                  void **local_addr_p);

ucs_status_t uct_cuda_rc_rkey_release(uct_component_h component,
                                      uct_rkey_t rkey, void *handle);

/* For libucp_ext's channels, which know when their kernels are done with a
 * pointer. Until this is called with NULL, the thread's rkey_ptr gives its pin
 * to *pin_p, even if it then fails. Any thread may end the pin, while the key
 * lives. */
void uct_cuda_ipc_rc_take_pins(void **pin_p);
void uct_cuda_ipc_rc_unpin(void *pin);

/* Whether its owner's table may be behind. A rendezvous key has only just come.
 */
static inline int uct_cuda_rc_rkey_is_polled(const uct_cuda_rc_rkey_t *rkey)
{
    const uct_cuda_rc_import_t *import = rkey->first_hold.import;
    const uct_cuda_rc_table_t *table   = (import != NULL) ?
                                                 import->peer->owner.table :
                                                 NULL;

    return (table != NULL) && table->is_polled && !rkey->is_for_rndv;
}

/* Brings such a table up to date, by a round trip */
void uct_cuda_rc_rkey_refresh(const uct_cuda_rc_rkey_t *rkey);

/* UCS_OK if the memory still exists, or if the key has followed its remap.
 * Otherwise UCS_ERR_INVALID_ADDR, or UCS_ERR_CONNECTION_RESET if its owner is
 * gone too. */
ucs_status_t uct_cuda_rc_rkey_check(uct_cuda_rc_rkey_t *rkey, uint64_t address,
                                    size_t length);

/* Maps the key in the preferred context if possible, else in any other. The
 * driver's peer memcpy reaches the memory from every context. */
ucs_status_t uct_cuda_rc_rkey_view(const uct_cuda_rc_rkey_t *rkey,
                                   uct_cuda_rc_context_t *preferred,
                                   unsigned flags, uct_cuda_rc_view_t *view);

#endif
