/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Graph capture, and how other calls can break it */

#ifndef EMU_CAPTURE_H_
#define EMU_CAPTURE_H_

#include "queue.h"

typedef struct emu_capture {
    LIST_ENTRY(emu_capture) link;
    CUstream stream;
    CUstreamCaptureMode mode;
    uint64_t thread;
    emu_ops_t ops;
    bool is_invalid;
} emu_capture_t;

/* Each check that fails also invalidates the captures that it offends */
CUresult emu_capture_check_unsafe_call(void);
CUresult emu_capture_check_enqueue(CUstream stream);
CUresult emu_capture_check_stream_wait(CUstream stream);
CUresult emu_capture_check_context_wait(CUcontext context);

/* For an operation that no graph can hold */
CUresult emu_capture_refuse(CUstream stream);

void emu_capture_drop(CUstream stream);

#endif
