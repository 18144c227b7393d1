/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EMU_MODULE_H_
#define EMU_MODULE_H_

#include "queue.h"

/* Checks a launch and copies its parameters. The caller frees the result. */
CUresult emu_launch_op_new(const CUDA_KERNEL_NODE_PARAMS *launch,
                           emu_op_t **op_p);

#endif
