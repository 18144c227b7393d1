/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The program's side of streams: handles, and the default streams' rules */

#ifndef EMU_STREAM_H_
#define EMU_STREAM_H_

#include "queue.h"

/* Turns a handle, which may name a default stream, into its stream */
CUresult emu_stream_resolve(CUstream *stream_p);

/* Resolves the handle and readies the stream for one more operation. It may
 * wait, so look up other state afterwards. */
CUresult emu_stream_admit(CUstream *stream_p);

#endif
