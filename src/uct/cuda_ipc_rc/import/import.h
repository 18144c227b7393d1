/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_IMPORT_H_
#define UCT_CUDA_RC_IMPORT_H_

/* An import is the part of another process's memory that a key names.
 * *References* keep its description alive, and *pins* keep it mapped. A key or
 * an operation has only a reference, so memory that its owner frees goes back
 * to the GPU even if this process keeps the key. */

#include "peer.h"
#include "reaper.h"

#include <common/range.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

/* What each kind of pin adds to an import's `pins` */
#define UCT_CUDA_RC_PIN_LAUNCH  UCS_BIT(0)  /* Copies are being enqueued */
#define UCT_CUDA_RC_PIN_POINTER UCS_BIT(24) /* The program has a pointer */

#define UCT_CUDA_RC_IMPORT_REVOKED UCS_BIT(63)

/* An import's address in one context. Constant once in the import's list. */
typedef struct uct_cuda_rc_mapping {
    uct_cuda_rc_context_t *context;
    CUcontext handle; /* This and context_id outlive `context` */
    unsigned long long context_id;
    CUdeviceptr base; /* Zero if this context cannot map the import */
    int needs_kernel; /* The driver's memcpy would refuse these addresses */
    struct uct_cuda_rc_ipc *ipc; /* For cuMemAlloc memory */
    struct uct_cuda_rc_mapping *next;
} uct_cuda_rc_mapping_t;

/* Flags of an attempt to map */
enum {
    /* Accept a mapping that only kernels can use. Without this flag, such a
     * mapping gives UCS_ERR_ALREADY_EXISTS. */
    UCT_CUDA_RC_MAP_FOR_KERNEL = UCS_BIT(0),
    /* The reaper has been drained, so another attempt would not help */
    UCT_CUDA_RC_MAP_LAST_TRY = UCS_BIT(1)
};

/* One of CUDA's mechanisms for sharing memory. Called with the peer locked. */
typedef struct {
    size_t import_size; /* Size of the struct that begins with the import */

    /* Fills in the mapping, whose context is current. The statuses are
     * those of UCT_CUDA_RC_MAP_CALL, or UCS_ERR_INVALID_ADDR for freed memory.
     */
    ucs_status_t (*map)(uct_cuda_rc_import_t *import,
                        uct_cuda_rc_mapping_t *mapping, unsigned flags);

    /* Undoes all mappings, without waiting for the GPU */
    void (*close)(uct_cuda_rc_import_t *import);
} uct_cuda_rc_import_ops_t;

/* Where the owner's table lists one of a VMM import's chunks */
typedef struct {
    uint64_t slot;
    uint64_t buffer_id;
} uct_cuda_rc_listing_t;

/* ops, peer and allocation are constant. The peer's lock guards watch, node,
 * is_cached, the derived struct and the setting of the revoked flag and changes
 * to mappings. */
struct uct_cuda_rc_import {
    atomic_uint refs;
    _Atomic uint64_t pins; /* Two counts, and UCT_CUDA_RC_IMPORT_REVOKED */
    uct_cuda_rc_listing_t *_Atomic chunks; /* Set once; ends with a zero id */
    _Atomic uint64_t num_frees; /* The table's, when it last listed them all */
    uct_cuda_rc_mapping_t *_Atomic mappings; /* Only grows; lock-free reads */
    const uct_cuda_rc_import_ops_t *ops;
    uct_cuda_rc_peer_t *peer;
    uct_cuda_rc_allocation_t allocation;
    uct_cuda_rc_watch_t watch;
    uct_cuda_rc_garbage_t garbage; /* The reaper's, after the last pin */
    uct_cuda_rc_node_t node;       /* In the peer's by_address */
    int is_cached; /* Has an extra reference, to stay mapped without keys */
};

extern const uct_cuda_rc_import_ops_t uct_cuda_rc_legacy_ops;
extern const uct_cuda_rc_import_ops_t uct_cuda_rc_vmm_ops;
extern const uct_cuda_rc_import_ops_t uct_cuda_rc_pool_ops;

/* Returns a reference, and maps nothing yet. The import of an allocation that
 * has been freed is revoked from the start. UCS_ERR_UNREACHABLE if the owner is
 * gone. */
ucs_status_t uct_cuda_rc_import_get(const uct_cuda_rc_allocation_t *allocation,
                                    uct_cuda_rc_import_t **import_p);

static inline void uct_cuda_rc_import_ref(uct_cuda_rc_import_t *import)
{
    atomic_fetch_add_explicit(&import->refs, 1, memory_order_relaxed);
}

/* The GPU must be done with what was enqueued under this reference */
void uct_cuda_rc_import_put(uct_cuda_rc_import_t *import)
        UCX_CUDA_EXCLUDES(import->peer->lock);

static inline int
uct_cuda_rc_import_is_revoked(const uct_cuda_rc_import_t *import)
{
    return (import->pins & UCT_CUDA_RC_IMPORT_REVOKED) != 0;
}

int uct_cuda_rc_import_has_lost_chunk(uct_cuda_rc_import_t *import);

/* UCS_ERR_INVALID_ADDR from the moment at which the owner calls its free, and
 * UCS_ERR_CONNECTION_RESET once the owner is gone. Needs no lock. */
static inline ucs_status_t
uct_cuda_rc_import_check(uct_cuda_rc_import_t *import)
{
    const uct_cuda_rc_owner_t *owner = &import->peer->owner;

    if (ucs_likely(!uct_cuda_rc_import_is_revoked(import) &&
                   !uct_cuda_rc_owner_has_freed(owner, import->allocation.slot,
                                                import->allocation.buffer_id) &&
                   ((import->chunks == NULL) ||
                    !uct_cuda_rc_import_has_lost_chunk(import)))) {
        return UCS_OK;
    }

    return uct_cuda_rc_owner_is_gone(owner) ? UCS_ERR_CONNECTION_RESET :
                                              UCS_ERR_INVALID_ADDR;
}

/* Keeps the mappings open, or fails as the check does. Copies that are enqueued
 * on the transport's streams while pinned stay safe after the unpin. */
ucs_status_t uct_cuda_rc_import_pin(uct_cuda_rc_import_t *import, uint64_t pin);
void uct_cuda_rc_import_unpin(uct_cuda_rc_import_t *import, uint64_t pin);

/* Blocks until no copy uses a revoked import */
void uct_cuda_rc_import_await_copies(const uct_cuda_rc_import_t *import);

/* For memory that its owner has freed: new pins fail, and after the last one
 * the reaper closes the mappings. The peer must be locked. */
void uct_cuda_rc_import_revoke(uct_cuda_rc_import_t *import);

#endif
