/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Physical device memory: one anonymous file per allocation. The kernel keeps
 * it while any process maps it, and drops it however the last one ends. */

#ifndef EMU_BACKING_H_
#define EMU_BACKING_H_

#include "call.h"

CUresult emu_backing_create(int gpu, size_t size, int *fd_p);

/* Fails unless the descriptor is one from emu_backing_create, of any process */
CUresult emu_backing_identify(int fd, int *gpu_p, size_t *size_p);

/* Bytes of the GPU that are mapped in this process group */
size_t emu_backing_in_use(int gpu);

#endif
