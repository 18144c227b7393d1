/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EMU_CONTEXT_H_
#define EMU_CONTEXT_H_

#include "handle.h"

#define EMU_LEAST_PRIORITY    0
#define EMU_GREATEST_PRIORITY (-5)

/* Never freed, as other threads' stacks may still hold a destroyed one */
struct CUctx_st {
    CUcontext next;
    uint64_t id;
    CUdevice device;
    unsigned flags;
    bool is_active;
    unsigned num_retains; /* Of a primary context */
    CUresult error;       /* Sticky */
    CUstream legacy_stream;
    uint64_t *peer_ids; /* Contexts whose memory this one's kernels reach */
    size_t num_peers;
    LIST_HEAD(, emu_handle) handles;
    LIST_HEAD(, CUstream_st) streams; /* With destroyed ones that have work */
};

/* May be NULL, or destroyed */
CUcontext emu_context_current(void);

CUresult emu_context_check(CUcontext context);

/* For a walk over all contexts, destroyed ones included */
CUcontext emu_context_first(void);

bool emu_context_reaches(CUcontext context, CUcontext owner);

/* Once it has returned, the context writes no more memory */
void emu_context_fault(CUcontext context, CUresult error);

#endif
