/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_IMPORT_H_
#define UCT_CUDA_RC_IMPORT_H_

/* What a key names of another process's memory. References keep an import's
 * description, and *holds* keep its mappings. A key or an operation has only a
 * reference, so that memory which its owner frees goes back to the GPU whatever
 * this process's program does. */

#include "peer.h"
#include "reaper.h"

#include <common/range.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

#define UCT_CUDA_RC_IMPORT_REVOKED (1U << 31)

typedef struct uct_cuda_rc_mapping {
    uct_cuda_rc_context_t *context;
    CUcontext handle; /* These two outlast the context */
    unsigned long long context_id;
    CUdeviceptr base; /* Zero if this context cannot map it */
    int needs_kernel; /* The driver's memcpy would refuse its addresses */
    struct uct_cuda_rc_ipc *ipc; /* For cuMemAlloc memory */
    struct uct_cuda_rc_mapping *next;
} uct_cuda_rc_mapping_t;

/* What an attempt to map may settle for */
enum {
    UCT_CUDA_RC_MAP_FOR_KERNEL = UCS_BIT(0), /* Else UCS_ERR_ALREADY_EXISTS */
    UCT_CUDA_RC_MAP_LAST_TRY   = UCS_BIT(1)  /* The reaper has done its part */
};

/* One way in which CUDA shares memory. The peer is locked for both calls. */
typedef struct {
    size_t import_size; /* Of the struct that begins with the import */

    /* Completes the mapping, whose context is current. See UCT_CUDA_RC_MAP_CALL
     * for the statuses. */
    ucs_status_t (*map)(uct_cuda_rc_import_t *import,
                        uct_cuda_rc_mapping_t *mapping, unsigned flags);

    /* Undoes all mappings, and does not stall */
    void (*close)(uct_cuda_rc_import_t *import);
} uct_cuda_rc_import_ops_t;

struct uct_cuda_rc_import {
    atomic_int status; /* Why it has been revoked */
    atomic_uint pins;  /* A count, and the flag UCT_CUDA_RC_IMPORT_REVOKED */
    atomic_uint refs;
    uct_cuda_rc_mapping_t
            *_Atomic mappings; /* Only grows; read without a lock */
    const uct_cuda_rc_import_ops_t *ops;
    uct_cuda_rc_peer_t *peer;
    uct_cuda_rc_allocation_t allocation;
    uct_cuda_rc_watch_t watch;
    uct_cuda_rc_garbage_t garbage;
    uct_cuda_rc_node_t node; /* In the peer's by_address */
    int is_cached;           /* It has a reference that no key needs */
};

extern const uct_cuda_rc_import_ops_t uct_cuda_rc_legacy_ops;
extern const uct_cuda_rc_import_ops_t uct_cuda_rc_vmm_ops;
extern const uct_cuda_rc_import_ops_t uct_cuda_rc_pool_ops;

/* Returns a reference, and maps nothing yet. UCS_ERR_UNREACHABLE if the
 * allocation is known to be gone. */
ucs_status_t uct_cuda_rc_import_get(const uct_cuda_rc_allocation_t *allocation,
                                    uct_cuda_rc_import_t **import_p);

static inline void uct_cuda_rc_import_ref(uct_cuda_rc_import_t *import)
{
    atomic_fetch_add_explicit(&import->refs, 1, memory_order_relaxed);
}

/* The GPU must be done with what was enqueued under this reference */
void uct_cuda_rc_import_put(uct_cuda_rc_import_t *import);

/* Fails with the import's status. Copies that are enqueued on one of the
 * transport's streams during the hold stay safe after it. */
ucs_status_t uct_cuda_rc_import_pin(uct_cuda_rc_import_t *import);
void uct_cuda_rc_import_unpin(uct_cuda_rc_import_t *import);

/* For memory that its owner has freed. The peer must be locked. */
void uct_cuda_rc_import_revoke(uct_cuda_rc_import_t *import);

#endif
